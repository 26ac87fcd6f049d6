"""The closing table."""

import textwrap
from itertools import chain

from iobench.reporting import chapters, content, findings, remarks, tables
from iobench.results.model import Result


def wrapped(text: str, width: int, first: str = "", indent: int = 2) -> str:
    return textwrap.fill(
        text,
        width,
        initial_indent=first,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def summary(result: Result, width: int) -> str:
    runs = result.runs
    blocks = [
        tables.render(table, "simple")
        for table in (
            content.results_table(runs),
            content.targets_table(runs),
            content.endpoints_table(runs),
            content.gpus_table(runs),
        )
        if table[1]
    ]
    notes = [wrapped(f"{note.runs}: {note.text}", width) for note in remarks.notes(runs)]
    verdicts = [
        f"{'met' if verdict.met else 'NOT MET'}: {verdict.requirement} ({verdict.detail})"
        for verdict in result.requirements
    ]
    blocks += map("\n".join, (notes, findings.speeds(runs)))
    for section in chain(*chapters.of(result).values()):
        table = tables.render(section.table, "simple")
        blocks += [
            f"{section.title}:\n{table}",
            wrapped(section.conclusion, width),
            wrapped(section.small_print, width),
        ]
    blocks.append("\n".join(verdicts))
    return "\n\n".join(filter(None, blocks))


def warnings(result: Result, width: int) -> str:
    return "\n".join(
        wrapped(f"warning: {warning.code} ({warning.runs}): {warning.text}", width)
        + "\n"
        + wrapped(warning.remedy, width, first="  ")
        for warning in remarks.warnings(result.runs)
    )
