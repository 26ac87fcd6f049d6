"""`--concurrency auto`: finds the least concurrency beyond which throughput stops growing."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal

from iobench.results.model import Probe

TRIAL_SECONDS = 0.5
_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.05, 0.25  # below the plateau, at which the knee may lie
_FLAT_DOUBLINGS = 2
_FEWEST_TRIALS, _MOST_TRIALS = 2, 7  # of each concurrency near the knee
_WANTED_ERROR, _MOST_ERROR = 0.05, 0.2  # of a concurrency's median


def _speed(probe: Probe) -> float:
    return probe.bytes_per_second or probe.requests_per_second


def _rising_fit(probes: Sequence[Probe]) -> list[float]:
    """Return the nearest curve that never falls, so that one odd level cannot make a knee."""
    pools: list[list[float]] = []
    for probe in probes:
        pools.append([_speed(probe)])
        while pools[1:] and statistics.median(pools[-2]) >= statistics.median(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return [statistics.median(pool) for pool in pools for _ in pool]


def _error(probes: Sequence[Probe]) -> float:
    """Return the relative standard error of a median, from how far repeated trials lie apart."""
    repeated = [probe.trials for probe in probes if probe.trials[1:]]
    gaps = [
        abs(one - other) / (statistics.median(trials) or 1)
        for trials in repeated
        for index, one in enumerate(trials)
        for other in trials[:index]
    ]
    if not gaps:
        return 0.0
    # For normal noise, the median gap is 0.95 deviations, and a median errs by 1.25 of a mean's.
    return 1.3 * statistics.median(gaps) / math.sqrt(statistics.median(map(len, repeated)))


def knee_of(probes: Sequence[Probe]) -> int:
    """Return the least concurrency whose throughput cannot be told from the plateau."""
    fit = _rising_fit(probes)
    tolerance = min(max(3 * _error(probes), _LEAST_TOLERANCE), _MOST_TOLERANCE)
    levels = zip(probes, fit, strict=True)
    return next(probe.concurrency for probe, speed in levels if speed >= (1 - tolerance) * fit[-1])


def why_none(probes: Sequence[Probe]) -> Literal["growing", "noisy"] | None:
    """Return why the trials show no knee, or None if they show one."""
    if _error(probes) > _MOST_ERROR:
        return "noisy"
    return "growing" if knee_of(probes) == probes[-1].concurrency else None


def _next_concurrency(probes: Sequence[Probe], fits: Callable[[int], bool]) -> int | None:
    knee, higher = knee_of(probes), 2 * probes[-1].concurrency
    if higher <= knee << _FLAT_DOUBLINGS and fits(higher):
        return higher
    # The levels that decide are tried in turn, so that a slow moment falls on them alike.
    near = [probe for probe in probes if knee // 2 <= probe.concurrency <= knee << _FLAT_DOUBLINGS]
    least_tried = min(near, key=lambda probe: len(probe.trials))
    if (tried := len(least_tried.trials)) < _FEWEST_TRIALS:
        return least_tried.concurrency
    # The median of two trials is their mean, which one slow request would move.
    disagree = (p for p in near if len(p.trials) == 2 and min(p.trials) < 0.9 * max(p.trials))
    if undecided := next(disagree, None):
        return undecided.concurrency
    noisy = tried < _MOST_TRIALS and _error(probes) > _WANTED_ERROR
    return least_tried.concurrency if noisy else None


def search(
    first: int, trial: Callable[[int], tuple[float, float]], fits: Callable[[int], bool]
) -> list[Probe]:
    """Return a probe for each concurrency that was tried, in ascending order.

    `trial` measures one concurrency briefly, and returns its bytes and requests per second.
    """
    rates: dict[int, list[tuple[float, float]]] = {}
    concurrency: int | None = first
    while concurrency:
        rates.setdefault(concurrency, []).append(trial(concurrency))
        probes = [
            Probe(
                concurrency=level,
                bytes_per_second=statistics.median(size for size, _ in own),
                requests_per_second=statistics.median(count for _, count in own),
                trials=[size or count for size, count in own],
            )
            for level, own in rates.items()
        ]
        concurrency = _next_concurrency(probes, fits)
    return probes
