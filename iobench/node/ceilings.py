"""Measures the most that this client can do, which takes a second or two."""

import math
from collections.abc import Sequence
from contextlib import suppress

from iobench.engine.locations import Null
from iobench.engine.plan import Generated, ObjectSet
from iobench.errors import IobenchError
from iobench.listener import Listener
from iobench.memory import gpu_survey
from iobench.node.config import Point, RunConfig
from iobench.node.execute import Execution
from iobench.node.placement import Topology
from iobench.node.plan import make_plan
from iobench.node.resources import resources_for
from iobench.results.hardware import Ceilings, CudaFacts, RequestRate
from iobench.spec.names import NULL_TARGET
from iobench.spec.ops import GET
from iobench.spec.options import DEFAULT_CONCURRENCY, ConnectionSpec, DataSpec
from iobench.system import bandwidth, machine
from iobench.targets.backends import stats_of
from iobench.units import PAGE_BYTES, per

_SECONDS = 0.1
_OBJECTS = 2**20
_MOST_THREADS = 64


def _request_rate(threads: int) -> RequestRate:
    config = RunConfig(
        op=GET,
        point=Point(PAGE_BYTES, threads=threads),
        concurrency=threads * DEFAULT_CONCURRENCY,
        data=DataSpec(),
        duration=_SECONDS,
    )
    sets = [ObjectSet(Null(NULL_TARGET), Generated(PAGE_BYTES, 0, 1), _OBJECTS, _OBJECTS)]
    resources = resources_for(config, stats_of(sets))
    plan = make_plan(config, ConnectionSpec(), resources, sets, Topology([None]).place(resources))
    with Execution(plan, []) as execution:
        (outcome,) = execution.run(Listener())
    if outcome.interrupted:
        raise KeyboardInterrupt
    rate = per(outcome.counts.target_totals[0].requests, outcome.seconds)
    return RequestRate(threads=threads, request_bytes=PAGE_BYTES, requests_per_second=rate)


def _request_rates() -> list[RequestRate]:
    """Measure `null:` with one thread, and with as many as this process can keep busy."""
    rates = []
    for threads in sorted({1, min(_MOST_THREADS, math.ceil(machine.usable_cpus()))}):
        with suppress(IobenchError):  # doctor must still describe a machine where no run can start
            rates.append(_request_rate(threads))
    return rates


def measure_ceilings(devices: Sequence[str]) -> tuple[Ceilings, CudaFacts | None]:
    """Measure memory, the engine and the GPUs among these devices, named as in --device."""
    gpu_copy, cuda = gpu_survey.survey(devices) if set(devices) - {"cpu"} else ([], None)
    memory_copy = bandwidth.memory_copy_rates(machine.usable_memory_bytes())
    return Ceilings(memory_copy=memory_copy, gpu_copy=gpu_copy, requests=_request_rates()), cuda
