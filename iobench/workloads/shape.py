"""The threads, depth, memory and engine of a run: all that is known before there is any data."""

import math
from dataclasses import dataclass

from iobench import units
from iobench.engine import _core
from iobench.errors import IobenchError
from iobench.memory.host import Buffers, size_buffers
from iobench.spec.model import AUTO, Point
from iobench.system import machine, uring

DEFAULT_REQUEST_BYTES = 4 * units.MIB
MOST_SEARCHED_CONCURRENCY = 1024
SECTOR_BYTES = 512
PAGE_BYTES = 4096
_LEAST_DEFAULT_DEPTH = 4  # a thread with fewer requests than this has nothing to batch
_MOST_DEFAULT_THREADS = 64


@dataclass(frozen=True)
class Stock:
    """The stored objects, as far as they bear on a run's shape."""

    objects: int
    largest_bytes: int
    alignment: int = SECTOR_BYTES


@dataclass(frozen=True)
class Shape:
    engine: str
    io_uring_refusal: str | None
    request_bytes: int
    padding_bytes: int
    concurrency: int
    threads: int
    buffers: Buffers


def _choose_engine(requested: str) -> tuple[str, str | None]:
    if requested == "aio":
        return "aio", None
    if not (error_number := _core.uring_error()):
        return "io_uring", None
    cause = uring.refusal_cause(error_number)
    if requested == AUTO:
        return "aio", cause
    raise IobenchError(f"io_uring cannot be used: {cause}", "Allow it, or use --engine aio.")


def _padding(request_bytes: int, stock: Stock) -> int:
    # Filesystems take a slow path for writes of less than a page, even where they allow them.
    if request_bytes >= stock.largest_bytes or request_bytes % PAGE_BYTES == 0:
        padding_bytes = max(stock.alignment, PAGE_BYTES)
    else:
        padding_bytes = stock.alignment
    if request_bytes < stock.largest_bytes and request_bytes % padding_bytes:
        nearest = max(stock.alignment, PAGE_BYTES, 1 << round(math.log2(request_bytes)))
        raise IobenchError(
            f"direct I/O cannot move requests of {request_bytes:,} bytes: "
            f"they must be a multiple of {padding_bytes:,}",
            f"Use --request-size {units.exact_size(nearest)}.",
        )
    return padding_bytes


def shape_of(point: Point, concurrency: int, stock: Stock, *, write: bool) -> Shape:
    request_bytes = min(point.request_size or DEFAULT_REQUEST_BYTES, stock.largest_bytes)
    padding_bytes = _padding(request_bytes, stock)
    threads = point.threads or min(
        math.ceil(machine.usable_cpus()),
        math.ceil(concurrency / _LEAST_DEFAULT_DEPTH),
        _MOST_DEFAULT_THREADS,
    )
    # One thread writes each object, so a thread beyond that would sit idle with its depth.
    threads = min(threads, concurrency, stock.objects if write else threads)
    buffers = size_buffers(
        request_bytes, max(padding_bytes, PAGE_BYTES), concurrency, threads, write=write
    )
    engine, refusal = _choose_engine(point.engine)
    return Shape(engine, refusal, request_bytes, padding_bytes, concurrency, threads, buffers)
