"""Sets the memory paths of one workload side by side."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iobench import units
from iobench.results.model import Run

_HUNDRED_GBIT_IN_GIB = 100e9 / 8 / units.GIB


@dataclass(frozen=True)
class PathFigures:
    """Medians over a path's repeats."""

    name: str
    bytes_per_second: float
    p50_ns: float
    p99_ns: float
    cpu_seconds_per_gib: float
    copies_per_byte: int
    cached: bool
    unverified: bool
    speeds: dict[int, float]  # by repeat; cached runs are left out

    @property
    def cores_for_100_gbit(self) -> float:
        return self.cpu_seconds_per_gib * _HUNDRED_GBIT_IN_GIB

    def ratios_to(self, other: "PathFigures") -> list[float]:
        """Within each repeat, since those runs were neighbours in time."""
        return [self.speeds[n] / other.speeds[n] for n in self.speeds if n in other.speeds]


@dataclass(frozen=True)
class PathComparison:
    example: Run
    paths: dict[str, PathFigures]

    @property
    def best(self) -> PathFigures | None:
        trusted = (path for path in self.paths.values() if not path.cached)
        return max(trusted, key=lambda path: path.bytes_per_second, default=None)


def _figures(runs: Sequence[Run]) -> PathFigures:
    trusted = [run for run in runs if not run.warns("cached")]
    shown = trusted or runs
    return PathFigures(
        name=runs[0].memory_path,
        bytes_per_second=statistics.median(run.bytes_per_second for run in shown),
        p50_ns=statistics.median(run.latency_ns.p50 or 0 for run in shown),
        p99_ns=statistics.median(run.latency_ns.p99 or 0 for run in shown),
        cpu_seconds_per_gib=statistics.median(r.cpu_seconds / r.bytes * units.GIB for r in shown),
        copies_per_byte=runs[0].copies_per_byte,
        cached=not trusted,
        unverified=any(run.warns("unverified-direct") for run in runs),
        speeds={run.repeat: run.bytes_per_second for run in trusted},
    )


def compare_paths(runs: Sequence[Run]) -> list[PathComparison]:
    """One comparison for each workload that was measured on several paths."""
    workloads: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.asked_for and run.status == "ok" and run.bytes:
            workload = f"{run.op} {replace(run.requested, memory_path=None)}"
            workloads[workload][run.memory_path].append(run)
    return [
        PathComparison(
            next(iter(by_path.values()))[0],
            {name: _figures(path_runs) for name, path_runs in by_path.items()},
        )
        for by_path in workloads.values()
        if len(by_path) > 1
    ]
