"""Renders a chart as SVG. Each panel is drawn alone, so that a phone can stack them."""

import io
import math
import re
import textwrap
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any
from xml.sax.saxutils import escape

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from iobench import units
from iobench.reporting.charts import dates
from iobench.reporting.charts.model import Axis, BarPlot, Chart, DatePlot, Line, LinePlot
from iobench.reporting.document import one_line
from iobench.reporting.phrases import with_doubt

# The colour-blind can tell these apart (Okabe and Ito). Grey is kept for runs in doubt.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7b3294"]
_MARKERS = "osD^vP*h"
_GREY, _RED = "#8c8c8c", "#d62728"
_FONTS = ["DejaVu Sans", "Verdana", "Arial"]
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the reader's fonts have the glyphs that ours lack
    "font.sans-serif": _FONTS,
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
_PANEL_POINTS, _MARGIN_POINTS, _LINE_POINTS = 340, 9, 12.5
_LEGEND_KEY_POINTS = 44  # a sample of the line, and the space around it
_KEY = "key:"  # starts the label of all that the legend shows
_METADATA = ("Date", "Creator", "Format", "Type")
_MOST_TICKS = 6
_TAG_PLACES = [
    (6, -4, "left", "top"),
    (-6, 4, "right", "bottom"),
    (6, 4, "left", "bottom"),
    (0, 7, "center", "bottom"),
    (-6, -4, "right", "top"),
    (9, 0, "left", "center"),
    (-9, 0, "right", "center"),
]


def _plain(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.6f}".rstrip("0").rstrip(".")


def _round_duration(ns: float) -> str:
    amount, unit = units.duration(ns).split()
    return f"{_plain(float(amount.replace(',', '')))} {unit}"


_TICK_WORDS: dict[str, Callable[[float], str]] = {
    "bytes": units.size,
    "bytes/s": lambda value: f"{units.size(value)}/s",
    "nanoseconds": _round_duration,
}


def _width(text: str, size: float = 9) -> float:
    """Estimate a line's width in points, generously, since the reader's fonts may not be ours."""

    def ems(letter: str) -> float:
        if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        return 0.4 if letter in " ,.:;()fijlrt" else 0.76 if letter.isupper() else 0.64

    return size * sum(map(ems, text))


def _wrapped(text: str, points: float, size: float = 9) -> list[str]:
    columns = int(points / (0.4 * size))
    while any(_width(line, size) > points for line in textwrap.wrap(one_line(text), columns)):
        columns -= 1
    return textwrap.wrap(one_line(text), columns)


def _scale(drawn: DrawnAxis, axis: Axis, values: list[float]) -> None:
    words = _TICK_WORDS.get(axis.scale, _plain)
    drawn.set_label_text(axis.label)
    drawn.set_major_formatter(FuncFormatter(lambda value, _: words(value)))
    drawn.set_minor_locator(NullLocator())
    if axis.scale in ("bytes", "doubling", "counts"):
        position = math.log if _is_log(axis) else float
        ticks: list[float] = []
        span = position(max(values)) - position(min(values))
        gap = span / (_MOST_TICKS if axis.scale == "bytes" else 2 * _MOST_TICKS)
        for value in sorted(set(values)):
            if not ticks or position(value) - position(ticks[-1]) >= gap:
                ticks.append(value)
        drawn.set_major_locator(FixedLocator(ticks))
    elif axis.scale == "bytes/s":
        low, high = math.floor(math.log2(min(values))), math.ceil(math.log2(max(values)))
        step = math.ceil((high - low + 1) / (_MOST_TICKS - 2))
        drawn.set_major_locator(FixedLocator([2.0**n for n in range(low, high + 1, step)]))
    elif not _is_log(axis):
        drawn.set_major_locator(MaxNLocator(_MOST_TICKS - 1, steps=[1, 2, 2.5, 5, 10]))
    elif max(values) < 100 * min(values):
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


def _draw_ranges(axes: Axes, plot: LinePlot, line: Line) -> list[tuple[float, float]]:
    """Draw a whisker over the repeats of each point, and return the whiskers' ends."""
    whiskers = [
        *(
            [(x, y) for x in xs]
            for (_, y), xs in zip(line.points, line.x_ranges, strict=False)
            if xs
        ),
        *(
            [(x, y) for y in ys]
            for (x, _), ys in zip(line.points, line.y_ranges, strict=False)
            if ys
        ),
    ]
    whiskers = [ends for ends in whiskers if all(_fits(plot, end) for end in ends)]
    for ends in whiskers:
        (xs, ys), colour = zip(*ends, strict=True), _line_style(line)["color"]
        cap = "_" if xs[0] == xs[1] else "|"
        axes.plot(xs, ys, color=colour, linewidth=0.9, marker=cap, markersize=6, gid="range")
    return [end for ends in whiskers for end in ends]


def _plot(axes: Axes, plot: LinePlot) -> None:
    shown = []
    for line in plot.lines:
        if points := [point for point in line.points if _fits(plot, point)]:
            xs, ys = zip(*points, strict=True)
            axes.plot(xs, ys, label=_KEY + with_doubt(line.label, line.doubt), **_line_style(line))
            shown += points + _draw_ranges(axes, plot, line)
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
        label = _KEY + "requests failed"
        axes.axvspan(start, end, color=_RED, alpha=0.25, linewidth=0, hatch="//", label=label)


def _place_tag(axes: Axes, text: Annotation, lines: Sequence[Line2D], taken: list[Bbox]) -> bool:
    """Move a tag to the first place where it covers no other and none of these lines."""
    paths = [axes.transData.transform_path(line.get_path()) for line in lines]
    for x, y, across, up in _TAG_PLACES:
        text.set(position=(x, y), ha=across, va=up)
        box = text.get_window_extent().padded(2)
        crossed = any(path.intersects_bbox(box, filled=False) for path in paths)
        inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
        if inside and not crossed and not box.count_overlaps(taken):
            taken.append(box)
            return True
    return False


def _tag(axes: Axes, plot: LinePlot) -> None:
    """Put each tag beside its point, over a whisker if need be, or else leave it out."""
    taken: list[Bbox] = []
    choices = axes.lines, [line for line in axes.lines if line.get_gid() != "range"]
    for line in plot.lines:
        for tag, point in zip(line.tags, line.points, strict=False):
            if tag and _fits(plot, point):
                text = axes.annotate(tag, point, (0, 0), textcoords="offset points", fontsize=8)
                text.set_color(_line_style(line)["color"])
                if not any(_place_tag(axes, text, list(lines), taken) for lines in choices):
                    text.remove()


def _bars(axes: Axes, panel: BarPlot) -> None:
    for place, bar in enumerate(panel.bars):
        style: dict[str, Any] = {"color": _COLOURS[bar.colour % len(_COLOURS)]}
        if bar.doubt:
            style = {"color": "white", "edgecolor": _GREY, "hatch": "///"}
        if bar.range:
            low, high = bar.range
            style |= {"xerr": [[max(0, bar.value - low)], [max(0, high - bar.value)]], "capsize": 3}
        drawn = axes.barh(place, bar.value, 0.7, error_kw={"linewidth": 0.9}, **style)
        axes.bar_label(drawn, [with_doubt(units.number(bar.value), bar.doubt)], padding=4)
    names = ["\n".join(_wrapped(bar.label, _PANEL_POINTS / 3)) for bar in panel.bars]
    axes.set_yticks(range(len(panel.bars)), names)
    axes.invert_yaxis()
    room = 1.9 if any(bar.doubt for bar in panel.bars) else 1.3
    ends = (max(bar.value, *bar.range or [0]) for bar in panel.bars)
    axes.set_xlim(0, max(0, *ends) * room or 1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _plain(value)))
    axes.locator_params("x", nbins=3)
    axes.set_xlabel(panel.unit)


def _legend(figure: Figure, axes: Axes) -> int:
    """Add a legend that fits the panel's width, and return its lines of text."""
    room = _PANEL_POINTS - 2 * _MARGIN_POINTS
    keys = {
        "\n".join(_wrapped(label.removeprefix(_KEY), room - _LEGEND_KEY_POINTS)): artist
        for artist in (*axes.lines, *axes.patches)
        if (label := str(artist.get_label())).startswith(_KEY)
    }
    if not keys:
        return 0
    across = max(1, int(room / (max(map(_width, keys)) + _LEGEND_KEY_POINTS)))
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=across)
    return math.ceil(sum(1 + label.count("\n") for label in keys) / across)


def _figure(panel: LinePlot | BarPlot | DatePlot, title: Sequence[str]) -> Figure:
    if isinstance(panel, DatePlot):
        return dates.figure(panel, _PANEL_POINTS, _COLOURS, _plain)
    figure = Figure(layout="constrained")
    axes = figure.add_subplot()
    if title:
        figure.suptitle("\n".join(title), x=_MARGIN_POINTS / _PANEL_POINTS, ha="left", size=9)
    if isinstance(panel, BarPlot):
        _bars(axes, panel)
        name_lines = max(1 + name.get_text().count("\n") for name in axes.get_yticklabels())
        points = 50 + len(panel.bars) * (8 + name_lines * _LINE_POINTS)
    else:
        _plot(axes, panel)
        points = 200 + _legend(figure, axes) * (_LINE_POINTS + 2)
    figure.set_size_inches(_PANEL_POINTS / 72, (points + len(title) * _LINE_POINTS) / 72)
    # Tags are placed in the final layout, and must not move it.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    if isinstance(panel, LinePlot):
        _tag(axes, panel)
    return figure


def _element(figure: Figure, name: str) -> str:
    """Return an `svg` element that can share a page with others, and refers to nothing outside."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):  # the same result gives the same ids
        figure.savefig(text, format="svg", metadata=dict.fromkeys(_METADATA))
    head, _, body = text.getvalue().partition("<svg ")[2].partition(">")
    size = " ".join(re.findall(r'(?:width|height|viewBox)="[^"]*"', head)).replace("pt", "")
    body = re.sub(r"<style.*?</style>", "", body, flags=re.DOTALL)  # it would apply to the page
    body = re.sub(r'<g id="(range)?[^"]*"', lambda g: '<g class="range"' if g[1] else "<g", body)
    return f"<svg {size}>{body}"


def _panels(chart: Chart) -> list[str]:
    """Return an `svg` element for each panel. Neither the chart's title nor its note is in them."""
    titles = [_wrapped(panel.title, _PANEL_POINTS - 2 * _MARGIN_POINTS) for panel in chart.panels]
    lines = max(map(len, titles))  # all get as many, so that their axes line up
    # The user's own style could ask for TeX, which would run our labels as code.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return [
            _element(_figure(panel, [" "] * (lines - len(title)) + title), f"{chart.name} {index}")
            for index, (panel, title) in enumerate(zip(chart.panels, titles, strict=True))
        ]


def svg(chart: Chart) -> str:
    """Return a file with the title, the note, and a nested `svg` element for each panel."""
    drawn = _panels(chart)
    columns = min(2, len(drawn))
    width, top, parts = columns * _PANEL_POINTS, 6.0, []
    for text, size, colour in ((chart.title, 12, "#000000"), (chart.note, 8, "#555555")):
        for line in _wrapped(text, width - 2 * _MARGIN_POINTS, size):
            top += 1.4 * size
            place = f'x="{_MARGIN_POINTS}" y="{top:g}"'
            parts.append(f'<text {place} font-size="{size}" fill="{colour}">{escape(line)}</text>')
    top += 6
    for first in range(0, len(drawn), columns):
        row = drawn[first : first + columns]
        for column, panel in enumerate(row):
            parts.append(f'<g transform="translate({column * _PANEL_POINTS} {top:g})">{panel}</g>')
        top += max(float(re.findall(r'height="([\d.]+)"', panel)[0]) for panel in row)
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{width}pt" height="{top:g}pt" viewBox="0 0 {width} {top:g}" '
        f'font-family="{", ".join(_FONTS)}, sans-serif" stroke-linejoin="round">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
