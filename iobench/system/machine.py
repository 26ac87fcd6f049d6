"""The CPUs, memory and limits that this process has to work with."""

import math
import os
import re
import resource
import socket
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from iobench import units
from iobench.system import cgroups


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


def total_memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def available_memory_bytes() -> int:
    """Return what the whole machine has to give, whatever the limits on this process."""
    kibibytes = search_file("/proc/meminfo", r"^MemAvailable:\s+(\d+) kB")
    return int(kibibytes or 0) * units.KIB or total_memory_bytes()


def usable_memory_bytes() -> int:
    within_limits = (limit.available_bytes for limit in cgroups.memory_limits())
    return min([available_memory_bytes(), *within_limits])


def _usable_cpus() -> tuple[float, Hashable]:
    allowed, quota = os.sched_getaffinity(0), cgroups.tightest_cpu_quota()
    if quota and quota.cpus < len(allowed):
        return quota.cpus, quota.group
    return float(len(allowed)), tuple(sorted(allowed))


def usable_cpus() -> float:
    """Return the CPUs in this process's affinity mask, or its quota of CPU time if that is less."""
    return _usable_cpus()[0]


def cpu_pool() -> Hashable:
    """Return an id that the processes of one machine share if their usable CPUs are the same."""
    return _usable_cpus()[1]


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
