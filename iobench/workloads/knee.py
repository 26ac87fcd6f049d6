"""`--concurrency auto`: finds the least concurrency beyond which throughput stops growing."""

from collections.abc import Callable, Sequence

from iobench.node.resources import MOST_SEARCHED_CONCURRENCY
from iobench.results.model import Probe

PROBE_SECONDS = 0.5
_NEAR_BEST = 0.95
_FLAT_DOUBLINGS = 2  # one alone may be noise


def _speed(probe: Probe) -> float:
    return probe.bytes_per_second or probe.requests_per_second


def knee_of(probes: Sequence[Probe]) -> int:
    best = max(map(_speed, probes))
    return min(probe.concurrency for probe in probes if _speed(probe) >= _NEAR_BEST * best)


def search(first: int, measure: Callable[[int], Probe], fits: Callable[[int], bool]) -> list[Probe]:
    probes = [measure(first)]
    while (
        (concurrency := probes[-1].concurrency * 2) <= MOST_SEARCHED_CONCURRENCY
        and concurrency <= knee_of(probes) << _FLAT_DOUBLINGS
        and fits(concurrency)
    ):
        probes.append(measure(concurrency))
    return probes
