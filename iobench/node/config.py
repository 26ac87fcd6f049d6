"""The configuration of one run, which a workload derives from the Spec and sends to the nodes."""

from dataclasses import dataclass, replace
from typing import Literal

from iobench.catalogue.estimates import StepTime
from iobench.catalogue.gpus import GpuModel
from iobench.catalogue.models import KvGeometry
from iobench.results.inference import SessionProbe
from iobench.results.model import AutoDuration, Phase, Probe
from iobench.results.workloads import GpuProbe
from iobench.spec.ops import GET, PUT, SAVE, STAT, Op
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
    op: Op | None = None  # where a sweep has several
    delete_batch: int = 1
    tensor_parallel: int | None = None
    context: int | None = None  # in tokens
    sessions: CountOrAuto | None = None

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
    sample_bytes: float | None = None  # if the objects are shards, which are read in order
    shard_format: str | None = None

    def step_time(self, batch: int) -> StepTime:
        return self.step.times(batch / (self.step_batch or batch))


@dataclass(frozen=True, kw_only=True)
class SaveJob:
    """The checkpoints that one training run saves."""

    count: int
    every_steps: int
    ranks: int  # over all nodes
    shard_bytes: int
    blocking: bool
    buffered: bool


@dataclass(frozen=True)
class Weights:
    """The model that every node reads in a cold start."""

    model: str | None  # in the catalogue
    total_bytes: int
    shards: int


@dataclass(frozen=True)
class KvCacheJob:
    model: str | None  # in the catalogue
    geometry: KvGeometry
    chunk_tokens: int
    hit_share: float
    looks_up: bool  # which needs storage
    prefill_rate: float | None

    @property
    def chunk_bytes(self) -> int:
        return self.chunk_tokens * self.geometry.bytes_per_token

    @property
    def shares(self) -> dict[Op, float]:
        """Return the operations that it has, each with its share of the contexts."""
        hits = self.hit_share
        shares = {GET: hits, STAT: hits * self.looks_up, PUT: 1 - hits}
        return {op: share for op, share in shares.items() if share}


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
    mix: tuple[tuple[Op, float], ...] = ()  # in its place; each request is then a whole object
    model: str | None = None  # in the catalogue
    tier: Tier | None = None  # that `stage --compare-tiers` reads
    job: TrainingJob | None = None
    saves: SaveJob | None = None
    gpus: int = 1  # emulated, on each node
    gpu_search: tuple[GpuProbe, ...] = ()
    weights: Weights | None = None
    kv_cache: KvCacheJob | None = None
    sessions: int = 1  # on each node
    session_search: tuple[SessionProbe, ...] = ()
    on_trial: bool = False  # if it falls short, it counts as a part of one of those searches

    @property
    def shares(self) -> dict[Op, float]:
        """Return the operations that run at once, each with its share of the requests."""
        if self.kv_cache:
            return self.kv_cache.shares
        if self.read_share:
            return {GET: self.read_share, PUT: 1 - self.read_share}
        return dict(self.mix) or {self.op: 1.0}

    @property
    def needs_every_byte(self) -> bool:
        """Return whether the data is used later, or the run means nothing without all of it."""
        is_read_later = self.op.writes and not self.fresh_passes
        is_timed_whole = self.op.checkpoint or self.tier or self.weights or self.kv_cache
        return bool(is_read_later or is_timed_whole or self.phase == "read-back")

    def lasting(self, seconds: float, phase: Phase) -> "RunConfig":
        """Return this configuration as a warm-up or a trial of the given length."""
        return replace(self, phase=phase, duration=seconds, auto_duration=None, saves=None)

    def of_saves(self) -> "RunConfig":
        """Return the configuration of this training run's saves, which are from host memory."""
        assert self.saves
        point = Point(
            self.saves.shard_bytes,
            self.point.nodes,
            concurrency=self.point.concurrency,
            threads=self.point.threads,
            memory_path="pageable" if self.saves.buffered else None,
            engine=self.point.engine,
        )
        return RunConfig(
            op=SAVE,
            point=point,
            concurrency=self.concurrency,
            data=DataSpec(),
            objects=self.saves.ranks,
            repeat=self.repeat,
        )
