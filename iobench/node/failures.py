"""Puts the engine's faults into words, each with its remedy."""

import errno
import os
import posixpath
from collections import Counter
from collections.abc import Sequence

from iobench import units
from iobench.engine import _core
from iobench.engine.plan import ErrorKind, Fault, Listing, Plan
from iobench.errors import printable, remedy_for
from iobench.memory.gpu_errors import explain_gpu_error
from iobench.node.execute import Outcome
from iobench.results.model import Failure
from iobench.targets.backends import backend_of

_TIMEOUT_REMEDY = "Check the storage, or raise --timeout."
_REWRITE = "If it is a kept dataset, remove it with `iobench clean --dataset`, and run again."


def _explain(fault: Fault, plan: Plan) -> Failure:
    if copying := plan.copies:
        plan = plan.one_way(write=fault.write)
    objects = plan.sets[fault.target]
    name = posixpath.join(objects.location.path, printable(objects.name(fault.object)))
    size, changed = objects.size_of(fault.object), _REWRITE
    if isinstance(objects.objects, Listing):
        changed = "Measure data that is not changing."
    if copying:
        changed = "Stage a source that is not changing. Another run copies what is still missing."
    place = f"{name} at offset {fault.offset}"
    if fault.cause == "conflict":
        message = f"{name} got in the way while it was being copied, and is left as it is"
        remedy = "Something else is writing there. Run again to copy the rest."
    elif fault.cause == "changed":
        message = f"{name} changed while it was being {'copied' if copying else 'read'}"
        remedy = changed
    elif (
        copying and not fault.write and (fault.status == 404 or fault.error_number == errno.ENOENT)
    ):
        message, remedy = f"{name} was removed before it could be copied", changed
    elif copying and fault.error_number in (errno.ENOSPC, errno.EDQUOT):
        message = f"cannot write {name}: {os.strerror(fault.error_number)}"
        remedy = "Free some space, and run again to copy the rest."
    elif on_wire := backend_of(objects.location).explain(fault):
        message, remedy = (
            f"cannot {'put' if plan.write else 'get'} {name}: {on_wire[0]}",
            on_wire[1],
        )
    elif fault.error_number > _core.CUDA_ERROR_BASE:
        cause, remedy = explain_gpu_error(fault.error_number)
        message = f"cannot move {place}: {cause}"
    elif fault.cause == "wrong-bytes":
        message = f"wrong bytes in {place}"
        remedy = f"The storage returned other data than was written, or it was changed. {_REWRITE}"
    elif fault.cause == "too-short":
        message, remedy = (
            f"{name} has no data at offset {fault.offset} of its {size} bytes",
            changed,
        )
    elif fault.cause == "too-long":
        message, remedy = f"{name} has grown past its {size} bytes", changed
        if fault.server and isinstance(objects.objects, Listing):
            message += ", or is stored with a Content-Encoding that the server undoes"
    elif fault.cause == "timeout":
        message = f"no answer for {units.duration(plan.timeout_ns)} on {place}"
        message += f" from {fault.server}" if fault.server else ""
        message += ", or under 1 KiB a second"
        remedy = _TIMEOUT_REMEDY
    else:
        subject = place if fault.cause in ("read", "write") else name
        message = f"cannot {fault.cause} {subject}: {os.strerror(fault.error_number)}"
        remedy = changed if fault.error_number == errno.ENOENT else remedy_for(fault.error_number)
    return Failure(
        cause="cufile" if fault.error_number > _core.CUFILE_ERROR_BASE else fault.cause,
        object=name,
        offset=fault.offset,
        message=message,
        remedy=remedy,
        tolerated=not fault.halts,
    )


def _blocked(plan: Plan) -> Failure:
    sides = [plan.one_way(write=write) for write in (False, True)] if plan.copies else [plan]
    paths = dict.fromkeys(objects.location.path for side in sides for objects in side.sets)
    return Failure(
        cause="timeout",
        object=None,
        offset=None,
        message=f"no answer for {units.duration(plan.timeout_ns)} on {' or '.join(paths)}",
        remedy=_TIMEOUT_REMEDY,
    )


def failures_of(outcome: Outcome) -> list[Failure]:
    plan = outcome.plan
    faults = sorted(outcome.counts.faults, key=lambda fault: not fault.halts)
    blocked = [_blocked(plan)] if outcome.blocked else []
    return [*(_explain(fault, plan) for fault in faults), *blocked] + [
        Failure(
            cause="engine",
            object=None,
            offset=None,
            message=f"{plan.engine} failed: {os.strerror(thread.loop_error)}",
            remedy="Try the other --engine.",
        )
        for thread in outcome.threads
        if thread.loop_error
    ]


def _cause(kind: ErrorKind) -> str:
    if kind.cause == "refused":
        return f"HTTP {kind.status}"
    if name := errno.errorcode.get(kind.error_number):
        return f"{kind.cause} {name}"
    return kind.cause


def errors_by_cause(outcome: Outcome, failures: Sequence[Failure]) -> dict[str, int]:
    """Count every error. `failures` begins with the engine's faults, and may have others."""
    counts = outcome.counts
    found = Counter(failure.cause for failure in failures[len(counts.faults) :])
    for kind, count in counts.errors_by_kind.items():
        found[_cause(kind)] += count
    found["other"] = counts.errors - counts.errors_by_kind.total()
    return dict((+found).most_common())
