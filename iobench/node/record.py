"""Makes a Run of what the engine and the kernel counted."""

import socket
from collections.abc import Sequence
from dataclasses import replace

from iobench.analysis import latency
from iobench.analysis.steps import utilization
from iobench.engine.plan import LatencyCounts, List, Plan
from iobench.errors import printable
from iobench.node.config import RunConfig
from iobench.node.evidence import evidence_of
from iobench.node.execute import Outcome
from iobench.node.failures import errors_by_cause, failures_of
from iobench.node.hot_set import hot_set_of
from iobench.node.plan import samples_in, steps_ahead
from iobench.node.proof import failures_in, proof_of
from iobench.node.resources import Resources
from iobench.node.shares import (
    endpoint_shares,
    gpu_shares,
    interface_shares,
    mean_latency_ns,
    target_share,
)
from iobench.results.inference import KvCache
from iobench.results.model import Latency, NodeShare, Pace, Requested, Run, SizeShare, Timeline
from iobench.results.workloads import ShardReading, Training
from iobench.spec import orders
from iobench.spec.ops import DELETE, Op
from iobench.spec.options import ConnectionSpec
from iobench.spec.quantities import Rate
from iobench.spec.s3 import header_to_show
from iobench.spec.sizes import SizeMix
from iobench.targets.backends import backend_of
from iobench.targets.base import Target
from iobench.units import per


def _pace(rate: Rate | None) -> Pace | None:
    if rate and rate.of_bytes:
        return Pace(bytes_per_second=rate.per_second)
    return Pace(requests_per_second=rate.per_second) if rate else None


def _requested(config: RunConfig, connection: ConnectionSpec, plan: Plan) -> Requested:
    point, data, ratios = config.point, config.data, plan.sets[0].ratios
    uploads = not config.tier  # the headers of `stage` are for its copy alone
    common = Requested(
        objects=config.objects,
        size=point.size if isinstance(point.size, int) else None,
        size_mix=point.size.mix if isinstance(point.size, SizeMix) else None,
        request_size=point.request_size,
        concurrency=point.concurrency,
        threads=point.threads,
        duration=None if config.auto_duration else config.duration,
        auto_duration=bool(config.auto_duration),
        warmup=config.warmup,
        order=config.order,
        rate=_pace(point.rate),
        device=point.device,
        memory_path=point.memory_path,
        nodes=point.nodes,
        engine=point.engine,
        verify=data.verify,
        fsync=not data.no_fsync if plan.write else None,
        working_set=data.working_set,
        existing=data.existing,
        sign_payload=connection.sign_payload and uploads,
        headers=[header_to_show(":".join(header)) for header in connection.header if uploads],
        reads=config.read_share,
        mix={op.name: share for op, share in config.mix} or None,
        model=config.model,
        tier=config.tier,
        delete_batch=point.delete_batch if config.op == DELETE else None,
        compress_ratio=ratios.compress,
        dedupe_ratio=ratios.dedupe,
    )
    if weights := config.weights:
        is_sized = not (weights.model or data.existing)
        size = weights.total_bytes if is_sized else None
        return replace(common, size=size, size_mix=None, tensor_parallel=point.tensor_parallel)
    if cache := config.kv_cache:
        return replace(
            common,
            fsync=not data.no_fsync if cache.hit_share < 1 else None,
            context=point.context,
            chunk_tokens=cache.chunk_tokens,
            sessions=point.sessions,
            hit_rate=cache.hit_share,
        )
    if not (job := config.job):
        return common
    return replace(
        common,
        workload=job.asked.workload.name if job.asked.workload else None,
        gpu_model=job.gpu_model.name if job.gpu_model else None,
        gpus=point.gpus,
        batch=point.batch,
        step_time=job.asked.step_time,
        prefetch=point.prefetch,
        sample_size=job.asked.sample_size,
        checkpoint_size=job.asked.checkpoint_size,
        checkpoint_every=job.asked.checkpoint_every,
        checkpoint_mode=job.asked.checkpoint_mode if job.asked.checkpoint_size else None,
    )


def _training(config: RunConfig, requested: Requested, outcome: Outcome) -> Training | None:
    plan, steps = outcome.plan, outcome.counts.training
    if not (steps and (job := config.job)):
        return None
    time, price = job.step_time(config.point.batch), job.asked.gpu_price
    stored = [replace(objects, transfers=objects.count) for objects in plan.sets]
    samples = sum(samples_in(each, plan.request_bytes, packed=job.packed) for each in stored)
    shards = None
    if plan.training and (streams := plan.training.streams):
        ahead = steps_ahead(config, streams)
        shards = ShardReading(format=job.shard_format, at_once=streams.count, steps_ahead=ahead)
    return Training(
        workload=requested.workload,
        gpu_model=requested.gpu_model,
        batch=config.point.batch,
        prefetch=config.point.prefetch,
        step_seconds=time.seconds,
        estimated_step_range=(time.low, time.high) if time.estimated else None,
        threshold=job.threshold,
        sample_bytes=job.sample_bytes or sum(each.stored_bytes for each in stored) / samples,
        shards=shards,
        steps=steps.steps,
        samples_read=steps.samples_read,
        compute_seconds=steps.compute_ns / 1e9,
        stall_seconds=steps.stall_ns / 1e9,
        gpu_price=price.amount if price else None,
        currency=price.currency if price else "",
        gpu_search=list(config.gpu_search),
    )


def _kv_cache(config: RunConfig, outcome: Outcome) -> KvCache | None:
    """Return the figures of the sessions, which are the same in the outcome of each action."""
    job, plan, latencies = config.kv_cache, outcome.plan, outcome.counts.contexts
    if not (job and plan.kv_cache and latencies):
        return None
    chunks, looks_up = plan.kv_cache.chunks, plan.actions == ["stat"]
    hits, misses = (sum(each.counts.values()) for each in (latencies.restore, latencies.store))
    stored = min(objects.count for objects in plan.sets) * len(plan.sets) // chunks
    lookups = outcome.counts.latency if looks_up else LatencyCounts(0, 0, 0, {})
    return KvCache(
        model=job.model,
        bytes_per_token=job.geometry.bytes_per_token,
        context_tokens=chunks * job.chunk_tokens,
        chunk_tokens=job.chunk_tokens,
        sessions=config.sessions,
        stored_contexts=0 if plan.write else stored,
        contexts=hits + misses,
        hits=hits,
        misses=misses,
        restore_ns=_latency(latencies.restore),
        lookup_ns=_latency(latencies.lookup),
        store_ns=_latency(latencies.store),
        lookups=sum(lookups.counts.values()),
        chunk_lookup_ns=_latency(lookups),
        prefill_rate=job.prefill_rate,
        session_search=list(config.session_search),
    )


def _latency(histogram: LatencyCounts) -> Latency:
    return latency.summarise(histogram.counts, histogram.min, histogram.max, histogram.sum)


def _order(config: RunConfig, plan: Plan) -> str:
    if plan.actions != ["read"] and plan.zipf_exponent:  # in a mix, only the reads have a hot set
        return orders.RANDOM if plan.random else orders.SEQUENTIAL
    return config.order


def _by_size(outcome: Outcome) -> list[SizeShare]:
    mix = None if outcome.plan.sets[0].metadata else outcome.plan.sets[0].size_mix
    return [
        SizeShare(
            min_size=low,
            max_size=high,
            objects=totals.objects,
            requests=totals.requests,
            bytes=totals.bytes,
            latency_ns=_latency(totals.latency),
        )
        for (low, high), totals in zip(
            mix.classes if mix else [], outcome.counts.by_size, strict=False
        )
    ]


def _unsent(
    config: RunConfig, op: Op, outcome: Outcome, size_bytes: int, requests: int
) -> int | None:
    """Count the requests that fell due in a timed, paced run but had not gone out when it ended."""
    rate, duration, plan = config.point.rate, config.duration, outcome.plan
    if not rate or not duration or outcome.interrupted or outcome.failed:
        return None
    if (
        plan.training or plan.kv_cache
    ):  # whose rate is a limit on supply, not a load that is offered
        return None
    due = rate.requests(duration, per(size_bytes, requests) or plan.request_bytes)
    if config.op == DELETE:  # which ends when its objects run out
        due = min(due, sum(objects.requests(0) for objects in plan.sets))
    return max(0, int(due * config.shares[op]) - requests - outcome.counts.errors)


def _passes(outcome: Outcome) -> float:
    sets, totals = outcome.plan.sets, outcome.counts.target_totals
    if sets[0].metadata:
        stored = (s.folders.stored_bytes if isinstance(s.metadata, List) else s.count for s in sets)
        return per(sum(share.objects for share in totals), sum(stored))
    if stored_bytes := sum(objects.stored_bytes for objects in sets):
        return sum(share.bytes for share in totals) / stored_bytes
    return per(sum(share.requests for share in totals), sum(objects.count for objects in sets))


def record(
    config: RunConfig,
    op: Op,
    connection: ConnectionSpec,
    resources: Resources,
    outcome: Outcome,
    targets: Sequence[Target],
) -> Run:
    """Return this node's run, without the warnings and all else that depends on other nodes."""
    plan = outcome.plan
    counts, seconds, failures = outcome.counts, outcome.seconds, failures_of(outcome)
    size_bytes = sum(share.bytes for share in counts.target_totals)
    requests = sum(share.requests for share in counts.target_totals)
    stored_bytes = sum(objects.stored_bytes for objects in plan.sets)
    stored = sum(objects.count for objects in plan.sets)
    largest_bytes = max(objects.largest_bytes for objects in plan.sets)
    has_one_size = largest_bytes * stored == stored_bytes and not plan.sets[0].size_mix
    cpu_seconds = counts.cpu_ns / 1e9
    proof = proof_of(outcome.kernel, size_bytes) if resources.path.by_cufile else None
    failures += failures_in(proof, resources.path.name)
    locations = plan.sets[0].locations
    routes = [location.route for location in locations if location.route]
    route = locations[-1].route  # of a copy, the destination's
    path = resources.path
    moves_bytes = not plan.sets[0].metadata
    if moves_bytes and any(location.no_direct_io for location in locations):
        path = replace(path, name="pageable")
    requested = _requested(config, connection, plan)
    latency_ns, training = _latency(counts.latency), _training(config, requested, outcome)
    failed = not all(failure.tolerated for failure in failures)
    return Run(
        op=op.name,
        phase=config.phase,
        status="failed" if failed else "interrupted" if outcome.interrupted else "ok",
        started=outcome.started.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        repeat=config.repeat,
        requested=requested,
        targets=[target.name for target in targets],
        size=largest_bytes if has_one_size else None,
        request_size=resources.request_bytes if moves_bytes else 0,
        concurrency=plan.concurrency,
        threads=plan.threads,
        nodes=1,
        device=config.point.device,
        memory_path=path.name,
        copies_per_byte=sum(
            path.copies_per_byte + backend_of(each).copies_per_byte(each, buffered=path.buffered)
            for each in locations
        ),
        engine=plan.engine,
        order=_order(config, plan),
        hot_set=hot_set_of(outcome),
        rate=_pace(config.point.rate),
        fsync=plan.durable if plan.write and backend_of(locations[-1]).has_fsync else None,
        tls=any(each.tls for each in routes) if routes else None,
        signed_payload=route.sign_payload if route and plan.write else None,
        checksum=route.checksum if route and plan.write else None,
        unsent_requests=_unsent(config, op, outcome, size_bytes, requests),
        verify=plan.check if moves_bytes and not plan.write else None,
        working_set=stored_bytes,
        passes=_passes(outcome),
        overwritten_bytes=counts.later_pass_bytes if plan.write else None,
        objects=sum(share.objects for share in counts.target_totals),
        requests=requests,
        bytes=size_bytes,
        seconds=seconds,
        bytes_per_second=per(size_bytes, seconds),
        requests_per_second=per(requests, seconds),
        cpu_seconds=cpu_seconds,
        data_cpu_seconds=min(counts.making_ns / 1e9, cpu_seconds) if plan.write else None,
        errors=counts.errors + len(failures) - len(counts.faults),
        errors_by_cause=errors_by_cause(outcome, failures),
        max_errors=str(connection.max_errors) if connection.max_errors else None,
        retries=sum(share.retries for share in counts.target_totals),
        failures=failures,
        latency_ns=latency_ns,
        ttfb_ns=_latency(counts.first_byte) if route and moves_bytes and not plan.write else None,
        timeline=Timeline(
            interval_seconds=counts.interval_ns / 1e9,
            bytes=counts.interval_bytes,
            requests=counts.interval_requests,
            errors=counts.interval_errors,
        ),
        per_node=[
            NodeShare(
                host=printable(socket.gethostname()),
                bytes=size_bytes,
                seconds=seconds,
                cpu_seconds=cpu_seconds,
                objects=sum(share.objects for share in counts.target_totals),
                requests=requests,
                threads=plan.threads,
                mean_latency_ns=mean_latency_ns(counts.target_totals),
                p99_ns=latency_ns.p99,
                gpu_utilization=utilization(training, config.gpus, seconds) if training else None,
            )
        ],
        per_target=list(map(target_share, targets, counts.target_totals)),
        per_gpu=gpu_shares(resources.path.gpus, plan.placements, counts.thread_totals),
        per_endpoint=endpoint_shares(counts.servers),
        by_size=_by_size(outcome),
        per_interface=interface_shares(
            counts.servers, outcome.kernel, sent=plan.write and bool(route)
        ),
        # A mix is searched by its first operation, to which the others keep in proportion.
        concurrency_search=list(config.concurrency_search)
        if op == next(iter(config.shares))
        else [],
        auto_duration=config.auto_duration,
        gpus=config.gpus if training else None,
        training=training,
        kvcache=_kv_cache(config, outcome),
        evidence=evidence_of(outcome, resources, targets, proof),
    )


def join_directions(runs: Sequence[Run]) -> list[Run]:
    """Give the runs of a mix their shared requests in flight, and their shared failure."""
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
