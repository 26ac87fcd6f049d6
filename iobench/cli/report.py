"""`iobench report`: markdown with charts, HTML or CSV, from saved results."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from iobench.cli.compare import IGNORE

if TYPE_CHECKING:
    from iobench.reporting.publish import Report


def _deliver(report: "Report", output: str | None) -> None:
    from iobench.cli.display import say, show
    from iobench.errors import printable
    from iobench.reporting.output import ReportFolder

    if report.format == "csv" and not output:
        show(report.text().rstrip("\n"))
    else:
        text = report.save(folder := ReportFolder(output, "report"))
        is_for_browser = report.format == "html" and sys.stdout and sys.stdout.isatty()
        if not output and not is_for_browser:
            show(text.rstrip())
        also = f" and the redacted result{'s' if report.results[1:] else ''}" * report.saves_results
        say(f"saved {report.file_name}{also} in {printable(folder.folder)}")
    for system in (each for each in report.systems if each.parts[1:]):
        say(
            f"The {len(system.parts)} results labelled {printable(system.result.label or '')} were "
            "joined. To see how they differ, use `iobench compare` or --trend."
        )
    if report.is_redacted and any(result.label or result.notes for result in report.results):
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
            help="markdown (the default), html for one file with its charts, "
            "or csv for a row per run.",
            show_default=False,
        ),
    ] = "markdown",
    trend: Annotated[
        bool,
        typer.Option(
            "--trend",
            help="Follow one system through any number of results, by date, and mark where a "
            "level changed. A RESULT may then be a folder of results' folders.",
        ),
    ] = False,
    ignore: Annotated[list[str] | None, IGNORE] = None,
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
    from iobench.cli.display import say
    from iobench.reporting import publish
    from iobench.spec.parse import parse_option

    with exit_on_error():
        output = None if output is None else parse_option("output", output)
        report = publish.prepare(
            results,
            format=form,
            trend=trend,
            ignore=ignore or (),
            redact=redact,
            compare_gpus=compare_gpus,
            note=say,
        )
        _deliver(report, output)


def register(app: typer.Typer) -> None:
    app.command(
        "report",
        short_help="Make a report from saved results.",
        help="Make markdown and charts, HTML or CSV from saved results. Those with one label are "
        "joined, and others are set side by side, with each change from the first.",
    )(_command)
