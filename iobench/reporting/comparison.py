"""What `iobench compare` prints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from iobench import units
from iobench.analysis.comparison import Change, Compared, Comparison, Metric, Remark
from iobench.analysis.differences import Difference
from iobench.errors import printable
from iobench.reporting.terminal import wrapped

_NAMES: dict[Metric, str] = {"throughput": "throughput", "p99": "p99 latency", "cpu": "CPU cost"}


def _value(metric: Metric, unit: str, value: float) -> str:
    if metric == "p99":
        return units.duration(value)
    if metric == "throughput":
        return units.throughput(value) if unit == "byte" else f"{units.number(value)} req/s"
    if unit == "byte":
        return f"{units.number(value * units.GIB)} s/GiB"
    return f"{units.duration(value * 1e9)}/req"


def _percent(fraction: float) -> str:
    if fraction >= 9:
        return f"{units.number(1 + fraction)}x" if fraction < 999 else "over 1,000x"
    return f"{round(fraction, 3) + 0.0:+.1%}"


def _row(setting: Compared, metric: Metric, change: Change) -> list[str]:
    return [
        printable(setting.title),
        f"{setting.old_runs}, {setting.new_runs}",
        _value(metric, setting.unit, change.old),
        _value(metric, setting.unit, change.new),
        _percent(change.change),
        " to ".join(map(_percent, change.interval)) if change.interval else "no spread",
        change.verdict.upper() if change.past_threshold else change.verdict,
    ]


def _tables(comparison: Comparison) -> Iterator[str]:
    interval = f"{comparison.confidence:.0%} interval"
    for metric, name in _NAMES.items():
        rows = [
            _row(setting, metric, setting.changes[metric])
            for setting in comparison.settings
            if metric in setting.changes
        ]
        title = f"{name} (threshold {comparison.thresholds[metric] * 100:g}%)"
        if rows:
            yield tabulate(
                rows,
                [title, "runs", "old", "new", "change", interval, "verdict"],
                colalign=["left", *["right"] * 5, "left"],
                disable_numparse=True,
            )


def _listed(heading: str, lines: Iterable[str], width: int) -> str:
    body = [wrapped(printable(line), width, first="  ", indent=4) for line in lines]
    return "\n".join([f"{heading}:", *body]) if body else ""


def _remarks(remarks: Sequence[Remark]) -> Iterator[str]:
    return (f"{remark.title}: {remark.text}" for remark in remarks)


def _differences(differences: Sequence[Difference]) -> Iterator[str]:
    """The same change to many drives, nodes or settings is one line."""
    alike = defaultdict(list)
    for each in differences:
        alike[each.item.split()[-1], " or ".join(each.old), each.new].append(each.item)
    for (_, old, new), items in alike.items():
        more = f" (and {len(items) - 1:,} more)" if items[1:] else ""
        yield f"{items[0]}{more}: {old} -> {new}"


def _cautions(comparison: Comparison) -> Iterator[str]:
    for side, codes in ("old", comparison.old_warnings), ("new", comparison.new_warnings):
        if codes:
            yield f"The {side} runs have warnings: {', '.join(codes)}."
    changes = [change for setting in comparison.settings for change in setting.changes.values()]
    if any(not change.interval for change in changes):
        yield "A single repeat has no spread, so noise is unknown. Measure with --repeat 5."
    throughputs = [
        s.changes["throughput"] for s in comparison.settings if "throughput" in s.changes
    ]
    hidden = [
        -change.interval[0]
        for change in throughputs
        if change.interval and not change.past_threshold
        if -change.interval[0] > comparison.thresholds["throughput"]
    ]
    if hidden:
        yield (
            f"Noise could hide a throughput loss of up to {max(hidden):.0%} "
            f"({units.counted(len(hidden), 'setting')} past the threshold). "
            "More repeats narrow the intervals."
        )
    if comparison.baselines == 1 and any(change.verdict == "regression" for change in changes):
        yield "One baseline cannot show how results vary from day to day. Several can."


def _conclusion(comparison: Comparison) -> str:
    losses = [
        (change.verdict, f"{_NAMES[metric]} of {setting.title} {_percent(change.change)}")
        for setting in comparison.settings
        for metric, change in setting.changes.items()
        if change.past_threshold
    ]

    def some(verdict: str) -> str:
        found = [text for each, text in losses if each == verdict]
        return "; ".join(found[:3]) + (f"; and {len(found) - 3} more" if found[3:] else "")

    if comparison.outcome == "fail":
        sentences = [f"Regression: {some('regression')}."] if some("regression") else []
        if comparison.failures:
            sentences.append(
                f"Failed or missing: {units.counted(len(comparison.failures), 'run')}."
            )
        return " ".join(["FAIL.", *sentences])
    if losses:
        return (
            f"CANNOT TELL. Past the threshold, but it may be noise: {some('cannot tell')}. "
            "Measure again with more repeats."
        )
    if comparison.outcome == "cannot tell":
        return "CANNOT TELL. No setting has runs that count on both sides."
    return (
        f"PASS. No loss past a threshold in {units.counted(len(comparison.settings), 'setting')}, "
        f"against {units.counted(comparison.baselines, 'baseline')}."
    )


def describe(comparison: Comparison, width: int) -> str:
    blocks = [
        *_tables(comparison),
        _listed("What differs, old -> new", _differences(comparison.differences), width)
        or "Nothing that the results record differs between the systems.",
        _listed("Left out", _remarks(comparison.left_out), width),
        _listed("Failed or missing", _remarks(comparison.failures), width),
        "\n".join(wrapped(printable(line), width) for line in _cautions(comparison)),
        wrapped(printable(_conclusion(comparison)), width),
    ]
    return "\n\n".join(filter(None, blocks))
