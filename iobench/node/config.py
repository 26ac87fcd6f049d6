"""One use of the engine, and the Plan for it."""

import resource
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from iobench.catalogue.estimates import StepTime
from iobench.engine.locations import Bucket, Folder, Location
from iobench.engine.plan import Generated, ObjectSet, Plan, ThreadPlacement, TrainingPlan
from iobench.memory import cufile
from iobench.memory.paths import CUFILE_PATHS
from iobench.node.requests import ObjectStats
from iobench.node.resources import Resources, shape_of
from iobench.results.model import Phase, Probe
from iobench.results.workloads import GpuProbe
from iobench.spec.model import Point, Spec
from iobench.system import machine

L = TypeVar("L", bound=Location)
Op = Literal["get", "put", "mixed", "train", "save", "restore", "stage"]
Tier = Literal["source", "destination"]

_MOST_KEPT_OPEN = 2**17
_SPARE_DESCRIPTORS = 64


@dataclass(frozen=True)
class RunConfig:
    op: Op
    phase: Phase
    spec: Spec
    point: Point
    concurrency: int
    repeat: int = 1
    optional: bool = False  # its path is here only because `all` was asked for
    gpus: int = 1  # emulated
    concurrency_search: tuple[Probe, ...] = ()
    gpu_search: tuple[GpuProbe, ...] = ()
    on_trial: bool = False  # if its GPUs starve, it counts as a part of the search
    tier: Tier | None = None  # that `stage --compare-tiers` reads

    @property
    def reads(self) -> bool:
        return self.op in ("get", "mixed", "train", "restore")

    @property
    def writes(self) -> bool:
        return self.op in ("put", "mixed", "save", "stage")

    @property
    def batch(self) -> int:
        return self.point.batch or 1

    @property
    def step_time(self) -> StepTime:
        job = self.spec.job
        assert job
        return job.step.times(self.batch / (job.step_batch or self.batch))

    def lasting(self, seconds: float, phase: Phase) -> "RunConfig":
        return replace(self, phase=phase, spec=replace(self.spec, duration=seconds))

    def shape(self, stock: ObjectStats) -> Resources:
        return shape_of(self.point, self.concurrency, stock, read=self.reads, write=self.writes)


def protocol_of(location: Location) -> str:
    return {Folder: "file", Bucket: "s3"}.get(type(location), "null")


def stock_of(sets: Sequence[ObjectSet]) -> ObjectStats:
    places = [objects.location for objects in sets] + [s.sink.location for s in sets if s.sink]
    folders = [place for place in places if isinstance(place, Folder)]
    return ObjectStats(
        protocol=protocol_of(places[-1]),
        source_protocol=protocol_of(places[0]) if sets[0].sink else None,
        objects=sum(objects.count for objects in sets),
        largest_bytes=max(objects.largest_bytes for objects in sets),
        mean_bytes=sum(each.stored_bytes for each in sets)
        / max(1, sum(each.count for each in sets)),
        alignment=max((folder.alignment for folder in folders), default=1),
        no_direct_io=next(filter(None, (folder.no_direct_io for folder in folders)), None),
    )


def _padded(objects: ObjectSet, shape: Resources) -> ObjectSet:
    def padded(place: L) -> L:
        return replace(place, alignment=shape.padding_bytes) if isinstance(place, Folder) else place

    sink = objects.sink and replace(objects.sink, location=padded(objects.sink.location))
    return replace(objects, location=padded(objects.location), sink=sink)


def _can_keep_open(shape: Resources, sets: Sequence[ObjectSet]) -> bool:
    descriptors = shape.threads * sum(objects.count for objects in sets)
    others = shape.concurrency + (shape.threads + 4) * (len(sets) + 4) + _SPARE_DESCRIPTORS
    limit = machine.raise_limit(resource.RLIMIT_NOFILE)
    return descriptors <= _MOST_KEPT_OPEN and descriptors + others <= limit


def samples_in(objects: ObjectSet, request_bytes: int, *, packed: bool) -> int:
    """Over all its transfers."""
    return objects.requests(request_bytes) if packed else objects.transfers


def _training(
    step: RunConfig, request_bytes: int, sets: Sequence[ObjectSet]
) -> TrainingPlan | None:
    if step.op != "train" or not (job := step.spec.job):
        return None
    samples = sum(samples_in(objects, request_bytes, packed=job.packed) for objects in sets)
    return TrainingPlan(
        gpus=step.gpus,
        batch=step.batch,
        step_ns=round(step.step_time.seconds * 1e9),
        prefetch=step.point.prefetch,
        steps=0 if step.spec.duration else samples // (step.gpus * step.batch),
        packed=job.packed,
    )


def make_plan(
    step: RunConfig,
    shape: Resources,
    sets: Sequence[ObjectSet],
    stations: tuple[ThreadPlacement, ...],
) -> Plan:
    spec, rate, write = step.spec, step.point.rate, not step.reads
    training = _training(step, max(1, shape.request_bytes), sets)
    random = spec.order == "random" and not training
    check: Literal["length", "ends", "all"] = "all" if spec.verify else "ends"
    protocol = stock_of(sets).protocol
    knows_bytes = isinstance(sets[0].objects, Generated) and protocol != "null"
    # Our own files are dropped from the page cache as they are closed.
    must_close = shape.path.buffered and isinstance(sets[0].objects, Generated)
    return Plan(
        protocol=protocol,
        engine=shape.engine,
        write=write,
        sets=tuple(_padded(objects, shape) for objects in sets),
        threads=shape.threads,
        concurrency=shape.concurrency,
        request_bytes=max(1, shape.request_bytes),
        slot_bytes=shape.buffers.slot_bytes,
        slots=shape.buffers.slots,
        stations=stations,
        gpu_path=shape.path.name if shape.path.gpus else None,
        # Where one path must do a piece of work on the GPU, all that are compared with it do.
        consume="mapped" in step.point.compared,
        ends_on_gpu=bool(CUFILE_PATHS & step.point.compared),
        register_each_place=cufile.register_each_place,
        buffered=shape.path.buffered,
        duration_ns=round((spec.duration or 0) * 1e9),
        timeout_ns=round(spec.timeout * 1e9),
        retries=spec.retries,
        ns_per_byte=1e9 / rate.per_second if rate and rate.of_bytes else 0,
        ns_per_request=1e9 / rate.per_second if rate and not rate.of_bytes else 0,
        check=check if knows_bytes else "length",
        random=random,
        keep_open=protocol == "file"
        and (training.packed if training else random)
        and not (write or must_close)
        and _can_keep_open(shape, sets),
        durable=not spec.no_fsync,
        # Storage that deduplicates would otherwise get every overwrite for free.
        fresh_passes=step.op == "mixed"
        or (write and spec.op == "put" and spec.dataset is None and not spec.verify),
        training=training,
        read_share=spec.reads,
    )
