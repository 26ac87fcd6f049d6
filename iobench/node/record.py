"""Makes a Run of what the engine and the kernel counted."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iobench.engine.locations import Bucket, Folder
from iobench.engine.plan import LatencyCounts, Plan
from iobench.errors import printable
from iobench.node.config import RunConfig, protocol_of, samples_in
from iobench.node.evidence import evidence_of
from iobench.node.execute import Outcome
from iobench.node.failures import failures_of
from iobench.node.proof import failures_in, proof_of
from iobench.node.resources import Resources
from iobench.node.shares import (
    endpoint_shares,
    gpu_shares,
    mean_latency_ns,
    target_share,
)
from iobench.results import latency
from iobench.results.model import (
    Latency,
    NodeShare,
    Pace,
    Requested,
    Run,
    Timeline,
)
from iobench.results.workloads import Training
from iobench.spec.quantities import Rate
from iobench.spec.s3 import header_to_show
from iobench.targets.base import Target
from iobench.units import per


@dataclass(frozen=True)
class Attempt:
    step: RunConfig
    shape: Resources
    outcome: Outcome

    @property
    def plan(self) -> Plan:
        return self.outcome.plan


def _pace(rate: Rate | None) -> Pace | None:
    if rate and rate.of_bytes:
        return Pace(bytes_per_second=rate.per_second)
    return Pace(requests_per_second=rate.per_second) if rate else None


def _requested(step: RunConfig, *, write: bool) -> Requested:
    spec, point = step.spec, step.point
    common = Requested(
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
        nodes=point.nodes,
        engine=point.engine,
        verify=spec.verify,
        fsync=not spec.no_fsync if write else None,
        working_set=spec.working_set,
        existing=spec.existing,
        sign_payload=spec.sign_payload,
        headers=[header_to_show(":".join(header)) for header in spec.header],
        reads=spec.reads if step.op == "mixed" else None,
        model=spec.model.name if spec.model and step.op in ("save", "restore") else None,
        tier=step.tier,
    )
    if step.op != "train":
        return common
    return replace(
        common,
        workload=spec.workload.name if spec.workload else None,
        gpu_model=spec.gpu_model.name if spec.gpu_model else None,
        gpus=point.gpus,
        batch=point.batch,
        step_time=spec.step_time,
        prefetch=point.prefetch,
    )


def _training(attempt: Attempt) -> Training | None:
    step, plan, steps = attempt.step, attempt.plan, attempt.outcome.counts.training
    if not (steps and (job := step.spec.job)):
        return None
    spec, time = step.spec, step.step_time
    stored = [replace(objects, transfers=objects.count) for objects in plan.sets]
    samples = sum(samples_in(each, plan.request_bytes, packed=job.packed) for each in stored)
    return Training(
        workload=spec.workload.name if spec.workload else None,
        gpu_model=spec.gpu_model.name if spec.gpu_model else None,
        batch=step.batch,
        prefetch=step.point.prefetch,
        step_seconds=time.seconds,
        estimated_step_range=(time.low, time.high) if time.estimated else None,
        threshold=job.threshold,
        sample_bytes=sum(objects.stored_bytes for objects in stored) / samples,
        steps=steps.steps,
        samples_read=steps.samples_read,
        compute_seconds=steps.compute_ns / 1e9,
        stall_seconds=steps.stall_ns / 1e9,
        gpu_price=spec.gpu_price.amount if spec.gpu_price else None,
        currency=spec.gpu_price.currency if spec.gpu_price else "",
        gpu_search=list(step.gpu_search),
    )


def _utilization(training: Training | None) -> float | None:
    if not training or not training.compute_seconds:
        return None
    return training.compute_seconds / (training.compute_seconds + training.stall_seconds)


def _latency(histogram: LatencyCounts) -> Latency:
    return latency.summarise(histogram.counts, histogram.min, histogram.max, histogram.sum)


def _unsent(attempt: Attempt, size_bytes: int, requests: int) -> int | None:
    """The requests that fell due in a timed, paced run but had not gone out when it ended."""
    rate, duration = attempt.step.point.rate, attempt.step.spec.duration
    if not rate or not duration or attempt.outcome.interrupted or attempt.outcome.counts.errors:
        return None
    if attempt.plan.training:  # whose rate is a limit on supply, not a load that is offered
        return None
    mean_bytes = per(size_bytes, requests) or attempt.plan.request_bytes
    due = rate.requests(duration, mean_bytes)
    if attempt.step.op == "mixed":
        due *= 1 - attempt.plan.read_share if attempt.plan.write else attempt.plan.read_share
    return max(0, int(due) - requests)


def record(attempt: Attempt, targets: Sequence[Target]) -> Run:
    """This node's run, without the warnings and what else depends on other nodes and runs."""
    step, shape, plan, outcome = attempt.step, attempt.shape, attempt.plan, attempt.outcome
    counts, seconds, failures = outcome.counts, outcome.seconds, failures_of(outcome)
    size_bytes = sum(share.bytes for share in counts.shares)
    requests = sum(share.requests for share in counts.shares)
    stored_bytes = sum(objects.stored_bytes for objects in plan.sets)
    stored = sum(objects.count for objects in plan.sets)
    largest_bytes = max(objects.largest_bytes for objects in plan.sets)
    cpu_seconds = counts.cpu_ns / 1e9
    proof = proof_of(outcome.kernel, size_bytes) if shape.path.by_cufile else None
    failures += failures_in(proof, shape.path.name)
    first = plan.sets[0]
    places = [first.location, *([first.sink.location] if first.sink else [])]
    routes = [place.route if isinstance(place, Bucket) else None for place in places]
    route = routes[-1]  # of a copy, the destination's
    uncached = not any(isinstance(place, Folder) and place.no_direct_io for place in places)
    path = shape.path if uncached else replace(shape.path, name="pageable")
    latency_ns, training = _latency(counts.latency), _training(attempt)
    return Run(
        op=("put" if plan.write else "get") if step.op == "mixed" else step.op,
        phase=step.phase,
        status="failed" if failures else "interrupted" if outcome.interrupted else "ok",
        started=outcome.started.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        repeat=step.repeat,
        requested=_requested(step, write=plan.write),
        targets=[target.name for target in targets],
        size=largest_bytes if largest_bytes * stored == stored_bytes else None,
        request_size=shape.request_bytes,
        concurrency=plan.concurrency,
        threads=plan.threads,
        nodes=1,
        device=step.point.device,
        memory_path=path.name,
        copies_per_byte=sum(
            path.copies_per_byte(protocol_of(place), tls=bool(each and each.tls))
            for place, each in zip(places, routes, strict=True)
        ),
        engine=plan.engine,
        order=step.spec.order,
        rate=_pace(step.point.rate),
        fsync=plan.durable if plan.write and protocol_of(places[-1]) == "file" else None,
        tls=any(each.tls for each in routes if each) if any(routes) else None,
        signed_payload=route.sign_payload if route and plan.write else None,
        unsent_requests=_unsent(attempt, size_bytes, requests),
        verify=None if plan.write else plan.check,
        working_set=stored_bytes,
        passes=size_bytes / stored_bytes if stored_bytes else per(requests, stored),
        overwritten_bytes=counts.later_pass_bytes if plan.write else None,
        objects=sum(share.objects for share in counts.shares),
        requests=requests,
        bytes=size_bytes,
        seconds=seconds,
        bytes_per_second=per(size_bytes, seconds),
        requests_per_second=per(requests, seconds),
        cpu_seconds=cpu_seconds,
        data_cpu_seconds=min(counts.making_ns / 1e9, cpu_seconds) if plan.write else None,
        errors=counts.errors + len(failures) - len(counts.faults),
        retries=sum(share.retries for share in counts.shares),
        failures=failures,
        latency_ns=latency_ns,
        ttfb_ns=_latency(counts.first_byte) if route and not plan.write else None,
        timeline=Timeline(
            interval_seconds=counts.interval_ns / 1e9,
            bytes=counts.interval_bytes,
            requests=counts.interval_requests,
        ),
        per_node=[
            NodeShare(
                host=printable(socket.gethostname()),
                bytes=size_bytes,
                seconds=seconds,
                cpu_seconds=cpu_seconds,
                objects=sum(share.objects for share in counts.shares),
                requests=requests,
                threads=plan.threads,
                mean_latency_ns=mean_latency_ns(counts.shares),
                p99_ns=latency_ns.p99,
                gpu_utilization=_utilization(training),
            )
        ],
        per_target=list(map(target_share, targets, counts.shares)),
        per_gpu=gpu_shares(shape.path.gpus, plan.stations, counts.thread_shares),
        per_endpoint=endpoint_shares(counts.servers),
        # A mix is searched by its reads, to which its writes keep in proportion.
        concurrency_search=[] if step.reads and plan.write else list(step.concurrency_search),
        gpus=step.gpus if training else None,
        training=training,
        evidence=evidence_of(outcome, shape, targets, proof),
    )


def as_one_load(runs: Sequence[Run]) -> list[Run]:
    """The directions of a mix share their requests in flight, and a failure stops both."""
    in_flight = sum(run.evidence.mean_in_flight for run in runs)
    failed = any(run.status == "failed" for run in runs)
    return [
        replace(
            run,
            status="failed" if failed else run.status,
            evidence=replace(run.evidence, mean_in_flight=in_flight),
        )
        for run in runs
    ]
