"""What a chart shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

RESULTS = "Results"
Scale = Literal["linear", "log", "bytes", "doubling", "counts", "nanoseconds"]


@dataclass(frozen=True)
class Line:
    label: str
    colour: int
    points: Sequence[tuple[float, float]]
    style: Literal["measured", "trace", "ideal"] = "measured"
    doubt: str | None = None
    tags: list[str] = field(default_factory=list)  # beside each point


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Scale = "linear"


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    lines: list[Line]


@dataclass(frozen=True)
class Bar:
    label: str
    colour: int
    value: float
    doubt: str | None = None


@dataclass(frozen=True)
class Bars:
    title: str
    unit: str
    bars: list[Bar]


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    title: str
    heading: str  # of the report's section
    panels: Sequence[Plot | Bars]
