"""Merges the nodes' runs into one, by the rule that each field declares. No clocks are compared."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain, zip_longest
from typing import Any

from iobench.analysis import latency
from iobench.results.model import Latency, Run, Timeline
from iobench.results.staging import Staging
from iobench.results.workloads import SaveCost
from iobench.spec.ops import KVCACHE
from iobench.units import per

_FAILURES_KEPT = 8


def merge_nodes(
    by_label: Mapping[str, Run], machines: Sequence[str], cpu_pools: Sequence[Hashable] = ()
) -> Run:
    """Return the run of all the nodes, given each one's run, its machine and its CPUs on that."""
    if len(by_label) == 1:
        return next(iter(by_label.values()))
    runs = [_labelled(run, label) for label, run in by_label.items()]
    merged: Run = _Merger(runs, machines, cpu_pools).merge(runs)
    failures = sorted(merged.failures, key=lambda failure: failure.tolerated)
    return replace(merged, failures=failures[:_FAILURES_KEPT])


def merge_sessions(runs: Sequence[Run]) -> Run:
    """Return a node's KV-cache run, given the runs of its reads, its lookups and its writes.

    The lookups are not among its requests. The evidence on caches is that of the reads.
    """
    transfers = [run for run in runs if not run.is_metadata]
    first, last = transfers[0], transfers[-1]
    whole: Run = _Merger(runs, [""] * len(runs), ()).merge(runs)
    moved: Run = _Merger(transfers, [""] * len(transfers), ()).merge(transfers)
    gpus = zip(*(run.per_gpu for run in transfers), strict=True)
    node = replace(
        first.per_node[0],
        bytes=moved.bytes,
        objects=moved.objects,
        requests=moved.requests,
        mean_latency_ns=moved.latency_ns.mean,
        p99_ns=moved.latency_ns.p99,
    )
    counted = {name: getattr(whole.evidence, name) for name in ("opens", "throttled", "resent")}
    return replace(
        moved,
        op=KVCACHE.name,
        nodes=1,
        per_node=[node],
        per_gpu=list(map(_Merger((), (), ()).merge, gpus)),
        evidence=replace(first.evidence, **counted),
        kvcache=next((run for run in runs if run.is_metadata), first).kvcache,
        **{name: getattr(first, name) for name in ("cpu_seconds", "working_set", "passes")},
        **{name: getattr(last, name) for name in ("fsync", "signed_payload", "checksum")},
        **{n: getattr(whole, n) for n in ("errors", "errors_by_cause", "retries", "failures")},
    )


def _labelled(run: Run, label: str) -> Run:
    return replace(
        run,
        failures=[replace(each, message=f"{label}: {each.message}") for each in run.failures],
        per_gpu=[replace(each, device=f"{label} {each.device}") for each in run.per_gpu],
    )


class _Merger:
    def __init__(
        self, runs: Sequence[Run], machines: Sequence[str], cpu_pools: Sequence[Hashable]
    ) -> None:
        self._runs, self._machines = runs, machines
        self._cpu_pools = list(zip_longest(machines, cpu_pools))

    def merge(self, parts: Sequence[Any]) -> Any:
        """Return one dataclass, made from the nodes' instances of it."""
        return replace(
            parts[0], **{f.name: self._field(parts, f.name, f.type) for f in fields(parts[0])}
        )

    def _field(self, parts: Sequence[Any], name: str, annotation: object) -> object:
        values = [getattr(part, name) for part in parts]
        known = [value for value in values if value is not None]
        match getattr(annotation, "__metadata__", [None])[0]:
            case "same" | "first" | "later":
                return values[0]
            case "from any":
                return next(filter(None, values), None)
            case "all":
                return all(values)
            case "sum":
                return _sum(values)
            case "machine sum":
                return _sum(dict(zip(self._machines, values, strict=True)).values())
            case "cpu sum":
                return _sum(dict(zip(self._cpu_pools, values, strict=True)).values())
            case "min":
                return min(values)
            case "max":
                return max(values)
            case "median":
                return statistics.median_low(known) if known else None
            case "mean":
                return statistics.fmean(values)
            case "request mean":
                total = sum((getattr(part, name) or 0) * part.requests for part in parts)
                return per(total, sum(part.requests for part in parts)) or None
            case "per second":
                total = sum(getattr(part, name.removesuffix("_per_second")) for part in parts)
                return per(total, max(part.seconds for part in parts))
            case "concat":
                return list(chain(*values))
            case "distinct":
                return list(dict.fromkeys(chain(*values)))
            case "histogram":
                return _latency(known) if known else None
            case "nested":
                return self.merge(known) if known else None
            case "by position":
                return [self.merge(items) for items in zip(*values, strict=True)]
            case "by name":
                return [self.merge(items) for items in _grouped_by_name(chain(*values))]
            case "custom":
                return _CUSTOM[name](known, self._runs)
        raise TypeError(f"{type(parts[0]).__name__}.{name} declares no rule of merge_rules.py")


def _sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _grouped_by_name(items: Iterable[Any]) -> Iterable[list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, fields(item)[0].name)].append(item)
    return groups.values()


def _latency(parts: Sequence[Latency]) -> Latency:
    counts: Counter[int] = Counter()
    for part in parts:
        for value, count in zip(part.histogram.values, part.histogram.counts, strict=True):
            counts[value] += count
    return latency.summarise(
        dict(sorted(counts.items())),
        min((part.min for part in parts if part.min is not None), default=0),
        max(part.max or 0 for part in parts),
        sum((part.mean or 0) * sum(part.histogram.counts) for part in parts),
    )


def _timeline(parts: Sequence[Timeline]) -> Timeline:
    # Intervals only ever double, so each fits a whole number of times into the longest.
    interval = max(part.interval_seconds for part in parts)
    steps = [round(interval / part.interval_seconds) for part in parts]
    points = max(-(-len(part.bytes) // step) for part, step in zip(parts, steps, strict=True))
    merged = Timeline(
        interval_seconds=interval, bytes=[0] * points, requests=[0] * points, errors=[0] * points
    )
    for part, step in zip(parts, steps, strict=True):
        for index, (size_bytes, requests) in enumerate(zip(part.bytes, part.requests, strict=True)):
            merged.bytes[index // step] += size_bytes
            merged.requests[index // step] += requests
        for index, errors in enumerate(part.errors):
            merged.errors[index // step] += errors
    return merged if any(part.errors for part in parts) else replace(merged, errors=[])


def _size(runs: Sequence[Run]) -> int | None:
    # A node of `stage` may have been given nothing to copy.
    sizes = {run.size for run in runs if run.requests or run.working_set} or {runs[0].size}
    return sizes.pop() if len(sizes) == 1 else None


def _passes(runs: Sequence[Run]) -> float:
    by_bytes = per(sum(run.bytes for run in runs), sum(run.working_set for run in runs))
    return by_bytes or max(run.passes for run in runs)


def _mean_in_flight(runs: Sequence[Run]) -> float:
    request_seconds = sum(run.evidence.mean_in_flight * run.seconds for run in runs)
    return per(request_seconds, max(run.seconds for run in runs) * len(runs))


def _staging(parts: Sequence[Staging]) -> Staging:
    return replace(
        max(parts, key=lambda part: part.fill_seconds),
        copied_bytes=sum(part.copied_bytes for part in parts),
        unreadable=sum(part.unreadable for part in parts),
    )


def _slowest_save(parts: Sequence[SaveCost]) -> SaveCost:
    costliest = max(parts, key=lambda part: part.lost_seconds)
    return replace(costliest, seconds=max(part.seconds for part in parts))


def _counts(parts: Sequence[Mapping[str, int]]) -> dict[str, int]:
    return {name: sum(part.get(name, 0) for part in parts) for name in dict.fromkeys(chain(*parts))}


# For each `Custom` field, a function of its values other than None, and of the nodes' runs.
_CUSTOM: dict[str, Callable[[list[Any], Sequence[Run]], object]] = {
    "status": lambda values, _: min(values, key=("failed", "interrupted", "ok").index),
    "size": lambda _, runs: _size(runs),
    "memory_path": lambda values, _: "pageable" if "pageable" in values else values[0],
    "engine": lambda values, _: "+".join(dict.fromkeys(values)),
    "passes": lambda _, runs: _passes(runs),
    "timeline": lambda values, _: _timeline(values),
    "staging": lambda values, _: _staging(values) if values else None,
    "saves": lambda values, _: list(map(_slowest_save, zip(*values, strict=False))),
    "errors_by_cause": lambda values, _: _counts(values),
    "mean_in_flight": lambda _, runs: _mean_in_flight(runs),
    "device_mean_in_flight": lambda _values, _runs: None,  # nodes may or may not share the device
    "path": lambda values, _: min(
        values, key=("compat", "unverified", "gpu-bounce", "direct").index
    ),
    "counts": lambda values, _: _counts(values),
}
