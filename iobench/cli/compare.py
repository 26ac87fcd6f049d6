"""`iobench compare`: differences between saved results."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from iobench.errors import IobenchError, printable

if TYPE_CHECKING:
    from iobench.analysis.comparison import Metric
    from iobench.results.model import Result

_EXIT_STATUS = {"pass": 0, "fail": 1, "cannot tell": 3}
_OPTIONS: "dict[Metric, str]" = {
    "throughput": "--threshold",
    "p99": "--latency-threshold",
    "cpu": "--cpu-threshold",
}
_PERCENTAGE = re.compile(r"(\d{1,6}(?:\.\d{0,9}|,\d\d?)?|\.\d{1,9})\s*(%|per ?cent)?", re.I)


def _threshold(metric: "Metric", text: str) -> float:
    given = f"{_OPTIONS[metric]} '{printable(text)}'"
    if not (match := _PERCENTAGE.fullmatch(text.strip())):
        raise IobenchError(f"{given} is not a percentage", "Give the loss to allow, as in 5%.")
    percent = float(match[1].replace(",", "."))
    if 0 < percent < 1 and not match[2]:
        raise IobenchError(f"{given} is ambiguous", f"Write {percent * 100:g}% or {percent:g}%.")
    if metric == "throughput" and percent >= 100:
        raise IobenchError(f"{given} allows any loss", "Give less than 100%.")
    return percent / 100


def _read(paths: list[Path]) -> "tuple[list[Result], Result]":
    from iobench.cli.display import say
    from iobench.results.files import read_result

    if len(paths) < 2:
        raise IobenchError(
            "compare needs a baseline and a new result", "Run: iobench compare OLD... NEW"
        )
    *baselines, new = map(read_result, paths)
    old: list[Result] = []
    for path, baseline in zip(paths, baselines, strict=False):
        if not any(run.asked_for for run in baseline.runs):
            raise IobenchError(f"{printable(path)} has no measured run", "Give another baseline.")
        # A pattern such as reports/* easily names one twice, which would hide noise or a loss.
        if baseline in old or (baseline == new and any(each != new for each in baselines)):
            say(f"{printable(path)} is given twice, and counts once")
        else:
            old.append(baseline)
    return old, new


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, metavar="PERCENT", help=text, show_default=False)


def _compare(
    results: Annotated[
        list[Path],
        typer.Argument(
            metavar="OLD... NEW",
            help="Saved results, or their folders. The last is judged against the others.",
            show_default=False,
            readable=False,
        ),
    ],
    throughput: Annotated[
        str | None,
        _option(
            "The loss of throughput to allow. Default: 5%.",
            _OPTIONS["throughput"],
            "--throughput-threshold",
        ),
    ] = None,
    p99: Annotated[
        str | None, _option("The rise in p99 latency to allow. Default: 20%.", _OPTIONS["p99"])
    ] = None,
    cpu: Annotated[
        str | None, _option("The rise in CPU per byte to allow. Default: 10%.", _OPTIONS["cpu"])
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the comparison as JSON.")] = False,
) -> None:
    from iobench.analysis.comparison import THRESHOLDS, compare
    from iobench.cli.commands import exit_on_error
    from iobench.cli.display import prose_width, show, show_json
    from iobench.reporting.comparison import describe

    given: dict[Metric, str | None] = {"throughput": throughput, "p99": p99, "cpu": cpu}
    with exit_on_error():
        thresholds = {
            metric: THRESHOLDS[metric] if text is None else _threshold(metric, text)
            for metric, text in given.items()
        }
        comparison = compare(*_read(results), thresholds)
        if json:
            show_json(comparison)
        else:
            show(describe(comparison, prose_width()))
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
