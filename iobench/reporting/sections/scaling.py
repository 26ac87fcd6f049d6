"""Throughput across counts of nodes."""

from collections.abc import Sequence

from iobench import units
from iobench.analysis import labels
from iobench.analysis.scaling import Curve, curves, fastest_curves
from iobench.reporting.document import Table
from iobench.reporting.phrases import number, speed_of, unit_of
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.model import Run

_AT_A_PLATEAU = {
    "client-bound": "The clients had little or no CPU left, so they may have been the limit.",
    "client-stall": "A client stopped running for a while, so this may not be the storage's limit.",
    "underfilled": "The clients kept too few requests in flight, so this may not be the storage's "
    "limit.",
    "straggler": "A straggler held the total back, so this may not be the storage's limit.",
    "shared-host": "The clients had CPU to spare, so the limit is in the storage, in the network, "
    "or in something else that nodes on one machine share.",
    "storage": "The clients were not the limit: it is in the storage, or in the network to it.",
}
_WHILE_GROWING = {
    "nodes": "More client nodes may feed more GPUs.",
    "demand": "So far the GPUs' demand is the limit, and the storage may give more.",
    "rate": "So far the offered rate is the limit, and the storage may give more.",
    "clients": "So far the clients are the limit, and the storage may give more.",
}


def _table(curve: Curve) -> Table:
    unit, scale = unit_of(curve.example)

    def shown(speed: float | None) -> str:
        return number(speed and speed / scale)

    return Table.of(
        curve.levels,
        {
            "client nodes": lambda nodes: f"{nodes:,}",
            unit: lambda nodes: shown(curve.speed(nodes)),
            "per node": lambda nodes: shown(curve.speed(nodes) / nodes),
            "efficiency": lambda nodes: f"{curve.efficiency(nodes):.0%}",
            "all busy": lambda nodes: shown(curve.steady_speed(nodes)),
            "p99": lambda nodes: units.duration(curve.levels[nodes].latency_ns("p99") or 0),
            "straggler": lambda n: "yes" if "straggler" in curve.levels[n].warning_codes else "-",
        },
    )


def _conclusion(curve: Curve) -> str:
    nodes = curve.most_nodes
    speed, efficiency = speed_of(curve.example, curve.speed(nodes)), curve.efficiency(nodes)
    if curve.example.has_no_storage:
        return (
            f"With no storage, {nodes:,} client nodes reach {speed}, which shows only what the "
            "clients can do."
        )
    if plateau := curve.plateau:
        return (
            f"Scaling stops at {units.counted(plateau, 'client node')} and "
            f"{speed_of(curve.example, curve.speed(plateau))}: {nodes:,} reach {speed}. "
            + _AT_A_PLATEAU[curve.limit_beyond(plateau)]
        )
    if curve.is_beyond_ideal:
        return (
            f"Throughput grows to {speed} at {nodes:,} client nodes. That is {efficiency:.0%} of "
            "the ideal, which more nodes alone cannot explain: suspect noise or a cache, and use "
            "--repeat."
        )
    return (
        f"Throughput still grows at {nodes:,} client nodes, to {speed} at {efficiency:.0%} "
        f"efficiency. {_WHILE_GROWING[curve.limit_so_far]}"
    )


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    found = curves(runs)
    leading = fastest_curves(found)
    return [
        AnalysisSection(
            f"{title} by client nodes",
            _table(curve),
            _conclusion(curve),
            rank=leading.index(curve) if curve in leading else None,
        )
        for title, curve in zip(labels.titles([c.example for c in found]), found, strict=True)
    ]
