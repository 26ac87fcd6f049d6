"""The units of a chart's axes, and the note that says how to read it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from iobench.analysis import labels
from iobench.analysis.best import has_small_requests
from iobench.analysis.measurements import Measurement
from iobench.reporting.charts.model import Range
from iobench.reporting.phrases import bandwidth_unit
from iobench.results.model import Run


@dataclass(frozen=True)
class Quantity:
    """A figure of a run, in the unit that its axis names."""

    label: str
    of: Callable[[Run], float]

    def median(self, measured: Measurement) -> float:
        return measured.median(self.of) or 0

    def range(self, measured: Measurement) -> Range | None:
        values = list(map(self.of, measured.runs))
        return (min(values), max(values)) if values[1:] else None


def in_total(unit: str, runs: Sequence[Run]) -> str:
    """Return the label of an axis, which says that it is a total if there are several nodes."""
    nodes = {run.nodes for run in runs}
    if nodes <= {1}:
        return unit
    return f"{unit}, total of {f'{max(nodes):,}' if len(nodes) == 1 else 'all'} nodes"


def bandwidth(runs: Sequence[Run]) -> Quantity:
    unit, scale = bandwidth_unit(max(run.bytes_per_second for run in runs))
    return Quantity(in_total(unit, runs), lambda run: run.bytes_per_second / scale)


def request_rate(runs: Sequence[Run]) -> Quantity:
    return Quantity(in_total(labels.rate_unit(*runs), runs), lambda run: run.requests_per_second)


def speed(runs: Sequence[Run]) -> Quantity:
    """Return the figure by which such runs are judged: objects, requests or bytes per second."""
    if all(run.is_metadata for run in runs):
        return Quantity(in_total("objects/s", runs), lambda run: run.objects_per_second)
    return request_rate(runs) if all(map(has_small_requests, runs)) else bandwidth(runs)


def about_repeats(shown: Iterable[Measurement]) -> str:
    counts = sorted({len(measured.runs) for measured in shown})
    if counts[-1:] <= [1]:
        return "Each setting ran once, so the spread between runs is unknown."
    runs = f"{'up to ' if counts[1:] else ''}{counts[-1]:,} runs"
    return f"Medians of {runs}, with whiskers from the lowest to the highest."
