"""How busy the storage kept the emulated GPUs, in a table and a few sentences."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from iobench import units
from iobench.analysis.measurements import Measurement, measurements
from iobench.analysis.training import (
    HOURS_PER_MONTH,
    are_close,
    keeps_gpus_busy,
    lowest_utilization,
    percent,
)
from iobench.analysis.warnings import FILLED_SHARE
from iobench.catalogue.workloads import all_workloads
from iobench.reporting import content
from iobench.reporting.content import Section
from iobench.results.model import Run
from iobench.results.workloads import Training
from iobench.spec.names import AUTO
from iobench.spec.options import MAX_GPUS

_AT_THE_RATE = 0.9
_SAME_SAMPLE = 0.1  # real files vary


def training_of(measured: Measurement) -> Training:
    assert measured.example.training
    return measured.example.training


def figure(measured: Measurement, name: str) -> float | None:
    return measured.median(lambda run: getattr(run.training, name))


def utilization(measured: Measurement) -> float:
    return measured.median(lambda run: run.gpu_utilization) or 0


def _passes(measured: Measurement) -> bool:
    return (measured.median(lowest_utilization) or 0) >= training_of(measured).threshold


def total_gpus(measured: Measurement) -> int:
    return (measured.example.gpus or 0) * measured.example.nodes


def waited_on_latency(measured: Measurement) -> bool:
    """Too little was read ahead to load the storage, so its bandwidth was not the limit."""
    run = measured.example
    return not run.rate and run.evidence.mean_in_flight < FILLED_SHARE * run.concurrency


def groups(runs: Sequence[Run]) -> dict[str, list[Measurement]]:
    """By workload and GPU."""
    found = defaultdict(list)
    for measured in measurements(runs):
        if (training := measured.example.training) and measured.example.gpu_utilization:
            name = training.workload or "Your workload"
            found[f"{name} on emulated {training.gpu_model or ''} GPUs".replace("  ", " ")].append(
                measured
            )
    return found


def utilization_by_gpus(group: Sequence[Measurement]) -> list[tuple[int, float]]:
    """Empty unless the number of GPUs is all that varies."""
    varying = {title for title, _ in content.varying_settings([m.example for m in group])}
    if varying - {"GPUs"}:
        return []
    points = {probe.gpus: probe.utilization for probe in training_of(group[0]).gpu_search}
    points |= {m.example.gpus or 0: m.median(lowest_utilization) or 0 for m in group}
    return sorted(points.items())


def _shown(name: str, show: Callable[[float], str]) -> Callable[[Measurement], str]:
    return lambda measured: "" if (value := figure(measured, name)) is None else show(value)


def _table(group: Sequence[Measurement]) -> content.Table:
    currency = training_of(group[0]).currency
    return content.measurements_table(
        group,
        {
            "GPUs": lambda m: f"{total_gpus(m):,}",
            "busy": lambda m: percent(utilization(m)),
            "slowest node": lambda m: (
                percent(m.median(lowest_utilization) or 0) if m.example.nodes > 1 else ""
            ),
            "stalled": _shown("stall_seconds", units.seconds),
            "samples/s": lambda m: units.number(m.median(lambda run: run.samples_per_second) or 0),
            "needed GiB/s": _shown("needed_bytes_per_second", content.gib),
            "delivered": _shown("delivered_bytes_per_second", content.gib),
            "of memory bandwidth": _shown(
                "memory_bandwidth_share", lambda s: f"{units.number(100 * s)}%"
            ),
            "idle per month": _shown("idle_cost_per_month", lambda c: units.money(c, currency)),
            "verdict": lambda m: "-" if m.doubt else "fed" if _passes(m) else "starved",
        },
    )


def _gpus(measured: Measurement) -> str:
    nodes = measured.example.nodes
    where = f" on {nodes:,} client nodes" if nodes > 1 else ""
    return units.counted(total_gpus(measured), "GPU") + where


def _verdicts(group: Sequence[Measurement]) -> Iterator[str]:
    def which(measured: Measurement) -> str:
        runs = [m.example for m in group]
        return content.apart_from(measured.example, runs, ("GPUs", "client nodes", "threads"))

    threshold = f"{training_of(group[0]).threshold:.0%} passes"
    fed = max(filter(_passes, group), key=lambda m: (total_gpus(m), utilization(m)), default=None)
    beyond = [m for m in group if not _passes(m) and (not fed or total_gpus(m) > total_gpus(fed))]
    starved = min(beyond, key=lambda m: (total_gpus(m), -utilization(m)), default=None)
    if fed:
        need = units.throughput(figure(fed, "needed_bytes_per_second") or 0)
        yield (
            f"The storage keeps {_gpus(fed)} {percent(utilization(fed))} busy ({threshold}), "
            f"against a demand of {need}{which(fed)}."
        )
        trained, gpus = training_of(fed), fed.example.gpus or 0
        trials = [
            p for p in trained.gpu_search if p.gpus > gpus and p.utilization < trained.threshold
        ]
        if more := min(trials, key=lambda probe: probe.gpus, default=None):
            count = more.gpus * fed.example.nodes
            lead = "That is the most: in" if are_close(gpus, more.gpus) else "In"
            yield f"{lead} a trial, {count:,} fell to {percent(more.utilization)}."
        elif fed.example.gpus == MAX_GPUS:
            yield "It may feed more, but iobench emulates no more on a node."
    if starved:
        need, got = (
            units.throughput(figure(starved, f"{name}_bytes_per_second") or 0)
            for name in ("needed", "delivered")
        )
        least = (
            "even " if starved.example.requested.gpus == AUTO and starved.example.gpus == 1 else ""
        )
        rate, run = starved.example.rate, starved.example
        # Where the storage gave all that --rate let it, it is not what starved them.
        allowed = rate and (rate.bytes_per_second or rate.requests_per_second)
        reached = (
            run.bytes_per_second if rate and rate.bytes_per_second else run.requests_per_second
        )
        limited = allowed and reached >= _AT_THE_RATE * allowed * run.nodes
        culprit = f"A supply of {content.pace(rate)} per node" if limited else "The storage"
        yield (
            f"{culprit} starves {least}{_gpus(starved)}: "
            f"{percent(starved.median(lowest_utilization) or 0)} busy"
            f"{' on the slowest node' if starved.example.nodes > 1 else ''}"
            f"{'' if fed else f' ({threshold})'}, with {got} delivered of the {need} needed"
            f"{which(starved)}."
        )
        if run.requested.gpus == AUTO and (passed := sum(map(keeps_gpus_busy, starved.runs))):
            yield f"That count is at its limit: {passed} of {len(starved.runs)} runs passed."
        if waited_on_latency(starved):
            yield "The wait was for latency, not for bandwidth, so a higher --prefetch may help."
    priced = starved or fed
    if priced and (cost := figure(priced, "idle_cost_per_month")) is not None:
        money = units.money(cost, training_of(priced).currency)
        yield f"With {units.counted(total_gpus(priced), 'GPU')}, idle time costs {money} a month."


def _departures(group: Sequence[Measurement]) -> list[str]:
    """From the workload that the runs are named for."""
    name = training_of(group[0]).workload
    if not (workload := next((w for w in all_workloads() if w.name == name), None)):
        return []
    found = []
    for measured in group:
        sample_bytes, trained = training_of(measured).sample_bytes, training_of(measured)
        if abs(sample_bytes / workload.sample_bytes - 1) > _SAME_SAMPLE:
            usual = units.size(workload.sample_bytes)
            found.append(f"samples of {units.size(sample_bytes)} in place of {usual}")
        if measured.example.requested.step_time:
            found.append(f"a step time of {units.seconds(trained.step_seconds)} that was given")
        if trained.batch != workload.batch:
            found.append(f"batches of {trained.batch:,} in place of {workload.batch:,}")
    return list(dict.fromkeys(found))


def _conclusion(group: Sequence[Measurement]) -> str:
    if not (trusted := [measured for measured in group if not measured.doubt]):
        doubt = content.in_doubt(group[0].doubt)
        return f"These runs {doubt}, so they do not show what the storage can feed."
    sentences = list(_verdicts(trusted))
    if departures := _departures(trusted):
        name = training_of(trusted[0]).workload
        sentences.append(f"This departs from {name}, with {' and '.join(departures)}.")
    if any(m.example.rate for m in trusted):
        sentences.append("Supply was limited by --rate.")
    if any(training_of(m).estimated_step_range for m in trusted):
        sentences.append("The step time is an estimate.")
    if any("client-bound" in m.warning_codes for m in trusted):
        sentences.append("The clients ran out of CPU, so the storage may feed more.")
    return " ".join(sentences)


def _step(training: Training) -> str:
    text = f"{units.seconds(training.step_seconds)} for a batch of {training.batch:,}"
    if span := training.estimated_step_range:
        text += f" (estimated, from {units.seconds(span[0])} to {units.seconds(span[1])})"
    return text


def _small_print(group: Sequence[Measurement]) -> str:
    first = training_of(group[0])
    steps = "; ".join(dict.fromkeys(_step(training_of(measured)) for measured in group))
    reads = "No storage was read" if group[0].example.has_no_storage else "Reads were real"
    sentences = [f"{reads}. Compute was emulated, at {steps}."]
    if first.memory_bandwidth_share is not None:
        sentences.append(
            "The share of memory bandwidth is computed from each path's copies: real compute "
            "would compete for that bandwidth, and emulated compute does not."
        )
    if first.gpu_price is not None:
        sentences.append(
            f"A month is {HOURS_PER_MONTH} hours of such training, at "
            f"{units.money(first.gpu_price, first.currency)} per GPU-hour."
        )
    if first.workload:
        sentences.append(
            f"The {'other ' if _departures(group) else ''}parameters are from mlcommons/storage; "
            "this is no MLPerf result."
        )
    return " ".join(sentences)


def sections(runs: Sequence[Run]) -> list[Section]:
    return [
        Section(title, _table(group), _conclusion(group), _small_print(group))
        for title, group in groups(runs).items()
    ]
