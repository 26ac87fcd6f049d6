"""The most that this client can do, which takes a second or two to find out."""

import math
from collections.abc import Sequence
from contextlib import suppress

from iobench.engine.locations import Null
from iobench.engine.plan import Generated, ObjectSet
from iobench.errors import IobenchError
from iobench.listener import Listener
from iobench.memory import gpu_survey
from iobench.node.config import RunConfig, make_plan, stock_of
from iobench.node.execute import Execution
from iobench.node.placement import Topology
from iobench.results.hardware import Ceilings, CudaFacts, RequestRate
from iobench.spec.model import DEFAULT_CONCURRENCY
from iobench.spec.names import NULL_TARGET
from iobench.spec.parse import make_spec
from iobench.system import bandwidth, machine
from iobench.units import PAGE_BYTES, per

_SECONDS = 0.1
_OBJECTS = 2**20
_MOST_THREADS = 64


def _request_rate(threads: int) -> RequestRate:
    spec = make_spec("get", [NULL_TARGET], {"threads": threads, "duration": _SECONDS})
    step = RunConfig(
        "get", "measure", spec, spec.points(PAGE_BYTES)[0], threads * DEFAULT_CONCURRENCY
    )
    objects = ObjectSet(Null(NULL_TARGET), Generated(PAGE_BYTES, 0, 1), _OBJECTS, _OBJECTS)
    shape = step.shape(stock_of([objects]))
    plan = make_plan(step, shape, [objects], Topology([None]).stations(shape))
    with Execution(plan, []) as execution:
        (outcome,) = execution.run(Listener())
    if outcome.interrupted:
        raise KeyboardInterrupt
    rate = per(outcome.counts.shares[0].requests, outcome.seconds)
    return RequestRate(threads=threads, request_bytes=PAGE_BYTES, requests_per_second=rate)


def _request_rates() -> list[RequestRate]:
    """On `null:`, with one thread and with as many as this process can keep busy."""
    rates = []
    for threads in sorted({1, min(_MOST_THREADS, math.ceil(machine.usable_cpus()))}):
        with suppress(IobenchError):  # doctor must still describe a machine where no run can start
            rates.append(_request_rate(threads))
    return rates


def measure_ceilings(devices: Sequence[str]) -> tuple[Ceilings, CudaFacts | None]:
    """Touches only the GPUs among these devices, which are named as in --device."""
    gpu_copy, cuda = gpu_survey.survey(devices) if set(devices) - {"cpu"} else ([], None)
    memory_copy = bandwidth.memory_copy_rates(machine.available_memory_bytes())
    return Ceilings(memory_copy=memory_copy, gpu_copy=gpu_copy, requests=_request_rates()), cuda
