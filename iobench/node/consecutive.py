"""Cuts a plan into equal parts that run one after another, and joins their outcomes again."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from iobench.engine.plan import Counts, IoTotals, LatencyCounts, ObjectSet, Plan
from iobench.node.execute import Outcome

T = TypeVar("T", Counts, IoTotals)

_MOST_POINTS = 1024  # as in the engine's timeline


def part_of(plan: Plan, number: int, parts: int) -> Plan:
    def part(objects: ObjectSet) -> ObjectSet:
        count, total = objects.count // parts, objects.total or objects.count
        first = (objects.first + number * count) % total
        return replace(objects, count=count, transfers=count, first=first, total=total)

    return replace(plan, sets=tuple(map(part, plan.sets)))


def _summed(parts: Sequence[T]) -> T:
    """Return the first part, with the sums of all its fields that are whole numbers."""
    names = [each.name for each in fields(parts[0]) if each.type is int]
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in names}
    return replace(parts[0], **sums)


def _latency(parts: Sequence[LatencyCounts]) -> LatencyCounts:
    counts = sum((Counter(part.counts) for part in parts), Counter[int]())
    return LatencyCounts(
        min((part.min for part in parts if part.counts), default=0),
        max(part.max for part in parts),
        sum(part.sum for part in parts),
        dict(sorted(counts.items())),
    )


def _timeline(outcomes: Sequence[Outcome], name: str, interval_ns: int) -> list[int]:
    """Lay the parts' timelines end to end, without the time between the parts."""
    points = [0] * math.ceil(sum(each.seconds for each in outcomes) * 1e9 / interval_ns)
    start_ns = 0.0
    for outcome in outcomes:
        own_ns, length_ns = outcome.counts.interval_ns, outcome.seconds * 1e9
        for index, value in enumerate(getattr(outcome.counts, name) if points else []):
            middle_ns = start_ns + (index * own_ns + min((index + 1) * own_ns, length_ns)) / 2
            points[min(int(middle_ns / interval_ns), len(points) - 1)] += value
        start_ns += length_ns
    return points


def _counts(outcomes: Sequence[Outcome]) -> Counts:
    parts, sets = [outcome.counts for outcome in outcomes], outcomes[0].plan.sets
    interval_ns = max(part.interval_ns for part in parts)
    while sum(outcome.seconds for outcome in outcomes) * 1e9 > _MOST_POINTS * interval_ns:
        interval_ns *= 2
    servers = dict.fromkeys(server for part in parts for server in part.servers)
    return replace(
        _summed(parts),
        target_totals=list(map(_summed, zip(*(p.target_totals for p in parts), strict=True))),
        thread_totals=list(map(_summed, zip(*(p.thread_totals for p in parts), strict=True))),
        servers={s: _summed([p.servers[s] for p in parts if s in p.servers]) for s in servers},
        open_uploads=[
            replace(upload, object=upload.object + number * sets[upload.target].count)
            for number, part in enumerate(parts)
            for upload in part.open_uploads
        ],
        faults=[
            replace(fault, object=fault.object + number * sets[fault.target].count)
            for number, part in enumerate(parts)
            for fault in part.faults
        ],
        errors_by_kind=sum((part.errors_by_kind for part in parts), Counter()),
        latency=_latency([part.latency for part in parts]),
        first_byte=_latency([part.first_byte for part in parts]),
        interval_ns=interval_ns,
        interval_bytes=_timeline(outcomes, "interval_bytes", interval_ns),
        interval_requests=_timeline(outcomes, "interval_requests", interval_ns),
        interval_errors=_timeline(outcomes, "interval_errors", interval_ns),
    )


def joined(plan: Plan, outcomes: Sequence[Outcome]) -> Outcome:
    """Return the outcome of the whole plan, given those of its first parts. Only the last fails."""
    by_thread = zip(*(outcome.threads for outcome in outcomes), strict=True)
    return replace(
        outcomes[-1],
        plan=replace(plan, placements=outcomes[-1].plan.placements),
        started=outcomes[0].started,
        seconds=sum(outcome.seconds for outcome in outcomes),
        counts=_counts(outcomes),
        threads=[replace(own[-1], busy_ns=sum(each.busy_ns for each in own)) for own in by_thread],
        kernel={
            name: sum(outcome.kernel.get(name, 0) for outcome in outcomes)
            for name in outcomes[-1].kernel
        },
        stalled_seconds=sum(outcome.stalled_seconds for outcome in outcomes),
    )
