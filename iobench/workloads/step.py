"""One use of the engine, and the Plan for it."""

import resource
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from iobench.engine.locations import Folder
from iobench.engine.plan import Generated, ObjectSet, Plan, Station
from iobench.results.model import Phase
from iobench.spec.model import Op, Point, Spec
from iobench.system import machine
from iobench.workloads.requests import Stock
from iobench.workloads.shape import Shape, shape_of

_MOST_KEPT_OPEN = 2**17
_SPARE_DESCRIPTORS = 64


@dataclass(frozen=True)
class Step:
    op: Op
    phase: Phase
    spec: Spec
    point: Point
    concurrency: int
    repeat: int = 1
    optional: bool = False  # its path is here only because `all` was asked for

    def lasting(self, seconds: float, phase: Phase) -> "Step":
        return replace(self, phase=phase, spec=replace(self.spec, duration=seconds))

    def shape(self, stock: Stock) -> Shape:
        return shape_of(self.point, self.concurrency, stock, write=self.op == "put")


def stock_of(sets: Sequence[ObjectSet]) -> Stock:
    folders = [objects.location for objects in sets if isinstance(objects.location, Folder)]
    return Stock(
        protocol="file" if folders else "s3",
        objects=sum(objects.count for objects in sets),
        largest_bytes=max(objects.largest_bytes for objects in sets),
        alignment=max((folder.alignment for folder in folders), default=1),
        no_direct_io=next(filter(None, (folder.no_direct_io for folder in folders)), None),
    )


def _padded(objects: ObjectSet, shape: Shape) -> ObjectSet:
    if not isinstance(objects.location, Folder):
        return objects
    return replace(objects, location=replace(objects.location, alignment=shape.padding_bytes))


def _can_keep_open(shape: Shape, sets: Sequence[ObjectSet]) -> bool:
    descriptors = shape.threads * sum(objects.count for objects in sets)
    others = shape.concurrency + (shape.threads + 4) * (len(sets) + 4) + _SPARE_DESCRIPTORS
    limit = machine.raise_limit(resource.RLIMIT_NOFILE)
    return descriptors <= _MOST_KEPT_OPEN and descriptors + others <= limit


def make_plan(
    step: Step, shape: Shape, sets: Sequence[ObjectSet], stations: tuple[Station, ...]
) -> Plan:
    spec, rate, write = step.spec, step.point.rate, step.op == "put"
    random = spec.order == "random"
    check: Literal["length", "ends", "all"] = "all" if spec.verify else "ends"
    protocol = stock_of(sets).protocol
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
        consume=step.point.consume,
        buffered=shape.path.buffered,
        duration_ns=round((spec.duration or 0) * 1e9),
        timeout_ns=round(spec.timeout * 1e9),
        retries=spec.retries,
        ns_per_byte=1e9 / rate.per_second if rate and rate.of_bytes else 0,
        ns_per_request=1e9 / rate.per_second if rate and not rate.of_bytes else 0,
        check=check if isinstance(sets[0].objects, Generated) else "length",
        random=random,
        keep_open=protocol == "file"
        and random
        and not (write or must_close)
        and _can_keep_open(shape, sets),
        durable=not spec.no_fsync,
        # Storage that deduplicates would otherwise get every overwrite for free.
        fresh_passes=write and spec.op == "put" and spec.dataset is None and not spec.verify,
    )
