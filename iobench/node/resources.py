"""The threads, depth, memory and engine of a run: all that is known before there is any data."""

import math
from dataclasses import dataclass

from iobench.engine import _core
from iobench.errors import IobenchError
from iobench.memory.host import Buffers, size_buffers
from iobench.memory.paths import MemoryPath, path_for
from iobench.node.requests import ObjectStats, file_padding, request_bytes_for
from iobench.spec.model import Point
from iobench.spec.names import AUTO
from iobench.system import machine, uring
from iobench.units import PAGE_BYTES

MOST_SEARCHED_CONCURRENCY = 1024
_LEAST_DEFAULT_DEPTH = 4  # a thread with fewer requests than this has nothing to batch
_MOST_DEFAULT_THREADS = 64


@dataclass(frozen=True)
class Resources:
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


def _threads(point: Point, concurrency: int, path: MemoryPath, most: int) -> int:
    """`most`: one thread writes each object, so one beyond that would sit idle with its depth."""
    gpus = len(path.gpus) or 1
    default = min(
        math.ceil(machine.usable_cpus()),
        math.ceil(concurrency / _LEAST_DEFAULT_DEPTH),
        _MOST_DEFAULT_THREADS,
    )
    threads = min(point.threads or max(default, gpus), concurrency, most)
    if threads < gpus:
        raise IobenchError(
            f"{gpus} GPUs need a thread, a request and an object each",
            "Raise --threads, --concurrency or --objects, or name fewer GPUs in --device.",
        )
    return threads - threads % gpus


def shape_of(
    point: Point, concurrency: int, stock: ObjectStats, *, read: bool, write: bool
) -> Resources:
    """A run that does both cuts its reads as it must cut its writes, so that they are alike."""
    request_bytes = request_bytes_for(point.request_size, stock, write=write)
    path = path_for(point.device, point.memory_path, stock.storage)
    protocols = stock.protocol, stock.source_protocol
    on_files = "file" in protocols
    padding_bytes = file_padding(request_bytes, stock) if on_files and not path.buffered else 1
    threads = _threads(point, concurrency, path, max(1, stock.objects) if write else concurrency)
    buffers = size_buffers(
        path,
        request_bytes,
        max(padding_bytes, PAGE_BYTES),
        concurrency,
        threads,
        read=read,
        headroom_bytes=_core.S3_SLOT_HEADROOM_BYTES if "s3" in protocols else 0,
    )
    engine, refusal = _choose_engine(point.engine)
    return Resources(
        engine, path, refusal, request_bytes, padding_bytes, concurrency, threads, buffers
    )
