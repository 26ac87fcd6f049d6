"""The time to save and to restore a checkpoint, in a table and a sentence."""

from collections import defaultdict
from collections.abc import Sequence

from iobench import units
from iobench.analysis.measurements import Measurement, fastest, measurements
from iobench.reporting import content
from iobench.reporting.content import Section
from iobench.results.model import Run


def _seconds(measured: Measurement) -> str:
    return units.seconds(measured.median(lambda run: run.seconds) or 0)


def _longest(measured: Measurement) -> str:
    return units.seconds(max(run.seconds for run in measured.runs)) if measured.runs[1:] else ""


def _lost(measured: Measurement) -> str:
    lost = measured.median(lambda run: run.checkpoint.training_lost if run.checkpoint else None)
    return "" if lost is None else f"{units.number(100 * lost)}%"


def _conclusion(group: Sequence[Measurement]) -> str:
    trusted = {
        op: [m for m in group if m.example.op == op and not m.doubt] for op in ("save", "restore")
    }
    if not trusted["save"]:
        doubt = content.in_doubt(group[0].doubt)
        return f"The saves {doubt}, so they do not show what the storage can do."

    def time(measured: Measurement) -> str:
        peers = [m.example for m in group if m.example.op == measured.example.op]
        return _seconds(measured) + content.apart_from(measured.example, peers, ["threads"])

    save = fastest(trusted["save"])
    text = f"{'At best, a' if trusted['save'][1:] else 'A'} durable save takes {time(save)}"
    if trusted["restore"]:
        text += f", and a restore {time(fastest(trusted['restore']))}"
    checkpoint = save.example.checkpoint
    if checkpoint and checkpoint.every_seconds:
        text += (
            f". With one after every {units.long_time(checkpoint.every_seconds)} of training, the "
            f"GPUs wait for {_lost(save)} of the time"
        )
    if checkpoint and save.example.working_set < checkpoint.total_bytes:
        text += (
            f". Only {units.size(save.example.working_set)} was stored, and shards overwrote one "
            "another, so a real checkpoint may take longer"
        )
    if save.example.rate:
        text += ". The speed was limited by --rate"
    return f"{text}."


def sections(runs: Sequence[Run]) -> list[Section]:
    groups = defaultdict(list)
    for measured in measurements(runs):
        if checkpoint := measured.example.checkpoint:
            name = f"The {checkpoint.model} model, " if checkpoint.model else "A checkpoint of "
            shards = units.counted(checkpoint.ranks, "shard")
            groups[f"{name}{units.size(checkpoint.total_bytes)} in {shards}"].append(measured)
    figures = {
        "run": lambda m: m.example.op,
        "time": _seconds,
        "longest": _longest,
        "GiB/s": lambda m: content.gib(m.bytes_per_second),
        "training lost": _lost,
    }
    return [
        Section(
            title,
            content.measurements_table(group, figures, without=["request", "threads"]),
            _conclusion(group),
        )
        for title, group in groups.items()
    ]
