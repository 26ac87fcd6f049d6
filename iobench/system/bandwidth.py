"""How fast this machine copies memory: the ceiling of every path that has a copy in it."""

import ctypes
import math
import mmap
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from iobench import units
from iobench.results.hardware import CopyRate
from iobench.system import machine, sysfs

_SECONDS = 0.3
_TIMES_THE_CACHES = 4
_MIN_BYTES = 256 * units.MIB
_MIN_BYTES_PER_THREAD = 32 * units.MIB  # so that the GIL is seldom wanted between copies
_SHARE_OF_AVAILABLE = 0.25


def _cache_bytes(threads: int) -> int:
    """Return the last-level cache that the threads can reach. A socket or chiplet has its own."""
    groups = set()
    for cpu in os.sched_getaffinity(0):
        levels = sysfs.entries(sysfs.ROOT / f"sys/devices/system/cpu/cpu{cpu}/cache", r"index\d+")
        groups.add(sysfs.text(levels[-1] / "shared_cpu_list") if levels else None)
    return machine.largest_cache_bytes() * min(threads, len(groups))


def _copy(memory: mmap.mmap, ready: threading.Barrier) -> tuple[int, float, float]:
    """Copy one half of `memory` onto the other. ctypes releases the GIL for each call."""
    source, half = ctypes.addressof(ctypes.c_char.from_buffer(memory)), len(memory) // 2
    # Untouched pages would all read as one page of zeros. This also puts them on our NUMA node.
    ctypes.memset(source, 1, len(memory))
    ready.wait()
    copied, start = 0, time.perf_counter()
    while True:
        ctypes.memmove(source + half, source, half)
        copied += half
        if (now := time.perf_counter()) - start >= _SECONDS:
            return copied, start, now


def _bytes_per_second(threads: int, bytes_each: int) -> float:
    with ExitStack() as stack:
        buffers = [
            stack.enter_context(mmap.mmap(-1, bytes_each, mmap.MAP_PRIVATE)) for _ in range(threads)
        ]
        with suppress(OSError):
            for memory in buffers:
                memory.madvise(mmap.MADV_HUGEPAGE)
        pool, ready = stack.enter_context(ThreadPoolExecutor(threads)), threading.Barrier(threads)
        stack.callback(ready.abort)  # if one thread cannot start, the others must not wait for it
        copied, starts, ends = zip(*pool.map(_copy, buffers, [ready] * threads), strict=True)
    return float(sum(copied) / (max(ends) - min(starts)))


def _copy_rate(threads: int, room_bytes: int) -> CopyRate:
    needed = _TIMES_THE_CACHES * _cache_bytes(threads)
    total = min(room_bytes, max(needed, _MIN_BYTES, threads * _MIN_BYTES_PER_THREAD))
    each = total // threads // (2 * mmap.PAGESIZE) * 2 * mmap.PAGESIZE
    rate = None
    if total >= needed:
        with suppress(OSError, RuntimeError):  # a limit on address space, or on threads
            rate = _bytes_per_second(threads, each)
    return CopyRate(threads=threads, buffer_bytes=each * threads, bytes_per_second=rate)


def memory_copy_rates(available_bytes: int) -> list[CopyRate]:
    """Measure on one thread, and on as many as this process can keep busy."""
    room_bytes = int(_SHARE_OF_AVAILABLE * available_bytes)
    counts = sorted({1, math.ceil(machine.usable_cpus())})
    return [_copy_rate(threads, room_bytes) for threads in counts]
