"""Charts of cold starts, and of restores from a KV cache."""

from collections.abc import Callable, Iterator, Sequence

from iobench import units
from iobench.analysis import inference, labels
from iobench.analysis.inference import Restores, Start
from iobench.analysis.measurements import grouped
from iobench.reporting import sections
from iobench.reporting.charts import axes
from iobench.reporting.charts.axes import Quantity
from iobench.reporting.charts.model import Axis, BarPlot, Chart, ChartBar, Line, LinePlot
from iobench.reporting.sections import cold_starts, kv_caches
from iobench.results.model import Run
from iobench.spec.names import AUTO

_MOST_SERIES = 8
_READY = Quantity("seconds until ready", lambda run: run.seconds)


def _restore(percentile: str, unit_ns: float) -> Quantity:
    def of(run: Run) -> float:
        return float(getattr(run.kvcache and run.kvcache.restore_ns, percentile) / unit_ns)

    return Quantity(f"restore, {percentile}", of)


_IN_NS, _IN_MS = ([_restore(each, unit) for each in ("p50", "p99")] for unit in (1, 1e6))


def _settings(runs: Sequence[Run], *on_axis: str) -> list[str]:
    """Return, for each run, the settings that tell it from the others."""
    varying = labels.varying_settings(runs, without=["threads", *on_axis])
    return [labels.in_brackets(run, varying) for run in runs]


def _start_panel(title: str, group: Sequence[Start]) -> LinePlot | BarPlot:
    every = inference.starts_by_nodes(group)
    title += f" ({_MOST_SERIES} of {len(every)} settings)" if every[_MOST_SERIES:] else ""
    every = every[:_MOST_SERIES]
    names = [text.strip(" ()") for text in _settings([s[0].example for s in every], "client nodes")]
    if not any(series[1:] for series in every):
        bars = [
            ChartBar(
                name or units.counted(start.example.nodes, "node"),
                colour,
                start.ready_seconds,
                start.doubt,
                _READY.range(start),
            )
            for colour, (name, (start,)) in enumerate(zip(names, every, strict=True))
        ]
        return BarPlot(title, _READY.label, bars)
    lines = [
        Line(
            name or "measured",
            colour,
            [(start.example.nodes, start.ready_seconds) for start in series],
            doubt=series[0].doubt,
            y_ranges=list(map(_READY.range, series)),
        )
        for colour, (name, series) in enumerate(zip(names, every, strict=True))
    ]
    return LinePlot(title, Axis("nodes that start at once", "counts"), Axis(_READY.label), lines)


def _cold_starts(runs: Sequence[Run]) -> Chart:
    starts = [start for start in inference.starts(runs) if start.example.status == "ok"]
    panels = [_start_panel(*each) for each in grouped(starts, cold_starts.title_of).items()]
    note = "Until the slowest node had read its weights. A real loader also builds tensors. "
    note += axes.about_repeats(starts)
    if any(inference.may_be_warm(start.coldest) for start in starts):
        note += " The storage's cache may have been warm."
    return Chart.of_first_panels(
        "cold-start", "Time to load a model", sections.COLD_START, panels, note
    )


def _restore_lines(series: Sequence[Restores], x: Callable[[Restores], int]) -> Iterator[Line]:
    for colour, y in enumerate(_IN_NS):
        points = [(x(each), y.median(each)) for each in series]
        ranges = list(map(y.range, series))
        yield Line(y.label, colour, points, doubt=series[0].doubt, y_ranges=ranges)
    if rate := series[0].cache.prefill_rate:
        points = [(x(each), 1e9 * (each.recompute_seconds or 0)) for each in series]
        yield Line(f"recompute at {units.number(rate)} tokens/s, calculated", 2, points, "ideal")


def _restore_bars(title: str, each: Restores) -> BarPlot:
    bars = [
        ChartBar(x.label, colour, x.median(each), each.doubt, x.range(each))
        for colour, x in enumerate(_IN_MS)
    ]
    if seconds := each.recompute_seconds:
        bars.append(ChartBar("recompute, calculated", 2, 1e3 * seconds))
    return BarPlot(title, "milliseconds for a whole context", bars)


def _restore_panels(title: str, group: Sequence[Restores]) -> Iterator[LinePlot | BarPlot]:
    """Yield a panel for each sweep of the length or, without one, of the sessions."""
    by_length = any(series[1:] for series in inference.restores_by_context(group))
    every = (inference.restores_by_context if by_length else inference.restores_by_sessions)(group)
    on_axis = "context", "sessions"
    for series, rest in zip(every, _settings([s[0].example for s in every], *on_axis), strict=True):
        cache, y = series[0].cache, Axis("time for a whole context", "nanoseconds")
        sessions = units.counted(cache.sessions, "session") + " per node"
        if series[0].example.requested.sessions == AUTO and series[1:]:
            sessions = "the most sessions within the limit"
        context = f"{labels.tokens(cache.context_tokens)} tokens"
        if not series[1:]:
            yield _restore_bars(f"{title}: {context}, {sessions}{rest}", series[0])
        elif by_length:
            lines = list(_restore_lines(series, lambda each: each.cache.context_tokens))
            x = Axis("tokens in a context", "doubling")
            yield LinePlot(f"{title}: {sessions}{rest}", x, y, lines)
        else:
            lines = list(_restore_lines(series, lambda each: each.cache.sessions))
            x = Axis("sessions per node", "doubling")
            yield LinePlot(f"{title}: {context}{rest}", x, y, lines)


def _kv_caches(runs: Sequence[Run]) -> Chart:
    found = [
        each
        for each in inference.restores(runs)
        if all(run.kvcache and run.kvcache.hits for run in each.runs)
    ]
    groups = grouped(found, kv_caches.title_of).items()
    panels = [panel for each in groups for panel in _restore_panels(*each)]
    note = "A restore looks a context's chunks up, and reads them. " + axes.about_repeats(found)
    return Chart.of_first_panels(
        "kv-cache", "Time to restore a context", sections.KV_CACHE, panels, note
    )


def charts(runs: Sequence[Run]) -> list[Chart]:
    return [_cold_starts(runs), _kv_caches(runs)]
