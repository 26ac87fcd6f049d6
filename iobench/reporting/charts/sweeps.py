"""Charts of the measurements that differ in size or in load, for one system or several."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from iobench import units
from iobench.analysis.measurements import Measurement, fastest, measurements
from iobench.reporting import content
from iobench.reporting.charts.model import RESULTS, Axis, Chart, Line, Plot
from iobench.results.model import Run

Systems = Mapping[str, Sequence[Run]]  # by name, which is empty where there is only one
FEWEST_POINTS = 3  # a table shows two as well
_MOST_LINES = 8


@dataclass(frozen=True)
class _Sweep:
    label: str
    op: str
    steps: list[Measurement]  # in ascending order


def _grouped(among: Iterable[Measurement], key: Callable[[Run], object]) -> list[list[Measurement]]:
    groups = defaultdict(list)
    for measured in among:
        groups[key(measured.example)].append(measured)
    return list(groups.values())


def _route(run: Run) -> object:
    return run.op, run.nodes, run.device, run.memory_path, run.engine


def _object_size(run: Run) -> float:
    return run.size or 0


def _request_size(run: Run) -> float:
    return run.request_size


def _load(run: Run) -> float:
    rate = run.rate and (run.rate.bytes_per_second or run.rate.requests_per_second)
    return rate or run.concurrency


def _steps(group: Sequence[Measurement], along: Callable[[Run], float]) -> list[Measurement]:
    """Empty unless they are enough for a line."""
    steps = sorted(map(fastest, _grouped(group, along)), key=lambda m: along(m.example))
    steps = [step for step in steps if along(step.example) > 0]
    return steps if len(steps) >= FEWEST_POINTS else []


def _by_object_size(measured: Sequence[Measurement]) -> Iterator[list[Measurement]]:
    def tuning(run: Run) -> object:
        asked = run.requested
        return asked.concurrency, asked.threads, asked.request_size, asked.rate

    for family in _grouped(measured, _route):
        whole = _steps(family, _object_size)
        parts = [_steps(part, _object_size) for part in _grouped(family, tuning)]
        # A suite may tune each size differently, and then its line is the best at each.
        yield from parts if any(len(part) == len(whole) for part in parts) else [whole]


def _by_request_size(measured: Sequence[Measurement]) -> Iterator[list[Measurement]]:
    def others(run: Run) -> object:
        return _route(run), run.size, run.requested.concurrency, run.requested.threads, run.rate

    return (_steps(group, _request_size) for group in _grouped(measured, others))


def _by_load(measured: Sequence[Measurement]) -> Iterator[list[Measurement]]:
    def others(run: Run) -> object:
        paced = run.rate and (bool(run.rate.bytes_per_second), run.concurrency)
        return _route(run), run.size, run.request_size, run.requested.threads, paced

    return (_steps(group, _load) for group in _grouped(measured, others))


def _sweeps(
    systems: Systems, find: Callable[[Sequence[Measurement]], Iterator[list[Measurement]]]
) -> list[_Sweep]:
    found, of_systems = [], {}
    for name, runs in systems.items():
        measured = [m for m in measurements(runs) if m.example.is_plain]
        of_systems[name] = list(filter(None, find([m for m in measured if m.bytes_per_second])))
    nodes = {steps[0].example.nodes for lines in of_systems.values() for steps in lines}
    for name, lines in of_systems.items():
        # A setting names a line if it holds along every line, and tells two apart.
        settings = [
            (title, cell)
            for title, cell in content.varying_settings([steps[0].example for steps in lines])
            if all(len({cell(step.example) for step in steps}) == 1 for steps in lines)
        ]
        for steps in lines:
            run = steps[0].example
            parts = [name, run.op.upper(), *(f"{title} {cell(run)}" for title, cell in settings)]
            if len(nodes) > 1 and "client nodes" not in dict(settings):
                parts.append(f"client nodes {run.nodes:,}")
            found.append(_Sweep(", ".join(filter(None, parts)), run.op, steps))
    return found


def _fewer(sweeps: list[_Sweep]) -> tuple[list[_Sweep], str]:
    if len(sweeps) <= _MOST_LINES:
        return sorted(sweeps, key=lambda sweep: sweep.label), ""
    ranked = sorted(sweeps, key=lambda sweep: -fastest(sweep.steps).bytes_per_second)
    return _fewer(ranked[:_MOST_LINES])[0], f" (the {_MOST_LINES} fastest of {len(sweeps)} sweeps)"


def _lines(
    sweep: _Sweep,
    colour: int,
    point: Callable[[Measurement], tuple[float, float]],
    tag: Callable[[Run], str] = lambda run: "",
) -> Iterator[Line]:
    """Points in doubt never join the trusted ones."""
    for doubt in dict.fromkeys(step.doubt for step in sweep.steps):
        steps = [step for step in sweep.steps if step.doubt == doubt]
        tags = [tag(step.example) for step in steps]
        yield Line(sweep.label, colour, list(map(point, steps)), doubt=doubt, tags=tags)


def _size_chart(found: list[_Sweep], what: str, size: Callable[[Run], float]) -> Chart:
    sweeps, cut = _fewer(found)

    def plot(y: Axis, figure: Callable[[Measurement], float]) -> Plot:
        lines = [
            line
            for colour, sweep in enumerate(sweeps)
            for line in _lines(sweep, colour, lambda m: (size(m.example), figure(m)))
        ]
        return Plot("", Axis(f"{what} size", "bytes"), y, lines)

    panels = [
        plot(Axis("GiB/s"), lambda m: m.bytes_per_second / units.GIB),
        plot(Axis("requests/s", "log"), lambda m: m.requests_per_second),
    ]
    return Chart(f"throughput-by-{what}-size", f"Throughput by {what} size{cut}", RESULTS, panels)


def _latency_chart(found: list[_Sweep], what: str, tag: Callable[[Run], str], x: Axis) -> Chart:
    def point(measured: Measurement) -> tuple[float, float]:
        return measured.bytes_per_second / units.GIB, measured.latency_ns("p99") or 0

    sweeps, cut = _fewer(found)
    panels = []
    for op in sorted({sweep.op for sweep in sweeps}):
        lines = [
            line
            for colour, sweep in enumerate(sweeps)
            if sweep.op == op
            for line in _lines(sweep, colour, point, tag)
        ]
        panels.append(Plot(op.upper(), x, Axis("p99 latency", "nanoseconds"), lines))
    title = f"Latency against throughput, by {what}{cut}"
    return Chart("latency-against-throughput", title, RESULTS, panels)


def _load_tag(run: Run) -> str:
    return content.pace(run.rate) if run.rate else f"{run.concurrency:,}"


def charts(systems: Systems) -> Iterator[Chart]:
    sized = [
        (sweeps, what, size)
        for sweeps, what, size in (
            (_sweeps(systems, _by_object_size), "object", _object_size),
            (_sweeps(systems, _by_request_size), "request", _request_size),
        )
        if sweeps
    ]
    yield from (_size_chart(*each) for each in sized)
    if loaded := _sweeps(systems, _by_load):
        what = "offered load" if loaded[0].steps[0].example.rate else "requests in flight"
        yield _latency_chart(loaded, what, _load_tag, Axis("GiB/s"))
    elif sized:
        sweeps, what, size = sized[0]
        yield _latency_chart(
            sweeps, f"{what} size", lambda run: units.size(size(run)), Axis("GiB/s", "log")
        )
