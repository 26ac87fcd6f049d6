"""Sets the memory paths of one workload side by side."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iobench import units
from iobench.analysis.measurements import with_cpu_divided
from iobench.results.model import Run

HUNDRED_GBIT_IN_GIB = 100e9 / 8 / units.GIB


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
    doubt: str | None  # why it may not be the path that it is named for
    # By repeat, without the cached runs.
    speeds: dict[int, float]
    cpu_costs: dict[int, float]

    @property
    def cores_for_100_gbit(self) -> float:
        return self.cpu_seconds_per_gib * HUNDRED_GBIT_IN_GIB

    def extra_cpu_over(self, other: "PathFigures") -> list[float]:
        return [
            cost - other.cpu_costs[n] for n, cost in self.cpu_costs.items() if n in other.cpu_costs
        ]

    def ratios_to(self, other: "PathFigures") -> list[float]:
        """Within each repeat, since those runs were neighbours in time."""
        return [self.speeds[n] / other.speeds[n] for n in self.speeds if n in other.speeds]


@dataclass(frozen=True)
class PathComparison:
    example: Run
    paths: dict[str, PathFigures]

    def shares_of_best(self, path: PathFigures) -> list[float]:
        return [
            speed / max(other.speeds.get(repeat, 0) for other in self.paths.values())
            for repeat, speed in path.speeds.items()
        ]


def _cpu_per_gib(run: Run) -> float:
    return run.cpu_seconds / run.bytes * units.GIB


def _doubt(run: Run) -> str | None:
    if run.warns("unverified-direct"):
        return "unverified"
    return "unpinned" if run.evidence.cuda_pin_refusal else None


def _figures(runs: Sequence[Run]) -> PathFigures:
    trusted = [run for run in runs if not run.warns("cached")]
    shown = trusted or runs
    return PathFigures(
        name=runs[0].memory_path,
        bytes_per_second=statistics.median(run.bytes_per_second for run in shown),
        p50_ns=statistics.median(run.latency_ns.p50 or 0 for run in shown),
        p99_ns=statistics.median(run.latency_ns.p99 or 0 for run in shown),
        cpu_seconds_per_gib=statistics.median(map(_cpu_per_gib, shown)),
        copies_per_byte=runs[0].copies_per_byte,
        cached=not trusted,
        doubt=next(filter(None, map(_doubt, runs)), None),
        cpu_costs={run.repeat: _cpu_per_gib(run) for run in trusted},
        speeds={run.repeat: run.bytes_per_second for run in trusted},
    )


def compare_paths(runs: Sequence[Run]) -> list[PathComparison]:
    """One comparison for each workload that was measured on several paths."""
    workloads: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in with_cpu_divided(runs):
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
