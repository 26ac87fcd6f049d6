"""Turns the configuration of a run into the Plan that the engine carries out."""

import resource
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from iobench.engine.plan import Generated, ObjectSet, Plan, ThreadPlacement, TrainingPlan
from iobench.memory import cufile
from iobench.memory.paths import CUFILE_PATHS
from iobench.node.config import RunConfig
from iobench.node.resources import Resources
from iobench.spec import orders
from iobench.spec.options import ConnectionSpec
from iobench.system import machine
from iobench.targets.backends import backend_of

_MOST_KEPT_OPEN = 2**17
_SPARE_DESCRIPTORS = 64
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


def _training(
    config: RunConfig, request_bytes: int, sets: Sequence[ObjectSet]
) -> TrainingPlan | None:
    if not (job := config.job):
        return None
    batch = config.point.batch
    samples = sum(samples_in(objects, request_bytes, packed=job.packed) for objects in sets)
    return TrainingPlan(
        gpus=config.gpus,
        batch=batch,
        step_ns=round(job.step_time(batch).seconds * 1e9),
        prefetch=config.point.prefetch,
        steps=0 if config.duration else samples // (config.gpus * batch),
        packed=job.packed,
    )


def make_plan(
    config: RunConfig,
    connection: ConnectionSpec,
    resources: Resources,
    sets: Sequence[ObjectSet],
    placements: tuple[ThreadPlacement, ...],
) -> Plan:
    rate, write, path = config.point.rate, config.op.writes and not config.op.reads, resources.path
    request_bytes = max(1, resources.request_bytes)
    training = _training(config, request_bytes, sets)
    random = config.order == orders.RANDOM and not training
    if zipf_exponent := orders.zipf_exponent(config.order):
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
        duration_ns=round((config.duration or 0) * 1e9),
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
        read_share=config.read_share or Plan.read_share,
    )
