"""Where a series of figures changed its level. docs/trends.md gives the method.

Everything here is on a log scale, so a difference is a ratio and a spread is relative.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from iobench.analysis.noise import CONFIDENCE, student_t

Values = NDArray[np.float64]
FEWEST_VALUES = 8
_SHORTEST_LEVEL, _LONGEST_NEEDED = 3, 8  # in values. More are needed where outliers are common
_WINDOW = 30  # the values on each side of a change by which it is judged
_FALSE_ALARMS = 0.01  # the chance that is allowed of any false change in a whole report
_LEAST_SPREAD = 0.001  # values that are equal were rounded
_OUTLYING = 3.5  # in standard deviations
_MAD_TO_DEVIATION = 1.4826
_LAGS, _WEEK = (1, 3, 8), 7
_SLOPE_CHI_SQUARE, _STEP_CHI_SQUARE = 6, 16  # to believe in a slope, and in a step on top of it
_DATE_CHI_SQUARE = 7.35  # the 95% bound of the likelihood ratio for a change's place (Siegmund)


@dataclass(frozen=True)
class Shift:
    """The difference between two stretches of a series, each of which is a range of its indexes."""

    before: range
    after: range
    old: float
    new: float
    margin: float  # half the width of the 95% interval of `new - old`
    possible_starts: range = range(0)  # of a step: where the new level may have begun

    @property
    def size(self) -> float:
        return self.new - self.old


@dataclass(frozen=True)
class Levels:
    steps: list[Shift]
    drifts: list[Shift]  # between the two ends of a stretch that has no step
    latest: Shift | None  # the last values are far from their level, but are too few to be one
    spread: float | None  # the standard deviation from one value to the next; None if too few


@dataclass(frozen=True)
class _Noise:
    deviation: float
    inflation: float  # of the variance of a mean, because neighbours are alike
    freedom: float


def _deviation_at(values: Values, lag: int) -> float:
    """Estimate the standard deviation from differences, which neither steps nor outliers move."""
    changes = values[lag:] - values[:-lag]
    distances = np.abs(changes - np.median(changes))
    limit = _OUTLYING * _MAD_TO_DEVIATION * float(np.median(distances))
    # The mean square of the ordinary differences wastes less of a short series than their median.
    return max(_LEAST_SPREAD, math.sqrt(np.mean(distances[distances <= limit] ** 2) / 2))


def _noise(values: Values) -> _Noise:
    deviations = [_deviation_at(values, lag) for lag in _LAGS if lag == 1 or 6 * lag <= len(values)]
    correlation = min(0.9, 1 - (deviations[0] / max(deviations)) ** 2)
    return _Noise(max(deviations), (1 + correlation) / (1 - correlation), len(values) / 2)


def _without_outliers(values: Values, shortest: int, deviation: float) -> Values:
    """Put the running median in place of values that are far from it for under `shortest`."""
    medians = np.median(sliding_window_view(values, 2 * shortest - 1), axis=1)
    medians = np.pad(medians, shortest - 1, "edge")
    return np.where(np.abs(values - medians) > _OUTLYING * deviation, medians, values)


def _shortest_level(values: Values, deviation: float) -> int:
    """Return how many outliers in a row are too many to have fallen together by chance."""
    share = float(np.mean(_without_outliers(values, _SHORTEST_LEVEL, deviation) != values))
    needed = math.ceil(math.log(_FALSE_ALARMS / len(values), share)) if 0 < share < 1 else 0
    return max(_SHORTEST_LEVEL, min(needed, _LONGEST_NEEDED, len(values) // 5))


def _partition(values: Values, shortest: int, penalty: float) -> list[int]:
    """Return the edges of the stretches with the least squared error, at `penalty` for each."""
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    costs, starts = np.full(len(sums), np.inf), [0] * len(sums)
    costs[0], places = 0, np.arange(len(sums))
    for end in range(shortest, len(sums)):
        allowed = slice(end - shortest + 1)
        totals = costs[allowed] - (sums[end] - sums[allowed]) ** 2 / (end - places[allowed])
        starts[end] = int(totals.argmin())
        costs[end] = totals[starts[end]] + penalty
    edges = [len(values)]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return edges[::-1]


def _squares(values: Values) -> float:
    return float(np.sum((values - values.mean()) ** 2))


def _of_slope(stretches: Sequence[Values]) -> float:
    """Return the part of their squared error that one slope, common to all of them, explains."""
    places = np.concatenate([np.arange(len(each)) - (len(each) - 1) / 2 for each in stretches])
    return float((places @ np.concatenate(stretches)) ** 2 / (places @ places))


class _Judge:
    """Weighs the shifts of one series, from which the outliers have been taken."""

    def __init__(self, values: Values, noise: _Noise, least: float, tails: float) -> None:
        self._values, self._noise, self._least, self._tails = values, noise, least, tails

    def shift(self, before: range, after: range) -> tuple[Shift, float]:
        """Return the shift, and its strength: above 1, it is both large and sure enough."""
        old, new = (self._values[each.start : each.stop] for each in (before, after))
        local = (_squares(old) + _squares(new)) / (len(old) + len(new) - 2)
        variance = max(self._noise.deviation**2, local) * self._noise.inflation
        error = math.sqrt(variance * (1 / len(old) + 1 / len(new)))
        freedom = min(round(max(self._noise.freedom, len(old) + len(new) - 2)), 200)
        margin = student_t(1 - CONFIDENCE, freedom) * error
        shift = Shift(before, after, float(old.mean()), float(new.mean()), margin)
        return shift, abs(shift.size) / max(self._least, student_t(self._tails, freedom) * error)

    def _is_abrupt(self, start: int, edge: int, end: int) -> bool:
        """Return whether a slope alone fails to explain the values around an edge."""
        values = self._values[start:end]
        sides = values[: edge - start], values[edge - start :]
        of_line, of_step = _squares(values) - _of_slope([values]), sum(map(_squares, sides))
        of_both = of_step - _of_slope(sides)
        variance = self._noise.deviation**2 * self._noise.inflation
        if of_step - of_both < _SLOPE_CHI_SQUARE * variance:
            return of_step < of_line
        return of_line - of_both > _STEP_CHI_SQUARE * variance

    def step(self, start: int, edge: int, end: int) -> tuple[Shift, float]:
        before, after = range(start, edge)[-_WINDOW:], range(edge, end)[:_WINDOW]
        shift, strength = self.shift(before, after)
        is_abrupt = self._is_abrupt(
            max(start, edge - 3 * _WINDOW), edge, min(end, edge + 3 * _WINDOW)
        )
        return shift, strength if is_abrupt else 0

    def steps(self, edges: list[int]) -> list[Shift]:
        """Drop the weakest of `edges` until all that are left stand."""
        judged = [self.step(*edges[n : n + 3]) for n in range(len(edges) - 2)]
        while judged and judged[n := min(range(len(judged)), key=lambda n: judged[n][1])][1] <= 1:
            del judged[n], edges[n + 1]
            for beside in {n - 1, n}.intersection(range(len(judged))):
                judged[beside] = self.step(*edges[beside : beside + 3])
        return [shift for shift, _ in judged]

    def drifts(self, edges: Sequence[int]) -> Iterator[Shift]:
        for start, end in pairwise(edges):
            if (count := min(_WINDOW, (end - start) // 3)) >= FEWEST_VALUES // 2:
                shift, strength = self.shift(range(start, start + count), range(end - count, end))
                if strength > 1:
                    yield shift


def _starts(step: Shift, values: Values, deviation: float) -> list[int]:
    """Return the places at which a step fits well, the best first. Outliers count for no level."""
    near = values[step.before.start : step.after.stop]
    worst = (_OUTLYING * deviation) ** 2
    as_old, as_new = (np.minimum((near - level) ** 2, worst) for level in (step.old, step.new))
    costs = np.cumsum(as_old - as_new)[:-1]
    likely = np.flatnonzero(costs <= costs.min() + _DATE_CHI_SQUARE * deviation**2)
    return [step.before.start + 1 + int(place) for place in sorted(likely, key=costs.__getitem__)]


def _dated(step: Shift, values: Values, deviation: float) -> Shift:
    starts = [step.after.start, *_starts(step, values, deviation)]
    return replace(step, possible_starts=range(min(starts), max(starts) + 1))


def _latest(values: Values, level: range, cleaned: Values, far: float) -> Shift | None:
    """Return the last values that all lie over `far` from their level, on one side of it."""
    usual = float(np.median(cleaned[level.start : level.stop]))
    side, start = math.copysign(1, values[-1] - usual), len(values)
    while start > level.start and side * (values[start - 1] - usual) > far:
        start -= 1
    if not 0 < len(values) - start < _LONGEST_NEEDED:
        return None
    odd = range(start, len(values))
    return Shift(range(level.start, start), odd, usual, float(values[start:].mean()), far)


def levels_of(logarithms: Sequence[float], least: float, series: int = 1) -> Levels:
    """Find the changes of at least `least` in one of so many `series` that are searched."""
    if len(logarithms) < FEWEST_VALUES:
        return Levels([], [], None, None)
    values = np.array(logarithms)
    # Where weekends stand out, only values that are a week apart show the ordinary spread.
    usual = min(_deviation_at(values, lag) for lag in (1, _WEEK) if len(values) > 3 * lag)
    shortest = _shortest_level(values, usual)
    cleaned = _without_outliers(values, shortest, usual)
    noise = _noise(cleaned)
    # A change could be at any place of any series, so each place gets its share of the chance.
    tails = 2.0 ** math.floor(math.log2(_FALSE_ALARMS / (len(values) * series)))
    for _ in range(2):
        judge = _Judge(cleaned, noise, least, tails)
        penalty = 3 * math.log(len(values)) * noise.deviation**2 * noise.inflation
        edges = _partition(cleaned, shortest, max(penalty, least**2 / 2))
        if not (steps := judge.steps(edges)):
            break
        # The steps have passed for noise, and have blurred the running median. Allow for them.
        heights = np.zeros(len(values))
        for step in steps:
            heights[_starts(step, values, noise.deviation)[0] :] += step.size
        cleaned = _without_outliers(values - heights, shortest, usual) + heights
        noise = _noise(cleaned - heights)
    steps = [_dated(step, values, noise.deviation) for step in steps]
    last = range(max(edges[-2], len(values) - _WINDOW), len(values))
    latest = _latest(values, last, cleaned, max(least, 5 * noise.deviation))
    return Levels(steps, list(judge.drifts(edges)), latest, noise.deviation)
