"""What the terminal and the report both say about a result, as plain text."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from iobench import units
from iobench.analysis.measurements import Measurement, with_cpu_divided
from iobench.results.model import Pace, Run

Table = tuple[list[str], list[list[str]]]  # headers and rows


@dataclass(frozen=True)
class Section:
    title: str
    table: Table
    conclusion: str
    small_print: str = ""


def _latency(ns: float | None) -> str:
    return "-" if ns is None else units.duration(ns)


def pace(rate: Pace | None) -> str:
    if rate and rate.bytes_per_second:
        return f"{units.size(rate.bytes_per_second)}/s"
    return f"{rate.requests_per_second:,.10g} req/s" if rate else "-"


def _cpu_per_gib(run: Run) -> str:
    return units.number(run.cpu_seconds / run.bytes * units.GIB) if run.bytes else "-"


def path_name(path: str) -> str:
    return "cuFile compat" if path == "compat" else path


def run_name(run: Run) -> str:
    marks: list[str] = [] if run.asked_for else [run.phase]
    marks += ["mixed"] if run.requested.reads else []
    marks += [run.requested.tier] if run.requested.tier else []
    marks += [] if run.status == "ok" else [run.status.upper()]
    marks += ["no storage"] if run.has_no_storage else []
    marks += ["cached"] if run.warns("cached") else []
    marks += ["unverified"] if run.warns("unverified-direct") else []
    return f"{run.op} ({', '.join(marks)})" if marks else run.op


_Column = tuple[str, Callable[[Run], str]]
_SETTINGS: list[_Column] = [
    ("client nodes", lambda run: f"{run.nodes:,}"),
    ("size", lambda run: "mixed" if run.size is None else units.size(run.size)),
    ("request", lambda run: units.size(run.request_size)),
    ("in flight", lambda run: f"{run.concurrency:,}"),
    ("threads", lambda run: str(run.threads)),
    ("device", lambda run: run.device),
    ("path", lambda run: path_name(run.memory_path)),
    ("engine", lambda run: run.engine),
    ("offered", lambda run: pace(run.rate)),
]
# Empty for the runs that they do not apply to.
_OF_TRAINING: list[_Column] = [
    ("workload", lambda run: run.requested.workload or ""),
    ("GPUs", lambda run: f"{run.gpus:,}" if run.gpus else ""),
    ("batch", lambda run: f"{run.training.batch:,}" if run.training else ""),
    ("prefetch", lambda run: str(run.training.prefetch) if run.training else ""),
]
_FIGURES: list[_Column] = [
    ("objects", lambda run: "-" if run.training and not run.objects else f"{run.objects:,}"),
    ("time", lambda run: units.seconds(run.seconds)),
    ("GiB/s", lambda run: units.number(run.bytes_per_second / units.GIB)),
    ("req/s", lambda run: units.number(run.requests_per_second)),
    ("p50", lambda run: _latency(run.latency_ns.p50)),
    ("p99", lambda run: _latency(run.latency_ns.p99)),
    ("CPU s/GiB", _cpu_per_gib),
]
_WHERE_PRESENT: list[_Column] = [
    ("TTFB p50", lambda run: _latency(run.ttfb_ns.p50 if run.ttfb_ns else None)),
    ("retries", lambda run: f"{run.retries:,}" if run.retries else "-"),
]
_PERCENTILES = ["min", "mean", "p50", "p90", "p99", "p999", "max"]


def varying_settings(runs: Sequence[Run]) -> list[_Column]:
    return [
        column for column in _SETTINGS + _OF_TRAINING if len(set(map(column[1], runs)) - {""}) > 1
    ]


def _table(runs: Sequence[Run], columns: Sequence[_Column]) -> Table:
    return ["#", "run", *(title for title, _ in columns)], [
        [str(number), run_name(run), *(cell(run) for _, cell in columns)]
        for number, run in enumerate(runs, start=1)
    ]


def measurements_table(
    measured: Sequence[Measurement],
    figures: Mapping[str, Callable[[Measurement], str]],
    without: Collection[str] = (),
) -> Table:
    """With the settings that tell the rows apart. A figure that no row has is left out."""
    varying = varying_settings([m.example for m in measured])
    settings = [column for column in varying if column[0] not in {*figures, *without}]
    shown = {name: cell for name, cell in figures.items() if any(map(cell, measured))}
    return ["#", *(title for title, _ in settings), *shown], [
        [
            numbered(m.numbers).partition(" ")[2] + (f" ({m.doubt})" if m.doubt else ""),
            *(cell(m.example) for _, cell in settings),
            *(cell(m) or "-" for cell in shown.values()),
        ]
        for m in measured
    ]


def gib(bytes_per_second: float | None) -> str:
    return "-" if bytes_per_second is None else units.number(bytes_per_second / units.GIB)


def results_table(runs: Sequence[Run]) -> Table:
    """Settings get a column only where they tell runs apart."""
    optional = [column for column in _WHERE_PRESENT if any(column[1](run) != "-" for run in runs)]
    return _table(with_cpu_divided(runs), varying_settings(runs) + _FIGURES + optional)


def settings_table(runs: Sequence[Run]) -> Table:
    def handling(run: Run) -> str:
        if run.has_no_storage:
            return "none"
        if run.signed_payload is not None:
            return "hashed" if run.signed_payload else "not hashed"
        if run.fsync is not None:
            return "flushed" if run.fsync else "not flushed"
        return {"all": "every byte checked", "ends": "ends checked"}.get(
            run.verify or "", "length checked"
        )

    return _table(
        runs,
        [
            *_SETTINGS,
            ("order", lambda run: run.order),
            ("stored", lambda run: units.size(run.working_set)),
            ("moved", lambda run: units.size(run.bytes)),
            ("data", handling),
        ],
    )


def latency_table(runs: Sequence[Run]) -> Table:
    def column(name: str) -> _Column:
        return name.replace("p999", "p99.9"), lambda run: _latency(getattr(run.latency_ns, name))

    return _table(runs, list(map(column, _PERCENTILES)))


def targets_table(runs: Sequence[Run]) -> Table:
    return ["#", "target", "objects", "time", "GiB/s", "mean latency"], [
        [
            str(number),
            share.target,
            f"{share.objects:,}",
            units.seconds(share.seconds),
            units.number(share.bytes_per_second / units.GIB),
            _latency(share.mean_latency_ns),
        ]
        for number, run in enumerate(runs, start=1)
        for share in run.per_target
        if len(run.per_target) > 1
    ]


def nodes_table(runs: Sequence[Run]) -> Table:
    return ["#", "client node", "objects", "time", "GiB/s", "p99"], [
        [
            str(number),
            name,
            "-" if share.objects is None else f"{share.objects:,}",
            units.seconds(share.seconds),
            units.number(share.bytes / share.seconds / units.GIB if share.seconds else 0),
            _latency(share.p99_ns),
        ]
        for number, run in enumerate(runs, start=1)
        for name, share in run.by_node.items()
        if len(run.per_node) > 1
    ]


def endpoints_table(runs: Sequence[Run]) -> Table:
    return ["#", "endpoint", "requests", "GiB/s", "mean latency", "retries"], [
        [
            str(number),
            share.endpoint,
            f"{share.requests:,}",
            units.number(share.bytes_per_second / units.GIB),
            _latency(share.mean_latency_ns),
            f"{share.retries:,}",
        ]
        for number, run in enumerate(runs, start=1)
        for share in run.per_endpoint
        if len(run.per_endpoint) > 1
    ]


def gpus_table(runs: Sequence[Run]) -> Table:
    return ["#", "GPU", "requests", "GiB/s", "mean latency"], [
        [
            str(number),
            f"{share.device} {share.name}",
            f"{share.requests:,}",
            units.number(share.bytes_per_second / units.GIB),
            _latency(share.mean_latency_ns),
        ]
        for number, run in enumerate(runs, start=1)
        for share in run.per_gpu
        if len(run.per_gpu) > 1
    ]


def titles(runs: Sequence[Run]) -> list[str]:
    """A name for each run's workload, with the settings that tell it from the others."""
    varying = varying_settings(runs)
    settings = (
        ", ".join(f"{title} {cell(run)}" for title, cell in varying if cell(run)) for run in runs
    )
    return [
        run.title + (f" ({text})" if text else "") for run, text in zip(runs, settings, strict=True)
    ]


def apart_from(run: Run, others: Sequence[Run], without: Collection[str] = ()) -> str:
    """In brackets, the settings that say which of several runs a sentence is about."""
    varying = [column for column in varying_settings(others) if column[0] not in without]
    text = ", ".join(f"{title} {cell(run)}" for title, cell in varying if cell(run))
    return f" ({text})" if text else ""


def in_doubt(doubt: str | None) -> str:
    """What such runs did, or were."""
    return {"failed": "failed", "no storage": "had no storage"}.get(doubt or "", f"were {doubt}")


def headlines(runs: Sequence[Run]) -> list[str]:
    """A sentence for each combination that was asked for, over its repeats."""
    measured = [run for run in runs if run.asked_for and run.status == "ok" and run.requests]
    measured = [run for run in measured if run.is_plain]  # the others have chapters of their own
    groups = defaultdict(list)
    for title, run in zip(titles(measured), measured, strict=True):
        groups[title].append(run)
    lines = []
    for title, group in groups.items():
        trusted = [run for run in group if not run.warns("cached")]
        speeds = [run.bytes_per_second for run in trusted or group]
        speed = statistics.median(speeds)
        requests = statistics.median(run.requests_per_second for run in trusted or group)
        line = (
            f"{title}: {units.throughput(speed)} ({units.number(speed / 1e9)} GB/s), "
            f"{units.number(requests)} requests/s"
        )
        if len(speeds) > 1:
            low, high = units.number(min(speeds) / units.GIB), units.throughput(max(speeds))
            line += f"; median of {len(speeds)}, from {low} to {high}"
        if any(run.warns("unverified-direct") for run in group):
            line += "; not proved to be direct"
        if group[0].memory_path == "compat":
            line += "; cuFile in compatibility mode, not direct"
        lines.append(line if trusted else f"{line}; from memory, not from storage")
    return lines


def numbered(numbers: Sequence[int]) -> str:
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    listed = ", ".join("-".join(map(str, span)) for span in spans)
    return f"run{'s' if numbers[1:] else ''} {listed}"
