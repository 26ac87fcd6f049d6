"""How busy the storage kept the emulated GPUs."""

from collections.abc import Callable, Iterator, Sequence

from iobench import units
from iobench.analysis import labels
from iobench.analysis import training as analysis
from iobench.analysis.gpu_search import are_close
from iobench.analysis.measurements import trusted
from iobench.analysis.neighbours import client_had_room
from iobench.analysis.training import TrainingMeasurement, percent
from iobench.reporting.document import Table
from iobench.reporting.phrases import gib, small_percent, were_in_doubt
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run
from iobench.results.workloads import Training
from iobench.spec.names import AUTO
from iobench.spec.options import MAX_GPUS

_CAUSES = {
    "storage": "The storage",
    "concurrency": "The limit on requests in flight",
    "client-cpu": "The client's lack of CPU",
    "client-memory": "Copying in the client's memory",
    "network": "The network",
    "pcie": "PCIe",
    "gpu-copy": "The copy to the GPU",
}


def _verdict(measured: TrainingMeasurement) -> str:
    if measured.is_fed:
        return "fed"
    return "held by saves" if analysis.is_held_back_by_saves(measured.example) else "starved"


def _table(group: Sequence[TrainingMeasurement]) -> Table:
    def cell(name: str, write: Callable[[float], str]) -> Callable[[TrainingMeasurement], str]:
        return lambda measured: "" if (value := measured.figure(name)) is None else write(value)

    currency = group[0].training.currency
    figures: dict[str, Callable[[TrainingMeasurement], str]] = {
        "GPUs": lambda m: f"{m.total_gpus:,}",
        "utilisation": lambda m: percent(m.utilization),
        "slowest node": lambda m: percent(m.lowest_utilization) if m.example.nodes > 1 else "",
        "stalled": cell("stall_seconds", units.seconds),
        "samples/s": lambda m: units.number(m.samples_per_second),
        "needed GiB/s": cell("needed_bytes_per_second", gib),
        "delivered": cell("delivered_bytes_per_second", gib),
        "of memory bandwidth": cell("memory_bandwidth_share", small_percent),
        "idle per month": cell("idle_cost_per_month", lambda cost: units.money(cost, currency)),
        "verdict": lambda m: "-" if m.doubt else _verdict(m),
    }
    return measurements_table(group, figures)


def _gpus(measured: TrainingMeasurement) -> str:
    nodes = measured.example.nodes
    where = f" on {nodes:,} client nodes" if nodes > 1 else ""
    return units.counted(measured.total_gpus, "GPU") + where


def _about_fed(fed: TrainingMeasurement, threshold: str, which: str) -> Iterator[str]:
    need = units.throughput(fed.figure("needed_bytes_per_second") or 0)
    busy = f"{percent(fed.utilization)} utilisation{threshold}"
    yield f"The storage feeds {_gpus(fed)} at {busy}, against a demand of {need}{which}."
    run = fed.example
    if fed.runs_fed < len(fed.runs):
        yield f"That is the median: only {fed.runs_fed} of {len(fed.runs)} runs met the target."
    if more := fed.first_starved_trial:
        depth = labels.depth(run, run.concurrency) + " per node" * (run.nodes > 1)
        most = f"That is the most with {depth}"
        lead = f"{most}: in" if are_close(run.gpus or 0, more.gpus) else "In"
        yield f"{lead} a trial, {more.gpus * run.nodes:,} fell to {percent(more.utilization)}."
    elif run.gpus == MAX_GPUS:
        yield "It may feed more, but iobench emulates no more on a node."


def _about_starved(starved: TrainingMeasurement, threshold: str, which: str) -> Iterator[str]:
    run, searched = starved.example, starved.example.requested.gpus == AUTO
    if analysis.is_held_back_by_saves(run):
        yield (
            f"Saving checkpoints holds {_gpus(starved)} to {percent(starved.lowest_utilization)} "
            f"utilisation{threshold}, though the reads alone keep up{which}."
        )
        return
    need = units.throughput(starved.figure("needed_bytes_per_second") or 0)
    got = units.throughput(starved.figure("delivered_bytes_per_second") or 0)
    gpus = f"{'even ' if searched and run.gpus == 1 else ''}{_gpus(starved)}"
    causes = _CAUSES | {"rate": f"A supply of {labels.pace(run.rate)} per node"}
    cause = causes.get(starved.limit)
    yield (
        f"{f'{cause} starves' if cause else 'The reads did not keep up with'} {gpus}: "
        f"{percent(starved.lowest_utilization)} utilisation"
        f"{' on the slowest node' * (run.nodes > 1)}{threshold}, with {got} delivered of the "
        f"{need} needed{which}."
    )
    if searched and (passed := starved.runs_fed):
        yield f"That count is at its limit: {passed} of {len(starved.runs)} runs met the target."
    if saving := starved.training.saving:
        yield f"Saves took {percent(saving.training_lost)} of the time, and slow reads the rest."
    elif run.warns("client-stall"):
        yield "The client itself did not run for a while, so repeat the run."
    elif starved.one_request_starved_it:
        longest = units.duration(run.latency_ns.max or 0)
        yield f"One request that took {longest} made the difference, so repeat the run."
    elif starved.latency_bound:
        yield "The wait was for latency, not for bandwidth, so a higher --prefetch may help."
    elif not cause:
        yield "These runs do not show whether the storage or the client's settings are the cause."


def _departures(group: Sequence[TrainingMeasurement]) -> Iterator[str]:
    if departures := analysis.departures(group):
        yield f"This departs from {group[0].training.workload}, with {' and '.join(departures)}."


def _conclusion(group: Sequence[TrainingMeasurement]) -> Iterator[str]:
    if not (usable := trusted(group)):
        doubt = were_in_doubt(group[0].doubt)
        yield f"These runs {doubt}, so they do not show what the storage can feed."
        yield from _departures(group)
        return
    runs, first = [measured.example for measured in usable], usable[0].training
    varying = labels.varying_settings(runs, without=["GPUs", "client nodes", "threads"])
    threshold = f" (target: at least {first.threshold:.0%})"
    if fed := analysis.most_fed(usable):
        yield from _about_fed(fed, threshold, labels.in_brackets(fed.example, varying))
    if starved := analysis.fewest_starved(usable):
        which = labels.in_brackets(starved.example, varying)
        yield from _about_starved(starved, "" if fed else threshold, which)
    if (priced := starved or fed) and (cost := priced.figure("idle_cost_per_month") or 0) >= 0.01:
        money = units.money(cost, priced.training.currency)
        yield f"With {units.counted(priced.total_gpus, 'GPU')}, idle time costs {money} a month."
    yield from _departures(usable)
    if any(run.rate for run in runs):
        yield "Supply was limited by --rate."
    if any(measured.training.estimated_step_range for measured in usable):
        yield "The step time is an estimate."
    if not all(map(client_had_room, runs)):
        yield "The clients had little or no CPU left, so the storage may feed more."


def _step(training: Training) -> str:
    text = f"{units.seconds(training.step_seconds)} for a batch of {training.batch:,}"
    if span := training.estimated_step_range:
        text += f" (estimated, from {units.seconds(span[0])} to {units.seconds(span[1])})"
    return text


def _footnote(group: Sequence[TrainingMeasurement]) -> Iterator[str]:
    first = group[0].training
    steps = "; ".join(dict.fromkeys(_step(measured.training) for measured in group))
    yield "No storage was read." if group[0].example.has_no_storage else "Reads were real."
    yield f"Compute was emulated, at {steps}."
    if first.shards:
        found = "given" if group[0].example.requested.sample_size else "found in a few of them"
        yield (
            f"The objects were read as shards, each in order. The mean size of a sample, "
            f"{units.size(round(first.sample_bytes))}, was {found}."
        )
    if first.memory_bandwidth_share is not None:
        yield (
            "The share of memory bandwidth is computed from each path's copies: real compute "
            "would compete for that bandwidth, and emulated compute does not."
        )
    if first.gpu_price is not None:
        hours, price = analysis.HOURS_PER_MONTH, units.money(first.gpu_price, first.currency)
        yield f"A month is {hours} hours of such training, at {price} per GPU-hour."
    if first.workload:
        other = "other " if analysis.departures(group) else ""
        yield f"The {other}parameters are from mlcommons/storage; this is no MLPerf result."


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    return [
        AnalysisSection(
            title, _table(group), " ".join(_conclusion(group)), " ".join(_footnote(group))
        )
        for title, group in analysis.training_groups(runs).items()
    ]
