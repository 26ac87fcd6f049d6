"""The report on one result, as a document."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from iobench.analysis import ceilings, notes
from iobench.reporting import bottlenecks, findings, first_page, sections, systems, tables
from iobench.reporting.charts.model import RESULTS, Chart, charts_under
from iobench.reporting.document import Block, Bullets, Code, Paragraph, Section, Styled, Text
from iobench.reporting.phrases import named_runs
from iobench.results.model import Result, Run

_MOST_OPEN_LINES = 8  # longer detail is folded away
_METHOD = (
    "Throughput is the payload that arrived, over the time from the first request to the last "
    "completion. Latency is per request, over all its attempts, and counts from when the request "
    "was due where a rate is offered. The column +/- is the margin of the throughput at 95%. "
    "The queue depth is the number of requests in flight. It and the threads are per client node, "
    "while throughput and IOPS are totals. IOPS count reads or writes, and their time includes "
    "opening and closing the files. CPU time is the clients'. A GiB is 1,073,741,824 bytes, "
    "and a GB is 1,000,000,000."
)


def _folded_if_long(lines: int, title: str, block: Block) -> Block:
    return Section(title, block, folded=True) if lines > _MOST_OPEN_LINES else block


def _method(result: Result) -> Iterator[Block]:
    if runs := result.runs:
        yield Paragraph(f"The first run started at {runs[0].started}. {_METHOD}")
    yield _folded_if_long(len(result.plan), "The plan", Bullets(list(filter(None, result.plan))))
    yield _folded_if_long(len(runs), "Settings of every run", tables.settings(runs))


def _details(runs: Sequence[Run]) -> Iterator[Section]:
    details = {
        "Latency per request": tables.latencies(runs),
        "Per client node": tables.per_node(runs),
        "Per target": tables.per_target(runs),
        "Per endpoint": tables.per_endpoint(runs),
        "Per network interface": tables.per_interface(runs),
        "Per GPU": tables.per_gpu(runs),
    }
    for title, table in details.items():
        yield Section(title, table, folded=max(len(table.rows), len(runs)) > _MOST_OPEN_LINES)


def _results(runs: Sequence[Run], charts: Sequence[Chart]) -> tuple[Section, Section]:
    """Return the results, and an appendix that has every run if they are many."""
    every_run, medians = tables.every_run(runs), tables.medians(runs)
    noted = Bullets([f"{named_runs(n.numbers).capitalize()}: {n.text}." for n in notes.notes(runs)])
    if len(runs) <= _MOST_OPEN_LINES or not medians.rows:
        return Section(RESULTS, every_run, noted, *charts, *_details(runs)), Section("Every run")
    repeated = any(run.repeat > 1 for run in runs)
    about = Paragraph("Figures are medians over the runs in each row." * repeated)
    figures = Section("Figures, with the runs that wrote datasets", every_run, folded=True)
    return (
        Section(RESULTS, *charts, about, medians, noted),
        Section("Every run", figures, *_details(runs)),
    )


def _with_remedies(found: Iterable[notes.Note]) -> Bullets:
    return Bullets(
        [[Styled(n.code), f" ({named_runs(n.numbers)}): {n.text}. {n.remedy}"] for n in found]
    )


def appendices(result: Result) -> dict[str, Block]:
    """Return what every report ends with, by heading."""
    failed: list[Text] = [
        [Styled(f.part), f": {f.message}. {f.remedy}"] for f in result.failed_parts
    ]
    return {
        "Parts that failed": Bullets(failed),
        "Errors": _with_remedies(notes.failures(result.runs)),
        "Warnings": _with_remedies(notes.warnings(result.runs)),
        "To reproduce": Code(result.command),
    }


def document(result: Result, charts: Sequence[Chart] = ()) -> Section:
    analyses, uses = sections.of(result), ceilings.ceiling_uses(result)
    about_ceilings = Paragraph(" ".join(systems.about_ceilings(uses)))
    *problems, to_reproduce = appendices(result).items()
    if result.label:  # a chart's file may be passed on alone
        charts = [replace(chart, note=f"{result.label}. {chart.note}") for chart in charts]
    results, every_run = _results(result.runs, charts_under(RESULTS, charts))
    return Section(
        result.label or "Storage benchmark",
        first_page.section(result),
        Section("Findings", Bullets([*findings.in_full(result, analyses, uses)])),
        results,
        *(
            Section(heading, *charts_under(heading, charts), *(each.in_full() for each in found))
            for heading, found in analyses.items()
        ),
        bottlenecks.section(result.runs),
        Section("Ceilings", systems.ceilings_table(uses), about_ceilings),
        *(Section(heading, block) for heading, block in problems),
        Section("System under test", systems.storage_table(result)),
        Section("Clients", systems.clients_table(result)),
        every_run,
        Section("Method", *_method(result)),
        Section(*to_reproduce),
    )
