"""What limited the runs: a line for each leading one, and a table of all."""

from collections.abc import Collection, Sequence

from iobench.analysis import best
from iobench.analysis.measurements import grouped, measurements
from iobench.reporting.document import Block, Code, Paragraph, Section, Table
from iobench.reporting.phrases import named_runs, ranges
from iobench.results.model import Bottleneck, BottleneckKind, Run

_MOST_OPEN_ROWS = 8


def _leading(runs: Sequence[Run]) -> dict[Bottleneck, list[int]]:
    """Return the leading runs' numbers by their limit, which the two runs of a mix may share."""
    found = best.bottlenecks(runs)
    return grouped(found, found.__getitem__)


def _sentence(numbers: list[int], found: Bottleneck) -> str:
    return f"Bottleneck of {named_runs(numbers)}: {found.kind}. {found.reason}"


def sentences(runs: Sequence[Run], without: Collection[BottleneckKind] = ()) -> list[str]:
    return [
        _sentence(numbers, found)
        for found, numbers in _leading(runs).items()
        if found.kind not in without
    ]


def with_commands(runs: Sequence[Run]) -> list[Block]:
    """Return a line for each leading run. Its command is never wrapped, so it can be copied."""
    return [
        block
        for found, numbers in _leading(runs).items()
        for block in (Paragraph(_sentence(numbers, found)), Code(f"Try next: {found.next}"))
    ]


def section(runs: Sequence[Run]) -> Section:
    rows = [
        [ranges(measured.numbers), found.kind, found.reason]
        for measured in measurements(runs)
        if (found := measured.example.bottleneck)
    ]
    table = Table(["#", "limit", "evidence"], rows)
    commands = "\n".join(
        f"{found.next}  # {named_runs(numbers)}" for found, numbers in _leading(runs).items()
    )
    return Section(
        "Bottlenecks",
        Section("Every setting", table, folded=True) if len(rows) > _MOST_OPEN_ROWS else table,
        Paragraph("These commands would test those limits, or lift them:" if commands else ""),
        Code(commands),
    )
