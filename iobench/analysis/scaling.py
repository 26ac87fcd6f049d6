"""How the throughput of one workload grows with client nodes, and what limits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from iobench.analysis.doubt import ABOUT_SCALING, doubt_of
from iobench.analysis.measurements import Measurement, varied_in, workload_key
from iobench.analysis.neighbours import client_had_room
from iobench.analysis.training import reads_keep_up
from iobench.results.model import Run
from iobench.spec.names import AUTO

# Added nodes that bring less than this share of what the earlier ones did are not scaling.
_WORTHWHILE_GAIN = 0.25
_BEYOND_IDEAL = 1.15


@dataclass(frozen=True)
class Curve:
    """One workload on several counts of nodes."""

    levels: dict[int, Measurement]  # by ascending count of nodes

    @property
    def example(self) -> Run:
        return self.levels[min(self.levels)].runs[0]

    @property
    def most_nodes(self) -> int:
        return max(self.levels)

    @property
    def doubt(self) -> str | None:
        return doubt_of(*(run for level in self.levels.values() for run in level.runs))

    def speed(self, nodes: int) -> float:
        return self.levels[nodes].speed

    def steady_speed(self, nodes: int) -> float | None:
        """Return the throughput while every node was busy."""
        if nodes == 1:
            return self.speed(nodes)
        return self.levels[nodes].median(lambda run: run.steady_bytes_per_second or None)

    def ideal_speed(self, nodes: int) -> float:
        return self.speed(min(self.levels)) * nodes / min(self.levels)

    def efficiency(self, nodes: int) -> float:
        return self.speed(nodes) / self.ideal_speed(nodes)

    @property
    def is_beyond_ideal(self) -> bool:
        return self.efficiency(self.most_nodes) > _BEYOND_IDEAL

    def _gain(self, fewer: int, more: int) -> float:
        return (self.speed(more) / self.speed(fewer) - 1) / (more / fewer - 1)

    @property
    def plateau(self) -> int | None:
        """The count of nodes beyond which more gain little, or None while throughput grows."""
        for nodes in list(self.levels)[:-1]:
            if all(self._gain(nodes, n) < _WORTHWHILE_GAIN for n in self.levels if n > nodes):
                return nodes
        return None

    def limit_beyond(self, plateau: int) -> str:
        """Return the code of the warning that explains a plateau, or else "storage"."""
        beyond = [level for nodes, level in self.levels.items() if nodes > plateau]
        if not all(client_had_room(level.example) for level in beyond):
            return "client-bound"
        codes = [level.warning_codes for level in beyond]
        rules = {"underfilled": all, "straggler": any, "client-stall": any, "shared-host": any}
        explaining = (code for code, rule in rules.items() if rule(code in own for own in codes))
        return next(explaining, "storage")

    @property
    def limit_so_far(self) -> Literal["nodes", "demand", "rate", "clients"]:
        """What holds back a throughput that still grows."""
        if self.example.requested.gpus == AUTO:  # demand was raised until the GPUs starved
            return "nodes"
        if self.example.gpu_utilization and reads_keep_up(self.levels[self.most_nodes].runs[0]):
            return "demand"
        return "rate" if self.example.rate else "clients"


def _is_usable(run: Run) -> bool:
    return run.asked_for and bool(run.speed) and not doubt_of(run, about=ABOUT_SCALING)


def efficiency_of(run: Run, earlier: Sequence[Run]) -> float | None:
    """Return a run's throughput per node over that of the same repeat on the fewest nodes."""
    peers = (other for other in earlier if other.repeat == run.repeat and other.nodes < run.nodes)
    workload = workload_key(run, "nodes")
    base = next((p for p in peers if _is_usable(p) and workload_key(p, "nodes") == workload), None)
    if base is None or not _is_usable(run):
        return None
    return run.speed / run.nodes / (base.speed / base.nodes)


def curves(runs: Sequence[Run]) -> list[Curve]:
    """Return a curve for each workload that was measured on several counts of nodes."""
    # Cold starts are judged by their time, in a section of their own.
    found = varied_in("nodes", runs, lambda run: _is_usable(run) and not run.coldstart)
    return [Curve(dict(sorted(levels.items()))) for levels in found]


def fastest_curves(among: Sequence[Curve]) -> list[Curve]:
    """Return, for each operation, the curve with the most throughput on its most nodes."""
    ranked = sorted(among, key=lambda c: (c.example.op, c.speed(c.most_nodes)))
    return list({curve.example.op: curve for curve in ranked}.values())
