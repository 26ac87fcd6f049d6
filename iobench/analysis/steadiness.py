"""What a run's timeline says of its throughput: the steady rate, and how far to trust the mean."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from iobench.analysis.figures import timeline_points
from iobench.results.model import Run

_FEWEST_ROUNDS = 2  # of the requests in flight; with fewer, the edges of a window dominate
_FEWEST_STEADY_POINTS = 3
_SLOW_TAIL = 0.9
_SHORTEST_TAIL_SECONDS = 0.25
# Student's t at 95%, by the number of batches. Long batches are nearly independent even where
# neighbouring points are not. Few of them can agree by chance, so shorter ones are tried too.
_T_BY_BATCHES = {4: 3.182, 8: 2.365, 16: 2.131}
# As in SNIA's test for drives: over five rounds, the range and the fitted line's rise or fall.
_ROUNDS, _MOST_RANGE, _MOST_DRIFT = 5, 0.2, 0.1
_MOST_MARGIN = 0.05


def _full_load_end(run: Run) -> int:
    """Return the first point of the timeline at which a node no longer had its full load on."""
    line = run.timeline
    if run.planned_seconds:
        end = int(min(run.seconds, run.planned_seconds) / line.interval_seconds + 1e-6)
    else:
        last_sent = run.requests - run.concurrency * run.nodes
        end = sum(done <= last_sent for done in accumulate(line.requests))
    # Slow requests complete in bunches. A window that starts after one must also end after one.
    usual_gap = math.ceil((run.latency_ns.p50 or 0) / 1e9 / line.interval_seconds)
    after_bunch = (at for at in range(end, max(0, end - usual_gap - 1), -1))
    return next((at for at in after_bunch if any(line.requests[at - 1 : at])), end)


def _steady_window(run: Run, until_seconds: float) -> range | None:
    line = run.timeline
    first = next((at + 1 for at, count in enumerate(line.requests) if count), 0)
    last = int(until_seconds / line.interval_seconds + 1e-6)
    enough = sum(line.requests[first:last]) >= _FEWEST_ROUNDS * run.concurrency
    return range(first, last) if enough and last - first >= _FEWEST_STEADY_POINTS else None


def steady_rate(nodes: Sequence[Run], *, of_requests: bool = False) -> float | None:
    """Return the nodes' total rate from their first completions until one had no more to send."""
    until = min(_full_load_end(run) * run.timeline.interval_seconds for run in nodes)
    total = 0.0
    for run in nodes:
        if not (window := _steady_window(run, until)):
            return None
        points = run.timeline.requests if of_requests else run.timeline.bytes
        seconds = len(window) * run.timeline.interval_seconds
        total += sum(points[window.start : window.stop]) / seconds
    return total


def lost_to_tail(run: Run) -> float | None:
    """Return the share by which a run's last few requests lowered its mean, if over a tenth."""
    # Paced reads, and those that wait for GPUs, are not meant to keep the full load on.
    # Nor are saves that follow one another, or sessions that finish their last contexts.
    pauses = run.rate or run.training or run.kvcache or run.requested.checkpoint_size
    if pauses or not (steady := steady_rate([run], of_requests=not run.bytes)):
        return None
    points, end = timeline_points(run), _full_load_end(run)
    # A slow start lowers the mean too, and is no tail.
    before = min(steady, sum(points[:end]) / (end * run.timeline.interval_seconds))
    kept = (run.bytes_per_second or run.requests_per_second) / before
    is_slow = kept < _SLOW_TAIL and (1 - kept) * run.seconds >= _SHORTEST_TAIL_SECONDS
    return 1 - kept if is_slow else None


def batch_means(points: Sequence[float], batches: int) -> list[float]:
    edges = [len(points) * batch // batches for batch in range(batches + 1)]
    return [statistics.fmean(points[start:end]) for start, end in pairwise(edges)]


def relative_margin(points: Sequence[float]) -> float | None:
    """Return half the width of the 95% interval of the points' mean, as a share of that mean."""
    if len(points) < max(_T_BY_BATCHES) or not (mean := statistics.fmean(points)):
        return None
    return max(
        t * statistics.stdev(batch_means(points, batches)) / math.sqrt(batches) / mean
        for batches, t in _T_BY_BATCHES.items()
    )


def _whole_points(run: Run, seconds: float) -> list[int]:
    """Return the timeline's points that lie wholly within the first `seconds`."""
    points = timeline_points(run)
    count = int(seconds / run.timeline.interval_seconds + 1e-6)
    return [*points[:count], *[0] * (count - len(points))]


def _comes_in_bursts(run: Run) -> bool:
    """Return whether the run pauses for training steps or saves. Such swings are not noise."""
    if run.requested.checkpoint_size:
        return True
    if not (training := run.training):
        return False
    are_fed = any((node.gpu_utilization or 0) >= training.threshold for node in run.per_node)
    return are_fed or not training.steps_ahead


def interval(run: Run) -> tuple[float, float] | None:
    """Return the 95% interval of a run's throughput, or None if its timeline cannot tell."""
    if _comes_in_bursts(run):
        return None
    if not run.bytes or run.requests < 2 * _FEWEST_ROUNDS * run.concurrency * run.nodes:
        return None
    if (margin := relative_margin(_whole_points(run, run.seconds))) is None:
        return None
    # However even the timeline is, the last requests might have fallen on either side of its end.
    margin = max(margin, 1 / run.requests)
    return run.bytes_per_second * max(0.0, 1 - margin), run.bytes_per_second * (1 + margin)


def with_figures(run: Run, nodes: Sequence[Run]) -> Run:
    """Return a run with its steady rate and interval, given the runs that it was merged from."""
    if length := run.auto_duration:
        steady = are_steady(_whole_points(run, length.seconds))
        run = replace(run, auto_duration=replace(length, steady=steady))
    return replace(
        run, steady_bytes_per_second=steady_rate(nodes), bytes_per_second_interval=interval(run)
    )


def are_steady(points: Sequence[float]) -> bool:
    """Return whether throughput neither drifted nor swung, and its mean is known closely."""
    if (margin := relative_margin(points)) is None or margin > _MOST_MARGIN:
        return False
    rounds, mean = batch_means(points, _ROUNDS), statistics.fmean(points)
    drift = statistics.linear_regression(range(_ROUNDS), rounds).slope * (_ROUNDS - 1)
    return max(rounds) - min(rounds) <= _MOST_RANGE * mean and abs(drift) <= _MOST_DRIFT * mean
