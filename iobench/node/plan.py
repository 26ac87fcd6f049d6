"""Turns the configuration of a run into the Plan that the engine carries out."""

import math
import resource
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from iobench.analysis.steps import fewest_steps
from iobench.engine.plan import (
    Action,
    Generated,
    KvCachePlan,
    ObjectSet,
    Plan,
    Streams,
    ThreadPlacement,
    TrainingPlan,
)
from iobench.errors import IobenchError
from iobench.memory import cufile
from iobench.memory.paths import CUFILE_PATHS
from iobench.node.config import RunConfig
from iobench.node.resources import Resources
from iobench.spec import orders
from iobench.spec.ops import DELETE, GET, PUT, STAT, Op
from iobench.spec.options import ConnectionSpec
from iobench.system import machine
from iobench.targets.backends import backend_of

_MOST_KEPT_OPEN = 2**17
_SPARE_DESCRIPTORS = 64
_MOST_SECONDS_AHEAD = 1.0
_LEAD_IN_SECONDS = 2.0  # of training before the first save, which shows the reads without any
_ACTIONS: dict[Op, Action] = {GET: "read", PUT: "write", STAT: "stat", DELETE: "delete"}
_NO_LIMIT = 2**64 - 1  # a share is judged by the coordinator, which knows all the requests


def _padded(objects: ObjectSet, padding_bytes: int) -> ObjectSet:
    location, sink = objects.location, objects.sink
    if sink:
        padded = backend_of(sink.location).padded(sink.location, padding_bytes)
        sink = replace(sink, location=padded)
    return replace(
        objects, location=backend_of(location).padded(location, padding_bytes), sink=sink
    )


def _can_keep_open(resources: Resources, sets: Sequence[ObjectSet]) -> bool:
    descriptors = resources.threads * sum(objects.count for objects in sets)
    others = resources.concurrency + (resources.threads + 4) * (len(sets) + 4) + _SPARE_DESCRIPTORS
    limit = machine.raise_limit(resource.RLIMIT_NOFILE)
    return descriptors <= _MOST_KEPT_OPEN and descriptors + others <= limit


def samples_in(objects: ObjectSet, request_bytes: int, *, packed: bool) -> int:
    """Return the number of samples in all the set's transfers."""
    return objects.requests(request_bytes) if packed else objects.transfers


def streams_of(config: RunConfig, resources: Resources, shards: int) -> Streams | None:
    """Return how a node reads this many shards, if the objects are shards."""
    if not (job := config.job) or not job.sample_bytes:
        return None
    batch, groups = config.point.batch, len(resources.path.gpus) or 1
    step_bytes = max(1, int(config.gpus * batch * job.sample_bytes / groups))
    # A loader has room for its requests, beside the batches that are ready. GPUs that need little
    # would live on that room for minutes, so it is cut down to what hides the requests' latency.
    in_flight_bytes = resources.concurrency * resources.request_bytes // groups
    needed_bytes = round(step_bytes / job.step_time(batch).seconds * _MOST_SECONDS_AHEAD)
    ahead_bytes = max(2 * resources.request_bytes, min(in_flight_bytes, needed_bytes))
    return Streams(
        max(resources.threads, min(shards, resources.concurrency)), step_bytes, ahead_bytes
    )


def steps_ahead(config: RunConfig, streams: Streams | None) -> int:
    """Return the most steps whose bytes are read before the one in use has ended."""
    more = math.ceil(streams.ahead_bytes / streams.step_bytes) if streams else 0
    return config.point.prefetch + more


def _pauses(config: RunConfig, ahead: int, step_seconds: float) -> tuple[int, ...]:
    """Return the step after the first burst of reads, that of each save, and the last."""
    if not (saves := config.saves):
        return ()
    lead_in = max(fewest_steps(ahead), min(saves.every_steps, int(_LEAD_IN_SECONDS / step_seconds)))
    return lead_in // 2, *(lead_in + n * saves.every_steps for n in range(saves.count + 1))


def _training(
    config: RunConfig, resources: Resources, sets: Sequence[ObjectSet]
) -> TrainingPlan | None:
    if not (job := config.job):
        return None
    batch, request_bytes = config.point.batch, max(1, resources.request_bytes)
    samples = sum(samples_in(objects, request_bytes, packed=job.packed) for objects in sets)
    steps = samples // (config.gpus * batch)
    if streams := streams_of(config, resources, sum(objects.count for objects in sets)):
        groups = len(resources.path.gpus) or 1
        steps = sum(objects.transferred_bytes for objects in sets) // (groups * streams.step_bytes)
        if not config.duration and not steps:
            raise IobenchError(
                "this node's shards do not hold one step's samples",
                "Raise --objects, or cycle over them with --duration.",
            )
        # Each of several GPUs reads an equal part, for which it may need a shard of the next epoch.
        if not config.duration and groups == 1:
            epochs = max(math.ceil(each.transfers / each.count) for each in sets if each.count)
            streams = replace(streams, epochs=epochs)
    ahead, step_seconds = steps_ahead(config, streams), job.step_time(batch).seconds
    if pauses := _pauses(config, ahead, step_seconds):
        steps = pauses[-1] + ahead + 1  # so that the last save too has reads beside it
    return TrainingPlan(
        gpus=config.gpus,
        batch=batch,
        step_ns=round(step_seconds * 1e9),
        prefetch=config.point.prefetch,
        steps=0 if config.duration and not pauses else steps,
        pauses=pauses,
        packed=job.packed,
        streams=streams,
    )


def _kv_cache(config: RunConfig) -> KvCachePlan | None:
    if not (job := config.kv_cache):
        return None
    chunks = (config.point.context or 0) // job.chunk_tokens
    return KvCachePlan(config.sessions, chunks, job.hit_share, orders.zipf_exponent(config.order))


def make_plan(
    config: RunConfig,
    connection: ConnectionSpec,
    resources: Resources,
    sets: Sequence[ObjectSet],
    placements: tuple[ThreadPlacement, ...],
) -> Plan:
    rate, write, path = config.point.rate, config.op.writes and not config.op.reads, resources.path
    request_bytes = max(1, resources.request_bytes)
    training = _training(config, resources, sets)
    order = orders.SEQUENTIAL if config.kv_cache else config.order  # sessions draw for themselves
    random = order == orders.RANDOM and not training
    if zipf_exponent := orders.zipf_exponent(order):
        # One file or device has no hot objects, so there the hot set is of blocks.
        is_single = all((objects.total or objects.count) == 1 for objects in sets)
        random = bool(config.point.request_size) or is_single
    check: Literal["length", "ends", "all"] = "all" if config.data.verify else "ends"
    backend, are_ours = backend_of(sets[-1].locations[-1]), isinstance(sets[0].objects, Generated)
    # Our own files are dropped from the page cache as they are closed.
    must_close = write or (path.buffered and are_ours)
    reopens = backend.opens_objects and (training.packed if training else random)
    return Plan(
        protocol=backend.protocol,
        engine=resources.engine,
        write=write,
        sets=tuple(_padded(objects, resources.padding_bytes) for objects in sets),
        threads=resources.threads,
        concurrency=resources.concurrency,
        request_bytes=request_bytes,
        slot_bytes=resources.buffers.slot_bytes,
        slots=resources.buffers.slots,
        placements=placements,
        gpu_path=path.name if path.gpus else None,
        # Where one path must do a piece of work on the GPU, all that are compared with it do.
        consume="mapped" in config.point.compared,
        check_ends_on_device=bool(CUFILE_PATHS & config.point.compared),
        register_each_slot=cufile.register_each_slot,
        buffered=path.buffered,
        duration_ns=0 if config.saves else round((config.duration or 0) * 1e9),
        timeout_ns=round(connection.timeout * 1e9),
        retries=connection.most_retries,
        outwaits_throttling=connection.retries is None,
        max_errors=_NO_LIMIT if connection.max_errors.share else connection.max_errors.count,
        repeats_failures=config.needs_every_byte,
        skips_unreadable=True,
        ns_per_byte=1e9 / rate.per_second if rate and rate.of_bytes else 0,
        ns_per_request=1e9 / rate.per_second if rate and not rate.of_bytes else 0,
        check=check if are_ours and backend.stores_data else "length",
        samples_zeros=not are_ours,
        random=random,
        zipf_exponent=zipf_exponent,
        keep_open=reopens and not must_close and _can_keep_open(resources, sets),
        durable=not config.data.no_fsync,
        fresh_passes=config.fresh_passes,
        training=training,
        kv_cache=_kv_cache(config),
        partitions=config.point.tensor_parallel or 1,
        shares={_ACTIONS[op]: share for op, share in config.shares.items() if share < 1},
    )
