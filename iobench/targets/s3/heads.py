"""Reads one header of many objects through the engine, which costs far less than boto3."""

import itertools
import os
import resource
from collections.abc import Iterable, Iterator

from iobench.engine import _core
from iobench.engine.locations import Bucket
from iobench.engine.plan import Fault, Listing, ObjectSet, ObjectStat, Plan, Stat, ThreadPlacement
from iobench.errors import IobenchError, printable, remedy_for
from iobench.spec.options import ConnectionSpec
from iobench.system import machine
from iobench.targets.copies import CheckLoad
from iobench.targets.progress import Step
from iobench.targets.s3.backend import S3Backend
from iobench.units import PAGE_BYTES

_BATCH = 100_000  # bounds the memory that the answers take
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0


def _plan(objects: ObjectSet, connection: ConnectionSpec, load: CheckLoad) -> Plan:
    concurrency = min(load.concurrency, objects.count)
    return Plan(
        protocol=Bucket.protocol,
        engine=load.engine,
        write=False,
        sets=(objects,),
        threads=1,
        concurrency=concurrency,
        request_bytes=PAGE_BYTES,
        slot_bytes=PAGE_BYTES,
        slots=concurrency,
        placements=(ThreadPlacement(None, None, (), b"\1", ()),),
        gpu_path=None,
        consume=False,
        buffered=False,
        duration_ns=0,
        timeout_ns=round(connection.timeout * 1e9),
        retries=connection.most_retries,
        outwaits_throttling=connection.retries is None,
        ns_per_byte=0,
        ns_per_request=0,
        check="length",
        random=False,
        keep_open=False,
        durable=False,
        fresh_passes=False,
    )


def _explain(fault: Fault, objects: ObjectSet) -> IobenchError:
    cause, remedy = S3Backend().explain(fault) or (
        f"{fault.server} does not answer",
        "If it is slow, raise --timeout.",
    )
    if fault.status == 403 and "SSE-C" not in remedy:
        remedy += " If the object was written with an SSE-C key, give that same key."
    path = objects.location.path + printable(objects.name(fault.object))
    return IobenchError(f"cannot look at {path}: {cause}", remedy)


def _send(plan: Plan, step: Step) -> list[ObjectStat | None]:
    with _core.Load(plan) as load:
        load.start()
        try:
            answered, finished = 0, False
            while not finished:
                finished = load.wait(_POLL_SECONDS)
                before, answered = answered, load.progress()[1]
                step(answered - before)
        finally:
            load.halt()
            load.wait(_GRACE_SECONDS)
        if faults := load.counts().faults:
            raise _explain(faults[0], plan.sets[0])
        if error_number := load.threads()[0].loop_error:
            raise OSError(error_number, os.strerror(error_number))
        return load.stats(0)


def headers_of(
    location: Bucket,
    names: Iterable[bytes],
    header: str,
    connection: ConnectionSpec,
    load: CheckLoad,
    step: Step,
) -> Iterator[str | None]:
    """Yield each object's header, or "". None says that it is gone, or has another SSE-C key."""
    machine.raise_limit(resource.RLIMIT_NOFILE)
    remaining, stat = iter(names), Stat(keeps_answers=True, header=header.encode())
    while True:
        listing = Listing()
        for name in itertools.islice(remaining, _BATCH):
            listing.add(name, 0)
        if not (count := len(listing.sizes)):
            return
        objects = ObjectSet(location, listing, count, count, stat=stat)
        try:
            answers = _send(_plan(objects, connection, load), step)
        except OSError as error:
            raise IobenchError(
                f"cannot check {location.path} with {load.engine}: {error.strerror or error}",
                remedy_for(error.errno),
            ) from error
        yield from (answer.header if answer else None for answer in answers)
