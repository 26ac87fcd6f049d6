"""Reads and writes that ran at once."""

from collections.abc import Callable, Sequence

from iobench import units
from iobench.analysis import best
from iobench.analysis.labels import in_brackets, rate_unit, size_name, varying_settings
from iobench.analysis.measurements import Measurement, grouped, measurements
from iobench.reporting.phrases import gib
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run

_FIGURES: dict[str, Callable[[Measurement], str]] = {
    "run": lambda m: m.example.op,
    "GiB/s": lambda m: "" if m.example.is_metadata else gib(m.bytes_per_second),
    "req/s": lambda m: units.number(m.requests_per_second),
    "p50": lambda m: units.duration(ns) if (ns := m.latency_ns("p50")) else "",
    "p99": lambda m: units.duration(ns) if (ns := m.latency_ns("p99")) else "",
}


def _speed(measured: Measurement) -> str:
    run, p99 = measured.example, _FIGURES["p99"](measured)
    requests = f"{units.number(measured.requests_per_second)} {rate_unit(run)}"
    if run.is_metadata:
        return f"{run.op} reaches {requests} (p99 {p99})"
    subject = (
        f"{run.op} reaches" if run.requested.mix else f"{'writes' if run.writes else 'reads'} reach"
    )
    return f"{subject} {units.throughput(measured.bytes_per_second)} ({requests}, p99 {p99})"


def _title(run: Run) -> str:
    if reads := run.requested.reads:
        return f"{reads * 100:.10g}% reads"
    return ", ".join(f"{share * 100:.3g}% {op}" for op, share in run.mix.items())


def _conclusion(group: Sequence[Measurement]) -> str:
    by_reads = group[0].example.requested.reads
    if group[0].example.has_no_storage:
        return "These runs had no storage, so they show only what the client can do."
    if not (pairs := best.mixes(group)):
        return f"No trusted run has {'both reads and writes' if by_reads else 'every operation'}."
    speeds = (" while " if by_reads else ", ").join(map(_speed, pairs[0]))
    run = pairs[0][0].example
    varying = varying_settings([m.example for m in group], without=["size", "request", "threads"])
    objects = f"{size_name(run)} objects{in_brackets(run, varying)}"
    text = f"{'At best, with' if pairs[1:] else 'With'} {objects}, {speeds}."
    if (share := best.unexpected_read_share(pairs[0])) is not None:
        subject = "reads were" if by_reads else f"{run.op} was"
        text += f" With so few requests, {subject} {share:.0%} of them."
    return text + (" The load was set by --rate." if run.rate else "")


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    mixed = measurements(runs, where=lambda run: run.mix)
    groups = grouped(mixed, lambda m: _title(m.example))
    return [
        AnalysisSection(title, measurements_table(group, _FIGURES), _conclusion(group))
        for title, group in groups.items()
    ]
