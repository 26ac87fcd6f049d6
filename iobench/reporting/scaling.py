"""Throughput across node counts, in a table and a sentence."""

from collections.abc import Sequence

from iobench import units
from iobench.analysis.scaling import Curve, Level, curves
from iobench.analysis.training import keeps_gpus_busy
from iobench.reporting import content
from iobench.reporting.content import Section
from iobench.results.model import Run
from iobench.spec.names import AUTO

_HEADERS = ["client nodes", "GiB/s", "per node", "efficiency", "all busy", "p99", "straggler"]
_BEYOND_IDEAL = 1.15


def _row(curve: Curve, level: Level) -> list[str]:
    steady = level.bytes_per_second if level.nodes == 1 else level.steady_bytes_per_second
    return [
        f"{level.nodes:,}",
        content.gib(level.bytes_per_second),
        content.gib(level.bytes_per_second / level.nodes),
        f"{curve.efficiency(level):.0%}",
        content.gib(steady),
        units.duration(level.p99_ns),
        "yes" if level.warns("straggler") else "-",
    ]


def _limit(beyond: Sequence[Level]) -> str:
    if all(level.warns("client-bound") for level in beyond):
        return "The clients ran out of CPU, so they may have been the limit."
    if all(level.warns("underfilled") for level in beyond):
        return (
            "The clients kept too few requests in flight, so this may not be the storage's limit."
        )
    if any(level.warns("straggler") for level in beyond):
        return "A straggler held the total back, so this may not be the storage's limit."
    if any(level.warns("shared-host") for level in beyond):
        return (
            "The clients had CPU to spare, so the limit is in the storage, in the network, or in "
            "something else that nodes on one machine share."
        )
    return "The clients were not the limit: it is in the storage, or in the network to it."


def conclusion(curve: Curve) -> str:
    last = curve.levels[-1]
    if curve.example.has_no_storage:
        return (
            f"With no storage, {last.nodes:,} client nodes reach "
            f"{units.throughput(last.bytes_per_second)}, which shows only what the clients can do."
        )
    if plateau := curve.plateau:
        return (
            f"Scaling stops at {units.counted(plateau.nodes, 'client node')} and "
            f"{units.throughput(plateau.bytes_per_second)}: {last.nodes:,} reach "
            f"{units.throughput(last.bytes_per_second)}. "
            + _limit([level for level in curve.levels if level.nodes > plateau.nodes])
        )
    if curve.efficiency(last) > _BEYOND_IDEAL:
        return (
            f"Throughput grows to {units.throughput(last.bytes_per_second)} at {last.nodes:,} "
            f"client nodes. That is {curve.efficiency(last):.0%} of the ideal, which more nodes "
            "alone cannot explain: suspect noise or a cache, and use --repeat."
        )
    limit = "the offered rate is" if curve.example.rate else "the clients are"
    limit = (
        "the GPUs' demand is"
        if curve.example.gpu_utilization and keeps_gpus_busy(last.runs[0])
        else limit
    )
    growth = (
        f"Throughput still grows at {last.nodes:,} client nodes, to "
        f"{units.throughput(last.bytes_per_second)} at {curve.efficiency(last):.0%} efficiency."
    )
    if curve.example.requested.gpus == AUTO:  # demand was raised until the GPUs starved
        return f"{growth} More client nodes may feed more GPUs."
    return f"{growth} So far {limit} the limit, and the storage may give more."


def sections(runs: Sequence[Run]) -> list[Section]:
    found = curves(runs)
    return [
        Section(
            f"{title} by client nodes",
            (_HEADERS, [_row(curve, level) for level in curve.levels]),
            conclusion(curve),
        )
        for title, curve in zip(content.titles([c.example for c in found]), found, strict=True)
    ]
