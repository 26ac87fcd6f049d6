"""The configuration of one run, which a workload derives from the Spec and sends to the nodes."""

from dataclasses import dataclass, replace
from typing import Literal

from iobench.catalogue.estimates import StepTime
from iobench.catalogue.gpus import GpuModel
from iobench.results.model import AutoDuration, Phase, Probe
from iobench.results.workloads import GpuProbe
from iobench.spec.ops import Op
from iobench.spec.options import CountOrAuto, DataSpec, TrainingSpec
from iobench.spec.quantities import Rate
from iobench.spec.sizes import Size

Tier = Literal["source", "destination"]


@dataclass(frozen=True)
class Point:
    """One combination of the options that take lists. None leaves the choice to iobench."""

    size: Size | None
    nodes: int = 1
    request_size: int | None = None
    concurrency: CountOrAuto = 1
    threads: int | None = None
    rate: Rate | None = None
    device: str = "cpu"
    memory_path: str | None = None
    engine: str = "auto"
    gpus: CountOrAuto = 1
    batch: int = 1
    prefetch: int = 0
    compared: frozenset[str] = frozenset()  # the memory paths that run side by side with this one

    def concurrency_or(self, in_place_of_auto: int) -> int:
        return self.concurrency if isinstance(self.concurrency, int) else in_place_of_auto


@dataclass(frozen=True)
class TrainingJob:
    """The training that is emulated, once the catalogue has filled in what was not given."""

    asked: TrainingSpec
    gpu_model: GpuModel | None
    step: StepTime
    step_batch: int | None  # the batch that this time is for; None: any
    packed: bool  # each request is a sample; otherwise each object is
    threshold: float

    def step_time(self, batch: int) -> StepTime:
        return self.step.times(batch / (self.step_batch or batch))


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    op: Op
    point: Point
    concurrency: int  # the point's, or the one that a search has reached
    data: DataSpec
    objects: int | None = None
    duration: float | None = None
    auto_duration: AutoDuration | None = None  # if `--duration auto` chose that duration
    may_lengthen: bool = False  # if it is not steady, a longer run takes its place
    warmup: float = 0.0
    order: str = "sequential"
    phase: Phase = "measure"
    repeat: int = 1
    repeats: int = 1
    setting_id: str | None = None
    optional: bool = False  # its memory path is here only because `all` was asked for
    concurrency_search: tuple[Probe, ...] = ()
    # Each pass writes other bytes, or storage that deduplicates would get overwrites for free.
    fresh_passes: bool = False

    read_share: float | None = None  # of the requests of a mix
    model: str | None = None  # whose checkpoint this is
    tier: Tier | None = None  # that `stage --compare-tiers` reads
    job: TrainingJob | None = None
    gpus: int = 1  # emulated, on each node
    gpu_search: tuple[GpuProbe, ...] = ()
    on_trial: bool = False  # if its GPUs starve, it counts as a part of that search

    @property
    def needs_every_byte(self) -> bool:
        """Return whether the data is used later, or the run means nothing without all of it."""
        is_read_later = self.op.writes and not self.fresh_passes
        return bool(is_read_later or self.op.checkpoint or self.tier or self.phase == "read-back")

    def lasting(self, seconds: float, phase: Phase) -> "RunConfig":
        """Return this configuration as a warm-up or a trial of the given length."""
        return replace(self, phase=phase, duration=seconds, auto_duration=None)
