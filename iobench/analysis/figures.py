"""Figures that follow from what runs store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from iobench import units
from iobench.results.model import Run

_FILLED_SHARE = 0.5


def cpu_seconds_per_gib(run: Run) -> float | None:
    return run.cpu_seconds / run.bytes * units.GIB if run.bytes else None


def client_busy(run: Run) -> float:
    """Return the share of the time that the busiest worker, or all the CPUs together, were busy."""
    of_all = run.cpu_seconds / run.seconds / run.evidence.cpus if run.seconds else 0
    return max(of_all, *run.evidence.worker_busy, 0)


def is_underfilled(run: Run) -> bool:
    """Return whether far fewer requests were in flight than were asked for."""
    return run.evidence.mean_in_flight < _FILLED_SHARE * run.concurrency


def timeline_points(run: Run) -> list[int]:
    """Return the bytes of each interval, or its requests if the run moved no bytes."""
    return run.timeline.bytes if run.bytes else run.timeline.requests


def mix_around(runs: Sequence[Run], index: int) -> Sequence[Run]:
    """Return all the runs of the mix that this one is part of, or else it alone."""
    ops = list(runs[index].mix)
    first = index - ops.index(runs[index].op) if runs[index].op in ops else -1
    together = runs[first : first + len(ops)] if first >= 0 else []
    return (
        together if together and [run.op for run in together if run.mix] == ops else [runs[index]]
    )


def with_cpu_divided(runs: Sequence[Run]) -> list[Run]:
    """Divide the CPU time of each mix by bytes among its runs, which all store the whole of it."""

    def divided(index: int, run: Run) -> Run:
        together = mix_around(runs, index)
        if not together[1:] or not (total := sum(each.bytes for each in together)):
            return run
        return replace(run, cpu_seconds=run.cpu_seconds * run.bytes / total)

    return [divided(index, run) for index, run in enumerate(runs)]


def share_of_rate(run: Run) -> float:
    """Return how much of the load that --rate offered a paced run reached."""
    assert run.rate
    offered = (run.rate.bytes_per_second or run.rate.requests_per_second or 1) * run.nodes
    offered *= run.mix_share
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
