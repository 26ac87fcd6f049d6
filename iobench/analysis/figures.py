"""Figures that follow from what runs store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from iobench import units
from iobench.results.model import Run
from iobench.spec.ops import op_named


def cpu_seconds_per_gib(run: Run) -> float | None:
    return run.cpu_seconds / run.bytes * units.GIB if run.bytes else None


def with_cpu_divided(runs: Sequence[Run]) -> list[Run]:
    """Divide the CPU time of each mix between its two runs, which both store the whole of it."""
    divided = list(runs)
    for index, (reads, writes) in enumerate(pairwise(runs)):
        mixed = reads.requested.reads and writes.requested.reads and op_named(reads.op).reads
        if mixed and writes.writes and (total := reads.bytes + writes.bytes):
            divided[index : index + 2] = (
                replace(run, cpu_seconds=run.cpu_seconds * run.bytes / total)
                for run in (reads, writes)
            )
    return divided


def share_of_rate(run: Run) -> float:
    """Return how much of the load that --rate offered a paced run reached."""
    assert run.rate
    offered = (run.rate.bytes_per_second or run.rate.requests_per_second or 1) * run.nodes
    if reads := run.requested.reads:
        offered *= 1 - reads if run.writes else reads
    reached = run.bytes_per_second if run.rate.bytes_per_second else run.requests_per_second
    return reached / offered if offered else 1


def hot_share(run: Run) -> float | None:
    """Return the share of the data that took 90% of the reads, in a Zipf order."""
    return min(1, run.hot_set.bytes_90 / run.working_set) if run.hot_set and run.bytes else None


def reread_share(run: Run) -> float:
    """Return the share of a Zipf order's bytes that the same run had read before."""
    return max(0, 1 - run.hot_set.distinct_bytes / run.bytes) if run.hot_set and run.bytes else 0


def warning_counts(runs: Sequence[Run]) -> Counter[str]:
    """Count the runs that have each warning, in the order in which the codes first appear."""
    return Counter(code for run in runs for code in dict.fromkeys(w.code for w in run.warnings))
