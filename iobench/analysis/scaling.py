"""How the throughput of one workload grows with client nodes."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iobench.results.model import Run

# Added nodes that bring less than this share of what the earlier ones did are not scaling.
_WORTHWHILE_GAIN = 0.25


@dataclass(frozen=True)
class Level:
    """The repeats at one node count."""

    nodes: int
    runs: list[Run]

    @property
    def bytes_per_second(self) -> float:
        return statistics.median(run.bytes_per_second for run in self.runs)

    @property
    def steady_bytes_per_second(self) -> float | None:
        known = [run.steady_bytes_per_second for run in self.runs if run.steady_bytes_per_second]
        return statistics.median(known) if known else None

    @property
    def p99_ns(self) -> float:
        return statistics.median(run.latency_ns.p99 or 0 for run in self.runs)

    def warns(self, code: str) -> bool:
        return any(run.warns(code) for run in self.runs)


@dataclass(frozen=True)
class Curve:
    levels: list[Level]  # by ascending node count

    @property
    def example(self) -> Run:
        return self.levels[0].runs[0]

    def ideal_bytes_per_second(self, nodes: int) -> float:
        return self.levels[0].bytes_per_second * nodes / self.levels[0].nodes

    def efficiency(self, level: Level) -> float:
        return level.bytes_per_second / self.ideal_bytes_per_second(level.nodes)

    @property
    def plateau(self) -> Level | None:
        """The first count beyond which no other gains much. None while throughput still grows."""
        for index, level in enumerate(self.levels[:-1]):
            if all(_gain(level, later) < _WORTHWHILE_GAIN for later in self.levels[index + 1 :]):
                return level
        return None


def _gain(fewer: Level, more: Level) -> float:
    return (more.bytes_per_second / fewer.bytes_per_second - 1) / (more.nodes / fewer.nodes - 1)


def _counts(run: Run) -> bool:
    return run.asked_for and run.status == "ok" and bool(run.bytes) and not run.warns("cached")


def _workload(run: Run) -> str:
    return f"{run.op} {replace(run.requested, nodes=0)}"


def efficiency_of(run: Run, earlier: Sequence[Run]) -> float | None:
    """Against the same repeat on the fewest nodes, which are measured first."""
    if not _counts(run):
        return None
    peers = (other for other in earlier if other.repeat == run.repeat and other.nodes < run.nodes)
    base = next((p for p in peers if _counts(p) and _workload(p) == _workload(run)), None)
    if base is None:
        return None
    return run.bytes_per_second / run.nodes / (base.bytes_per_second / base.nodes)


def curves(runs: Sequence[Run]) -> list[Curve]:
    """One for each workload that was measured on several node counts."""
    workloads: dict[str, dict[int, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in filter(_counts, runs):
        workloads[_workload(run)][run.nodes].append(run)
    return [
        Curve([Level(nodes, by_count[nodes]) for nodes in sorted(by_count)])
        for by_count in workloads.values()
        if len(by_count) > 1
    ]
