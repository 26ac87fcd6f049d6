"""How the result format holds a distribution of latencies."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Histogram:
    values: list[int]  # the middle of each bucket that is not empty
    counts: list[int]


@dataclass(frozen=True, kw_only=True)
class Latency:
    """Latencies are in nanoseconds. All are None when no request succeeded."""

    min: int | None = None
    mean: float | None = None
    p50: int | None = None
    p90: int | None = None
    p99: int | None = None
    p999: int | None = None
    max: int | None = None
    histogram: Histogram
