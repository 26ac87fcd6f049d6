"""Finds how little of the data took most of the reads, in a Zipf order."""

from collections.abc import Mapping

from iobench.engine.plan import EquallyRead
from iobench.node.execute import Outcome
from iobench.results.model import HotSet


def _bytes_that_took(share: float, by_reads: Mapping[int, EquallyRead]) -> int:
    """Return the size of the fewest objects or blocks that took this share of the reads."""
    wanted, size_bytes = round(share * sum(n * each.number for n, each in by_reads.items())) or 1, 0
    for reads, each in sorted(by_reads.items(), reverse=True):
        taken = min(each.number, max(0, -(-wanted // reads)))
        wanted, size_bytes = wanted - taken * reads, size_bytes + each.bytes * taken // each.number
    return size_bytes


def hot_set_of(outcome: Outcome) -> HotSet | None:
    plan = outcome.plan
    if plan.actions != ["read"] or not (plan.kv_cache or plan).zipf_exponent:
        return None
    by_reads = outcome.counts.by_reads
    return HotSet(
        unit="context" if plan.kv_cache else "block" if plan.random else "object",
        bytes_10=_bytes_that_took(0.1, by_reads),
        bytes_50=_bytes_that_took(0.5, by_reads),
        bytes_90=_bytes_that_took(0.9, by_reads),
        distinct_bytes=sum(each.bytes for each in by_reads.values()),
    )
