"""Reads the results and the options of `compare`, for the command line and for Python."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from iobench.analysis.comparison import THRESHOLDS, Comparison, Metric, compare
from iobench.analysis.ignoring import ignored_keys
from iobench.errors import IobenchError, printable
from iobench.results import redaction, sources
from iobench.results.model import Result

_OPTIONS: dict[Metric, str] = {
    "throughput": "--threshold",
    "p99": "--latency-threshold",
    "cpu": "--cpu-threshold",
}
_PERCENTAGE = re.compile(r"(\d{1,6}(?:\.\d{0,9}|,\d\d?)?|\.\d{1,9})\s*(%|per ?cent)?", re.I)


def _threshold(metric: Metric, text: str) -> float:
    given = f"{_OPTIONS[metric]} '{printable(text)}'"
    if not (match := _PERCENTAGE.fullmatch(text.strip())):
        raise IobenchError(f"{given} is not a percentage", "Give the loss to allow, as in 5%.")
    percent = float(match[1].replace(",", "."))
    if 0 < percent < 1 and not match[2]:
        raise IobenchError(f"{given} is ambiguous", f"Write {percent * 100:g}% or {percent:g}%.")
    if metric == "throughput" and percent >= 100:
        raise IobenchError(f"{given} allows any loss", "Give less than 100%.")
    return percent / 100


def _read(given: list[Result | Path], note: sources.Note) -> list[Result]:
    """Return the baselines, and last the new result."""
    if len(given) < 2:
        raise IobenchError(
            "compare needs a baseline and a new result", "Run: iobench compare OLD... NEW"
        )
    *baselines, new = map(sources.read, given)
    old: list[Result] = []
    for name, baseline in zip(map(sources.name_of, given), baselines, strict=False):
        if not any(run.asked_for for run in baseline.runs):
            raise IobenchError(f"{name} has no measured run", "Give another baseline.")
        # A pattern such as reports/* easily names one twice, which would hide noise or a loss.
        if baseline in old or (baseline == new and any(each != new for each in baselines)):
            note(f"{name} is given twice, and counts once")
        else:
            old.append(baseline)
    return [*old, new]


def compare_results(
    given: sources.Sources,
    typed: Mapping[Metric, float | str | None],
    *,
    ignore: str | Iterable[str],
    redact: bool,
    note: sources.Note = lambda _: None,
) -> Comparison:
    """Judge the last result against the others. `typed` has the thresholds, as percentages."""
    thresholds = {
        metric: THRESHOLDS[metric] if value is None else _threshold(metric, str(value))
        for metric, value in typed.items()
    }
    ignored, results = ignored_keys(ignore), _read(sources.flattened(given), note)
    *old, new = redaction.redact(results) if redact else results
    return compare(old, new, thresholds, ignored)
