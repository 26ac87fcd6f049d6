"""Reads and writes that ran at once, in a table and a sentence."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from iobench import units
from iobench.analysis.measurements import Measurement, measurements
from iobench.reporting import content
from iobench.reporting.content import Section
from iobench.results.model import Run

_SHARE_HELD = 0.03


def _latency(percentile: str) -> Callable[[Measurement], str]:
    return lambda measured: units.duration(ns) if (ns := measured.latency_ns(percentile)) else ""


def _conclusion(group: Sequence[Measurement]) -> str:
    if group[0].example.has_no_storage:
        return "These runs had no storage, so they show only what the client can do."
    pairs = defaultdict(list)
    for measured in filter(lambda m: not m.doubt and m.example.requests, group):
        pairs[repr(replace(measured.example.requested, fsync=None))].append(measured)
    if not (whole := [pair for pair in pairs.values() if len(pair) == 2]):
        return "No trusted run has both reads and writes."
    best = max(whole, key=lambda pair: sum(measured.bytes_per_second for measured in pair))
    parts = [
        f"{'writes' if m.example.writes else 'reads'} reach {units.throughput(m.bytes_per_second)} "
        f"({units.number(m.requests_per_second)} requests/s, p99 {_latency('p99')(m)})"
        for m in best
    ]
    size = units.size(best[0].example.size or 0)
    run = best[0].example
    which = content.apart_from(run, [m.example for m in group], ["size", "request", "threads"])
    text = f"{'At best, with' if whole[1:] else 'With'} {size} objects{which}, "
    text += f"{' while '.join(parts)}."
    share = best[0].requests_per_second / sum(m.requests_per_second for m in best)
    if abs(share - (run.requested.reads or 0)) > _SHARE_HELD:
        text += f" With so few requests, reads were {share:.0%} of them."
    return text + (" The load was set by --rate." if run.rate else "")


def sections(runs: Sequence[Run]) -> list[Section]:
    groups = defaultdict(list)
    for measured in measurements(runs):
        if reads := measured.example.requested.reads:
            groups[f"{reads * 100:.10g}% reads"].append(measured)
    figures = {
        "run": lambda m: m.example.op,
        "GiB/s": lambda m: content.gib(m.bytes_per_second),
        "req/s": lambda m: units.number(m.requests_per_second),
        "p50": _latency("p50"),
        "p99": _latency("p99"),
    }
    return [
        Section(title, content.measurements_table(group, figures), _conclusion(group))
        for title, group in groups.items()
    ]
