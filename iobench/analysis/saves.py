"""What the saves during a training run cost it, from readings of one node's step clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobench.results.workloads import ReadRate, SaveCost, Saving
from iobench.units import per


@dataclass(frozen=True)
class Reading:
    """The totals of a run at one time. Times are in seconds from its start."""

    now: float
    steps: int  # whose end is known, though it may be yet to come
    last_end: float
    stall: float  # the wait for reads, and not for saves
    bytes: int
    requests: int
    latency: float  # summed over the requests


@dataclass(frozen=True)
class Cycle:
    """One save, and the steps until the next is due."""

    began: Reading
    ended: Reading
    durable_at: float
    seconds: float
    next_due: Reading


def _waited(cycle: Cycle, *, blocking: bool) -> float:
    held_from = cycle.began if blocking else cycle.next_due
    return max(0.0, cycle.durable_at - held_from.last_end)


def _stall_during(cycle: Cycle, earliest_start: float) -> float:
    """Return how long the steps waited for reads while a background save ran."""
    began, ended = cycle.began, cycle.ended
    goes_on = max(0.0, ended.now - max(ended.last_end, earliest_start))
    return min(ended.stall + goes_on, cycle.next_due.stall) - began.stall


def _read_rate(spans: Sequence[tuple[Reading, Reading]]) -> ReadRate:
    seconds, size_bytes, requests, latency = (
        sum(getattr(last, name) - getattr(first, name) for first, last in spans)
        for name in ("now", "bytes", "requests", "latency")
    )
    return ReadRate(
        seconds=seconds,
        requests=requests,
        bytes_per_second=per(size_bytes, seconds),
        mean_latency_ns=per(latency * 1e9, requests) or None,
    )


def saving_of(
    settled: Reading, cycles: Sequence[Cycle], step_seconds: float, *, blocking: bool
) -> Saving:
    """Return the saves' cost. `settled` is before them all, and after the first burst of reads."""
    first, last = cycles[0].began, cycles[-1].next_due
    earliest_starts = [0.0, *(cycle.durable_at for cycle in cycles)]
    stalls = [
        0.0 if blocking else _stall_during(cycle, earliest)
        for cycle, earliest in zip(cycles, earliest_starts, strict=False)
    ]
    steps = [cycle.ended.steps - cycle.began.steps for cycle in cycles]
    # GPUs that starve between saves would have stalled this long for each step in any case.
    usual = per(last.stall - settled.stall - sum(stalls), last.steps - settled.steps - sum(steps))
    costs = [
        SaveCost(
            seconds=cycle.seconds,
            waited_seconds=_waited(cycle, blocking=blocking),
            added_stall_seconds=max(0.0, stall - usual * count),
        )
        for cycle, stall, count in zip(cycles, stalls, steps, strict=True)
    ]
    compute = (last.steps - first.steps) * step_seconds
    running = compute + last.stall - first.stall + sum(cost.waited_seconds for cost in costs)
    between = [(settled, first), *((cycle.ended, cycle.next_due) for cycle in cycles)]
    return Saving(
        every_steps=(last.steps - first.steps) // len(cycles),
        saves=costs,
        training_lost=sum(cost.lost_seconds for cost in costs) / running,
        reads_during=_read_rate([(cycle.began, cycle.ended) for cycle in cycles]),
        reads_between=_read_rate(between),
    )
