"""The time to save and to restore a checkpoint."""

from collections.abc import Callable, Sequence

from iobench import units
from iobench.analysis import best
from iobench.analysis.labels import in_brackets, varying_settings
from iobench.analysis.measurements import Measurement, grouped, measurements
from iobench.reporting.phrases import gib, small_percent, were_in_doubt
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run


def _lost(measured: Measurement) -> str:
    return "" if measured.training_lost is None else small_percent(measured.training_lost)


_FIGURES: dict[str, Callable[[Measurement], str]] = {
    "run": lambda m: m.example.op,
    "time": lambda m: units.seconds(m.seconds.median),
    "longest": lambda m: units.seconds(m.seconds.high) if m.runs[1:] else "",
    "GiB/s": lambda m: gib(m.bytes_per_second),
    "training lost": _lost,
}


def _conclusion(group: Sequence[Measurement]) -> str:
    def time(measured: Measurement) -> str:
        peers = [m.example for m in group if m.example.writes == measured.example.writes]
        which = in_brackets(measured.example, varying_settings(peers, without=["threads"]))
        return units.seconds(measured.seconds.median) + which

    if not (saves := best.checkpoints(group, saves=True)):
        doubt = were_in_doubt(group[0].doubt)
        return f"The saves {doubt}, so they do not show what the storage can do."
    text = f"{'At best, a' if saves[1:] else 'A'} durable save takes {time(saves[0])}"
    if restores := best.checkpoints(group, saves=False):
        text += f", and a restore {time(restores[0])}"
    run = saves[0].example
    assert run.checkpoint
    if every := run.checkpoint.every_seconds:
        text += (
            f". With one after every {units.long_time(every)} of training, the GPUs wait for "
            f"{_lost(saves[0])} of the time"
        )
    if best.shards_overwritten(run):
        text += (
            f". Only {units.size(run.working_set)} was stored, and shards overwrote one another, "
            "so a real checkpoint may take longer"
        )
    return text + (". The speed was limited by --rate." if run.rate else ".")


def _title(measured: Measurement) -> str:
    checkpoint = measured.example.checkpoint
    assert checkpoint
    name = f"The {checkpoint.model} model," if checkpoint.model else "A checkpoint of"
    shards = units.counted(checkpoint.ranks, "shard")
    return f"{name} {units.size(checkpoint.total_bytes)} in {shards}"


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    alone = measurements(runs, where=lambda r: r.checkpoint and not r.requested.checkpoint_size)
    groups = grouped(alone, _title)
    return [
        AnalysisSection(
            title, measurements_table(group, _FIGURES, ["request", "threads"]), _conclusion(group)
        )
        for title, group in groups.items()
    ]
