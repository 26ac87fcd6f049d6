"""The threads, depth, memory and engine of a run: all that is known before there is any data."""

import math
from dataclasses import dataclass

from iobench.engine import _core
from iobench.errors import IobenchError
from iobench.memory.host import Buffers, size_buffers
from iobench.memory.paths import MemoryPath, require_path
from iobench.spec.model import AUTO, Point
from iobench.system import machine, uring
from iobench.workloads.requests import PAGE_BYTES, Stock, file_padding, request_bytes_for

MOST_SEARCHED_CONCURRENCY = 1024
_LEAST_DEFAULT_DEPTH = 4  # a thread with fewer requests than this has nothing to batch
_MOST_DEFAULT_THREADS = 64


@dataclass(frozen=True)
class Shape:
    engine: str
    path: MemoryPath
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


def shape_of(point: Point, concurrency: int, stock: Stock, *, write: bool) -> Shape:
    request_bytes = request_bytes_for(point.request_size, stock, write=write)
    path = require_path(point.memory_path, stock.no_direct_io)
    on_files = stock.protocol == "file"
    padding_bytes = file_padding(request_bytes, stock) if on_files and not path.buffered else 1
    threads = point.threads or min(
        math.ceil(machine.usable_cpus()),
        math.ceil(concurrency / _LEAST_DEFAULT_DEPTH),
        _MOST_DEFAULT_THREADS,
    )
    # One thread writes each object, so a thread beyond that would sit idle with its depth.
    threads = min(threads, concurrency, stock.objects if write else threads)
    buffers = size_buffers(
        path,
        request_bytes,
        max(padding_bytes, PAGE_BYTES),
        concurrency,
        threads,
        write=write,
        headroom_bytes=0 if on_files else _core.S3_SLOT_HEADROOM_BYTES,
    )
    engine, refusal = _choose_engine(point.engine)
    return Shape(engine, path, refusal, request_bytes, padding_bytes, concurrency, threads, buffers)
