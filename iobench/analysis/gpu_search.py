"""`--gpus auto`: finds the most GPUs on each node that stay above the workload's threshold.

A slow request can make GPUs starve that the storage would feed, but never the reverse. So one
trial can show that a count is fed, while it takes several to show that a count starves.
"""

import math
import statistics
from collections.abc import Callable, Sequence

from iobench.results.workloads import GpuProbe
from iobench.spec.options import MAX_GPUS

_GROWTH = 4
_CLOSE_ENOUGH = 0.03
_NEIGHBOURS = 1.1  # starved trials within this factor of a count bear on it too
_PLAUSIBLE = 0.85  # a starved trial that supplied less than this share of a fed one met a stall
_CONFIRMING_TRIALS, _MOST_TRIALS_OF_A_COUNT = 2, 4
_NEAR, _SATISFIED = 1.3, 0.99
_NOISY_TRIALS = 9
# After each full run that starved, the share of its supply that the next one may need.
_MARGINS = (0.99, 0.98, 0.97, 0.95)


def are_close(fed: int, starved: int) -> bool:
    """Return whether these counts of GPUs leave nothing worth trying between them."""
    return starved - fed <= max(1, _CLOSE_ENOUGH * fed)


def _supply(probe: GpuProbe, threshold: float) -> float:
    """Return how many GPUs the supply of a starved trial would keep at the threshold."""
    return probe.gpus * probe.utilization / threshold


def most_fed(probes: Sequence[GpuProbe], threshold: float) -> int:
    return max((probe.gpus for probe in probes if probe.utilization >= threshold), default=0)


def next_count(probes: Sequence[GpuProbe], threshold: float) -> int | None:
    """Return the count to try next, or None once the limit is known closely and confirmed."""
    fed = most_fed(probes, threshold)
    if not (starved := [probe for probe in probes if probe.gpus > fed]):
        return min(max(1, fed * _GROWTH), MAX_GPUS) if fed < MAX_GPUS else None
    fewest = min(starved, key=lambda probe: (probe.gpus, -probe.utilization))
    if not are_close(fed, fewest.gpus):
        # Starving GPUs show the supply. The margin keeps a poor guess from creeping.
        guess, margin = int(_supply(fewest, threshold)), max(1, (fewest.gpus - fed) // 4)
        return min(max(guess, fed + margin), fewest.gpus - margin)
    near = [probe for probe in starved if probe.gpus <= _NEIGHBOURS * fewest.gpus]
    plausible = sum(_supply(probe, threshold) >= _PLAUSIBLE * fed for probe in near)
    confirmed = plausible >= _CONFIRMING_TRIALS or len(near) >= _MOST_TRIALS_OF_A_COUNT
    return None if confirmed else fewest.gpus


def _supplies_near(probes: Sequence[GpuProbe], count: float, threshold: float) -> list[float]:
    """Return the supply of each trial near this count whose GPUs took all that there was."""
    near = (probe for probe in probes if count / _NEAR <= probe.gpus <= count * _NEAR)
    return [_supply(probe, threshold) for probe in near if probe.utilization < _SATISFIED]


def _through_noise(
    probes: list[GpuProbe], threshold: float, trial: Callable[[int], GpuProbe]
) -> int:
    """Return the most GPUs that were fed or, if the trials disagree, what the median one feeds."""
    fed = most_fed(probes, threshold)
    supplies = _supplies_near(probes, fed, threshold)
    if not supplies or max(supplies) <= (1 + _CLOSE_ENOUGH) * min(supplies):
        return fed
    for _ in range(_NOISY_TRIALS - len(supplies)):
        count = min(math.ceil(_NEIGHBOURS * max(fed, statistics.median(supplies))), MAX_GPUS)
        probes.append(trial(count))
        supplies.append(_supply(probes[-1], threshold))
    return min(int(statistics.median(supplies)), MAX_GPUS)


def _count_to_retry(starved: Sequence[GpuProbe], threshold: float) -> int:
    """Return the count for the next full run, given the full runs that have starved."""
    last = starved[-1]
    supply = statistics.median_high(_supply(probe, threshold) for probe in starved)
    if len(starved) == 1 and supply < (1 - _CLOSE_ENOUGH) * last.gpus:
        return last.gpus  # either one request was slow, or the supply does not last
    # To the nearest, since one GPU of a few is a large step.
    return max(1, min(last.gpus, round(supply * _MARGINS[len(starved) - 1] - 0.25)))


def search(
    threshold: float,
    trial: Callable[[int], GpuProbe],
    full_run: Callable[[int, Sequence[GpuProbe], bool], GpuProbe],
) -> int:
    """Search with brief trials, then confirm the count in full. Return the count that ran last.

    `full_run` takes a count, the trials so far, and whether another run follows if it starves.
    """
    probes: list[GpuProbe] = []
    while tried := next_count(probes, threshold):
        probes.append(trial(tried))
    fed = _through_noise(probes, threshold, trial)
    count, starved = max(1, fed), list[GpuProbe]()
    while True:
        may_retry = len(starved) < (len(_MARGINS) if count > 1 else fed > 0)
        outcome = full_run(count, [*probes, *starved], may_retry)
        if outcome.utilization >= threshold or not may_retry:
            return count
        starved.append(outcome)
        count = _count_to_retry(starved, threshold)
