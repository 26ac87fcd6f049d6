"""What the runs of train and checkpoint add to the result format."""

from dataclasses import dataclass, field

from iobench.results import merge_rules as merge


@dataclass(frozen=True, kw_only=True)
class GpuProbe:
    """One step of `--gpus auto`."""

    gpus: int
    utilization: float  # of the slowest node
    delivered_bytes_per_second: float


@dataclass(frozen=True, kw_only=True)
class ShardReading:
    """How objects that hold many samples were read."""

    format: merge.Same[str | None]  # by their names
    at_once: merge.Min[int]  # on each node
    steps_ahead: merge.Max[int]  # `prefetch`, and the steps that fit in the room for requests


@dataclass(frozen=True, kw_only=True)
class SaveCost:
    """One checkpoint that was saved during training."""

    seconds: float  # until it was durable
    waited_seconds: float  # in which training waited for it
    added_stall_seconds: float  # in which training waited for reads, beyond what is usual

    @property
    def lost_seconds(self) -> float:
        return self.waited_seconds + self.added_stall_seconds


@dataclass(frozen=True, kw_only=True)
class ReadRate:
    seconds: merge.Mean[float]
    requests: merge.Sum[int]
    bytes_per_second: merge.Sum[float]
    mean_latency_ns: merge.RequestMean[float | None]


@dataclass(frozen=True, kw_only=True)
class Saving:
    every_steps: merge.Same[int]
    saves: merge.Custom[list[SaveCost]]  # each as on its slowest node
    training_lost: merge.Max[float]  # the share of the time that they cost
    reads_during: merge.Nested[ReadRate]
    reads_between: merge.Nested[ReadRate]


@dataclass(frozen=True, kw_only=True)
class Training:
    """Reads are real, and compute is emulated. Counts and rates are totals over the nodes."""

    workload: merge.Same[str | None]
    gpu_model: merge.Same[str | None]
    batch: merge.Same[int]
    prefetch: merge.Same[int]
    step_seconds: merge.Same[float]
    estimated_step_range: merge.Same[tuple[float, float] | None]  # None if not estimated
    threshold: merge.Same[float]
    sample_bytes: merge.Mean[float]
    steps: merge.Sum[int]
    samples_read: merge.Sum[int]  # including those that were read ahead
    # Together, these two fill the time from the first step's end to the last one's.
    compute_seconds: merge.Mean[float]
    stall_seconds: merge.Mean[float]
    needed_bytes_per_second: merge.Later[float] = 0.0
    delivered_bytes_per_second: merge.Later[float | None] = None
    memory_bandwidth_share: merge.Later[float | None] = None  # only on unified memory
    gpu_price: merge.Same[float | None] = None
    currency: merge.Same[str] = ""
    idle_cost_per_month: merge.Later[float | None] = None
    gpu_search: merge.Same[list[GpuProbe]] = field(default_factory=list)
    shards: merge.Nested[ShardReading | None] = None
    saving: merge.Nested[Saving | None] = None

    @property
    def steps_ahead(self) -> int:
        return self.shards.steps_ahead if self.shards else self.prefetch


@dataclass(frozen=True, kw_only=True)
class Checkpointing:
    model: str | None
    ranks: int
    total_bytes: int
    every_seconds: float | None
    training_lost: float | None  # the share of all time that saves take, given `--every`
    longest_seconds: float | None = None  # where the run holds all the saves of a training run
