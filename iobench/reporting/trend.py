"""The report on many results of one system, by date, as a document."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from iobench import units
from iobench.analysis import labels
from iobench.analysis.levels import FEWEST_VALUES, Shift
from iobench.analysis.matching import why_not_ignored
from iobench.analysis.measurements import grouped
from iobench.analysis.trend import LEAST_CHANGES, LevelChange, Series, Trend
from iobench.reporting import systems
from iobench.reporting.charts.model import Axis, Chart, DatePlot, DatePoint, LevelMark
from iobench.reporting.comparison import METRIC_NAMES, figure_text, percent, unit_for
from iobench.reporting.document import Block, Bullets, Paragraph, Section, Styled, Table, Text
from iobench.results.model import Result
from iobench.results.sources import started_at

_BY_DATE = "Figures by date"
_MOST_NAMED = 3
_MOST_IN_SUMMARY = 8
_PANEL_TITLES = {
    "throughput": "Throughput (more is better)",
    "p99": "p99 latency (less is better)",
    "cpu": "The clients' CPU time (less is better)",
}
_METHOD = (
    "Dates are in UTC. A result's figure is the median of its trusted repeats. A level change is a "
    "step that lasted for at least three results, stands out from the figure's own scatter, and "
    "is at least {throughput:.0%} of throughput, {p99:.0%} of p99 latency or {cpu:.0%} of CPU "
    "cost. Its two levels are geometric means of up to 30 results on each side, without outliers. "
    "What else changed then is no proof of a cause."
)


class _Dates:
    """The date of each result, with its time where a day has several."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.moments: list[datetime] = list(filter(None, map(started_at, results)))
        form = next(
            form
            for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S")
            if "%S" in form or len({f"{m:{form}}" for m in self.moments}) > 0.9 * len(self.moments)
        )
        self._texts = [f"{moment:{form}}" for moment in self.moments]

    def __getitem__(self, index: int) -> str:
        return self._texts[index]

    def span(self, first: int, last: int) -> str:
        return " to ".join(dict.fromkeys((self[first], self[last])))


def _size(shift: Shift) -> str:
    return percent(math.expm1(shift.size))


def _in_words(pairs: Sequence[tuple[Series, Shift]]) -> str:
    """Return a clause for each figure. It names the workload, or counts them if they are many."""
    titles, clauses = {series.match.title for series, _ in pairs}, []
    for metric, name in METRIC_NAMES.items():
        if own := sorted((p for p in pairs if p[0].metric == metric), key=lambda p: p[1].size):
            sizes = " to ".join(dict.fromkeys(_size(own[end][1]) for end in (0, -1)))
            count = len({series.match.title for series, _ in own})
            where = f" in {count} workloads" if count > 1 else f" for {own[0][0].match.title}"
            clauses.append((f"{name} {sizes}", where))
    if len(titles) == 1:
        return " and ".join(what for what, _ in clauses) + clauses[0][1]
    return "; ".join(what + where for what, where in clauses)


def _figure(series: Series, value: float, like: float | None = None) -> str:
    text = figure_text(series.metric, series.unit, value, like)
    return text.replace("req/s", labels.rate_unit(series.match.example))


def _some(texts: Sequence[str]) -> str:
    others = texts[_MOST_NAMED:]
    return "; ".join(texts[:_MOST_NAMED]) + f"; and {len(others):,} more" * bool(others)


def _cells(series: Series, shift: Shift) -> list[str]:
    old, new = math.exp(shift.old), math.exp(shift.new)
    figures = (_figure(series, each, like=old) for each in (old, new))
    return [series.match.title, METRIC_NAMES[series.metric], *figures, _size(shift)]


def _shifts(pairs: Sequence[tuple[Series, Shift]]) -> Table:
    rows = [
        [
            *_cells(series, shift),
            " to ".join(percent(math.expm1(shift.size + side * shift.margin)) for side in (-1, 1)),
            "worse" if series.is_worse(shift) else "better",
        ]
        for series, shift in pairs
    ]
    headers = ["workload", "figure", "before", "after", "change", "95% interval", "verdict"]
    return Table(headers, rows)


def _coinciding(change: LevelChange, dates: _Dates) -> list[str]:
    is_sure = change.possible[0] == change.possible[1]
    return [f"{each}{'' if is_sure else f' (on {dates[n]})'}" for n, each in change.coinciding]


def _level_change(change: LevelChange, dates: _Dates) -> Section:
    unsure = change.possible[0] != change.possible[1]
    when = f"The new level began with a result from {dates.span(*change.possible)}. " * unsure
    others = _coinciding(change, dates)
    lead = "What else changed then:" if others else "Nothing else that results record changed then."
    return Section(
        dates[change.first], _shifts(change.steps), Paragraph(when + lead), Bullets(others)
    )


def _drifts(trend: Trend, dates: _Dates) -> Iterator[Block]:
    pairs = [(series, shift) for series in trend.series for shift in series.levels.drifts]
    if pairs:
        yield Paragraph("These figures moved, but with no step that has a date.")
        table = _shifts(pairs)
        spans = (dates.span(*s.span(range(d.before.start, d.after.stop))) for s, d in pairs)
        rows = [[*row, span] for row, span in zip(table.rows, spans, strict=True)]
        yield Table([*table.headers, "over"], rows)


def _latest(trend: Trend) -> list[tuple[Series, Shift]]:
    return [(each, each.levels.latest) for each in trend.series if each.levels.latest]


def _latest_table(trend: Trend, dates: _Dates) -> Iterator[Block]:
    if pairs := _latest(trend):
        yield Paragraph("These are far from their level, in too few results to be a new one.")
        rows = [[*_cells(s, shift), dates.span(*s.span(shift.after))] for s, shift in pairs]
        yield Table(["workload", "figure", "usual", "latest", "change", "on"], rows)


def _conclusions(trend: Trend, dates: _Dates) -> Iterator[Text]:
    if not any(series.levels.spread for series in trend.series):
        yield f"No workload has the {FEWEST_VALUES} trusted results that it takes to find a change."
    elif not trend.changes:
        yield "No change of level stands out from the scatter."
    if earlier := trend.changes[:-_MOST_IN_SUMMARY]:
        yield f"{units.counted(len(earlier), 'earlier change')} of level can be found below."
    for change in trend.changes[-_MOST_IN_SUMMARY:]:
        text = _in_words(change.steps)
        if others := _coinciding(change, dates):
            text += f". At that time, {_some(others)}"
        yield [Styled(dates[change.first]), f": {text}."]
    if drifts := [(each, d) for each in trend.series for d in each.levels.drifts]:
        yield [Styled("Drift"), f": {_in_words(drifts)}."]
    if odd := _latest(trend):
        yield [Styled("Too recent to judge"), f": {_in_words(odd)}."]


def _caveats(results: Sequence[Result], trend: Trend, dates: _Dates) -> Iterator[str]:
    for noun, names in (
        ("labels", [result.label or "none" for result in results]),
        ("targets", [" ".join(each.target for each in r.system.targets) for r in results]),
    ):
        if (distinct := list(dict.fromkeys(names)))[1:]:
            yield f"The results count as one system, but their {noun} differ: {_some(distinct)}."
    if incomplete := [index for index, result in enumerate(results) if not result.complete]:
        count = units.counted(len(incomplete), "result")
        yield f"{count} did not finish, the last on {dates[incomplete[-1]]}. Finished runs count."
    if trend.left_out:
        counts = (units.counted(count, f"{doubt} run") for doubt, count in trend.left_out.items())
        yield f"Left out: {', '.join(counts)}."
    few = {each.match.title for each in trend.series if not each.levels.spread}
    if few and any(each.levels.spread for each in trend.series):
        count = units.counted(len(few), "workload")
        yield f"With under {FEWEST_VALUES} results, no change can be found for {count}."
    if replaced := trend.replaced:
        old, new = replaced[0]
        yield (
            f"{old.title} ends on {dates[max(old.by_result)]}, and {new.title} begins after that"
            + f" (and {len(replaced) - 1:,} more such)" * bool(replaced[1:])
            + ". No change between them is seen, unless --ignore names the setting that differs."
        )
    for match in (match for match in trend.matches if match.swept):
        if len(match.by_result) < len(results):
            yield f"{match.title}: {why_not_ignored(match)}."
    runs = [run for result in results for run in result.runs if run.asked_for]
    if codes := Counter(code for run in runs for code in {each.code for each in run.warnings}):
        counts = (f"{code} ({count:,})" for code, count in sorted(codes.items()))
        yield f"Of {units.counted(len(runs), 'run')}, some have warnings: {', '.join(counts)}."


def _overview(trend: Trend, dates: _Dates) -> Table:
    def row(own: Sequence[Series]) -> list[str]:
        latest = {s.metric: _figure(s, s.points[-1].value) for s in own}
        spread, points = own[0].levels.spread, own[0].points
        return [
            own[0].match.title,
            f"{len(points):,}",
            dates[points[-1].index],
            *(latest.get(metric, "-") for metric in METRIC_NAMES),
            f"{spread:.1%}" if spread else "-",
        ]

    headers = ["workload", "results", "latest", *METRIC_NAMES.values(), "scatter"]
    return Table(headers, list(map(row, grouped(trend.series, lambda s: id(s.match)).values())))


def _panel(series: Series, dates: _Dates) -> DatePlot:
    metric = series.metric
    typical = sorted(point.value for point in series.points)[len(series.points) // 2]
    unit, scale = unit_for(metric, series.unit, typical)
    if unit == "req/s":
        unit = labels.rate_unit(series.match.example)
    if metric == "throughput" and (nodes := series.match.example.nodes) > 1:
        unit += f", total of {nodes:,} nodes"
    moments = [dates.moments[point.index] for point in series.points]
    points = [
        DatePoint(moment, point.value / scale, point.low / scale, point.high / scale)
        for moment, point in zip(moments, series.points, strict=True)
    ]
    marks = [
        LevelMark(
            (moments[step.before.start], moments[step.after.start], moments[step.after[-1]]),
            (math.exp(step.old) / scale, math.exp(step.new) / scale),
            _size(step),
        )
        for step in series.levels.steps
    ]
    return DatePlot(_PANEL_TITLES[metric], Axis(unit), points, marks)


def _charts(trend: Trend, dates: _Dates, label: str | None) -> Iterator[Chart]:
    for number, own in enumerate(grouped(trend.series, lambda s: id(s.match)).values(), start=1):
        if not own[0].points[1:]:
            continue
        notes = [f"{label}." if label else "", "Each point is one result."]
        if any(point.low < point.high for point in own[0].points):
            notes.append("It is the median of its repeats, and the band spans them.")
        if changes := [
            c for c in trend.changes if any(s.match is own[0].match for s, _ in c.steps)
        ]:
            notes.append("A dashed line marks a change of level.")
        for change in changes[-_MOST_NAMED:]:
            if others := _some([str(each) for _, each in change.coinciding]):
                notes.append(f"Around {dates[change.first]}, {others}.")
        panels = [_panel(series, dates) for series in own]
        yield Chart(
            f"trend-{number}", own[0].match.title, _BY_DATE, panels, " ".join(notes).strip()
        )


def document(results: Sequence[Result], trend: Trend) -> Section:
    """Return the report. The results are in the order of their dates."""
    dates, last = _Dates(results), results[-1]
    label = last.label if len({result.label for result in results}) == 1 else None
    count = units.counted(len(results), "result")
    return Section(
        f"{label or 'Storage benchmark'} over time",
        Section(
            "Summary",
            Paragraph(f"{count}, dated {dates.span(0, len(results) - 1)}."),
            Bullets(list(_conclusions(trend, dates))),
            Section("Caveats", Bullets(list(_caveats(results, trend, dates)))),
        ),
        Section("Level changes", *(_level_change(change, dates) for change in trend.changes)),
        Section("Drift", *_drifts(trend, dates)),
        Section("Too recent to judge", *_latest_table(trend, dates)),
        Section(_BY_DATE, _overview(trend, dates), *_charts(trend, dates, label)),
        Section("The latest result", systems.storage_table(last), systems.clients_table(last)),
        Section(
            "Method",
            Paragraph(_METHOD.format_map({str(key): each for key, each in LEAST_CHANGES.items()})),
            Paragraph("Scatter is the standard deviation of throughput from result to result."),
        ),
    )


def changes_by_run(trend: Trend) -> dict[tuple[int, int], str]:
    """Return the steps that begin at each run, by the numbers of its result and of the run."""
    found: dict[tuple[int, int], list[str]] = {}
    for series in trend.series:
        for step in series.levels.steps:
            index = series.points[step.after.start].index
            for number in series.match.by_result[index].numbers:
                text = f"{METRIC_NAMES[series.metric]} {_size(step)}"
                found.setdefault((index + 1, number), []).append(text)
    return {key: "; ".join(texts) for key, texts in found.items()}
