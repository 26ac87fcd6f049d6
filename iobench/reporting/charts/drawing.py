"""Renders a chart as SVG."""

import io
import math
import textwrap
import warnings
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullLocator

from iobench import units
from iobench.reporting.charts.model import Axis, BarPlot, Chart, Line, LinePlot
from iobench.reporting.document import one_line
from iobench.reporting.phrases import with_doubt

# The colour-blind can tell these apart (Okabe and Ito). Grey is kept for runs in doubt.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7b3294"]
_MARKERS = "osD^vP*h"
_GREY, _RED = "#8c8c8c", "#d62728"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the reader's fonts have the glyphs that ours lack
    "svg.hashsalt": "iobench",  # the same result gives the same file
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "figure.constrained_layout.w_pad": 0.12,
    "figure.constrained_layout.h_pad": 0.07,
}
_WIDTH_INCHES = 9
_MOST_TICKS = 6
_TAG_PLACES = [
    (6, -4, "left", "top"),
    (-6, 4, "right", "bottom"),
    (6, 4, "left", "bottom"),
    (0, 7, "center", "bottom"),
    (-6, -4, "right", "top"),
]


def _plain(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.6f}".rstrip("0").rstrip(".")


def _round_duration(ns: float) -> str:
    amount, unit = units.duration(ns).split()
    return f"{_plain(float(amount.replace(',', '')))} {unit}"


def _scale(drawn: DrawnAxis, axis: Axis, values: list[float]) -> None:
    words = {"bytes": units.size, "nanoseconds": _round_duration}.get(axis.scale, _plain)
    drawn.set_label_text(axis.label)
    drawn.set_major_formatter(FuncFormatter(lambda value, _: words(value)))
    drawn.set_minor_locator(NullLocator())
    if axis.scale in ("bytes", "doubling", "counts"):
        position = math.log if _is_log(axis) else float
        ticks: list[float] = []
        span = position(max(values)) - position(min(values))
        gap = span / (_MOST_TICKS if axis.scale == "bytes" else 3 * _MOST_TICKS)
        for value in sorted(set(values)):
            if not ticks or position(value) - position(ticks[-1]) >= gap:
                ticks.append(value)
        drawn.set_major_locator(FixedLocator(ticks))
    elif _is_log(axis) and max(values) < 100 * min(values):
        fine = max(values) < 5 * min(values)
        drawn.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if fine else (1, 2, 5)))


def _is_log(axis: Axis) -> bool:
    return axis.scale not in ("linear", "counts")


def _line_style(line: Line) -> dict[str, Any]:
    colour, marker = _COLOURS[line.colour % len(_COLOURS)], _MARKERS[line.colour % len(_MARKERS)]
    if line.style == "ideal":
        return {"color": colour, "linestyle": "--", "linewidth": 1, "alpha": 0.6}
    marker = "X" if line.doubt in ("failed", "interrupted") else marker
    style = {"marker": marker if line.style == "measured" else "", "markersize": 5}
    if line.doubt:
        return style | {"color": _GREY, "linestyle": ":", "markerfacecolor": "white"}
    return style | {"color": colour}


def _fits(plot: LinePlot, point: tuple[float, float]) -> bool:
    return (point[0] > 0 or not _is_log(plot.x)) and (point[1] > 0 or not _is_log(plot.y))


def _plot(axes: Axes, plot: LinePlot) -> None:
    shown = []
    for line in plot.lines:
        if points := [point for point in line.points if _fits(plot, point)]:
            xs, ys = zip(*points, strict=True)
            axes.plot(
                xs, ys, label=with_doubt(one_line(line.label), line.doubt), **_line_style(line)
            )
            shown += points
    if not shown:
        return
    xs, ys = zip(*shown, strict=True)
    for axis, values, set_scale, set_limits, drawn in (
        (plot.x, xs, axes.set_xscale, axes.set_xlim, axes.xaxis),
        (plot.y, ys, axes.set_yscale, axes.set_ylim, axes.yaxis),
    ):
        if _is_log(axis):
            set_scale("log")
            margin = max(1.3, (max(values) / min(values)) ** 0.08)
            set_limits(min(values) / margin, max(values) * margin)
        else:
            set_limits(0, max(*values, 0) * 1.1 or 1)
        _scale(drawn, axis, list(values))
    axes.grid(True)
    for start, end in plot.error_spans:
        axes.axvspan(start, end, color=_RED, alpha=0.25, linewidth=0, label="requests failed")


def _tag(axes: Axes, plot: LinePlot) -> None:
    """Put each tag where it covers no other and no line, or else leave it out."""
    taken: list[Any] = []
    paths = [axes.transData.transform_path(line.get_path()) for line in axes.lines]
    for line in plot.lines:
        for tag, point in zip(line.tags, line.points, strict=False):
            for x, y, across, up in _TAG_PLACES if tag and _fits(plot, point) else ():
                text = axes.annotate(
                    tag, point, (x, y), textcoords="offset points", ha=across, va=up, fontsize=7.5
                )
                text.set_color(_line_style(line)["color"])
                box = text.get_window_extent().padded(3)
                crossed = any(path.intersects_bbox(box, filled=False) for path in paths)
                inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
                if inside and not crossed and not box.count_overlaps(taken):
                    taken.append(box)
                    break
                text.remove()


def _bars(axes: Axes, panel: BarPlot) -> None:
    for place, bar in enumerate(panel.bars):
        style: dict[str, Any] = {"color": _COLOURS[bar.colour % len(_COLOURS)]}
        if bar.doubt:
            style = {"color": "white", "edgecolor": _GREY, "hatch": "///"}
        drawn = axes.barh(place, bar.value, 0.7, **style)
        axes.bar_label(drawn, [with_doubt(units.number(bar.value), bar.doubt)], padding=3)
    axes.set_yticks(range(len(panel.bars)), [one_line(bar.label) for bar in panel.bars])
    axes.invert_yaxis()
    room = 1.6 if any(bar.doubt for bar in panel.bars) else 1.3
    axes.set_xlim(0, max(0, *(bar.value for bar in panel.bars)) * room or 1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _plain(value)))
    axes.locator_params("x", nbins=3)
    axes.set_xlabel(panel.unit)


def _figure(chart: Chart) -> Figure:
    columns = min(2, len(chart.panels))
    rows = math.ceil(len(chart.panels) / columns)
    inches = max(1.2 + 0.25 * len(p.bars) if isinstance(p, BarPlot) else 3.1 for p in chart.panels)
    figure = Figure(layout="constrained")
    figure.suptitle(one_line(chart.title), fontsize=12)
    legend: dict[str, Any] = {}
    for index, panel in enumerate(chart.panels, start=1):
        axes = figure.add_subplot(rows, columns, index)
        beside = max(len(bar.label) for bar in panel.bars) if isinstance(panel, BarPlot) else 0
        title = textwrap.fill(one_line(panel.title), 112 // columns - max(0, beside - 6))
        axes.set_title(title, loc="left")
        if isinstance(panel, BarPlot):
            _bars(axes, panel)
        else:
            _plot(axes, panel)
            legend |= {str(line.get_label()): line for line in (*axes.lines, *axes.patches)}
    legend_rows = 0
    if legend:
        across = max(1, min(4, 110 // (max(map(len, legend)) + 8)))
        legend_rows = math.ceil(len(legend) / across)
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=across)
    figure.set_size_inches(_WIDTH_INCHES, 0.4 + rows * inches + 0.2 * legend_rows)
    # Tags are placed in the final layout, and must not move it.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, panel in zip(figure.axes, chart.panels, strict=True):
        if isinstance(panel, LinePlot):
            _tag(axes, panel)
    return figure


def svg(chart: Chart) -> str:
    text = io.StringIO()
    # The user's own style could ask for TeX, which would run our labels as code.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        _figure(chart).savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
