"""The report on some systems, each of which may have been measured by several commands."""

from collections.abc import Collection, Sequence

from iobench.analysis.combining import Combined
from iobench.analysis.differences import between_systems, condensed
from iobench.reporting import report, side_by_side, systems
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.document import Bullets, Paragraph, Section, Table
from iobench.reporting.phrases import ranges
from iobench.results import sources
from iobench.results.model import Result


def _commands(parts: Sequence[Result]) -> Section:
    """Say which command made which runs and what differs between them."""
    rows, first = [], 1
    for number, part in enumerate(parts, start=1):
        runs = ranges(range(first, first + len(part.runs)))
        first += len(part.runs)
        date = f"{moment:%Y-%m-%d %H:%M}" if (moment := sources.started_at(part)) else "-"
        rows.append([str(number), runs or "-", date, systems.targets_in_brief(part)])
    unlike = [
        f"Command {number}, {difference}"
        for number, part in enumerate(parts[1:], start=2)
        for difference in condensed(between_systems(parts[:1], part)).values()
    ]
    about = (
        f"This report joins the results of {len(parts)} commands that have one label. A setting "
        "that several of them measured counts as repeated. A requirement was judged on the runs of "
        "its own command."
    )
    return Section(
        "Commands",
        Paragraph(about),
        Table(["command", "runs", "started (UTC)", "target"], rows),
        Section("What differs from the first command", Bullets(unlike), folded=True),
    )


def _remark(system: Combined) -> str:
    if system.kept_apart:
        return (
            f"The results labelled {system.result.label} are not joined, since they measured the "
            f"same thing and differ in {system.kept_apart}."
        )
    count = len(system.parts)
    return f"{system.result.label} joins the results of {count} commands." if count > 1 else ""


def document(found: Sequence[Combined], ignored: Collection[str] = ()) -> Section:
    if found[1:]:
        remarks = dict.fromkeys(filter(None, map(_remark, found)))
        return side_by_side.document([each.result for each in found], ignored, list(remarks))
    result, parts = found[0].result, found[0].parts
    whole = report.document(result, charts_of(result.runs))
    if parts[1:]:
        whole.blocks.insert(-1, _commands(parts))  # the commands themselves come last
    return whole
