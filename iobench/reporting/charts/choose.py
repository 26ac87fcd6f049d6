"""Which charts a result has enough data for."""

import math
from collections.abc import Iterator, Sequence

from iobench import units
from iobench.analysis.measurements import doubt_of, fastest, measurements
from iobench.analysis.paths import compare_paths
from iobench.analysis.scaling import curves
from iobench.reporting import chapters, content, findings, training
from iobench.reporting.charts import sweeps
from iobench.reporting.charts.model import RESULTS, Axis, Bar, Bars, Chart, Line, Plot
from iobench.results.model import Run

_MOST_PANELS = 4
_SHORTEST_SECONDS = 4  # in all, for time to show anything
_FEWEST_INTERVALS, _MOST_INTERVALS = 8, 150
_REQUESTS_PER_INTERVAL = 32  # with fewer, a trace shows only when each happened to end


def _cut(title: str, count: int, most: int) -> str:
    return title + (f" ({most} of {count})" if count > most else "")


def _titles(runs: Sequence[Run]) -> list[str]:
    """A chart may be shown alone, so it names the size even where that never varies."""
    return [
        title if "request" in title else f"{title} in {units.size(run.request_size)} requests"
        for title, run in zip(content.titles(runs), runs, strict=True)
    ]


def _trace(run: Run) -> list[tuple[float, float]]:
    """In GiB/s, without the last interval, which is cut short."""
    interval = run.timeline.interval_seconds
    if not run.requests or not run.timeline.bytes:
        return []
    counts = run.timeline.bytes[: int(run.seconds / interval)]
    if len(counts) < _FEWEST_INTERVALS:
        return []
    smooth = min(_REQUESTS_PER_INTERVAL / run.requests, 1 / _FEWEST_INTERVALS) * len(counts)
    width = max(int(smooth), math.ceil(len(counts) / _MOST_INTERVALS))
    windows = [(at, counts[at : at + width]) for at in range(0, len(counts), width)]
    return [
        ((at + len(part) / 2) * interval, sum(part) / len(part) / interval / units.GIB)
        for at, part in windows
        if 2 * len(part) >= width
    ]


def _over_time(runs: Sequence[Run]) -> Iterator[Chart]:
    traces = {n: trace for n, run in enumerate(runs, 1) if run.asked_for and (trace := _trace(run))}
    if sum(runs[number - 1].seconds for number in traces) < _SHORTEST_SECONDS:
        return
    traced = [m for m in measurements(runs) if traces.keys() & set(m.numbers)]
    ops = sorted({m.example.op for m in traced})
    leading = [m for m in traced if m.example.is_plain] or traced
    best = [fastest(among) for op in ops if (among := [m for m in leading if m.example.op == op])]
    typical = [m.numbers[m.runs.index(m.example)] for m in best]
    eventful = [n for n in traces if runs[n - 1].status != "ok" or runs[n - 1].warns("unsteady")]
    others = list(traces) if len(traces) <= _MOST_PANELS else []
    numbers = [n for n in dict.fromkeys([*typical, *eventful, *others]) if n in traces]
    panels = []
    for number in (numbers or list(traces))[:_MOST_PANELS]:
        run = runs[number - 1]
        line = Line(run.op.upper(), ops.index(run.op), traces[number], "trace", doubt_of(run))
        title = f"Run {number}, {run.title}: {findings.conditions(run)}"
        panels.append(Plot(title, Axis("seconds"), Axis("GiB/s"), [line]))
    yield Chart("throughput-over-time", "Throughput over time", RESULTS, panels)


def _knees(runs: Sequence[Run]) -> Iterator[Chart]:
    searched = [m.example for m in measurements(runs) if m.example.concurrency_search[2:]]
    panels = []
    for title, run in list(zip(_titles(searched), searched, strict=True))[:_MOST_PANELS]:
        probes = run.concurrency_search
        line = Line(
            f"{run.op.upper()}, brief trials",
            int(run.op != "get"),
            [(probe.concurrency, probe.bytes_per_second / units.GIB) for probe in probes],
            doubt=doubt_of(run),
            tags=["chosen" if probe.concurrency == run.concurrency else "" for probe in probes],
        )
        panels.append(Plot(title, Axis("requests in flight", "doubling"), Axis("GiB/s"), [line]))
    if panels:
        title = _cut("Throughput by concurrency", len(searched), _MOST_PANELS)
        yield Chart("throughput-by-concurrency", title, RESULTS, panels)


def scaling(systems: sweeps.Systems) -> Iterator[Chart]:
    """A panel for each workload, and in it a curve for each system."""
    found = [(name, curve) for name, runs in systems.items() for curve in curves(runs)]
    titles = _titles([curve.example for _, curve in found])
    panels: dict[str, list[Line]] = {}
    for title, (name, curve) in sorted(zip(titles, found, strict=True), key=lambda pair: pair[0]):
        colour, nodes = list(systems).index(name), [level.nodes for level in curve.levels]
        doubts = (doubt_of(run) for level in curve.levels for run in level.runs)
        measured = [(level.nodes, level.bytes_per_second / units.GIB) for level in curve.levels]
        ideal = [(count, curve.ideal_bytes_per_second(count) / units.GIB) for count in nodes]
        tags = ["", *(f"{curve.efficiency(level):.0%}" for level in curve.levels[1:])]
        doubt = next(filter(None, doubts), None)
        panels.setdefault(title, []).extend(
            [
                Line(
                    name or "measured, with its share of the ideal",
                    colour,
                    measured,
                    doubt=doubt,
                    tags=tags,
                ),
                Line(f"{name}, ideal" if name else "ideal", colour, ideal, "ideal"),
            ]
        )
    plots = [
        Plot(title, Axis("client nodes", "counts"), Axis("GiB/s"), lines)
        for title, lines in panels.items()
    ]
    if plots:
        title = _cut("Scaling against the ideal", len(plots), _MOST_PANELS)
        yield Chart("scaling", title, chapters.SCALING, plots[:_MOST_PANELS])


def _paths(runs: Sequence[Run]) -> Iterator[Chart]:
    comparisons = compare_paths(runs)
    titles = _titles([comparison.example for comparison in comparisons])
    names = list(dict.fromkeys(name for comparison in comparisons for name in comparison.paths))
    panels = []
    for title, comparison in list(zip(titles, comparisons, strict=True))[:_MOST_PANELS]:
        speeds, costs = [], []
        for path in comparison.paths.values():
            colour, doubt = names.index(path.name), "cached" if path.cached else path.doubt
            name = content.path_name(path.name)
            speeds.append(Bar(name, colour, path.bytes_per_second / units.GIB, doubt))
            costs.append(Bar(name, colour, path.cpu_seconds_per_gib, doubt))
        panels += [Bars(title, "GiB/s", speeds), Bars(title, "CPU-seconds per GiB", costs)]
    if panels:
        title = _cut("Memory paths side by side", len(comparisons), _MOST_PANELS)
        yield Chart("memory-paths", title, chapters.MEMORY_PATHS, panels)


def _utilization(runs: Sequence[Run]) -> Iterator[Chart]:
    panels = []
    for title, group in training.groups(runs).items():
        points = training.utilization_by_gpus(group)
        example = group[0].example
        if len(points) >= sweeps.FEWEST_POINTS and example.training:
            passes = [(gpus, 100 * example.training.threshold) for gpus, _ in points]
            label = "brief trials, and the run" if example.training.gpu_search else "measured"
            lines = [
                Line(label, 0, [(n, 100 * busy) for n, busy in points], doubt=doubt_of(example)),
                Line("passes", 1, passes, "ideal"),
            ]
            panels.append(Plot(title, Axis("GPUs per node", "doubling"), Axis("% busy"), lines))
    if panels:
        title = _cut("GPU utilisation", len(panels), _MOST_PANELS)
        yield Chart("gpu-utilization", title, chapters.TRAINING, panels[:_MOST_PANELS])


def charts_of(runs: Sequence[Run]) -> list[Chart]:
    alone = {"": runs}
    return [
        *sweeps.charts(alone),
        *_knees(runs),
        *_over_time(runs),
        *_utilization(runs),
        *scaling(alone),
        *_paths(runs),
    ]
