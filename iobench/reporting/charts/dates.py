"""Draws one figure by date. A trend has dozens of these, so no time is spent on their layout."""

from collections.abc import Callable, Sequence
from datetime import timezone

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from iobench.reporting.charts.model import DatePlot

_HEIGHT_POINTS, _LEFT_POINTS, _RIGHT_POINTS, _BOTTOM_POINTS, _TOP_POINTS = 200, 76, 16, 44, 38
_MOST_JOINED = 60
_TAG_SHARE = 0.13  # of the axis, which a tag takes
_OFF_SCALE = 3  # times the usual highest value, beyond which one bad night would flatten the rest


def _ceiling(values: Sequence[float], highs: Sequence[float], levels: Sequence[float]) -> float:
    usual = max([float(np.percentile(values, 95, method="lower")), *levels])
    return 1.1 * min(max(highs), _OFF_SCALE * usual)


def _mark(axes: Axes, plot: DatePlot, colour: str) -> None:
    low, high = axes.get_xlim()
    free_from = [low, low]  # on each of two rows of tags
    for mark in plot.marks:
        start, at, end = date2num(mark.dates)  # type: ignore[no-untyped-call]
        for span, level in zip(((start, at), (at, end)), mark.levels, strict=True):
            axes.plot(span, (level, level), color=colour, linewidth=1.6, zorder=3)
        axes.axvline(at, color=colour, linestyle="--", linewidth=1, gid="range")
        if (row := next((n for n, edge in enumerate(free_from) if at >= edge), None)) is not None:
            free_from[row] = at + _TAG_SHARE * (high - low)
            place = axes.get_xaxis_transform()
            axes.text(
                at, 1.04 + row / 13, mark.text, transform=place, ha="center", size=8, c=colour
            )


def figure(
    plot: DatePlot, width_points: int, colours: Sequence[str], plain: Callable[[float], str]
) -> Figure:
    """Return the panel. `plain` writes the number at a tick."""
    drawn = Figure(figsize=(width_points / 72, _HEIGHT_POINTS / 72))
    left, right = _LEFT_POINTS / width_points, 1 - _RIGHT_POINTS / width_points
    bottom, top = _BOTTOM_POINTS / _HEIGHT_POINTS, 1 - _TOP_POINTS / _HEIGHT_POINTS
    axes = drawn.add_axes((left, bottom, right - left, top - bottom))
    drawn.text(9 / width_points, 1 - 3 / _HEIGHT_POINTS, plot.title, va="top")
    moments, values, lows, highs = zip(*plot.points, strict=True)
    days = date2num(moments)  # type: ignore[no-untyped-call]
    if lows != highs:
        axes.fill_between(days, lows, highs, color=colours[0], alpha=0.25, linewidth=0)
    if len(days) <= _MOST_JOINED:
        axes.plot(days, values, color=colours[0], linewidth=1, marker="o", markersize=3)
    else:  # as one path of round-ended strokes, which is far smaller than as many markers
        xs, ys = np.add.outer(days, [0, 1e-6, np.nan]).ravel(), np.repeat(values, 3)
        axes.plot(xs, ys, color=colours[0], linewidth=1.8, solid_capstyle="round", snap=False)
    ceiling = _ceiling(values, highs, [level for mark in plot.marks for level in mark.levels])
    if beyond := [day for day, value in zip(days, values, strict=True) if value > ceiling]:
        axes.plot(beyond, [ceiling] * len(beyond), "^", color=colours[0], ms=4, clip_on=False)
    margin = max(0.02 * (days[-1] - days[0]), 1 / 86400)
    axes.set(xlim=(days[0] - margin, days[-1] + margin), ylim=(0, ceiling))
    locator = AutoDateLocator(timezone.utc, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, timezone.utc))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: plain(value)))
    drawn.text(left, 0.07, "date (UTC)" + "; a triangle is off the scale" * bool(beyond))
    drawn.text(
        14 / width_points, (top + bottom) / 2, plot.y.label, rotation=90, ha="center", va="center"
    )
    axes.set_title("", y=1)  # so that no place is searched for one
    axes.grid(True)
    _mark(axes, plot, colours[1])
    return drawn
