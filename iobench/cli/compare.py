"""`iobench compare`: differences between saved results."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from iobench.errors import IobenchError, printable

if TYPE_CHECKING:
    from iobench.analysis.comparison import Comparison

IGNORE = typer.Option(
    "--ignore",
    metavar="SETTING,...",
    help="Match runs although these settings differ, as in concurrency,engine. Headers, TLS and "
    "checksums never keep runs apart.",
    show_default=False,
)
_EXIT_STATUS = {"pass": 0, "fail": 1, "cannot tell": 3}
_FORMATS = {name: name for name in ("text", "markdown", "junit", "json")} | {"md": "markdown"}


def _format(typed: str | None, *, json: bool) -> str:
    if typed is None:
        return "json" if json else "text"
    if not (chosen := _FORMATS.get(typed.strip().lower())):
        raise IobenchError(
            f"--format {printable(typed)} is unknown", "Give text, markdown, junit or json."
        )
    if json and chosen != "json":
        raise IobenchError(f"--json and --format {chosen} both name a format", "Give only one.")
    return chosen


def _show(comparison: "Comparison", chosen: str) -> None:
    from iobench.cli.display import prose_width, show, show_json
    from iobench.reporting.comparison import describe, to_markdown
    from iobench.reporting.junit import to_junit

    if chosen == "json":
        show_json(comparison)
    elif chosen == "text":
        show(describe(comparison, prose_width()))
    else:
        show(to_junit(comparison) if chosen == "junit" else to_markdown(comparison))


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, metavar="PERCENT", help=text, show_default=False)


def _compare(
    results: Annotated[
        list[str],
        typer.Argument(
            metavar="OLD... NEW",
            help="Saved results, or their folders. The last is judged against the others.",
            show_default=False,
        ),
    ],
    throughput: Annotated[
        str | None,
        _option(
            "The loss of throughput to allow. Default: 5%.",
            "--threshold",
            "--throughput-threshold",
        ),
    ] = None,
    p99: Annotated[
        str | None,
        _option("The rise in p99 latency to allow. Default: 20%.", "--latency-threshold"),
    ] = None,
    cpu: Annotated[
        str | None, _option("The rise in CPU per byte to allow. Default: 10%.", "--cpu-threshold")
    ] = None,
    ignore: Annotated[list[str] | None, IGNORE] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="text (the default), markdown for a pull request, junit for a CI's test view, or "
            "json.",
            show_default=False,
        ),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the comparison as JSON.")] = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Replace host names, addresses, buckets and paths.")
    ] = False,
) -> None:
    from iobench.cli.commands import exit_on_error
    from iobench.cli.display import say
    from iobench.comparing import compare_results

    with exit_on_error():
        chosen = _format(form, json=json)
        comparison = compare_results(
            results,
            {"throughput": throughput, "p99": p99, "cpu": cpu},
            ignore=ignore or (),
            redact=redact,
            note=say,
        )
        _show(comparison, chosen)
    raise typer.Exit(_EXIT_STATUS[comparison.outcome])


def register(app: typer.Typer) -> None:
    app.command(
        "compare",
        short_help="Find differences beyond noise between saved results.",
        help="Judge a result against one baseline, or several pooled. Runs are matched by their "
        "settings. Measure with --repeat 5, so that noise is known.",
        epilog="Exit status: 0 no loss past a threshold; 1 a regression, a failed or missing run, "
        "or an incomplete new result; 2 bad input; 3 a loss past a threshold that may be noise, or "
        "an incomplete baseline.",
    )(_compare)
