"""The same storage against each GPU of the catalogue. Only one row of it is measured."""

from collections.abc import Iterable, Sequence

from iobench import units
from iobench.analysis.projections import Projection, projections
from iobench.analysis.training import percent
from iobench.catalogue.gpus import GpuModel, all_gpus
from iobench.reporting.document import Table
from iobench.reporting.phrases import gib
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.model import Run

_HEADERS = ["GPU", "basis", "step", "needed GiB/s", "utilisation", "GPUs fed"]
_ADVICE = {
    "demand": "--gpus auto finds out",
    "latency": "raise --prefetch",
    "concurrency": "raise --concurrency",
    "cpu": "the clients had little CPU left",
}


def _span(ends: Iterable[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _row(projection: Projection, gpu: GpuModel) -> list[str]:
    if not (figures := projection.onto(gpu)):
        return [gpu.name, "the batch does not fit", "-", "-", "-", "-"]
    at_least = "at least " if projection.capped_by else ""
    if gpu == projection.ran_as:
        basis, busy = "measured", percent(projection.measured.utilization)
    else:
        shares = _span(f"{share:.0%}" for share in figures.utilization)
        basis, busy = "projected", at_least + shares if figures.utilization[0] < 1 else shares
    return [
        gpu.name,
        basis + (", step estimated" if figures.step_is_estimated else ""),
        _span(map(units.seconds, figures.step_seconds)),
        _span(map(gib, figures.needed_bytes_per_second)),
        busy,
        at_least + _span(f"{count:,}" for count in figures.gpus_fed),
    ]


def _section(title: str, projection: Projection) -> AnalysisSection:
    measured, rate = projection.measured, units.throughput(projection.bytes_per_second)
    if projection.capped_by:
        basis = f"these GPUs took. The storage may give more: {_ADVICE[projection.capped_by]}"
    else:
        giver = "--rate let through" if measured.example.rate else "the storage delivered"
        basis = f"{giver} to GPUs that waited"
    gpus = units.counted(measured.total_gpus, "GPU")
    return AnalysisSection(
        f"{gpus} of each model, from {title.replace('Your', 'your')}",
        Table(_HEADERS, [_row(projection, gpu) for gpu in all_gpus()]),
        f"Projected rows are arithmetic, not measurements. They rest on the {rate} that {basis}.",
        f"GPUs fed, always projected, is how many would stay {measured.training.threshold:.0%} "
        "busy. Projections leave out latency, which matters more the shorter a step is.",
        rank=None,
    )


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    return [_section(title, projection) for title, projection in projections(runs).items()]
