"""Runs on objects of mixed sizes, split by size."""

from collections.abc import Callable, Sequence

from iobench import units
from iobench.analysis.labels import in_brackets, in_field_words, size_name, varying_settings
from iobench.analysis.measurements import Measurement, measurements
from iobench.reporting.document import Table
from iobench.reporting.phrases import gib, latency, named_runs, number, small_percent, with_doubt
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.model import Run, SizeShare

_FIGURES: dict[str, Callable[[Run, SizeShare], str]] = {
    "objects": lambda _, share: f"{share.objects:,}",
    "of the requests": lambda run, share: small_percent(share.requests / run.requests),
    "of the bytes": lambda run, share: small_percent(units.per(share.bytes, run.bytes)),
    "GiB/s": lambda run, share: gib(units.per(share.bytes, run.seconds)),
    "req/s": lambda run, share: number(units.per(share.requests, run.seconds)),
    "p50": lambda _, share: latency(share.latency_ns.p50),
    "p99": lambda _, share: latency(share.latency_ns.p99),
}


def _name(share: SizeShare) -> str:
    if share.min_size == share.max_size:
        return units.size(share.min_size)
    end = share.max_size + share.max_size % 2  # a doubling ends a byte before the next begins
    return f"{units.size(share.min_size)} to {units.size(end)}"


def _section(measured: Measurement, title: str) -> AnalysisSection:
    run = measured.example
    used = [share for share in run.by_size if share.requests]
    rows = [[_name(share), *(cell(run, share) for cell in _FIGURES.values())] for share in used]
    ends = used[:1] + used[1:][-1:]
    took = ", and ".join(
        f"{latency(share.latency_ns.p50)} for objects of {_name(share)}" for share in ends
    )
    footnote = "All sizes shared the requests in flight, so none shows what it would reach alone."
    if any(share.requests > share.objects for share in used):
        footnote += f" Latency is per request, of up to {units.size(run.request_size)}."
    if measured.runs[1:]:
        own = measured.numbers[measured.runs.index(run)]
        footnote += f" These are the figures of run {own}, which had the median throughput."
    return AnalysisSection(
        f"{title}, {with_doubt(named_runs(measured.numbers), measured.doubt)}",
        Table(["size", *in_field_words(_FIGURES, [run])], rows),
        f"The median request took {took}.",
        footnote,
        rank=None if measured.doubt else int(run.writes),
    )


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    found = measurements(runs, where=lambda run: run.by_size and run.requests)
    varying = varying_settings([m.example for m in found], without=["size", "request", "threads"])
    return [
        _section(m, f"{m.example.title} of {size_name(m.example)}{in_brackets(m.example, varying)}")
        for m in found
    ]
