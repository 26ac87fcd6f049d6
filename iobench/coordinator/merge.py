"""One run of several nodes, from each one's own. No time is compared across nodes."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from iobench.results import latency
from iobench.results.model import (
    AddressShare,
    DirectProof,
    EndpointShare,
    Evidence,
    Latency,
    Run,
    TargetShare,
    Timeline,
)
from iobench.results.staging import Staging
from iobench.results.workloads import Training
from iobench.units import per

T = TypeVar("T")

_FAILURES_KEPT = 8
_STEADY_ROUNDS = 2  # of each node's requests in flight; with fewer, the window's edges dominate
_WORST_PROOF_FIRST = ("compat", "unverified", "gpu-bounce", "direct")


def _sums(items: Sequence[object], *names: str) -> dict[str, Any]:
    """None where no node knows."""
    known = {name: [v for i in items if (v := getattr(i, name)) is not None] for name in names}
    return {name: sum(values) if values else None for name, values in known.items()}


def _firsts(items: Sequence[object], *names: str) -> dict[str, Any]:
    return {name: next(filter(None, (getattr(i, name) for i in items)), None) for name in names}


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> Iterable[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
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
    """Intervals only ever double, so each fits a whole number of times into the longest."""
    interval = max(part.interval_seconds for part in parts)
    steps = [round(interval / part.interval_seconds) for part in parts]
    points = max(-(-len(part.bytes) // step) for part, step in zip(parts, steps, strict=True))
    merged = Timeline(interval_seconds=interval, bytes=[0] * points, requests=[0] * points)
    for part, step in zip(parts, steps, strict=True):
        for index, (size_bytes, requests) in enumerate(zip(part.bytes, part.requests, strict=True)):
            merged.bytes[index // step] += size_bytes
            merged.requests[index // step] += requests
    return merged


def _steady_rate(runs: Sequence[Run]) -> float | None:
    """From each node's first completion until the first node had no more to send."""
    until = min(min(run.seconds, run.requested.duration or run.seconds) for run in runs)
    total = 0.0
    for run in runs:
        line = run.timeline
        first = next((index + 1 for index, count in enumerate(line.requests) if count), 0)
        last = int(until / line.interval_seconds)
        if sum(line.requests[first:last]) < _STEADY_ROUNDS * run.concurrency:
            return None
        total += sum(line.bytes[first:last]) / ((last - first) * line.interval_seconds)
    return total


def _mean_latency(shares: Sequence[TargetShare | EndpointShare | AddressShare]) -> float | None:
    waited = sum((share.mean_latency_ns or 0) * share.requests for share in shares)
    return per(waited, sum(share.requests for share in shares)) or None


def _timed(shares: Sequence[TargetShare | EndpointShare]) -> dict[str, Any]:
    sums, seconds = _sums(shares, "requests", "bytes"), max(share.seconds for share in shares)
    return sums | {
        "seconds": seconds,
        "bytes_per_second": per(sums["bytes"], seconds),
        "mean_latency_ns": _mean_latency(shares),
    }


def _endpoint(shares: Sequence[EndpointShare]) -> EndpointShare:
    addresses = (part for share in shares for part in share.per_address)
    return replace(
        shares[0],
        **_timed(shares),
        **_sums(shares, "retries"),
        per_address=[
            replace(
                parts[0],
                **_sums(parts, "requests", "bytes", "retries"),
                mean_latency_ns=_mean_latency(parts),
            )
            for parts in _grouped(addresses, lambda part: part.address)
        ],
    )


def _proof(proofs: Sequence[DirectProof]) -> DirectProof | None:
    if not proofs:
        return None
    counts: Counter[str] = Counter()
    for proof in proofs:
        counts.update(proof.counts)
    worst = min(proofs, key=lambda proof: _WORST_PROOF_FIRST.index(proof.path))
    return replace(worst, counts=dict(counts))


def _evidence(runs: Sequence[Run], machines: Sequence[str], seconds: float) -> Evidence:
    parts = [run.evidence for run in runs]
    of_machines = list(dict(zip(machines, parts, strict=True)).values())
    in_flight = sum(run.evidence.mean_in_flight * run.seconds for run in runs)
    return replace(
        parts[0],
        **_sums(parts, "device_bytes", "device_bytes_expected", "opens", "throttled", "resent"),
        **_sums(parts, "buffer_bytes", "huge_page_bytes", "gpu_buffer_bytes"),
        **_sums(of_machines, "cache_size", "cpus", "machine_cpu_seconds"),
        **_sums(of_machines, "softirq_seconds", "steal_seconds"),
        **_firsts(parts, "pin_refusal", "cuda_pin_refusal", "io_uring_refusal"),
        memory_targets=list(dict.fromkeys(name for p in parts for name in p.memory_targets)),
        mean_in_flight=per(in_flight, seconds * len(runs)),
        device_mean_in_flight=None,
        worker_busy=[busy for part in parts for busy in part.worker_busy],
        huge_pages=all(part.huge_pages for part in parts),
        pinned=all(part.pinned for part in parts),
        registered_files=all(part.registered_files for part in parts),
        cufile=_proof([part.cufile for part in parts if part.cufile]),
    )


def _training(parts: Sequence[Training]) -> Training:
    return replace(
        parts[0],
        sample_bytes=statistics.fmean(part.sample_bytes for part in parts),
        steps=sum(part.steps for part in parts),
        samples_read=sum(part.samples_read for part in parts),
        compute_seconds=statistics.fmean(part.compute_seconds for part in parts),
        stall_seconds=statistics.fmean(part.stall_seconds for part in parts),
    )


def _fill_seconds(staging: Staging) -> float:
    return staging.fill_seconds


def merge_nodes(by_label: Mapping[str, Run], machines: Sequence[str]) -> Run:
    """Takes each node's run under the node's name, and an identity of its machine."""
    runs = list(by_label.values())
    if len(runs) == 1:
        return runs[0]
    first, seconds, statuses = runs[0], max(r.seconds for r in runs), {r.status for r in runs}
    sums = _sums(runs, "objects", "requests", "bytes", "working_set", "errors", "retries")
    # A node of `stage` may have been dealt nothing.
    sizes = {run.size for run in runs if run.requests or run.working_set} or {first.size}
    failures = [
        replace(failure, message=f"{label}: {failure.message}")
        for label, run in by_label.items()
        for failure in run.failures
    ]
    return replace(
        first,
        **sums,
        **_sums(runs, "cpu_seconds", "data_cpu_seconds", "unsent_requests", "overwritten_bytes"),
        status=next(status for status in ("failed", "interrupted", "ok") if status in statuses),
        size=sizes.pop() if len(sizes) == 1 else None,
        request_size=max(run.request_size for run in runs),
        threads=min(run.threads for run in runs),
        engine="+".join(dict.fromkeys(run.engine for run in runs)),
        nodes=len(runs),
        machines=len(set(machines)),
        passes=per(sums["bytes"], sums["working_set"]) or max(run.passes for run in runs),
        seconds=seconds,
        bytes_per_second=per(sums["bytes"], seconds),
        requests_per_second=per(sums["requests"], seconds),
        steady_bytes_per_second=_steady_rate(runs),
        failures=failures[:_FAILURES_KEPT],
        latency_ns=_latency([run.latency_ns for run in runs]),
        ttfb_ns=first.ttfb_ns and _latency([run.ttfb_ns for run in runs if run.ttfb_ns]),
        timeline=_timeline([run.timeline for run in runs]),
        per_node=[share for run in runs for share in run.per_node],
        per_target=[
            replace(shares[0], **_timed(shares), **_sums(shares, "objects"))
            for shares in zip(*(run.per_target for run in runs), strict=True)
        ],
        per_endpoint=list(
            map(
                _endpoint, _grouped((s for r in runs for s in r.per_endpoint), lambda s: s.endpoint)
            )
        ),
        per_gpu=[
            replace(share, device=f"{label} {share.device}")
            for label, run in by_label.items()
            for share in run.per_gpu
        ],
        training=first.training and _training([r.training for r in runs if r.training]),
        staging=max((run.staging for run in runs if run.staging), key=_fill_seconds, default=None),
        evidence=_evidence(runs, machines, seconds),
    )
