"""Throughput over the time of a run, and the runs for which it is worth a look."""

import math
from collections.abc import Sequence
from itertools import groupby

from iobench import units
from iobench.analysis.doubt import ABOUT_COMPLETION, doubt_of
from iobench.analysis.measurements import by_op, fastest, measurements
from iobench.results.model import Run

Trace = list[tuple[float, float]]  # seconds into the run, and bytes per second
_SHORTEST_SECONDS = 4  # of all the runs together; in less, a trace shows nothing
_FEWEST_INTERVALS, _MOST_INTERVALS = 8, 150
_REQUESTS_PER_INTERVAL = 32  # with fewer, a trace shows only when each happened to end
_PIECE_BYTES = 4 * units.MIB


def _trace(run: Run) -> Trace:
    if not (run.requests or run.errors) or not run.timeline.bytes or run.is_metadata:
        return []
    interval = run.timeline.interval_seconds
    counts = run.timeline.bytes[: int(run.seconds / interval)]  # the last one is cut short
    if len(counts) < _FEWEST_INTERVALS:
        return []
    # A result that has errors in its timeline also has large requests there piece by piece.
    pieces = max(run.requests + run.errors, run.bytes // _PIECE_BYTES if run.timeline.errors else 0)
    smooth = min(_REQUESTS_PER_INTERVAL / pieces, 1 / _FEWEST_INTERVALS) * len(counts)
    width = max(int(smooth), math.ceil(len(counts) / _MOST_INTERVALS))
    windows = [(at, counts[at : at + width]) for at in range(0, len(counts), width)]
    return [
        ((at + len(part) / 2) * interval, sum(part) / len(part) / interval)
        for at, part in windows
        if 2 * len(part) >= width
    ]


def error_spans(run: Run) -> list[tuple[float, float]]:
    """Return the times, in seconds into the run, between which requests failed."""
    interval, errors = run.timeline.interval_seconds, run.timeline.errors
    spans, at = [], 0
    for failing, points in groupby(errors, key=bool):
        start, at = at, at + len(list(points))
        if failing:
            spans.append((start * interval, at * interval))
    return spans


def _is_eventful(run: Run) -> bool:
    return bool(doubt_of(run, about=ABOUT_COMPLETION) or run.errors) or run.warns("unsteady")


def notable_traces(runs: Sequence[Run], most: int) -> dict[int, Trace]:
    """Return traces by run number: each operation's best, then the unsteady or unfinished."""
    traces = {n: trace for n, run in enumerate(runs, 1) if run.asked_for and (trace := _trace(run))}
    brief = sum(runs[number - 1].seconds for number in traces) < _SHORTEST_SECONDS
    if brief and not any(runs[number - 1].warns("errors") for number in traces):
        return {}
    traced = [m for m in measurements(runs) if traces.keys() & set(m.numbers)]
    best = map(fastest, by_op([m for m in traced if m.example.is_plain] or traced))
    typical = [m.example_number for m in best]
    eventful = [n for n in traces if _is_eventful(runs[n - 1])]
    others = list(traces) if len(traces) <= most else []
    numbers = [n for n in dict.fromkeys([*typical, *eventful, *others]) if n in traces]
    return {number: traces[number] for number in (numbers or list(traces))[:most]}


def traced_ops(runs: Sequence[Run]) -> list[str]:
    return sorted({run.op for run in runs if run.asked_for and _trace(run)})
