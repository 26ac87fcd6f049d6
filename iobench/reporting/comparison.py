"""What `iobench compare` prints."""

from collections.abc import Iterator, Sequence

from iobench import units
from iobench.analysis.comparison import Change, ComparedSetting, Comparison, Exclusion, Metric
from iobench.analysis.differences import Difference
from iobench.analysis.measurements import grouped
from iobench.errors import printable
from iobench.reporting import plain_text
from iobench.reporting.document import Block, Bullets, Paragraph, Section, Table

_NAMES: dict[Metric, str] = {"throughput": "throughput", "p99": "p99 latency", "cpu": "CPU cost"}


def _value(metric: Metric, unit: str, value: float) -> str:
    if metric == "p99":
        return units.duration(value)
    if unit == "object":
        is_rate = metric == "throughput"
        return f"{units.number(value)} objects/s" if is_rate else f"{units.seconds(value)}/object"
    if metric == "throughput":
        return units.throughput(value) if unit == "byte" else f"{units.number(value)} req/s"
    if unit == "byte":
        return f"{units.number(value * units.GIB)} s/GiB"
    return f"{units.duration(value * 1e9)}/req"


def _percent(fraction: float) -> str:
    if fraction >= 9:
        return f"{units.number(1 + fraction)}x" if fraction < 999 else "over 1,000x"
    return f"{round(fraction, 3) + 0.0:+.1%}"


def _row(setting: ComparedSetting, metric: Metric, change: Change) -> list[str]:
    return [
        setting.title,
        f"{setting.old_runs}, {setting.new_runs}",
        _value(metric, setting.unit, change.old),
        _value(metric, setting.unit, change.new),
        _percent(change.change),
        " to ".join(map(_percent, change.interval)) if change.interval else "no spread",
        change.verdict.upper() if change.past_threshold else change.verdict,
    ]


def _tables(comparison: Comparison) -> Iterator[Table]:
    interval = f"{comparison.confidence:.0%} interval"
    for metric, name in _NAMES.items():
        rows = [
            _row(setting, metric, setting.changes[metric])
            for setting in comparison.settings
            if metric in setting.changes
        ]
        title = f"{name} (threshold {comparison.thresholds[metric] * 100:g}%)"
        headers = [title, "runs", "old", "new", "change", interval, "verdict"]
        yield Table(headers, rows, names_first=True)


def _excluded(heading: str, exclusions: Sequence[Exclusion]) -> Section:
    return Section(heading, Bullets([f"{each.title}: {each.text}" for each in exclusions]))


def _differences(differences: Sequence[Difference]) -> Block:
    if not differences:
        return Paragraph("Nothing that the results record differs between the systems.")
    # The same change to many drives, nodes or settings is one line.
    alike = grouped(differences, lambda d: (d.item.split()[-1], " or ".join(d.old), d.new))
    lines = []
    for (_, old, new), (first, *others) in alike.items():
        more = f" (and {len(others):,} more)" if others else ""
        lines.append(f"{first.item}{more}: {old} -> {new}")
    return Section("What differs, old -> new", Bullets(lines))


def _cautions(comparison: Comparison) -> Iterator[str]:
    for side, codes in ("old", comparison.old_warnings), ("new", comparison.new_warnings):
        if codes:
            yield f"The {side} runs have warnings: {', '.join(codes)}."
    if incomplete := comparison.incomplete_baselines:
        which = "The baseline" if comparison.baselines == 1 else f"Of the baselines, {incomplete:,}"
        yield f"{which} {'is' if incomplete == 1 else 'are'} incomplete. Only finished runs count."
    changes = [change for setting in comparison.settings for change in setting.changes.values()]
    if any(not change.interval for change in changes):
        yield "A single repeat has no spread, so noise is unknown. Measure with --repeat 5."
    if hidden := comparison.hidden_losses:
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
        text = f"FAIL. Regression: {some('regression')}." if some("regression") else "FAIL."
        text += "" if comparison.new_is_complete else " The new result is incomplete."
        failed = len(comparison.failures) - (not comparison.new_is_complete)
        return f"{text} Failed or missing: {units.counted(failed, 'run')}." if failed else text
    if losses:
        return (
            f"CANNOT TELL. Past the threshold, but it may be noise: {some('cannot tell')}. "
            "Measure again with more repeats."
        )
    if comparison.outcome == "cannot tell" and comparison.settings:
        return "CANNOT TELL. A baseline is incomplete. Finish it with --resume, or give another."
    if comparison.outcome == "cannot tell":
        return "CANNOT TELL. No setting has runs that count on both sides."
    return (
        f"PASS. No loss past a threshold in {units.counted(len(comparison.settings), 'setting')}, "
        f"against {units.counted(comparison.baselines, 'baseline')}."
    )


def describe(comparison: Comparison, width: int) -> str:
    document = Section(
        "Comparison",
        *_tables(comparison),
        _differences(comparison.differences),
        _excluded("Left out", comparison.left_out),
        _excluded("Failed or missing", comparison.failures),
        Bullets(list(_cautions(comparison))),
        Paragraph(_conclusion(comparison)),
    )
    return plain_text.render(document, width, escape=printable)
