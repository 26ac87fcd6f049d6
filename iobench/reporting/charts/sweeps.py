"""Charts of the measurements that differ in size or in load, for one system or several."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from iobench import units
from iobench.analysis import labels, sweeps
from iobench.analysis.measurements import Measurement, fastest, grouped
from iobench.analysis.sweeps import Series
from iobench.reporting.charts.model import RESULTS, Axis, Chart, Line, LinePlot
from iobench.reporting.phrases import listed
from iobench.results.model import Run
from iobench.spec.ops import op_named

Systems = Mapping[str, Sequence[Run]]  # by name, which is empty where there is only one
_Labelled = list[tuple[str, Series]]
_MOST_LINES = 8
_SIZES: dict[str, Callable[[Run], float]] = {
    "object": lambda run: run.size or 0,
    "request": lambda run: run.request_size,
}


def _labelled(systems: Systems, find: Callable[[Sequence[Run]], list[Series]]) -> _Labelled:
    by_system = {name: find(runs) for name, runs in systems.items()}
    nodes = {series[0].example.nodes for every in by_system.values() for series in every}
    found = []
    for name, every in by_system.items():
        # A setting names a line if it holds along every line, and tells two apart.
        settings = {
            title: cell
            for title, cell in labels.varying_settings([s[0].example for s in every]).items()
            if all(len({cell(step.example) for step in series}) == 1 for series in every)
        }
        if len(nodes) > 1:
            settings.setdefault("client nodes", labels.SETTINGS["client nodes"])
        for series in every:
            run = series[0].example
            details = (f"{title} {cell(run)}" for title, cell in settings.items())
            found.append((listed(name, op_named(run.op).title, *details), series))
    return found


def _shown(found: _Labelled) -> tuple[_Labelled, str]:
    """Return the series that fit in a chart, and what its title must say of the rest."""
    cut = ""
    if len(found) > _MOST_LINES:
        cut = f" (the {_MOST_LINES} fastest of {len(found)} sweeps)"
        found = sorted(found, key=lambda pair: -fastest(pair[1]).bytes_per_second)[:_MOST_LINES]
    return sorted(found, key=lambda pair: pair[0]), cut


def _lines(
    shown: _Labelled,
    point: Callable[[Measurement], tuple[float, float]],
    tag: Callable[[Run], str] = lambda run: "",
) -> Iterator[tuple[str, Line]]:
    """Yield each line with its operation. Points in doubt never join the trusted ones."""
    for colour, (label, series) in enumerate(shown):
        for doubt, steps in grouped(series, lambda step: step.doubt).items():
            points, tags = list(map(point, steps)), [tag(step.example) for step in steps]
            yield steps[0].example.op, Line(label, colour, points, doubt=doubt, tags=tags)


def _size_chart(found: _Labelled, what: str) -> Chart:
    shown, cut = _shown(found)

    def plot(y: Axis, figure: Callable[[Measurement], float]) -> LinePlot:
        lines = _lines(shown, lambda m: (_SIZES[what](m.example), figure(m)))
        return LinePlot("", Axis(f"{what} size", "bytes"), y, [line for _, line in lines])

    panels = [
        plot(Axis("GiB/s"), lambda m: m.bytes_per_second / units.GIB),
        plot(Axis("requests/s", "log"), lambda m: m.requests_per_second),
    ]
    return Chart(f"throughput-by-{what}-size", f"Throughput by {what} size{cut}", RESULTS, panels)


def _latency_chart(found: _Labelled, what: str, tag: Callable[[Run], str], x: Axis) -> Chart:
    shown, cut = _shown(found)
    lines = _lines(shown, lambda m: (m.bytes_per_second / units.GIB, m.latency_ns("p99") or 0), tag)
    y = Axis("p99 latency", "nanoseconds")
    panels = [
        LinePlot(op_named(op).title, x, y, [line for _, line in pairs])
        for op, pairs in sorted(grouped(lines, lambda pair: pair[0]).items())
    ]
    title = f"Latency against throughput, by {what}{cut}"
    return Chart("latency-against-throughput", title, RESULTS, panels)


def _load_tag(run: Run) -> str:
    return labels.pace(run.rate) if run.rate else f"{run.concurrency:,}"


def charts(systems: Systems) -> Iterator[Chart]:
    finders = {"object": sweeps.by_object_size, "request": sweeps.by_request_size}
    sized = {what: found for what, find in finders.items() if (found := _labelled(systems, find))}
    yield from (_size_chart(found, what) for what, found in sized.items())
    if loaded := _labelled(systems, sweeps.by_load):
        _, series = loaded[0]
        what = "offered load" if series[0].example.rate else "requests in flight"
        yield _latency_chart(loaded, what, _load_tag, Axis("GiB/s"))
    elif sized:
        what, x = next(iter(sized)), Axis("GiB/s", "log")
        yield _latency_chart(sized[what], f"{what} size", lambda r: units.size(_SIZES[what](r)), x)
