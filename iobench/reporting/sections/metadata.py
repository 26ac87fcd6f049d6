"""The rates of stat, list and delete."""

from collections.abc import Callable, Sequence

from iobench import units
from iobench.analysis.labels import in_brackets, size_name, varying_settings
from iobench.analysis.measurements import Measurement, fastest, grouped, measurements, trusted
from iobench.reporting.phrases import latency, were_in_doubt
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run

_CACHE_CELLS = {"answered": "answered", "bypassed": "bypassed", "possible": "may have answered"}
_CACHE_PHRASES = {
    "answered": ", from the kernel's cache",
    "possible": ", perhaps from the client's cache",
}


def _each_request(measured: Measurement) -> str:
    count = measured.median(lambda run: units.per(run.objects, run.requests)) or 1
    return "" if count == 1 else units.number(count)


def _cpu_per_object(measured: Measurement) -> str:
    seconds = measured.median(lambda run: units.per(run.cpu_seconds, run.objects))
    return units.seconds(seconds) if seconds else ""


_FIGURES: dict[str, Callable[[Measurement], str]] = {
    "run": lambda m: m.example.op,
    "objects/s": lambda m: units.number(m.speed),
    "per request": _each_request,
    "p50": lambda m: latency(m.latency_ns("p50")),
    "p99": lambda m: latency(m.latency_ns("p99")),
    "CPU/object": _cpu_per_object,
    "client's cache": lambda m: _CACHE_CELLS.get(m.example.evidence.client_cache or "", ""),
}


def _best(of_op: Sequence[Measurement]) -> str:
    measured = fastest(of_op)
    run, varying = measured.example, varying_settings([m.example for m in of_op])
    cache = _CACHE_PHRASES.get(run.evidence.client_cache or "", "")
    return f"{run.op} {units.number(measured.speed)} objects/s{in_brackets(run, varying)}{cache}"


def _conclusion(group: Sequence[Measurement]) -> str:
    if not (usable := trusted(group)):
        return (
            f"These runs {were_in_doubt(group[0].doubt)}, so they do not show the storage's rates."
        )
    by_op = grouped(usable, lambda m: m.example.op)
    text = "; ".join(map(_best, by_op.values()))
    text = f"At best, {text}." if len(by_op) < len(usable) else f"{text[0].upper()}{text[1:]}."
    return text + (" The load was set by --rate." if usable[0].example.rate else "")


def _title(run: Run) -> str:
    if run.requested.existing:
        return "Metadata of existing objects"
    return f"Metadata of {size_name(run)} objects"


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    found = measurements(runs, where=lambda run: run.is_metadata and not run.mix)
    return [
        AnalysisSection(title, measurements_table(group, _FIGURES), _conclusion(group))
        for title, group in grouped(found, lambda m: _title(m.example)).items()
    ]
