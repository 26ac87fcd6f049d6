"""Reads the engine's counters while a load runs, and reports what they have gained."""

import time
from bisect import bisect_left
from operator import sub

from iobench.engine import _core
from iobench.engine.plan import Action, LatencyCounts, Plan
from iobench.listener import LATENCY_BOUNDS_NS, Buckets, Listener, Sample
from iobench.spec.ops import GET, PUT

_INTERVAL_SECONDS = 0.5
_OP_NAMES = {"read": GET.name, "write": PUT.name}


def _buckets(latency: LatencyCounts) -> Buckets:
    counts = [0] * (len(LATENCY_BOUNDS_NS) + 1)
    for middle_ns, count in latency.counts.items():
        counts[bisect_left(LATENCY_BOUNDS_NS, middle_ns)] += count
    return Buckets(counts, latency.sum)


def _gained(now: Buckets, before: Buckets) -> Buckets:
    return Buckets(list(map(sub, now.counts, before.counts)), now.sum_ns - before.sum_ns)


class Sampler:
    """It runs on the thread that waits for the load, whose CPU time is not counted."""

    def __init__(self, load: _core.Load, plan: Plan) -> None:
        self._load = load
        self._actions: list[Action] = ["read", "write"] if plan.copies else plan.actions
        self._reported: dict[Action, Sample] = {}
        self._due_at = 0.0

    def report_if_due(self, listener: Listener) -> None:
        if time.monotonic() >= self._due_at:
            self.report(listener)

    def report(self, listener: Listener) -> None:
        self._due_at = time.monotonic() + _INTERVAL_SECONDS
        for action in self._actions:
            counts, latency, first_byte = self._load.counts_so_far(action)
            op = _OP_NAMES.get(action, action)
            sample = total = Sample(op, counts, _buckets(latency), _buckets(first_byte))
            if before := self._reported.get(action):
                sample = Sample(
                    op,
                    {name: count - before.counts[name] for name, count in counts.items()},
                    _gained(total.latency, before.latency),
                    _gained(total.first_byte, before.first_byte),
                )
            self._reported[action] = total
            listener.handle(sample)
