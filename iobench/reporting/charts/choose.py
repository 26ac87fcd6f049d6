"""Which charts a result has enough data for."""

from collections.abc import Mapping, Sequence

from iobench import units
from iobench.analysis import labels, timeline
from iobench.analysis.doubt import doubt_of
from iobench.analysis.figures import cpu_seconds_per_gib
from iobench.analysis.matching import Match, fastest_and_smallest
from iobench.analysis.measurements import Measurement, grouped
from iobench.analysis.paths import compare_paths
from iobench.analysis.scaling import curves
from iobench.analysis.sweeps import FEWEST_POINTS, charted_searches
from iobench.analysis.training import lowest_utilization, training_groups, utilization_by_gpus
from iobench.reporting import sections
from iobench.reporting.charts import axes, inference, sweeps
from iobench.reporting.charts.axes import Quantity
from iobench.reporting.charts.model import (
    MOST_PANELS,
    RESULTS,
    Axis,
    BarPlot,
    Chart,
    ChartBar,
    Line,
    LinePlot,
    with_count,
)
from iobench.reporting.phrases import listed
from iobench.results.model import Result, Run
from iobench.spec.ops import GET, op_named

_LONGEST_NAME = 24
_CPU_COST = Quantity("the clients' CPU-seconds per GiB", lambda run: cpu_seconds_per_gib(run) or 0)


def _titles(runs: Sequence[Run], *on_axis: str) -> list[str]:
    """Return titles that always name the sizes, since a chart may be shown alone."""
    varying = labels.varying_settings(runs, without=["size", "request", *on_axis])
    return [f"{r.title} of {labels.objects_of(r)}{labels.in_brackets(r, varying)}" for r in runs]


def _per_byte(y: Quantity, run: Run) -> float:
    """Return what turns this run's bytes per second into the unit of an axis."""
    return units.per(y.of(run), run.bytes_per_second)


def _over_time(runs: Sequence[Run]) -> Chart:
    ops, panels = timeline.traced_ops(runs), []
    for number, trace in timeline.notable_traces(runs, MOST_PANELS).items():
        run = runs[number - 1]
        y, colour = axes.speed([run]), ops.index(run.op)
        points = [(at, speed * _per_byte(y, run)) for at, speed in trace]
        lines = [
            Line(op_named(run.op).title, colour, points, "trace", doubt_of(run)),
            Line("mean of the run", colour, [(0, y.of(run)), (run.seconds, y.of(run))], "ideal"),
        ]
        title = f"Run {number}, {run.title}: {labels.conditions(run)}"
        x = Axis("seconds into the run")
        panels.append(LinePlot(title, x, Axis(y.label), lines, timeline.error_spans(run)))
    note = "Each panel is one run. The fastest setting of each operation comes first."
    return Chart.of_first_panels(
        "throughput-over-time", "Throughput over time", RESULTS, panels, note
    )


def _concurrency(runs: Sequence[Run]) -> Chart:
    searched, panels = charted_searches(runs), []
    name = "queue depth" if labels.is_on_files(*searched) else "requests in flight"
    for title, run in zip(_titles(searched, "in flight", "threads"), searched, strict=True):
        probes, y, colour = run.concurrency_search, axes.speed([run]), int(run.op != GET.name)
        scale = _per_byte(y, run)
        trials = Line(
            "brief trials",
            colour,
            [(probe.concurrency, probe.bytes_per_second * scale) for probe in probes],
            doubt=doubt_of(run),
            y_ranges=[
                (min(probe.trials) * scale, max(probe.trials) * scale) if probe.trials[1:] else None
                for probe in probes
            ],
        )
        chosen = Line("full run, as chosen", 6, [(run.concurrency, y.of(run))], doubt=doubt_of(run))
        x = Axis(name + " per node" * (run.nodes > 1), "doubling")
        panels.append(LinePlot(title, x, Axis(y.label), [trials, chosen]))
    note = "Medians of the trials, with whiskers from the lowest to the highest."
    return Chart.of_first_panels(
        "throughput-by-concurrency", f"Throughput by {name}", RESULTS, panels, note
    )


def _scaling(systems: sweeps.Systems) -> Chart:
    """Return a panel for each workload, with a curve for each system."""
    found = [(name, curve) for name, runs in systems.items() for curve in curves(runs)]
    titles = _titles([curve.example for _, curve in found], "client nodes")
    panels = []
    for title, own in sorted(grouped(zip(titles, found, strict=True), lambda p: p[0]).items()):
        y, lines = axes.speed([m.example for _, (_, c) in own for m in c.levels.values()]), []
        for _, (name, curve) in own:
            colour, counts = list(systems).index(name), list(curve.levels)
            measured = [(nodes, y.median(level)) for nodes, level in curve.levels.items()]
            ideal = [(nodes, measured[0][1] * nodes / counts[0]) for nodes in counts]
            tags = ["", *(f"{curve.efficiency(nodes):.0%}" for nodes in counts[1:])]
            ranges = list(map(y.range, curve.levels.values()))
            lines += [
                Line(
                    name or "measured", colour, measured, "measured", curve.doubt, tags, (), ranges
                ),
                Line(listed(name, "linear scaling"), colour, ideal, "ideal"),
            ]
        panels.append(LinePlot(title, Axis("client nodes", "counts"), Axis(y.label), lines))
    levels = (level for _, curve in found for level in curve.levels.values())
    note = f"A percentage is the share of linear scaling. {axes.about_repeats(levels)}"
    return Chart.of_first_panels(
        "scaling", "Throughput by client nodes", sections.SCALING, panels, note
    )


def _bar(name: str, colour: int, x: Quantity, measured: Measurement, doubt: str | None) -> ChartBar:
    return ChartBar(name, colour, x.median(measured), doubt, x.range(measured))


def _paths(runs: Sequence[Run]) -> Chart:
    comparisons = compare_paths(runs)
    titles = _titles([comparison.example for comparison in comparisons], "path")
    paths = list(dict.fromkeys(path for comparison in comparisons for path in comparison.paths))
    panels = []
    for title, each in zip(titles[:MOST_PANELS], comparisons, strict=False):
        speed = axes.speed([measured.example for measured in each.paths.values()])
        for x, better in ((speed, "more"), (_CPU_COST, "less")):
            bars = [
                _bar(labels.path_name(path), paths.index(path), x, m, each.doubt_of_figures(path))
                for path, m in each.paths.items()
            ]
            panels.append(BarPlot(title, f"{x.label} ({better} is better)", bars))
    title = with_count("Throughput and CPU cost by memory path", len(comparisons))
    note = "A path is the way that data takes between the storage and the memory that it is for. "
    note += axes.about_repeats(m for each in comparisons for m in each.paths.values())
    return Chart("memory-paths", title, sections.MEMORY_PATHS, panels, note)


def _utilization(runs: Sequence[Run]) -> Chart:
    y = Quantity("GPU utilisation, %", lambda run: 100 * lowest_utilization(run))
    panels, shown = [], []
    for title, group in training_groups(runs).items():
        points = [(gpus, 100 * busy) for gpus, busy in utilization_by_gpus(group)]
        if len(points) < FEWEST_POINTS:
            continue
        training, nodes = group[0].training, group[0].example.nodes
        label = "brief trials, and the full run" if training.gpu_search else "measured"
        by_gpus = {measured.example.gpus: y.range(measured) for measured in group}
        ranges = [by_gpus.get(gpus) for gpus, _ in points]
        points = [(gpus * nodes, busy) for gpus, busy in points]
        target = [(gpus, 100 * training.threshold) for gpus, _ in points]
        lines = [
            Line(label, 0, points, doubt=group[0].doubt, y_ranges=ranges),
            Line(f"target: at least {training.threshold:.0%}", 1, target, "ideal"),
        ]
        x = Axis(axes.in_total("GPUs", [group[0].example]), "doubling")
        panels.append(LinePlot(title, x, Axis(y.label), lines))
        shown += group
    note = "The share of the time in which the GPUs did not wait for data"
    note += ", on the slowest node" * any(measured.example.nodes > 1 for measured in shown)
    note += ". Reads were real, and compute was emulated. "
    if any(measured.training.gpu_search for measured in shown):
        note += "Whiskers span the repeats of the full run." * any(m.runs[1:] for m in shown)
    else:
        note += axes.about_repeats(shown)
    title = "GPU utilisation by number of GPUs"
    return Chart.of_first_panels("gpu-utilization", title, sections.TRAINING, panels, note)


def _system_bars(names: Sequence[str], shared: Sequence[Match]) -> Chart:
    if len(shared) > MOST_PANELS:
        shared = fastest_and_smallest(shared)[:MOST_PANELS]
    panels = []
    for match in shared:
        x = axes.speed([measured.example for measured in match.by_result.values()])
        bars = [_bar(names[n], n, x, m, m.doubt) for n, m in match.by_result.items()]
        panels.append(BarPlot(match.title, x.label, bars))
    note = axes.about_repeats(m for match in shared for m in match.by_result.values())
    return Chart("systems", "Systems side by side", RESULTS, panels, note)


def charts_of(runs: Sequence[Run]) -> list[Chart]:
    alone = {"": runs}
    charts = [*sweeps.charts(alone), _concurrency(runs), _over_time(runs), _utilization(runs)]
    return [
        chart
        for chart in (*charts, *inference.charts(runs), _scaling(alone), _paths(runs))
        if chart.panels
    ]


def charts_of_systems(named: Mapping[str, Result], shared: Sequence[Match]) -> list[Chart]:
    systems = {
        name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...": result.runs
        for name, result in named.items()
    }
    bars = _system_bars(list(systems), shared)
    return [chart for chart in (bars, *sweeps.charts(systems), _scaling(systems)) if chart.panels]
