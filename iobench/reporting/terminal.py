"""What a command prints when its runs are over."""

from itertools import chain

from iobench.analysis import best, notes
from iobench.reporting import bottlenecks, findings, first_page, sections, tables
from iobench.reporting.document import Bullets, Paragraph, Section
from iobench.reporting.phrases import named_runs
from iobench.reporting.plain_text import render, wrapped
from iobench.results.model import Result


def summary(result: Result, width: int) -> str:
    runs = result.runs
    verdicts = (
        f"{'met' if verdict.met else 'NOT MET'}: {verdict.requirement} ({verdict.detail})"
        for verdict in result.requirements
    )
    speeds = findings.few_speeds(runs)
    # The other runs of a suite have their own sections, and its report has every run.
    is_suite = result.ceilings is not None
    has_many_settings = bool(best.headlines(runs)) and not speeds
    document = Section(
        "Summary",
        tables.plain_medians(runs) if is_suite else tables.every_run(runs),
        tables.per_target(runs),
        tables.per_endpoint(runs),
        tables.per_interface(runs),
        tables.per_gpu(runs),
        Bullets([f"{named_runs(note.numbers)}: {note.text}" for note in notes.notes(runs)]),
        Bullets(speeds),
        *(each.in_full() for each in chain(*sections.of(result).values())),
        *bottlenecks.with_commands(runs),
        *(first_page.in_brief(result) if is_suite or has_many_settings else []),
        Bullets(list(verdicts)),
        *map(Paragraph, findings.completeness(result)),
    )
    return render(document, width)


def warnings(result: Result, width: int) -> str:
    return "\n".join(
        wrapped(f"warning: {warning.code} ({named_runs(warning.numbers)}): {warning.text}", width)
        + "\n"
        + wrapped(warning.remedy, width, first="  ")
        for warning in notes.warnings(result.runs)
    )
