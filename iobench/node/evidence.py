"""Gathers the counters from which a run's warnings are drawn."""

import os
from collections.abc import Sequence

from iobench.engine import _core
from iobench.engine.plan import Plan
from iobench.memory import cuda
from iobench.node.devices import device_mean_in_flight, device_shares
from iobench.node.execute import Outcome
from iobench.node.resources import Resources
from iobench.results.model import ClientCache, DirectProof, Evidence
from iobench.system import machine, uring
from iobench.targets.base import Target
from iobench.units import per

_HUGE_SHARE = 0.9


def _checks_on_gpu(plan: Plan) -> bool:
    return not plan.write and (
        plan.check == "all" or (plan.check == "ends" and plan.check_ends_on_device)
    )


def _checksums_by_table(plan: Plan) -> bool:
    route = plan.sets[0].locations[-1].route
    return bool(plan.write and route and route.checksum) and not _core.has_crc_instructions()


def _stalled_seconds(outcome: Outcome) -> float:
    """Return the longer of two measures, since a long spell of throttling shows in both."""
    # The kernel sums the throttled time over the CPUs on which threads were waiting.
    threads = min(outcome.plan.threads, len(os.sched_getaffinity(0)))
    throttled = min(
        outcome.kernel.get("throttled_cpu_seconds", 0) / threads,
        outcome.kernel.get("throttled_period_seconds", 0),
        outcome.seconds,
    )
    return max(outcome.stalled_seconds, throttled)


def _client_cache(plan: Plan, targets: Sequence[Target]) -> ClientCache | None:
    filesystems = [target.filesystem for target in targets if target.filesystem]
    if not filesystems or plan.actions not in (["stat"], ["list"]):
        return None
    if any(filesystem.local for filesystem in filesystems):
        return "answered"
    can_bypass = all(filesystem.honours_force_sync for filesystem in filesystems)
    return "bypassed" if can_bypass and plan.actions == ["stat"] else "possible"


def evidence_of(
    outcome: Outcome, resources: Resources, targets: Sequence[Target], proof: DirectProof | None
) -> Evidence:
    shares, threads, kernel = outcome.counts.target_totals, outcome.threads, outcome.kernel
    moves_bytes = not outcome.plan.sets[0].metadata
    device_bytes, per_device = device_shares(outcome, targets) if moves_bytes else (None, [])
    pin_error = (
        moves_bytes
        and targets[0].backend.registers_buffers
        and max(thread.pin_error for thread in threads)
    )
    buffer_bytes = sum(thread.buffer_bytes for thread in threads)
    destination_bytes = sum(
        s.destination.size_bytes for s in outcome.plan.placements if s.destination
    )
    on_gpu = bool(outcome.plan.gpu_path)
    cuda_pin_error = max(thread.device_pin_error for thread in threads)
    return Evidence(
        device_bytes=device_bytes,
        device_bytes_expected=sum(s.bytes_expected for s in per_device) if per_device else None,
        per_device=per_device,
        memory_targets=[t.name for t in targets if t.filesystem and t.filesystem.in_memory],
        times_read=None,
        cache_size=machine.total_memory_bytes(),
        mean_in_flight=per(sum(share.in_flight_ns for share in shares) / 1e9, outcome.seconds),
        device_mean_in_flight=device_mean_in_flight(outcome, targets),
        worker_busy=[min(1.0, per(thread.busy_ns / 1e9, outcome.seconds)) for thread in threads],
        cpus=machine.usable_cpus(),
        machine_cpu_seconds=kernel.get("busy"),
        softirq_seconds=kernel.get("softirq"),
        steal_seconds=kernel.get("steal"),
        stalled_seconds=_stalled_seconds(outcome),
        quota_exhausted_share=min(
            1.0, per(kernel.get("throttled_period_seconds", 0), outcome.seconds)
        ),
        opens=outcome.counts.opens,
        resent=outcome.counts.resent,
        unconfirmed_checksums=outcome.counts.unconfirmed_checksums,
        checksums_by_table=_checksums_by_table(outcome.plan) or None,
        throttled=outcome.counts.throttled,
        buffer_bytes=buffer_bytes + (0 if on_gpu else destination_bytes),
        gpu_buffer_bytes=destination_bytes if on_gpu else None,
        cuda_pin_refusal=cuda.error_name(cuda_pin_error) if cuda_pin_error else None,
        cufile=proof,
        consumed=outcome.plan.consume and not outcome.plan.write,
        checked_on_gpu=on_gpu and _checks_on_gpu(outcome.plan),
        huge_page_bytes=outcome.huge_page_bytes,
        huge_pages=outcome.huge_page_bytes >= _HUGE_SHARE * buffer_bytes,
        pinned=all(thread.pinned for thread in threads),
        pin_refusal=uring.pin_refusal_cause(pin_error) if pin_error else None,
        registered_files=all(thread.registered_files for thread in threads),
        ring_flags=uring.ring_flag_names(threads[0].ring_flags),
        io_uring_refusal=resources.io_uring_refusal,
        client_cache=_client_cache(outcome.plan, targets),
    )
