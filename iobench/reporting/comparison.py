"""What `iobench compare` prints, and how other reports write a change."""

from collections.abc import Iterator, Sequence

from iobench import units
from iobench.analysis.comparison import Change, ComparedSetting, Comparison, Exclusion, Metric, Unit
from iobench.analysis.differences import Difference, condensed
from iobench.errors import printable
from iobench.reporting import markdown, notebook, plain_text
from iobench.reporting.document import Block, Bullets, Paragraph, Section, Table
from iobench.reporting.phrases import bandwidth_unit
from iobench.spec.ops import KVCACHE

METRIC_NAMES: dict[Metric, str] = {
    "throughput": "throughput",
    "p99": "p99 latency",
    "cpu": "CPU cost",
}
_MOST_OPEN_ROWS = 10
_WIDTH = 100


def unit_for(metric: Metric, unit: Unit, like: float) -> tuple[str, float]:
    """Return the unit in which a figure of about this size is shown, and the unit's size."""
    if metric == "throughput":
        per_second = {"object": ("objects/s", 1), "request": ("req/s", 1)}
        return per_second.get(unit) or bandwidth_unit(like)
    if metric == "p99":
        return units.time_unit(like)
    if unit == "byte":
        return "s/GiB", 1 / units.GIB
    name, ns = units.time_unit(like * 1e9)
    return f"{name}/{'req' if unit == 'request' else unit}", ns / 1e9


def figure_text(metric: Metric, unit: Unit, value: float, like: float | None = None) -> str:
    name, scale = unit_for(metric, unit, like or value)
    return f"{units.number(value / scale)} {name}"


def percent(fraction: float) -> str:
    if fraction >= 9:
        return f"{units.number(1 + fraction)}x" if fraction < 999 else "over 1,000x"
    return f"{round(fraction, 3) + 0.0:+.1%}"


def cells(metric: Metric, unit: Unit, change: Change) -> list[str]:
    """Return the old figure, the new one, the change and its interval."""
    return [
        *(figure_text(metric, unit, each, like=change.old) for each in (change.old, change.new)),
        percent(change.change),
        " to ".join(map(percent, change.interval)) if change.interval else "no spread",
    ]


def _row(setting: ComparedSetting, metric: Metric, change: Change) -> list[str]:
    return [
        setting.title,
        f"{setting.old_runs}, {setting.new_runs}",
        *cells(metric, setting.unit, change),
        change.verdict.upper() if change.past_threshold else change.verdict,
    ]


def _tables(comparison: Comparison) -> Iterator[Table]:
    interval = f"{comparison.confidence:.0%} interval"
    for metric, name in METRIC_NAMES.items():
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
    lines = list(map(str, condensed(differences).values()))
    return Section("What differs, old -> new", Bullets(lines))


def _cautions(comparison: Comparison) -> Iterator[str]:
    for side, codes in ("old", comparison.old_warnings), ("new", comparison.new_warnings):
        if codes:
            yield f"The {side} runs have warnings: {', '.join(codes)}."
    if any(setting.op == KVCACHE.name for setting in comparison.settings):
        yield "The p99 latency of kvcache is that of whole contexts, and not of single requests."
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


def conclusion(comparison: Comparison) -> str:
    losses = [
        (change.verdict, f"{METRIC_NAMES[metric]} of {setting.title} {percent(change.change)}")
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


def _details(comparison: Comparison) -> list[Block]:
    return [
        _differences(comparison.differences),
        _excluded("Left out", comparison.left_out),
        _excluded("Failed or missing", comparison.failures),
    ]


def describe(comparison: Comparison, width: int = _WIDTH) -> str:
    """Return the text for a terminal, where the conclusion is seen best at the end."""
    ending = Bullets(list(_cautions(comparison))), Paragraph(conclusion(comparison))
    blocks = *_tables(comparison), *_details(comparison), *ending
    return plain_text.render(Section("Comparison", *blocks), width, escape=printable)


def _page(comparison: Comparison) -> Section:
    """Return a page that starts with the conclusion, and folds long tables that show no loss."""
    tables: list[Block] = []
    for metric, table in zip(METRIC_NAMES, _tables(comparison), strict=True):
        changes = filter(None, (setting.changes.get(metric) for setting in comparison.settings))
        folded = len(table.rows) > _MOST_OPEN_ROWS and not any(c.past_threshold for c in changes)
        title = f"{METRIC_NAMES[metric]}: no loss past the threshold"
        tables.append(Section(title, table, folded=True) if folded else table)
    cautions = Bullets(list(_cautions(comparison)))
    lead = Paragraph(conclusion(comparison))
    return Section("iobench compare", lead, cautions, *tables, *_details(comparison))


def to_markdown(comparison: Comparison) -> str:
    return markdown.render(_page(comparison), level=2)


def for_notebook(comparison: Comparison) -> str:
    return notebook.render(_page(comparison))
