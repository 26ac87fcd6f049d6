"""The engine's faults, in words."""

import os
import posixpath

from iobench import units
from iobench.engine.plan import Fault, Listing, Plan
from iobench.errors import printable, remedy_for
from iobench.results.model import Failure
from iobench.workloads.execute import Outcome

_REWRITE = "If it is a kept dataset, remove it with `iobench clean --dataset`, and run again."


def _explain(fault: Fault, plan: Plan) -> Failure:
    objects = plan.sets[fault.target]
    name = posixpath.join(objects.location.path, printable(objects.objects.name(fault.object)))
    if isinstance(objects.objects, Listing):
        size, changed = objects.objects.sizes[fault.object], "Measure data that is not changing."
    else:
        size, changed = objects.objects.size_bytes, _REWRITE
    place = f"{name} at offset {fault.offset}"
    if fault.cause == "wrong-bytes":
        message = f"wrong bytes in {place}"
        remedy = f"The storage returned other data than was written, or it was changed. {_REWRITE}"
    elif fault.cause == "too-short":
        message, remedy = (
            f"{name} has no data at offset {fault.offset} of its {size} bytes",
            changed,
        )
    elif fault.cause == "too-long":
        message, remedy = f"{name} has grown past its {size} bytes", changed
    elif fault.cause == "timeout":
        message = f"no answer for {units.duration(plan.timeout_ns)} on {place}"
        remedy = "Check the storage, or raise --timeout."
    else:
        subject = place if fault.cause in ("read", "write") else name
        message = f"cannot {fault.cause} {subject}: {os.strerror(fault.error_number)}"
        remedy = remedy_for(fault.error_number)
    return Failure(
        cause=fault.cause, object=name, offset=fault.offset, message=message, remedy=remedy
    )


def failures_of(outcome: Outcome, plan: Plan) -> list[Failure]:
    return [_explain(fault, plan) for fault in outcome.counts.faults] + [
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
