"""result.json, format 1. docs/results.md describes each key."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from iobench.results import merge_rules as merge
from iobench.results.hardware import (
    Ceilings,
    CudaFacts,
    CudaGpu,
    Drive,
    Gpu,
    Interface,
    IoUring,
    Memlock,
    RdmaPort,
    Volume,
)
from iobench.results.inference import ColdStart, KvCache
from iobench.results.latency import Histogram as Histogram
from iobench.results.latency import Latency as Latency
from iobench.results.resuming import FailedPart, ResumeState, Resumption
from iobench.results.staging import Staging
from iobench.results.workloads import Checkpointing, Training
from iobench.spec.names import NULL_TARGET
from iobench.spec.ops import op_named
from iobench.spec.reduction import Ratios
from iobench.spec.sizes import Size, SizeMix

if TYPE_CHECKING:
    import pandas

FORMAT = 1
Status = Literal["ok", "failed", "interrupted"]
Phase = Literal["measure", "dataset", "read-back", "warm-up", "search"]
ClientCache = Literal["answered", "bypassed", "possible"]
BottleneckKind = Literal[
    "rate",
    "concurrency",
    "client-cpu",
    "client-memory",
    "network",
    "pcie",
    "gpu-copy",
    "compute",
    "storage",
    "unknown",
]


@dataclass(frozen=True, kw_only=True)
class Pace:
    """The rate at which requests are offered, in bytes or in requests per second."""

    bytes_per_second: float | None = None
    requests_per_second: float | None = None


@dataclass(frozen=True, kw_only=True)
class Requested:
    """A workload's settings as they were asked for. None means that iobench was to choose."""

    objects: int | None
    size: int | None
    request_size: int | None
    concurrency: int | Literal["auto"]
    threads: int | None
    duration: float | None
    warmup: float
    order: str
    rate: Pace | None
    device: str
    memory_path: str | None
    nodes: int
    engine: str
    verify: bool
    fsync: bool | None
    working_set: int | None
    existing: bool
    sign_payload: bool
    headers: list[str]
    reads: float | None = None  # the share of reads, for `mixed`
    workload: str | None = None
    gpu_model: str | None = None
    gpus: int | Literal["auto"] | None = None
    batch: int | None = None
    step_time: float | None = None
    prefetch: int | None = None
    sample_size: int | None = None
    checkpoint_size: int | None = None
    checkpoint_every: float | None = None
    checkpoint_mode: str | None = None
    model: str | None = None
    tier: Literal["source", "destination"] | None = None  # for `stage --compare-tiers`
    auto_duration: bool = False
    size_mix: str | None = None  # as in "4KiB..64MiB". `size` is then None
    compress_ratio: float = 1.0  # these two may come from a kept dataset
    dedupe_ratio: float = 1.0
    delete_batch: int | None = None
    mix: dict[str, float] | None = None  # each operation's share, for `mixed --mix`
    tensor_parallel: int | None = None
    context: int | None = None  # this and the next are in tokens
    chunk_tokens: int | None = None
    sessions: int | Literal["auto"] | None = None
    hit_rate: float | None = None


@dataclass(frozen=True, kw_only=True)
class Timeline:
    interval_seconds: float
    bytes: list[int]
    requests: list[int]
    errors: list[int] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class NodeShare:
    host: str
    bytes: int
    seconds: float
    cpu_seconds: float
    objects: int | None = None
    requests: int | None = None
    threads: int | None = None
    mean_latency_ns: float | None = None
    p99_ns: int | None = None
    gpu_utilization: float | None = None


@dataclass(frozen=True, kw_only=True)
class TargetShare:
    target: merge.Same[str]
    objects: merge.Sum[int]
    requests: merge.Sum[int]
    bytes: merge.Sum[int]
    seconds: merge.Max[float]
    bytes_per_second: merge.PerSecond[float]
    mean_latency_ns: merge.RequestMean[float | None]
    zero_bytes: merge.Sum[int | None] = None  # of existing data, estimated from samples


@dataclass(frozen=True, kw_only=True)
class SizeShare:
    """The work on the objects whose sizes lie between two bounds, both of which are included."""

    min_size: merge.Same[int]
    max_size: merge.Same[int]
    objects: merge.Sum[int]
    requests: merge.Sum[int]
    bytes: merge.Sum[int]
    latency_ns: merge.Histogram[Latency]


@dataclass(frozen=True, kw_only=True)
class HotSet:
    """The least data that took 10%, 50% and 90% of the reads of a Zipf order."""

    unit: merge.First[Literal["object", "block", "context"]]  # that each read drew
    bytes_10: merge.Sum[int]
    bytes_50: merge.Sum[int]
    bytes_90: merge.Sum[int]
    distinct_bytes: merge.Sum[int]  # that were read at all


@dataclass(frozen=True, kw_only=True)
class AddressShare:
    address: merge.Same[str]
    requests: merge.Sum[int]
    bytes: merge.Sum[int]
    retries: merge.Sum[int]
    mean_latency_ns: merge.RequestMean[float | None]


@dataclass(frozen=True, kw_only=True)
class EndpointShare:
    endpoint: merge.Same[str]
    requests: merge.Sum[int]
    bytes: merge.Sum[int]
    seconds: merge.Max[float]
    bytes_per_second: merge.PerSecond[float]
    retries: merge.Sum[int]
    mean_latency_ns: merge.RequestMean[float | None]
    per_address: merge.ByName[list[AddressShare]]


@dataclass(frozen=True, kw_only=True)
class InterfaceShare:
    interface: merge.Same[str]
    requests: merge.Sum[int]
    bytes: merge.Sum[int]
    seconds: merge.Max[float]
    bytes_per_second: merge.PerSecond[float]
    retries: merge.Sum[int]
    mean_latency_ns: merge.RequestMean[float | None]
    confirmed_bytes: merge.Sum[int | None]  # the part of `bytes` that the kernel counted on it


@dataclass(frozen=True, kw_only=True)
class GpuShare:
    device: merge.Same[str]
    name: merge.Same[str]
    requests: merge.Sum[int]
    bytes: merge.Sum[int]
    seconds: merge.Max[float]
    bytes_per_second: merge.PerSecond[float]
    mean_latency_ns: merge.RequestMean[float | None]


@dataclass(frozen=True, kw_only=True)
class DirectProof:
    path: merge.Custom[Literal["direct", "gpu-bounce", "compat", "unverified"]]
    counts: merge.Custom[dict[str, int]]  # cuFile's own counters, over the run


@dataclass(frozen=True, kw_only=True)
class Failure:
    cause: str
    object: str | None
    offset: int | None
    message: str
    remedy: str
    tolerated: bool = False  # the run went on after it


@dataclass(frozen=True, kw_only=True)
class Probe:
    """One concurrency that `--concurrency auto` tried. Its rates are medians over the trials."""

    concurrency: int
    bytes_per_second: float
    requests_per_second: float
    trials: list[float] = field(default_factory=list)  # bytes per second; requests, if no bytes
    queued_in_network: bool = False


@dataclass(frozen=True, kw_only=True)
class AutoDuration:
    """The length that `--duration auto` gave a run."""

    seconds: float
    earlier_seconds: float  # of the shorter runs before it, which were not steady
    steady: bool = False


@dataclass(frozen=True, kw_only=True)
class Bottleneck:
    kind: BottleneckKind
    reason: str
    next: str  # a command that would test the limit, or lift it


@dataclass(frozen=True, kw_only=True)
class DeviceShare:
    """The targets on one block device of one node, or those whose device is not known."""

    targets: list[str]
    bytes: int  # the most that the device can have moved for them
    bytes_expected: int


@dataclass(frozen=True, kw_only=True)
class Evidence:
    device_bytes: merge.Sum[int | None]
    device_bytes_expected: merge.Sum[int | None]
    memory_targets: merge.Distinct[list[str]]
    times_read: merge.Later[float | None]
    cache_size: merge.MachineSum[int]
    mean_in_flight: merge.Custom[float]
    device_mean_in_flight: merge.Custom[float | None]
    worker_busy: merge.Concat[list[float]]
    cpus: merge.CpuSum[float]
    machine_cpu_seconds: merge.MachineSum[float | None]
    softirq_seconds: merge.MachineSum[float | None]
    steal_seconds: merge.MachineSum[float | None]
    opens: merge.Sum[int]
    throttled: merge.Sum[int]
    resent: merge.Sum[int]
    buffer_bytes: merge.Sum[int]
    huge_page_bytes: merge.Sum[int]
    huge_pages: merge.All[bool]
    pinned: merge.All[bool]
    pin_refusal: merge.FromAny[str | None]
    gpu_buffer_bytes: merge.Sum[int | None]
    cuda_pin_refusal: merge.FromAny[str | None]
    cufile: merge.Nested[DirectProof | None]
    consumed: merge.Same[bool]
    registered_files: merge.All[bool]
    ring_flags: merge.First[list[str]]
    io_uring_refusal: merge.FromAny[str | None]
    checked_on_gpu: merge.Same[bool] = False
    stalled_seconds: merge.Max[float] = 0.0  # in which the client did not run
    quota_exhausted_share: merge.Max[float] = 0.0  # of the periods of a cgroup's CPU quota
    # The time of a TCP handshake with the server, before the run and during it.
    idle_round_trip_ns: merge.Median[int | None] = None
    loaded_round_trip_ns: merge.Median[int | None] = None
    unconfirmed_checksums: merge.Sum[int] = 0  # that the server did not send back
    checksums_by_table: merge.FromAny[bool | None] = None  # the CPU lacks the instructions
    old_versions_removed: merge.Later[int | None] = None  # while the run went on
    client_cache: merge.FromAny[ClientCache | None] = None  # in a stat or a list of files
    per_device: merge.Concat[list[DeviceShare]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class RunWarning:
    code: str
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Run:
    """One measurement."""

    op: merge.Same[str]
    phase: merge.Same[Phase]
    status: merge.Custom[Status]
    started: merge.First[str]
    repeat: merge.Same[int]
    requested: merge.Same[Requested]
    setting_id: merge.Later[str | None] = None  # by which --resume knows the run

    targets: merge.Same[list[str]]
    size: merge.Custom[int | None]
    request_size: merge.Max[int]
    concurrency: merge.Same[int]
    threads: merge.Min[int]
    nodes: merge.Sum[int]
    device: merge.Same[str]
    memory_path: merge.Custom[str]
    copies_per_byte: merge.Max[int]
    engine: merge.Custom[str]
    order: merge.Same[str]
    rate: merge.Same[Pace | None]
    fsync: merge.Same[bool | None]
    tls: merge.Same[bool | None]
    signed_payload: merge.Same[bool | None]
    checksum: merge.Same[str | None] = None  # that went with each upload
    unsent_requests: merge.Sum[int | None]
    verify: merge.Same[str | None]
    working_set: merge.Sum[int]
    passes: merge.Custom[float]
    overwritten_bytes: merge.Sum[int | None]

    objects: merge.Sum[int]
    requests: merge.Sum[int]
    bytes: merge.Sum[int]
    seconds: merge.Max[float]
    bytes_per_second: merge.PerSecond[float]
    requests_per_second: merge.PerSecond[float]
    cpu_seconds: merge.Sum[float]
    data_cpu_seconds: merge.Sum[float | None]
    errors: merge.Sum[int]
    retries: merge.Sum[int]
    failures: merge.Concat[list[Failure]]
    latency_ns: merge.Histogram[Latency]
    ttfb_ns: merge.Histogram[Latency | None]
    timeline: merge.Custom[Timeline]
    per_node: merge.Concat[list[NodeShare]]
    per_target: merge.ByPosition[list[TargetShare]]
    per_endpoint: merge.ByName[list[EndpointShare]]
    per_gpu: merge.Concat[list[GpuShare]]
    by_size: merge.ByPosition[list[SizeShare]] = field(default_factory=list)  # of a mix of sizes
    per_interface: merge.ByName[list[InterfaceShare]] = field(default_factory=list)
    hot_set: merge.Nested[HotSet | None] = None
    max_errors: merge.Same[str | None] = None  # as in "100" or "0.5%"
    errors_by_cause: merge.Custom[dict[str, int]] = field(default_factory=dict)
    machines: merge.MachineSum[int] = 1  # how many machines the nodes ran on
    sharing: merge.Later[Literal["shared", "local"] | None] = None  # how nodes see the targets
    steady_bytes_per_second: merge.Later[float | None] = None  # while the full load was on
    bytes_per_second_interval: merge.Later[tuple[float, float] | None] = None  # at 95%
    auto_duration: merge.Same[AutoDuration | None] = None
    bottleneck: merge.Later[Bottleneck | None] = None
    scaling_efficiency: merge.Later[float | None] = None  # 1 is linear from the fewest nodes
    concurrency_search: merge.Same[list[Probe]] = field(default_factory=list)
    gpus: merge.Same[int | None] = None  # emulated, on each node
    gpu_utilization: merge.Later[float | None] = None
    samples_per_second: merge.Later[float | None] = None
    training: merge.Nested[Training | None] = None
    checkpoint: merge.Later[Checkpointing | None] = None
    coldstart: merge.Later[ColdStart | None] = None
    kvcache: merge.Nested[KvCache | None] = None
    staging: merge.Custom[Staging | None] = None
    evidence: merge.Nested[Evidence]
    warnings: merge.Later[list[RunWarning]] = field(default_factory=list)

    def warns(self, code: str) -> bool:
        return any(warning.code == code for warning in self.warnings)

    @property
    def planned_seconds(self) -> float | None:
        """Return how long a timed run was to last, or None if it was to transfer a set amount."""
        return self.auto_duration.seconds if self.auto_duration else self.requested.duration

    @property
    def left_a_backlog(self) -> bool:
        """Whether a paced run left so many requests unsent that its latencies are too low."""
        return (self.unsent_requests or 0) > max(
            self.concurrency * self.nodes, self.requests / 1000
        )

    @property
    def object_size(self) -> Size | None:
        """The size or the mix of sizes. None stands for existing objects that differ."""
        return SizeMix(self.requested.size_mix) if self.requested.size_mix else self.size

    @property
    def ratios(self) -> Ratios:
        return Ratios(self.requested.compress_ratio, self.requested.dedupe_ratio)

    @property
    def error_share(self) -> float:
        return self.errors / (self.errors + self.requests) if self.errors else 0.0

    @property
    def by_node(self) -> dict[str, NodeShare]:
        alike = len({share.host for share in self.per_node}) < len(self.per_node)
        return {
            share.host + (f" (rank {rank})" if alike else ""): share
            for rank, share in enumerate(self.per_node)
        }

    @property
    def writes(self) -> bool:
        return op_named(self.op).writes

    @property
    def mix(self) -> dict[str, float]:
        """Return the shares of the mix that this run is part of, in the order of its runs."""
        reads = self.requested.reads
        return {"get": reads, "put": 1 - reads} if reads else self.requested.mix or {}

    @property
    def mix_share(self) -> float:
        """Return this run's share of the requests of its load, which is 1 outside a mix."""
        return self.mix.get(self.op) or 1.0

    @property
    def is_metadata(self) -> bool:
        return op_named(self.op).metadata

    @property
    def objects_per_second(self) -> float:
        return self.objects / self.seconds if self.seconds else 0.0

    @property
    def speed(self) -> float:
        """Return the bytes per second, or for metadata the objects per second."""
        return self.objects_per_second if self.is_metadata else self.bytes_per_second

    @property
    def is_plain(self) -> bool:
        """Whether this is a GET or PUT that is part of neither a mix nor a staging."""
        return op_named(self.op).plain and not (self.mix or self.requested.tier)

    @property
    def has_no_storage(self) -> bool:
        return self.targets == [NULL_TARGET]

    @property
    def title(self) -> str:
        title = f"{'mixed ' if self.mix else ''}{op_named(self.op).title}"
        return title + (" without storage" if self.has_no_storage else "")

    @property
    def asked_for(self) -> bool:
        """False for a run that only supports another, such as the one that writes the dataset."""
        return self.phase == "measure"


@dataclass(frozen=True, kw_only=True)
class TargetFacts:
    target: str
    filesystem: str | None = None
    block_device: str | None = None
    endpoints: list[str] = field(default_factory=list)
    region: str | None = None
    server: str | None = None
    size_bytes: int | None = None
    free_bytes: int | None = None
    fill: float | None = None
    volumes: list[Volume] = field(default_factory=list)
    drives: list[Drive] | None = None
    addresses: list[str] = field(default_factory=list)
    interfaces: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class System:
    host: str
    kernel: str
    architecture: str
    cpu_model: str | None
    cpus: float
    memory_bytes: int
    python: str
    targets: list[TargetFacts]
    cpu_quota: float | None = None  # the least that its cgroups set, in CPUs
    memory_limit_bytes: int | None = None  # likewise
    io_uring: IoUring | None = None
    memlock: Memlock | None = None
    transparent_huge_pages: str | None = None
    network: list[Interface] | None = None
    rdma: list[RdmaPort] | None = None
    gpus: list[Gpu] | None = None
    nvidia_driver: str | None = None
    nvidia_fs_loaded: bool | None = None
    cuda_gpus: list[CudaGpu] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    requirement: str
    met: bool
    detail: str


@dataclass(kw_only=True, repr=False)
class Result:
    """All that one command measured."""

    format: int = FORMAT
    iobench: str
    command: str
    label: str | None
    notes: dict[str, str]
    system: System
    clients: list[System] = field(default_factory=list)  # every node, where there are several
    mpi: str | None = None
    ceilings: Ceilings | None = None  # of the first node; only `suite` measures them
    cuda: CudaFacts | None = None
    compare_gpus: bool = False  # its report projects the training runs onto other GPUs
    plan: list[str] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    requirements: list[Verdict] = field(default_factory=list)
    complete: bool = (
        False  # every planned run is here. A file without the key is judged by its runs
    )
    failed_parts: list[FailedPart] = field(default_factory=list)
    resumed: list[Resumption] = field(default_factory=list)
    resume_state: ResumeState | None = None

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return a row for each run, with the columns of `iobench report --format csv`.

        Those with the `phase` "measure" are the runs that were asked for. It needs pandas.
        """
        from iobench.reporting import frames

        return frames.to_dataframe(self)

    def __repr__(self) -> str:
        from iobench.reporting import frames

        return frames.as_text(self)

    def _repr_html_(self) -> str:
        from iobench.reporting import frames

        return frames.as_html(self)
