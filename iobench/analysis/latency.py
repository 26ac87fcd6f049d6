"""Percentiles from a histogram."""

import bisect
import itertools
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
