"""The options of a measuring command, and the Spec that they become."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, TypedDict

from iobench.catalogue.estimates import StepTime
from iobench.catalogue.gpus import GpuModel
from iobench.catalogue.workloads import Checkpoint, TrainingWorkload
from iobench.spec.commands import Command
from iobench.spec.names import AUTO
from iobench.spec.quantities import Price, Rate
from iobench.spec.requirements import Requirement

Target = str | os.PathLike[str]
Amount = int | str
Time = float | str | timedelta

DEFAULT_CONCURRENCY = 32
MAX_OBJECTS = 10**9
MAX_GPUS = 4096


class ConnectionOptions(TypedDict, total=False):
    """How S3 is reached."""

    endpoint: str | Sequence[str] | None
    region: str | None
    profile: str | None
    ca_bundle: Target | None
    insecure: bool
    anonymous: bool


class Options(ConnectionOptions, total=False):
    """Keyword arguments that the measuring functions share. None stands for the default."""

    objects: Amount | None
    size: Amount | Sequence[Amount] | None
    duration: Time | None
    warmup: Time | None
    repeat: Amount | None
    concurrency: Amount | Sequence[Amount] | None
    threads: Amount | Sequence[Amount] | None
    request_size: Amount | Sequence[Amount] | None
    order: str | None
    rate: str | Sequence[str] | None
    device: str | Sequence[str] | None
    memory_path: str | Sequence[str] | None
    nodes: Amount | Sequence[Amount] | None
    hosts: str | Sequence[str] | None
    engine: str | Sequence[str] | None
    verify: bool
    no_fsync: bool
    dataset: str | None
    working_set: Amount | None
    cache_size: Amount | None
    existing: bool
    timeout: Time | None
    retries: Amount | None
    create_bucket: bool
    header: str | Sequence[str] | Mapping[str, str] | None
    sign_payload: bool
    label: str | None
    note: str | Sequence[str] | Mapping[str, object] | None
    require: str | Sequence[str] | None
    fail_on: str | Sequence[str] | None
    dry_run: bool
    output: Target | None


class MixedOptions(Options, total=False):
    reads: float | str | None


class _GpuOptions(Options, total=False):
    workload: str | None
    gpu_model: str | None
    gpus: Amount | Sequence[Amount] | None
    prefetch: Amount | Sequence[Amount] | None
    gpu_price: float | str | None


class TrainOptions(_GpuOptions, total=False):
    batch: Amount | Sequence[Amount] | None
    step_time: Time | None
    compare_gpus: bool


class _ModelOptions(Options, total=False):
    model: str | None
    every: Time | None


class CheckpointOptions(_ModelOptions, total=False):
    ranks: Amount | None


class StageOptions(Options, total=False):
    dest_endpoint: str | Sequence[str] | None
    dest_profile: str | None
    dest_region: str | None
    compare_tiers: bool
    source_price: float | str | None
    dest_price: float | str | None
    gpus: Amount | None
    gpu_price: float | str | None


class SuiteOptions(MixedOptions, _GpuOptions, _ModelOptions, total=False):
    quick: bool


@dataclass(frozen=True)
class Job:
    """The training that is emulated, once the catalogue has filled in what was not given."""

    step: StepTime
    step_batch: int | None  # the batch that this time is for; None: any
    packed: bool  # each request is a sample; otherwise each object is
    threshold: float


@dataclass(frozen=True)
class Point:
    """One combination of the options that take lists. None leaves the choice to iobench."""

    size: int | None
    nodes: int
    request_size: int | None
    concurrency: int | Literal["auto"]
    threads: int | None
    rate: Rate | None
    device: str
    memory_path: str | None
    engine: str
    gpus: int | Literal["auto"] = 1
    batch: int | None = None
    prefetch: int = 0
    compared: frozenset[str] = frozenset()  # the memory paths that run side by side with this one

    def concurrency_or(self, in_place_of_auto: int) -> int:
        return self.concurrency if isinstance(self.concurrency, int) else in_place_of_auto


@dataclass(frozen=True)
class Spec:
    op: Command
    command: str
    targets: tuple[str, ...]  # empty when none was named
    folder: str = ""  # where the command was given, which other nodes cannot know
    given: frozenset[str] = frozenset()  # the names of the options that were not left out
    objects: int | None = None
    size: tuple[int, ...] = ()
    duration: float | None = None
    warmup: float = 0.0
    repeat: int = 1
    concurrency: tuple[int | Literal["auto"], ...] = (DEFAULT_CONCURRENCY,)
    threads: tuple[int | None, ...] = (None,)
    request_size: tuple[int | None, ...] = (None,)
    order: str = "sequential"
    rate: tuple[Rate | None, ...] = (None,)
    device: tuple[str, ...] = ("cpu",)
    memory_path: tuple[str | None, ...] = (None,)
    nodes: tuple[int, ...] = (1,)  # ascending
    hosts: tuple[str, ...] = ()
    engine: tuple[str, ...] = (AUTO,)
    verify: bool = False
    no_fsync: bool = False
    dataset: str | None = None
    working_set: int | None = None
    cache_size: int | None = None
    existing: bool = False
    timeout: float = 30.0
    retries: int = 3
    endpoint: tuple[str, ...] = ()
    region: str | None = None
    profile: str | None = None
    ca_bundle: str | None = None
    insecure: bool = False
    anonymous: bool = False
    create_bucket: bool = False
    header: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    sign_payload: bool = False
    label: str | None = None
    note: tuple[tuple[str, str], ...] = ()
    require: tuple[Requirement, ...] = ()
    fail_on: tuple[str, ...] = ()
    dry_run: bool = False
    output: str | None = None

    reads: float = 0.7
    workload: TrainingWorkload | None = None
    gpu_model: GpuModel | None = None
    gpus: tuple[int | Literal["auto"], ...] = (1,)
    batch: tuple[int | None, ...] = (None,)
    step_time: float | None = None
    prefetch: tuple[int, ...] = (2,)
    gpu_price: Price | None = None
    compare_gpus: bool = False
    model: Checkpoint | None = None
    ranks: int | None = None
    every: float | None = None
    dest_endpoint: tuple[str, ...] = ()
    dest_profile: str | None = None
    dest_region: str | None = None
    compare_tiers: bool = False
    source_price: Price | None = None
    dest_price: Price | None = None
    quick: bool = False

    # Set by workloads, not by options.
    job: Job | None = None
    chosen_points: tuple[Point, ...] = ()  # in place of every combination

    @property
    def axes(self) -> list[tuple[object, ...]]:
        """The lists that are swept for each size, in the order of Point's fields."""
        return [
            self.nodes,
            self.request_size,
            self.concurrency,
            self.threads,
            self.rate,
            self.device,
            self.memory_path,
            self.engine,
            self.gpus,
            self.batch,
            self.prefetch,
        ]

    def points(self, size: int | None) -> list[Point]:
        if self.chosen_points:
            return [point for point in self.chosen_points if point.size == size]
        return [Point(size, *values) for values in itertools.product(*self.axes)]  # type: ignore[arg-type]
