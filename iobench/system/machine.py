"""The CPUs, memory and limits that this process has to work with."""

import math
import os
import re
import resource
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from iobench import units


def read_or_empty(path: str | Path) -> str:
    """Return a file's text, or "" if it cannot be read, as is common in /proc and /sys."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def search_file(path: str | Path, pattern: str) -> str | None:
    """Return the first group of the first match in a file, or None. ^ matches at each line."""
    match = re.search(pattern, read_or_empty(path), re.MULTILINE)
    return match[1] if match else None


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield this process's control group and those above it, any of which may set a limit."""
    for line in read_or_empty("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            yield from (Path("/sys/fs/cgroup", controllers, up) for up in (path, *path.parents))


def total_memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def available_memory_bytes() -> int:
    limits = [
        read_or_empty(group / name)
        for group in _cgroups("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    ]
    kibibytes = search_file("/proc/meminfo", r"^MemAvailable:\s+(\d+) kB")
    available = int(kibibytes or 0) * units.KIB or total_memory_bytes()
    return min([available, *(int(limit) for limit in limits if limit.isdigit())])


def _cpu_quotas() -> Iterator[tuple[float, float, Path]]:
    """Yield the CPUs, the period in seconds and the folder of each control group with a quota."""
    for group in _cgroups("cpu"):
        version_1 = (read_or_empty(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        words = read_or_empty(group / "cpu.max").split() or list(version_1)
        if all(word.isdigit() for word in words):
            yield int(words[0]) / int(words[1]), int(words[1]) / 1e6, group


def usable_cpus() -> float:
    """Return the CPUs in this process's affinity mask, or its quota of CPU time if that is less."""
    return min([float(len(os.sched_getaffinity(0))), *(cpus for cpus, _, _ in _cpu_quotas())])


def throttling() -> dict[str, float]:
    """Return how long the quotas have held threads back, and the periods in which they did."""
    cpu_seconds = period_seconds = 0.0
    for _, period, group in _cpu_quotas():
        counts = dict(re.findall(r"(\w+) (\d+)", read_or_empty(group / "cpu.stat")))
        version_1_seconds = int(counts.get("throttled_time", 0)) / 1e9
        cpu_seconds += int(counts.get("throttled_usec", 0)) / 1e6 or version_1_seconds
        period_seconds += int(counts.get("nr_throttled", 0)) * period
    return {"throttled_cpu_seconds": cpu_seconds, "throttled_period_seconds": period_seconds}


def largest_cache_bytes() -> int:
    caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [int(text[:-1]) for text in map(read_or_empty, caches) if re.fullmatch(r"\d+K", text)]
    return max(sizes, default=32 * units.KIB) * units.KIB


def identity() -> str:
    """Return an id that all processes under one kernel share, whatever their namespaces."""
    return read_or_empty("/proc/sys/kernel/random/boot_id") or socket.gethostname()


def cpu_model() -> str | None:
    return search_file("/proc/cpuinfo", r"^model name\s*:\s*(.+)")


def raise_limit(kind: int) -> float:
    """Lift a soft resource limit to the hard one, and return the limit now in force."""
    hard = resource.getrlimit(kind)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (hard, hard))
    soft = resource.getrlimit(kind)[0]
    return math.inf if soft == resource.RLIM_INFINITY else soft
