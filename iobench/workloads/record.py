"""Makes a Run of what the engine and the kernel counted."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iobench.engine.plan import Plan, Share
from iobench.results import checks, latency
from iobench.results.model import (
    Evidence,
    NodeShare,
    Pace,
    Requested,
    Run,
    TargetShare,
    Timeline,
)
from iobench.spec.quantities import Rate
from iobench.system import machine, uring
from iobench.targets.base import Target
from iobench.workloads.execute import Outcome
from iobench.workloads.failures import failures_of
from iobench.workloads.shape import Shape
from iobench.workloads.step import Step

_HUGE_SHARE = 0.9


@dataclass(frozen=True)
class Attempt:
    step: Step
    shape: Shape
    plan: Plan
    outcome: Outcome


def _per(amount: float, seconds: float) -> float:
    return amount / seconds if seconds else 0.0


def _pace(rate: Rate | None) -> Pace | None:
    if rate and rate.of_bytes:
        return Pace(bytes_per_second=rate.per_second)
    return Pace(requests_per_second=rate.per_second) if rate else None


def _requested(step: Step) -> Requested:
    spec, point = step.spec, step.point
    return Requested(
        objects=spec.objects,
        size=point.size,
        request_size=point.request_size,
        concurrency=point.concurrency,
        threads=point.threads,
        duration=spec.duration,
        warmup=spec.warmup,
        order=spec.order,
        rate=_pace(point.rate),
        device=point.device,
        memory_path=point.memory_path,
        nodes=1,
        engine=point.engine,
        verify=spec.verify,
        fsync=not spec.no_fsync if step.op == "put" else None,
        working_set=spec.working_set,
        existing=spec.existing,
    )


def _target_share(target: Target, share: Share) -> TargetShare:
    return TargetShare(
        target=target.name,
        objects=share.objects,
        requests=share.requests,
        bytes=share.bytes,
        seconds=share.elapsed_ns / 1e9,
        bytes_per_second=_per(share.bytes, share.elapsed_ns / 1e9),
        mean_latency_ns=share.in_flight_ns / share.requests if share.requests else None,
    )


def _evidence(attempt: Attempt, targets: Sequence[Target], times_read: float | None) -> Evidence:
    outcome, cache_size = attempt.outcome, attempt.step.spec.cache_size
    shares, threads, kernel = outcome.counts.shares, outcome.threads, outcome.kernel
    accounted = [
        share.bytes
        for target, share in zip(targets, shares, strict=True)
        if target.filesystem and target.filesystem.local
    ]
    moved = kernel.get("write_bytes" if attempt.plan.write else "read_bytes") if accounted else None
    device_seconds = kernel.get("device_request_seconds")  # stays 0 where iostats is off
    pin_error = max(thread.pin_error for thread in threads)
    buffer_bytes = sum(thread.buffer_bytes for thread in threads)
    return Evidence(
        device_bytes=None if moved is None else int(moved),
        device_bytes_expected=None if moved is None else sum(accounted),
        memory_targets=[t.name for t in targets if t.filesystem and t.filesystem.in_memory],
        times_read=times_read,
        cache_size=machine.total_memory_bytes() if cache_size is None else cache_size,
        mean_in_flight=_per(sum(share.in_flight_ns for share in shares) / 1e9, outcome.seconds),
        device_mean_in_flight=_per(device_seconds, outcome.seconds) if device_seconds else None,
        worker_busy=[min(1.0, _per(thread.busy_ns / 1e9, outcome.seconds)) for thread in threads],
        cpus=machine.usable_cpus(),
        machine_cpu_seconds=kernel.get("busy"),
        softirq_seconds=kernel.get("softirq"),
        steal_seconds=kernel.get("steal"),
        opens=outcome.counts.opens,
        buffer_bytes=buffer_bytes,
        huge_page_bytes=outcome.huge_page_bytes,
        huge_pages=outcome.huge_page_bytes >= _HUGE_SHARE * buffer_bytes,
        pinned=all(thread.pinned for thread in threads),
        pin_refusal=uring.pin_refusal_cause(pin_error) if pin_error else None,
        registered_files=all(thread.registered_files for thread in threads),
        ring_flags=uring.ring_flag_names(threads[0].ring_flags),
        io_uring_refusal=attempt.shape.io_uring_refusal,
    )


def record(attempt: Attempt, targets: Sequence[Target], times_read: float | None) -> Run:
    step, shape, plan, outcome = attempt.step, attempt.shape, attempt.plan, attempt.outcome
    counts, seconds, failures = outcome.counts, outcome.seconds, failures_of(outcome, plan)
    size_bytes = sum(share.bytes for share in counts.shares)
    requests = sum(share.requests for share in counts.shares)
    stored_bytes = sum(objects.stored_bytes for objects in plan.sets)
    stored = sum(objects.count for objects in plan.sets)
    largest_bytes = max(objects.largest_bytes for objects in plan.sets)
    cpu_seconds = counts.cpu_ns / 1e9
    run = Run(
        op=step.op,
        phase=step.phase,
        status="failed" if failures else "interrupted" if outcome.interrupted else "ok",
        started=outcome.started.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        repeat=step.repeat,
        requested=_requested(step),
        targets=[target.name for target in targets],
        size=largest_bytes if largest_bytes * stored == stored_bytes else None,
        request_size=shape.request_bytes,
        concurrency=plan.concurrency,
        threads=plan.threads,
        nodes=1,
        device=step.point.device,
        memory_path=step.point.memory_path or "direct",
        engine=plan.engine,
        order=step.spec.order,
        rate=_pace(step.point.rate),
        fsync=plan.durable if plan.write else None,
        tls=None,
        verify=None if plan.write else plan.check,
        working_set=stored_bytes,
        passes=size_bytes / stored_bytes if stored_bytes else requests / stored,
        overwritten_bytes=counts.later_pass_bytes if plan.write else None,
        objects=sum(share.objects for share in counts.shares),
        requests=requests,
        bytes=size_bytes,
        seconds=seconds,
        bytes_per_second=_per(size_bytes, seconds),
        requests_per_second=_per(requests, seconds),
        cpu_seconds=cpu_seconds,
        data_cpu_seconds=min(counts.making_ns / 1e9, cpu_seconds) if plan.write else None,
        errors=counts.errors + len(failures) - len(counts.faults),
        retries=counts.retries,
        failures=failures,
        latency_ns=latency.summarise(
            counts.latency.counts, counts.latency.min, counts.latency.max, counts.latency.sum
        ),
        ttfb_ns=None,
        timeline=Timeline(
            interval_seconds=counts.interval_ns / 1e9,
            bytes=counts.interval_bytes,
            requests=counts.interval_requests,
        ),
        per_node=[
            NodeShare(
                host=socket.gethostname(),
                bytes=size_bytes,
                seconds=seconds,
                cpu_seconds=cpu_seconds,
            )
        ],
        per_target=list(map(_target_share, targets, counts.shares)),
        evidence=_evidence(attempt, targets, times_read),
    )
    return replace(run, warnings=checks.warnings_for(run))
