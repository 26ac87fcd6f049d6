"""What a chart shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

RESULTS = "Results"
MOST_PANELS = 4
Scale = Literal["linear", "log", "bytes", "bytes/s", "doubling", "counts", "nanoseconds"]
Range = tuple[float, float]  # the lowest and the highest value


@dataclass(frozen=True)
class Line:
    label: str
    colour: int
    points: Sequence[tuple[float, float]]
    style: Literal["measured", "trace", "ideal"] = "measured"
    doubt: str | None = None
    tags: list[str] = field(default_factory=list)  # a text to put beside each point
    x_ranges: Sequence[Range | None] = ()  # of each point, over its repeats
    y_ranges: Sequence[Range | None] = ()


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Scale = "linear"


@dataclass(frozen=True)
class LinePlot:
    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    error_spans: Sequence[tuple[float, float]] = ()  # shaded, along x


@dataclass(frozen=True)
class ChartBar:
    label: str
    colour: int
    value: float
    doubt: str | None = None
    range: Range | None = None


@dataclass(frozen=True)
class BarPlot:
    title: str
    unit: str
    bars: list[ChartBar]


class DatePoint(NamedTuple):
    date: datetime
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class LevelMark:
    dates: tuple[datetime, datetime, datetime]  # the old level's start, the change, the new's end
    levels: tuple[float, float]
    text: str


@dataclass(frozen=True)
class DatePlot:
    title: str
    y: Axis
    points: Sequence[DatePoint]
    marks: Sequence[LevelMark]


@dataclass(frozen=True)
class Chart:
    name: str  # its file's name, without the suffix
    title: str
    heading: str  # the section of the report that shows it
    panels: Sequence[LinePlot | BarPlot | DatePlot]
    note: str = ""  # what else a reader needs who sees the chart alone

    @classmethod
    def of_first_panels(
        cls, name: str, title: str, heading: str, panels: Sequence[LinePlot | BarPlot], note: str
    ) -> "Chart":
        return cls(name, with_count(title, len(panels)), heading, panels[:MOST_PANELS], note)


def with_count(title: str, panels: int) -> str:
    return title + (f" ({MOST_PANELS} of {panels})" if panels > MOST_PANELS else "")


def charts_under(heading: str, charts: Sequence[Chart]) -> list[Chart]:
    return [chart for chart in charts if chart.heading == heading]
