"""Percentiles from a histogram."""

import bisect
import itertools
import math
from collections.abc import Mapping

from iobench.results.model import Histogram, Latency


def summarise(counts: Mapping[int, int], least: int, most: int, total: float) -> Latency:
    """Return the percentiles of a histogram, given the least, most and sum of its latencies."""
    histogram = Histogram(values=list(counts), counts=list(counts.values()))
    if not counts:
        return Latency(histogram=histogram)
    ranks = list(itertools.accumulate(histogram.counts))

    def percentile(per_mille: int) -> int:
        nearest_rank = -(-ranks[-1] * per_mille // 1000)
        return min(max(histogram.values[bisect.bisect_left(ranks, nearest_rank)], least), most)

    return Latency(
        min=least,
        mean=total / ranks[-1],
        p50=percentile(500),
        p90=percentile(900),
        p99=percentile(990),
        p999=percentile(999),
        max=most,
        histogram=histogram,
    )


def percentile_with_errors(latency: Latency, tail: float, error_share: float) -> int:
    """Return the latency above which `tail` of all requests lie, if failed ones are the slowest.

    `error_share` must not be more than `tail`.
    """
    assert latency.max is not None
    ranks = list(itertools.accumulate(latency.histogram.counts))
    rank = math.ceil(round(ranks[-1] * (1 - tail) / (1 - error_share), 6))
    index = min(bisect.bisect_left(ranks, rank), len(ranks) - 1)
    return min(latency.histogram.values[index], latency.max)
