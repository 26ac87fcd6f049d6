"""The limits that control groups, of version 1 or 2, set on this process's CPU time and memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from iobench import units

ROOT = Path("/")
_NO_LIMIT_BYTES = 2**62  # version 1 states none as a number just short of 2**63
_MOST_KEPT_FROM_FILES_BYTES = 2 * units.GIB
_MOUNT = re.compile(r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class CpuQuota:
    group: int  # equal for the processes of one machine that share it
    cpus: float
    throttled_cpu_seconds: float  # so far, summed over the CPUs on which threads waited
    throttled_period_seconds: float  # so far, of the periods in which the quota ran out


@dataclass(frozen=True)
class MemoryLimit:
    group: int  # equal for the processes of one machine that share it
    limit_bytes: int
    available_bytes: int

    @property
    def for_files_bytes(self) -> int:
        """Return what files on tmpfs, which count against the limit, may take beside buffers."""
        return max(self.available_bytes // 2, self.available_bytes - _MOST_KEPT_FROM_FILES_BYTES)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _integers(folder: Path, *names: str) -> list[int]:
    return [int(word) for name in names for word in _read(folder / name).split() if word.isdigit()]


def _counts(path: Path) -> dict[str, int]:
    return {name: int(count) for name, count in re.findall(r"(\w+) (\d+)", _read(path))}


def _unescaped(path: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path))


def _groups(controller: str) -> Iterator[tuple[int, Path]]:
    """Yield the id and the folder of each group that is mounted, from the top down to our own."""
    own = {
        "cgroup" if controllers else "cgroup2": Path(path)
        for controllers, path in re.findall(
            r"(?m)^\d+:(.*?):(.*)", _read(ROOT / "proc/self/cgroup")
        )
        if not controllers or controller in controllers.split(",")
    }
    # A container mounts only a part of the tree, and a later mount may hide an earlier one.
    for top, place, kind, options in reversed(_MOUNT.findall(_read(ROOT / "proc/self/mountinfo"))):
        path, top = own.get(kind), _unescaped(top)
        has_controller = kind == "cgroup2" or controller in options.split(",")
        if not (path and has_controller and path.is_relative_to(top)):
            continue
        if ".." in (below := path.relative_to(top)).parts:  # we are outside our cgroup namespace
            continue
        for part in (*reversed(below.parents), below):
            folder = ROOT / _unescaped(place).relative_to("/") / part
            try:
                yield folder.stat().st_ino, folder
            except OSError:
                break
        else:
            del own[kind]


def cpu_quotas() -> list[CpuQuota]:
    quotas = {}
    for group, folder in _groups("cpu"):
        match _integers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota_us, period_us]:  # no quota is "max" or -1
                counts = _counts(folder / "cpu.stat")
                quotas[group] = CpuQuota(
                    group,
                    quota_us / period_us,
                    counts.get("throttled_usec", 0) / 1e6 + counts.get("throttled_time", 0) / 1e9,
                    counts.get("nr_throttled", 0) * period_us / 1e6,
                )
    return list(quotas.values())


def tightest_cpu_quota() -> CpuQuota | None:
    """Of equal quotas, return the one that is highest in the tree, which the most share."""
    return min(cpu_quotas(), key=lambda quota: quota.cpus, default=None)


def throttling() -> dict[str, float]:
    """Return how long the quotas have held threads back, and the periods in which they did."""
    quotas = cpu_quotas()
    return {
        "throttled_cpu_seconds": sum(quota.throttled_cpu_seconds for quota in quotas),
        "throttled_period_seconds": sum(quota.throttled_period_seconds for quota in quotas),
    }


def memory_limits() -> list[MemoryLimit]:
    limits: list[MemoryLimit] = []
    for group, folder in _groups("memory"):
        # Past memory.high a process is not killed, but is slowed almost to a stop.
        stated = _integers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
        counts = _counts(folder / "memory.stat")
        # Only version 1 tells of a limit that is set above the mounted part of the tree.
        inherited = counts.get("hierarchical_memory_limit", _NO_LIMIT_BYTES)
        if all(inherited < above.limit_bytes for above in limits):
            stated.append(inherited)
        if (limit := min(stated, default=_NO_LIMIT_BYTES)) >= _NO_LIMIT_BYTES:
            continue
        # The page cache is left out, since the kernel gives that up before it kills.
        held = ("total_rss", "total_shmem") if "total_rss" in counts else ("anon", "shmem")
        used = sum(counts.get(name, 0) for name in held)
        limits.append(MemoryLimit(group, limit, max(0, limit - used)))
    return limits


def memory_limit_bytes() -> int | None:
    return min((limit.limit_bytes for limit in memory_limits()), default=None)
