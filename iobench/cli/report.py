"""`iobench report`: markdown, charts and CSV from saved results."""

from pathlib import Path
from typing import Annotated

import typer

_FORMATS = {"markdown": "markdown", "md": "markdown", "csv": "csv"}


def _report(
    paths: list[str], output: str | None, form: str, *, redact: bool, compare_gpus: bool
) -> None:
    from iobench.analysis.projections import projections
    from iobench.cli.display import say, show
    from iobench.errors import IobenchError, printable
    from iobench.reporting import publish, spreadsheet
    from iobench.reporting.output import REPORT_NAME, ReportFolder
    from iobench.results import files, redaction

    if not (chosen := _FORMATS.get(form.strip().lower())):
        raise IobenchError(f"--format {printable(form)} is unknown", "Give markdown or csv.")
    if "" in (output, *paths):
        raise IobenchError("a path is empty", "Check that the variable that names it is set.")
    results = [files.read_result(Path(path)) for path in paths]
    if compare_gpus:
        if results[1:] or chosen == "csv" or not projections(results[0].runs):
            raise IobenchError(
                "--compare-gpus needs the markdown report of one result, with a trusted train run "
                "for a known GPU",
                "Measure one with `iobench train --workload NAME --gpus auto`.",
            )
        results[0].compare_gpus = True
    results = redaction.redact(results) if redact else results
    if chosen == "csv" and not output:
        show(spreadsheet.to_csv(results).rstrip("\n"))
        return
    folder = ReportFolder(output, "report")
    if chosen == "csv":
        publish.save_csv(results, folder, with_results=redact)
        saved = spreadsheet.CSV_NAME
    else:
        text = publish.save_markdown(results, folder, with_results=redact)
        saved = REPORT_NAME
        if not output:
            show(text.rstrip())
    also = f" and the redacted result{'s' if results[1:] else ''}" if redact else ""
    say(f"saved {saved}{also} in {printable(folder.folder)}")
    if redact and any(result.label or result.notes for result in results):
        say("Read the label and notes before you publish: they may name what iobench cannot know.")


def _command(
    results: Annotated[
        list[str], typer.Argument(metavar="RESULT...", help="A result.json, or its folder.")
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            metavar="DIR",
            help="Where the files go. Without it the text is printed, and a report is also saved "
            "with its charts in reports/<date>-<time>-report/.",
        ),
    ] = None,
    form: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="NAME",
            help="markdown (the default), or csv for a row per run.",
            show_default=False,
        ),
    ] = "markdown",
    redact: Annotated[
        bool,
        typer.Option(
            "--redact",
            help="Replace host names, addresses, buckets and paths, and save such a result too.",
        ),
    ] = False,
    compare_gpus: Annotated[
        bool,
        typer.Option(
            "--compare-gpus", help="Project its training onto every GPU of the catalogue."
        ),
    ] = False,
) -> None:
    from iobench.cli.commands import exit_on_error

    with exit_on_error():
        _report(results, output, form, redact=redact, compare_gpus=compare_gpus)


def register(app: typer.Typer) -> None:
    app.command(
        "report",
        short_help="Make a report from saved results.",
        help="Make markdown and charts, or CSV, from saved results. Several are set side by side.",
    )(_command)
