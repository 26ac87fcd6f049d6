"""Charts of the measurements that differ in size or in load, for one system or several."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from iobench import units
from iobench.analysis import labels, sweeps
from iobench.analysis.measurements import Measurement, fastest, grouped
from iobench.analysis.sweeps import Series
from iobench.reporting.charts import axes
from iobench.reporting.charts.axes import Quantity
from iobench.reporting.charts.model import RESULTS, Axis, Chart, Line, LinePlot, Scale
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
_LATENCY_NAME = "latency-against-throughput"
_P99 = Quantity("p99 latency per request", lambda run: run.latency_ns.p99 or 0)
_LATENCY = Axis(_P99.label, "nanoseconds")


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
    shown: _Labelled, x: Quantity, y: Quantity, tag: Callable[[Run], str] | None = None
) -> Iterator[tuple[Run, Line]]:
    """Yield each line with one of its runs. Points in doubt never join the trusted ones."""
    for colour, (label, series) in enumerate(shown):
        for doubt, steps in grouped(series, lambda step: step.doubt).items():
            yield (
                steps[0].example,
                Line(
                    label,
                    colour,
                    [(x.median(step), y.median(step)) for step in steps],
                    doubt=doubt,
                    tags=[tag(step.example) for step in steps] if tag else [],
                    x_ranges=list(map(x.range, steps)) if tag else (),
                    y_ranges=list(map(y.range, steps)),
                ),
            )


def _steps(shown: _Labelled) -> list[Measurement]:
    return [step for _, series in shown for step in series]


def _size_name(what: str, runs: Sequence[Run]) -> str:
    return {"object": "file", "request": "block"}[what] if labels.is_on_files(*runs) else what


def _about_load(runs: Sequence[Run], what: str) -> str:
    """Return a sentence on what holds at every size of a sweep."""
    depths = sorted({run.concurrency for run in runs})
    depth = labels.depth(
        runs[0], " to ".join(dict.fromkeys(f"{n:,}" for n in (depths[0], depths[-1])))
    )
    parts = [depth + " per node" * any(run.nodes > 1 for run in runs)]
    if what == "request":
        names = dict.fromkeys(map(labels.size_name, runs))
        parts.append(f"{_size_name('object', runs)}s of {' or '.join(names)}")
    elif split := [run for run in runs if run.request_size < (run.size or 0)]:
        largest = max(split, key=lambda run: run.request_size)
        parts.append(
            f"large {_size_name(what, runs)}s moved in up to {labels.requests_of(largest)}"
        )
    return f"Measured with {', and '.join(parts)}."


def _size_chart(found: _Labelled, what: str) -> Chart:
    shown, cut = _shown(found)
    runs = [step.example for step in _steps(shown)]
    size = Quantity(f"{_size_name(what, runs)} size", _SIZES[what])

    def plot(title: str, y: Quantity, scale: Scale) -> LinePlot:
        lines = [line for _, line in _lines(shown, size, y)]
        return LinePlot(title, Axis(size.label, "bytes"), Axis(y.label, scale), lines)

    panels = [
        plot("Bandwidth", axes.bandwidth(runs), "linear"),
        plot("Request rate (logarithmic)", axes.request_rate(runs), "log"),
    ]
    title = f"Throughput by {size.label}{cut}"
    note = f"{_about_load(runs, what)} {axes.about_repeats(_steps(shown))}"
    return Chart(f"throughput-by-{what}-size", title, RESULTS, panels, note)


def _load_tag(run: Run) -> str:
    return labels.pace(run.rate) if run.rate else f"{run.concurrency:,}"


def _load_panel(title: str, shown: _Labelled) -> LinePlot:
    x = axes.speed([step.example for step in _steps(shown)])
    lines = [line for _, line in _lines(shown, x, _P99, _load_tag)]
    return LinePlot(title, Axis(x.label), _LATENCY, lines)


def _latency_by_load(found: _Labelled) -> Chart:
    """Return a panel for each operation and size, since their latencies and units differ."""

    def subject(pair: tuple[str, Series]) -> str:
        run = pair[1][0].example
        return f"{op_named(run.op).title} of {labels.objects_of(run)}"

    shown, cut = _shown(found)
    panels = [_load_panel(title, own) for title, own in grouped(shown, subject).items()]
    runs = [step.example for step in _steps(shown)]
    depth = "queue depth" if labels.is_on_files(*runs) else "number of requests in flight"
    loads = " or ".join(dict.fromkeys("offered rate" if run.rate else depth for run in runs))
    per_node = " per node" * any(run.nodes > 1 for run in runs)
    note = f"Beside each point is its {loads}{per_node}. {axes.about_repeats(_steps(shown))}"
    return Chart(_LATENCY_NAME, f"Latency against throughput{cut}", RESULTS, panels, note)


def _latency_by_size(found: _Labelled, what: str) -> Chart:
    shown, cut = _shown(found)
    runs = [step.example for step in _steps(shown)]
    x = Quantity(axes.in_total("bandwidth", runs), lambda run: run.bytes_per_second)
    lines = _lines(shown, x, _P99, lambda run: units.size(_SIZES[what](run)))
    panels = [
        LinePlot(op_named(op).title, Axis(x.label, "bytes/s"), _LATENCY, [line for _, line in own])
        for op, own in sorted(grouped(lines, lambda pair: pair[0].op).items())
    ]
    size = f"{_size_name(what, runs)} size"
    note = f"Beside each point is its {size}. {_about_load(runs, what)}"
    note += f" {axes.about_repeats(_steps(shown))}"
    return Chart(
        _LATENCY_NAME, f"Latency against throughput, by {size}{cut}", RESULTS, panels, note
    )


def charts(systems: Systems) -> Iterator[Chart]:
    finders = {"object": sweeps.by_object_size, "request": sweeps.by_request_size}
    sized = {what: found for what, find in finders.items() if (found := _labelled(systems, find))}
    yield from (_size_chart(found, what) for what, found in sized.items())
    if loaded := _labelled(systems, sweeps.by_load):
        yield _latency_by_load(loaded)
    elif sized:
        what = next(iter(sized))
        yield _latency_by_size(sized[what], what)
