"""Which charts a result has enough data for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from iobench import units
from iobench.analysis import labels, timeline
from iobench.analysis.best import has_small_requests
from iobench.analysis.doubt import doubt_of
from iobench.analysis.matching import Match, fastest_and_smallest
from iobench.analysis.paths import compare_paths
from iobench.analysis.scaling import curves
from iobench.analysis.sweeps import FEWEST_POINTS, charted_searches
from iobench.analysis.training import training_groups, utilization_by_gpus
from iobench.reporting import sections
from iobench.reporting.charts import sweeps
from iobench.reporting.charts.model import RESULTS, Axis, BarPlot, Chart, ChartBar, Line, LinePlot
from iobench.reporting.phrases import unit_of
from iobench.results.model import Result, Run
from iobench.spec.ops import GET, op_named

_MOST_PANELS = 4
_LONGEST_NAME = 24
_GIB = Axis("GiB/s")


def _chart(name: str, title: str, heading: str, panels: Sequence[LinePlot]) -> Chart:
    return Chart(name, _with_count(title, len(panels)), heading, panels[:_MOST_PANELS])


def _with_count(title: str, count: int) -> str:
    return title + (f" ({_MOST_PANELS} of {count})" if count > _MOST_PANELS else "")


def _titles(runs: Sequence[Run]) -> list[str]:
    """Return titles that always name the size, since a chart may be shown alone."""
    return [
        title
        if "request" in title or run.is_metadata
        else f"{title} in {units.size(run.request_size)} requests"
        for title, run in zip(labels.titles(runs), runs, strict=True)
    ]


def _over_time(runs: Sequence[Run]) -> Chart:
    ops, panels = timeline.traced_ops(runs), []
    for number, trace in timeline.notable_traces(runs, _MOST_PANELS).items():
        run, points = runs[number - 1], [(at, speed / units.GIB) for at, speed in trace]
        line = Line(op_named(run.op).title, ops.index(run.op), points, "trace", doubt_of(run))
        title = f"Run {number}, {run.title}: {labels.conditions(run)}"
        panels.append(LinePlot(title, Axis("seconds"), _GIB, [line], timeline.error_spans(run)))
    return _chart("throughput-over-time", "Throughput over time", RESULTS, panels)


def _concurrency(runs: Sequence[Run]) -> Chart:
    searched, panels = charted_searches(runs), []
    for title, run in zip(_titles(searched), searched, strict=True):
        probes = run.concurrency_search
        line = Line(
            f"{op_named(run.op).title}, brief trials",
            int(run.op != GET.name),
            [(probe.concurrency, probe.bytes_per_second / units.GIB) for probe in probes],
            doubt=doubt_of(run),
            tags=["chosen" if probe.concurrency == run.concurrency else "" for probe in probes],
        )
        panels.append(LinePlot(title, Axis("requests in flight", "doubling"), _GIB, [line]))
    return _chart("throughput-by-concurrency", "Throughput by concurrency", RESULTS, panels)


def _scaling(systems: sweeps.Systems) -> Chart:
    """Return a panel for each workload, with a curve for each system."""
    found = [(name, curve) for name, runs in systems.items() for curve in curves(runs)]
    lines, axes = defaultdict(list), {}
    for title, (name, curve) in zip(_titles([c.example for _, c in found]), found, strict=True):
        colour, counts = list(systems).index(name), list(curve.levels)
        axes[title], scale = unit_of(curve.example)
        measured = [(nodes, curve.speed(nodes) / scale) for nodes in counts]
        ideal = [(nodes, curve.ideal_speed(nodes) / scale) for nodes in counts]
        tags = ["", *(f"{curve.efficiency(nodes):.0%}" for nodes in counts[1:])]
        label = name or "measured, with its share of the ideal"
        lines[title].append(Line(label, colour, measured, doubt=curve.doubt, tags=tags))
        lines[title].append(Line(f"{name}, ideal" if name else "ideal", colour, ideal, "ideal"))
    panels = [
        LinePlot(t, Axis("client nodes", "counts"), Axis(axes[t]), lines[t]) for t in sorted(lines)
    ]
    return _chart("scaling", "Scaling against the ideal", sections.SCALING, panels)


def _paths(runs: Sequence[Run]) -> Chart:
    comparisons = compare_paths(runs)
    titles = _titles([comparison.example for comparison in comparisons])
    paths = list(dict.fromkeys(path for comparison in comparisons for path in comparison.paths))
    panels = []
    for title, comparison in zip(titles[:_MOST_PANELS], comparisons, strict=False):
        speeds, costs = [], []
        for path, measured in comparison.paths.items():
            name, colour = labels.path_name(path), paths.index(path)
            doubt = comparison.doubt_of_figures(path)
            speeds.append(ChartBar(name, colour, measured.bytes_per_second / units.GIB, doubt))
            costs.append(ChartBar(name, colour, measured.cpu_seconds_per_gib or 0, doubt))
        panels += [BarPlot(title, "GiB/s", speeds), BarPlot(title, "CPU-seconds per GiB", costs)]
    title = _with_count("Memory paths side by side", len(comparisons))
    return Chart("memory-paths", title, sections.MEMORY_PATHS, panels)


def _utilization(runs: Sequence[Run]) -> Chart:
    panels = []
    for title, group in training_groups(runs).items():
        points = [(gpus, 100 * busy) for gpus, busy in utilization_by_gpus(group)]
        if len(points) >= FEWEST_POINTS:
            training = group[0].training
            label = "brief trials, and the run" if training.gpu_search else "measured"
            target = [(gpus, 100 * training.threshold) for gpus, _ in points]
            lines = [
                Line(label, 0, points, doubt=group[0].doubt),
                Line("passes", 1, target, "ideal"),
            ]
            panels.append(LinePlot(title, Axis("GPUs per node", "doubling"), Axis("% busy"), lines))
    return _chart("gpu-utilization", "GPU utilisation", sections.TRAINING, panels)


def _system_bars(names: Sequence[str], shared: Sequence[Match]) -> Iterator[BarPlot]:
    for match in (
        shared if len(shared) <= _MOST_PANELS else fastest_and_smallest(shared)[:_MOST_PANELS]
    ):
        small, bars = has_small_requests(match.example) and not match.example.is_metadata, []
        unit, scale = unit_of(match.example)
        for index, measured in match.by_result.items():
            value = measured.requests_per_second if small else measured.speed / scale
            bars.append(ChartBar(names[index], index, value, measured.doubt))
        yield BarPlot(match.title, "requests/s" if small else unit, bars)


def charts_of(runs: Sequence[Run]) -> list[Chart]:
    alone = {"": runs}
    charts = [*sweeps.charts(alone), _concurrency(runs), _over_time(runs), _utilization(runs)]
    return [chart for chart in (*charts, _scaling(alone), _paths(runs)) if chart.panels]


def charts_of_systems(named: Mapping[str, Result], shared: Sequence[Match]) -> list[Chart]:
    systems = {
        name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...": result.runs
        for name, result in named.items()
    }
    panels = list(_system_bars(list(systems), shared))
    bars = Chart("systems", "Systems side by side", RESULTS, panels)
    return [chart for chart in (bars, *sweeps.charts(systems), _scaling(systems)) if chart.panels]
