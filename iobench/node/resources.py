"""Chooses a run's requests, threads, buffers and engine, which needs no data to exist yet."""

import math
from dataclasses import dataclass, replace

from iobench.engine import _core
from iobench.errors import IobenchError
from iobench.memory.host import Buffers, size_buffers
from iobench.memory.paths import MemoryPath, path_for
from iobench.node.config import Point, RunConfig
from iobench.spec.names import AUTO
from iobench.spec.ops import LIST, Op
from iobench.system import machine, uring
from iobench.targets.backend import ObjectStats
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


def choose_engine(requested: str) -> tuple[str, str | None]:
    if requested == "aio":
        return "aio", None
    if not (error_number := _core.uring_error()):
        return "io_uring", None
    cause = uring.refusal_cause(error_number)
    if requested == AUTO:
        return "aio", cause
    raise IobenchError(f"io_uring cannot be used: {cause}", "Allow it, or use --engine aio.")


def _threads(point: Point, concurrency: int, path: MemoryPath, most: int) -> int:
    """Return the number of threads: a multiple of the GPUs or ranks, up to `most`."""
    gpus = point.tensor_parallel or len(path.gpus) or 1
    default = min(
        math.ceil(machine.usable_cpus()),
        math.ceil(concurrency / _LEAST_DEFAULT_DEPTH),
        _MOST_DEFAULT_THREADS,
    )
    threads = min(point.threads or max(default, gpus), concurrency, most)
    if threads < gpus and point.tensor_parallel:
        raise IobenchError(
            f"{gpus} ranks need a thread and a request each",
            "Raise --threads or --concurrency, or lower --tensor-parallel.",
        )
    if threads < gpus:
        raise IobenchError(
            f"{gpus} GPUs need a thread, a request and an object each",
            "Raise --threads or --concurrency, use more objects, or name fewer GPUs in --device.",
        )
    return threads - threads % gpus


def _piece_bytes(op: Op, stats: ObjectStats, path: MemoryPath, request_bytes: int) -> int:
    """Return how much of a request one buffer should hold."""
    if op == LIST:
        return stats.backend.listing_buffer_bytes
    only_makes_data = op.writes and not (op.reads or stats.source_backend or path.gpus)
    piece_bytes = stats.backend.write_piece_bytes if only_makes_data else None
    return min(request_bytes, piece_bytes or request_bytes)


def resources_for(config: RunConfig, stats: ObjectStats) -> Resources:
    point, op, concurrency = config.point, config.op, config.concurrency
    # A mix cuts its reads as it must cut its writes, so that they are alike.
    request_bytes = stats.backend.request_bytes(
        stats.largest_bytes if config.mix else point.request_size,
        stats.largest_bytes,
        write=any(part.writes for part in config.shares),
    )
    if op.metadata:
        request_bytes, stats = 0, replace(stats, no_direct_io=None)
    path = path_for(point.device, point.memory_path, stats.path_obstacles)
    padding_bytes = 1
    if not path.buffered and not op.metadata:
        padding_bytes = max(each.padding_bytes(request_bytes, stats) for each in stats.backends)
    # One thread writes each object, so a further one would sit idle with its share of the depth.
    # The same goes for the shards that training reads.
    writes = any(part.writes for part in config.shares)
    by_one_thread = writes or (config.job and config.job.sample_bytes)
    most_threads = max(1, stats.objects) if by_one_thread else concurrency
    threads = _threads(point, concurrency, path, most_threads)
    buffers = size_buffers(
        path,
        _piece_bytes(op, stats, path, request_bytes),
        max(padding_bytes, PAGE_BYTES),
        concurrency,
        threads,
        read=op.reads,
        headroom_bytes=max(backend.slot_headroom_bytes for backend in stats.backends),
    )
    engine, refusal = choose_engine(point.engine)
    return Resources(
        engine, path, refusal, request_bytes, padding_bytes, concurrency, threads, buffers
    )
