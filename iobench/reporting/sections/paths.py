"""The comparison of memory paths."""

from collections.abc import Sequence

from iobench import units
from iobench.analysis import labels
from iobench.analysis.measurements import Spread
from iobench.analysis.paths import (
    PathComparison,
    best_for_bounce_cost,
    compare_paths,
    cores_for_100_gbit,
)
from iobench.reporting.document import Table
from iobench.reporting.phrases import gib, number, with_doubt
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.hardware import CudaGpu
from iobench.results.model import Run

_LABELS = {"mapped": "mapped host"}  # its bytes never enter the GPU's own memory


def _of_best(shares: Spread | None) -> str:
    if not shares:
        return "cached"
    spread = f" ({shares.low:.2f} to {shares.high:.2f})" if shares.low < shares.high else ""
    return f"{shares.median:.2f}{spread}"


def _table(comparison: PathComparison) -> Table:
    headers = ["path", "GiB/s", "p50", "p99", "CPU s/GiB", "cores/100 Gbit", "copies", "of best"]
    rows = [
        [
            with_doubt(_LABELS.get(path, labels.path_name(path)), comparison.doubts[path]),
            gib(measured.bytes_per_second),
            *(units.duration(measured.latency_ns(name) or 0) for name in ("p50", "p99")),
            number(measured.cpu_seconds_per_gib),
            number(cores_for_100_gbit(measured.cpu_seconds_per_gib or 0)),
            str(measured.runs[0].copies_per_byte),
            _of_best(comparison.share_of_best(path)) if comparison.moves_bytes(path) else "-",
        ]
        for path, measured in comparison.paths.items()
    ]
    return Table(headers, rows)


def _cpu_cost(extra: Spread) -> str:
    if extra.includes(0):
        return "no CPU time beyond the spread of the repeats"
    about, less = "about " if extra.may_be_noise else "", " less" if extra.median < 0 else ""
    cost, cores = number(abs(extra.median)), number(cores_for_100_gbit(abs(extra.median)))
    return f"{about}{cost} CPU-seconds per GiB{less} ({cores} cores at 100 Gbit/s)"


def _effect_on_throughput(ratio: Spread) -> str:
    change = f"{abs(1 - ratio.median):.0%} {'lower' if ratio.median <= 1 else 'higher'}"
    change = "the same" if change.startswith("0%") else change
    if ratio.may_be_noise:
        return f"throughput was {change}, which may be noise: use --repeat 5"
    if ratio.includes(1):
        return "its effect on throughput is within the spread of the repeats"
    return f"throughput was {change}"


def _conclusion(comparison: PathComparison, baseline: str) -> str:
    bounce, doubts = comparison.paths.get("bounce"), comparison.doubts
    if comparison.example.has_no_storage and bounce and not doubts["bounce"]:
        return (
            f"With no storage to wait for, the bounce path carries "
            f"{units.throughput(bounce.bytes_per_second)}, and costs "
            f"{number(bounce.cpu_seconds_per_gib)} CPU-seconds per GiB."
        )
    if baseline not in comparison.paths or not bounce:
        return "What the bounce costs shows only where both direct and bounce are measured."
    for path in (baseline, "bounce"):
        if doubts[path]:
            return f"The {path} path was {doubts[path]}, so the cost of the bounce is unknown."
    if not (cost := comparison.bounce_cost(baseline)):
        return "These runs were cached, so they do not show what the bounce costs."
    here = "Here, against mapped host memory," if baseline == "mapped" else "Here"
    return f"{here} the bounce costs {_cpu_cost(cost[0])}, and {_effect_on_throughput(cost[1])}."


def _gpu_work(run: Run) -> str:
    work = ["reads every byte"] * run.evidence.consumed
    work += ["checks the data"] * run.evidence.checked_on_gpu
    if run.device == "cpu" or not work:
        return ""
    return f"On every path, the GPU also {' and '.join(work)}."


def sections(runs: Sequence[Run], gpus: Sequence[CudaGpu]) -> list[AnalysisSection]:
    comparisons = compare_paths(runs)
    titles = labels.titles([comparison.example for comparison in comparisons])
    return [
        AnalysisSection(
            f"{title} {'from' if each.example.writes else 'into'} "
            f"{'host' if each.example.device == 'cpu' else 'GPU'} memory, by path",
            _table(each),
            _conclusion(each, each.baseline(gpus)),
            _gpu_work(each.example),
            rank=0 if each is best_for_bounce_cost(comparisons) else None,
        )
        for title, each in zip(titles, comparisons, strict=True)
    ]
