"""The time that training lost to its checkpoints, and what their writes did to its reads."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from iobench import units
from iobench.analysis import labels
from iobench.analysis.doubt import doubt_of
from iobench.analysis.measurements import Measurement, grouped, measurements
from iobench.reporting.phrases import gib, latency, small_percent, were_in_doubt
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run
from iobench.results.workloads import ReadRate, Saving

_MOST_LISTED = 12


def _saving(run: Run) -> Saving:
    assert run.training and run.training.saving
    return run.training.saving


def _median(measured: Measurement, figure: Callable[[Saving], float | None]) -> float:
    return measured.median(lambda run: figure(_saving(run))) or 0


def _per_save(measured: Measurement, name: str) -> str:
    def mean(saving: Saving) -> float:
        return statistics.fmean(getattr(cost, name) for cost in saving.saves)

    return units.seconds(_median(measured, mean))


def _lost(measured: Measurement) -> str:
    return small_percent(_median(measured, lambda saving: saving.training_lost))


def _reads(measured: Measurement, which: Callable[[Saving], ReadRate]) -> str:
    speed = _median(measured, lambda saving: which(saving).bytes_per_second)
    mean_ns = _median(measured, lambda saving: which(saving).mean_latency_ns)
    return f"{gib(speed)} GiB/s, {latency(mean_ns)} each" if mean_ns else "none"


_FIGURES: dict[str, Callable[[Measurement], str]] = {
    "saves": lambda m: f"{len(_saving(m.example).saves):,}",
    "each took": lambda m: _per_save(m, "seconds"),
    "waited": lambda m: _per_save(m, "waited_seconds"),
    "added stall": lambda m: _per_save(m, "added_stall_seconds"),
    "training lost": _lost,
    "reads during": lambda m: _reads(m, lambda saving: saving.reads_during),
    "between": lambda m: _reads(m, lambda saving: saving.reads_between),
}


def _conclusion(group: Sequence[Measurement], doubt: str | None) -> Iterator[str]:
    if doubt:
        yield f"These runs {were_in_doubt(doubt)}, so they do not show what saving costs."
        return
    worst = max(group, key=lambda m: _median(m, lambda saving: saving.training_lost))
    varying = labels.varying_settings([m.example for m in group], without=["threads"])
    yield (
        f"{'At worst, a' if group[1:] else 'A'} durable save takes {_per_save(worst, 'seconds')} "
        f"and costs the GPUs {_per_save(worst, 'lost_seconds')}, which is {_lost(worst)} of their "
        f"time{labels.in_brackets(worst.example, varying)}."
    )
    if worst.example.requested.checkpoint_mode == "sync":
        yield "Training waits for each, and reads nothing once its batches ahead are ready."
        return
    if _median(worst, lambda saving: max(cost.waited_seconds for cost in saving.saves)):
        yield "A save had not ended when the next was due, so training waited for it."
    yield (
        f"Reads during the saves: {_FIGURES['reads during'](worst)}; between them: "
        f"{_FIGURES['between'](worst)}."
    )


def _footnote(group: Sequence[Measurement]) -> Iterator[str]:
    for measured in group:
        costs = _saving(measured.example).saves
        lost = ", ".join(units.seconds(cost.lost_seconds) for cost in costs[:_MOST_LISTED])
        more = f" and {len(costs) - _MOST_LISTED:,} more" if costs[_MOST_LISTED:] else ""
        number = measured.example_number
        yield f"The saves of run {number} cost {lost}{more}."
    yield "Taking a copy of the model's state and serialising it are not modelled."
    if any(measured.example.nodes > 1 for measured in group):
        yield "Nodes do not wait for one another, and each save is given as on its slowest node."


def _title(measured: Measurement) -> str:
    run, asked = measured.example, measured.example.requested
    assert run.training and asked.checkpoint_size
    every_seconds = _saving(run).every_steps * run.training.step_seconds
    kind = "Blocking" if asked.checkpoint_mode == "sync" else "Background"
    return (
        f"{kind} saves of {units.size(asked.checkpoint_size)}, for every "
        f"{units.long_time(every_seconds)} of training"
    )


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    found = measurements(runs, where=lambda run: run.training and run.training.saving)
    result = []
    for title, group in grouped(found, _title).items():
        # Each training run is followed by the run of its saves.
        doubts = [
            doubt_of(*(run for n in measured.numbers for run in runs[n - 1 : n + 1]))
            for measured in group
        ]
        usable = [measured for measured, doubt in zip(group, doubts, strict=True) if not doubt]
        conclusion = " ".join(_conclusion(usable, None if usable else doubts[0]))
        table = measurements_table(group, _FIGURES)
        result.append(AnalysisSection(title, table, conclusion, " ".join(_footnote(group))))
    return result
