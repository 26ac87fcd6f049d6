"""The same storage against each GPU of the catalogue. Only one row of it is measured."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobench import units
from iobench.analysis.measurements import Measurement
from iobench.analysis.training import percent
from iobench.catalogue import estimates
from iobench.catalogue.estimates import StepTime
from iobench.catalogue.gpus import GpuModel, all_gpus
from iobench.catalogue.workloads import all_workloads
from iobench.reporting import content, training
from iobench.reporting.content import Section
from iobench.results.model import Run

_SATURATED = 0.97  # GPUs that were less busy than this took all that there was
_HEADERS = ["GPU", "basis", "step", "needed GiB/s", "busy", "GPUs fed"]


@dataclass(frozen=True)
class _Supply:
    bytes_per_second: float
    is_limit: bool  # otherwise the storage may give more


def _held_back(measured: Measurement) -> bool:
    """By something other than the storage's bandwidth."""
    return training.waited_on_latency(measured) or "client-bound" in measured.warning_codes


def _supply(measured: Measurement) -> _Supply:
    delivered = training.figure(measured, "delivered_bytes_per_second") or 0
    if training.utilization(measured) < _SATURATED:
        return _Supply(delivered, is_limit=not _held_back(measured))
    starved = [p for p in training.training_of(measured).gpu_search if p.utilization < _SATURATED]
    nearest = min(starved, key=lambda probe: probe.gpus, default=None)
    return _Supply(
        max(delivered, nearest.delivered_bytes_per_second if nearest else 0), bool(nearest)
    )


def _step_time(run: Run, ran_as: GpuModel, gpu: GpuModel) -> StepTime:
    assert run.training
    workload = next((w for w in all_workloads() if w.name == run.training.workload), None)
    if workload and not run.requested.step_time:
        return estimates.step_time(workload, gpu).times(run.training.batch / workload.batch)
    return estimates.scaled(run.training.step_seconds, ran_as, gpu)


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _row(measured: Measurement, supply: _Supply, ran_as: GpuModel, gpu: GpuModel) -> list[str]:
    trained, gpus = training.training_of(measured), training.total_gpus(measured)
    step, batch_bytes = (
        _step_time(measured.example, ran_as, gpu),
        trained.batch * trained.sample_bytes,
    )
    if batch_bytes > gpu.memory_bytes:
        return [gpu.name, "the batch does not fit", "-", "-", "-", "-"]
    times = (trained.step_seconds,) * 2 if gpu == ran_as else (step.low, step.high)
    needs = [batch_bytes / seconds for seconds in times]  # of one GPU, the higher first
    fed = [supply.bytes_per_second / need if need else gpus for need in needs]
    at_least = "" if supply.is_limit else "at least "
    busy = at_least * (fed[0] < gpus) + _span(*(f"{min(1, count / gpus):.0%}" for count in fed))
    estimated = ", step estimated" if step.estimated else ""
    return [
        gpu.name,
        ("measured" if gpu == ran_as else "projected") + estimated,
        _span(*map(units.seconds, times)),
        _span(*(content.gib(need * gpus) for need in reversed(needs))),
        percent(training.utilization(measured)) if gpu == ran_as else busy,
        at_least + _span(*(f"{int(count / trained.threshold):,}" for count in fed)),
    ]


def _section(title: str, measured: Measurement, ran_as: GpuModel) -> Section:
    supply, trained = _supply(measured), training.training_of(measured)
    rate = units.throughput(supply.bytes_per_second)
    if supply.is_limit:
        giver = "--rate let through" if measured.example.rate else "the storage delivered"
        basis = f"the {rate} that {giver} to GPUs that waited"
    else:
        advice = "--gpus auto finds out"
        if training.utilization(measured) < _SATURATED:
            on_latency = training.waited_on_latency(measured)
            advice = "raise --prefetch" if on_latency else "the clients ran out of CPU"
        basis = f"the {rate} that these GPUs took. The storage may give more: {advice}"
    title = title.replace("Your", "your")
    return Section(
        f"{units.counted(training.total_gpus(measured), 'GPU')} of each model, from {title}",
        (_HEADERS, [_row(measured, supply, ran_as, gpu) for gpu in all_gpus()]),
        f"Projected rows are arithmetic, not measurements. They rest on {basis}.",
        f"GPUs fed, always projected, is how many would stay {trained.threshold:.0%} busy. "
        "Projections leave out latency, which matters more the shorter a step is.",
    )


def sections(runs: Sequence[Run]) -> list[Section]:
    models, found = {gpu.name: gpu for gpu in all_gpus()}, []
    for title, group in training.groups(runs).items():
        trusted = [measured for measured in group if not measured.doubt]
        if trusted and (ran_as := models.get(training.training_of(trusted[0]).gpu_model or "")):
            best = max(trusted, key=lambda measured: _supply(measured).bytes_per_second)
            found.append(_section(title, best, ran_as))
    return found
