"""Reads and writes that ran at once."""

from collections.abc import Callable, Sequence

from iobench import units
from iobench.analysis import best
from iobench.analysis.labels import in_brackets, size_name, varying_settings
from iobench.analysis.measurements import Measurement, grouped, measurements
from iobench.reporting.phrases import gib
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run

_FIGURES: dict[str, Callable[[Measurement], str]] = {
    "run": lambda m: m.example.op,
    "GiB/s": lambda m: gib(m.bytes_per_second),
    "req/s": lambda m: units.number(m.requests_per_second),
    "p50": lambda m: units.duration(ns) if (ns := m.latency_ns("p50")) else "",
    "p99": lambda m: units.duration(ns) if (ns := m.latency_ns("p99")) else "",
}


def _conclusion(group: Sequence[Measurement]) -> str:
    if group[0].example.has_no_storage:
        return "These runs had no storage, so they show only what the client can do."
    if not (pairs := best.mixes(group)):
        return "No trusted run has both reads and writes."
    speeds = " while ".join(
        f"{'writes' if m.example.writes else 'reads'} reach {units.throughput(m.bytes_per_second)} "
        f"({units.number(m.requests_per_second)} requests/s, p99 {_FIGURES['p99'](m)})"
        for m in pairs[0]
    )
    run = pairs[0][0].example
    varying = varying_settings([m.example for m in group], without=["size", "request", "threads"])
    objects = f"{size_name(run)} objects{in_brackets(run, varying)}"
    text = f"{'At best, with' if pairs[1:] else 'With'} {objects}, {speeds}."
    if (share := best.unexpected_read_share(pairs[0])) is not None:
        text += f" With so few requests, reads were {share:.0%} of them."
    return text + (" The load was set by --rate." if run.rate else "")


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    mixed = measurements(runs, where=lambda run: run.requested.reads)
    groups = grouped(mixed, lambda m: f"{(m.example.requested.reads or 0) * 100:.10g}% reads")
    return [
        AnalysisSection(title, measurements_table(group, _FIGURES), _conclusion(group))
        for title, group in groups.items()
    ]
