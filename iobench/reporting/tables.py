"""The tables of a result's runs."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from iobench import units
from iobench.analysis.doubt import doubts_of
from iobench.analysis.figures import cpu_seconds_per_gib, with_cpu_divided
from iobench.analysis.labels import SETTINGS, Columns, in_field_words, varying_settings
from iobench.analysis.measurements import Measurement, measurements
from iobench.reporting.document import Table
from iobench.reporting.phrases import gib, latency, listed, number, ranges
from iobench.results.model import NodeShare, Run
from iobench.spec.ops import LIST, STAT


def _margin(run: Run) -> str:
    if not (interval := run.bytes_per_second_interval):
        return "-"
    return f"{100 * (interval[1] / run.bytes_per_second - 1):.1f}%"


_FIGURES: Columns = {
    "objects": lambda run: "-" if run.training and not run.objects else f"{run.objects:,}",
    "time": lambda run: units.seconds(run.seconds),
    "GiB/s": lambda run: "-" if run.is_metadata else gib(run.bytes_per_second),
    "+/-": _margin,
    "req/s": lambda run: number(run.requests_per_second),
    "p50": lambda run: latency(run.latency_ns.p50),
    "p99": lambda run: latency(run.latency_ns.p99),
    "CPU s/GiB": lambda run: number(cpu_seconds_per_gib(run)),
    "TTFB p50": lambda run: latency(run.ttfb_ns.p50 if run.ttfb_ns else None),
    "retries": lambda run: f"{run.retries:,}" if run.retries else "-",
    "errors": lambda run: f"{run.errors:,}" if run.errors else "-",
}
_OPTIONAL = ("+/-", "TTFB p50", "retries")  # shown only if some run has them
# These read a run's share of one node, target, endpoint, interface or GPU.
_SHARE_FIGURES: dict[str, Callable[[Any], str]] = {
    "objects": lambda share: "-" if share.objects is None else f"{share.objects:,}",
    "requests": lambda share: f"{share.requests:,}",
    "time": lambda share: units.seconds(share.seconds),
    "GiB/s": lambda s: gib(
        units.per(s.bytes, s.seconds) if isinstance(s, NodeShare) else s.bytes_per_second
    ),
    "mean latency": lambda share: latency(share.mean_latency_ns),
    "p99": lambda share: latency(share.p99_ns),
    "retries": lambda share: f"{share.retries:,}",
    "confirmed": lambda s: (
        f"{s.confirmed_bytes / s.bytes:.0%}" if s.bytes and s.confirmed_bytes is not None else "-"
    ),
}
MEDIANS: dict[str, Callable[[Measurement], str]] = {
    "GiB/s": lambda m: "-" if m.example.is_metadata else gib(m.bytes_per_second),
    "range": lambda m: (
        f"{gib(m.throughput.low)} to {gib(m.throughput.high)}"
        if m.runs[1:] and not m.example.is_metadata
        else "-"
    ),
    "req/s": lambda m: number(m.requests_per_second),
    "p50": lambda m: latency(m.latency_ns("p50")),
    "p99": lambda m: latency(m.latency_ns("p99")),
    "CPU s/GiB": lambda m: number(m.cpu_seconds_per_gib),
    "warnings": lambda m: ", ".join(m.warning_codes) or "-",
}


def _run_name(run: Run) -> str:
    marks = listed(
        not run.asked_for and run.phase,
        run.mix and "mixed",
        run.requested.tier,
        *(doubt.upper() if doubt == run.status else doubt for doubt in doubts_of(run)),
    )
    return f"{run.op} ({marks})" if marks else run.op


def _by_run(runs: Sequence[Run], columns: Columns) -> Table:
    columns = in_field_words(columns, runs)
    rows = [
        [str(n), _run_name(run), *(cell(run) or "-" for cell in columns.values())]
        for n, run in enumerate(runs, start=1)
    ]
    return Table(["#", "run", *columns], rows)


def every_run(runs: Sequence[Run]) -> Table:
    optional = (*_OPTIONAL, "GiB/s", "CPU s/GiB") if all(r.is_metadata for r in runs) else _OPTIONAL
    figures = {
        header: cell
        for header, cell in _FIGURES.items()
        if header not in optional or set(map(cell, runs)) - {"-"}
    }
    return _by_run(with_cpu_divided(runs), varying_settings(runs) | figures)


def medians(
    runs: Sequence[Run],
    where: Callable[[Run], object] = lambda run: True,
    without: Collection[str] = (),
) -> Table:
    """Return a row for each setting, without runs such as those that wrote the dataset."""
    measured = sorted(measurements(runs, where=where), key=lambda m: m.example.op)
    whole_objects = all(
        m.example.size == m.example.request_size or m.example.is_metadata for m in measured
    )
    varying = varying_settings(
        [m.example for m in measured], [*without, *["request"] * whole_objects]
    )
    figures = in_field_words({h: cell for h, cell in MEDIANS.items() if h not in without}, runs)
    if not any(m.runs[1:] for m in measured):
        del figures["range"]
    rows = [
        [ranges(m.numbers), _run_name(m.example)]
        + [cell(m.example) or "-" for cell in varying.values()]
        + [cell(m) for cell in figures.values()]
        for m in measured
    ]
    return Table(["#", "run", *varying, *figures], rows)


def plain_medians(runs: Sequence[Run]) -> Table:
    """Return the medians of the plain GETs and PUTs, in the few columns that a terminal has."""
    without = ["warnings", "CPU s/GiB"]
    if len({run.requested.threads for run in runs}) == 1:  # they then follow from the rest
        without.append("threads")
    return medians(runs, where=lambda run: run.is_plain, without=without)


def _data_handling(run: Run) -> str:
    if run.is_metadata:
        return {STAT.name: "size checked", LIST.name: "count checked"}.get(run.op, "-")
    if run.has_no_storage:
        return "none"
    if run.signed_payload is not None:
        return listed("hashed" if run.signed_payload else "not hashed", run.checksum)
    if run.fsync is not None:
        return "flushed" if run.fsync else "not flushed"
    checks = {"all": "every byte checked", "ends": "ends checked"}
    return checks.get(run.verify or "", "length checked")


def settings(runs: Sequence[Run]) -> Table:
    more: Columns = {
        "order": lambda run: run.order,
        "stored": lambda run: units.size(run.working_set),
        "moved": lambda run: units.size(run.bytes),
        "data": _data_handling,
    }
    return _by_run(runs, SETTINGS | more)


def latencies(runs: Sequence[Run]) -> Table:
    def cell(header: str) -> Callable[[Run], str]:
        return lambda run: latency(getattr(run.latency_ns, header.replace(".", "")))

    return _by_run(runs, {h: cell(h) for h in ("min", "mean", "p50", "p90", "p99", "p99.9", "max")})


def _by_share(
    runs: Sequence[Run], shares_by_run: Sequence[Sequence[tuple[str, object]]], *headers: str
) -> Table:
    """Return a row for each named share, of the runs that have several."""

    def cell(run: Run, share: object, header: str) -> str:
        return "-" if header == "GiB/s" and run.is_metadata else _SHARE_FIGURES[header](share)

    rows = [
        [str(n), name, *(cell(run, share, header) for header in headers[1:])]
        for n, (run, shares) in enumerate(zip(runs, shares_by_run, strict=True), start=1)
        for name, share in shares
        if len(shares) > 1
    ]
    return Table(["#", *headers], rows)


def per_node(runs: Sequence[Run]) -> Table:
    shares = [list(run.by_node.items()) for run in runs]
    return _by_share(runs, shares, "client node", "objects", "time", "GiB/s", "p99")


def per_target(runs: Sequence[Run]) -> Table:
    shares = [[(share.target, share) for share in run.per_target] for run in runs]
    return _by_share(runs, shares, "target", "objects", "time", "GiB/s", "mean latency")


def per_endpoint(runs: Sequence[Run]) -> Table:
    shares = [[(share.endpoint, share) for share in run.per_endpoint] for run in runs]
    return _by_share(runs, shares, "endpoint", "requests", "GiB/s", "mean latency", "retries")


def per_interface(runs: Sequence[Run]) -> Table:
    shares = [[(share.interface, share) for share in run.per_interface] for run in runs]
    figures = "requests", "GiB/s", "mean latency", "retries", "confirmed"
    return _by_share(runs, shares, "interface", *figures)


def per_gpu(runs: Sequence[Run]) -> Table:
    shares = [[(f"{share.device} {share.name}", share) for share in run.per_gpu] for run in runs]
    return _by_share(runs, shares, "GPU", "requests", "GiB/s", "mean latency")
