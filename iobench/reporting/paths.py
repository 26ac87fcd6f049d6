"""The comparison of memory paths, in a table and a sentence."""

import statistics
from collections.abc import Sequence

from iobench import units
from iobench.analysis.paths import HUNDRED_GBIT_IN_GIB, PathComparison, compare_paths
from iobench.reporting import content
from iobench.reporting.content import Section
from iobench.results.hardware import CudaGpu
from iobench.results.model import Run

_HEADERS = ["path", "GiB/s", "p50", "p99", "CPU s/GiB", "cores/100 Gbit", "copies", "of best"]
_LABELS = {"mapped": "mapped host"}  # its bytes never enter the GPU's own memory
_FEWEST_REPEATS = 3


def _of_best(ratios: Sequence[float]) -> str:
    if not ratios:
        return "cached"
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if min(ratios) < max(ratios) else ""
    return f"{statistics.median(ratios):.2f}{spread}"


def _cpu_cost(extras: Sequence[float]) -> str:
    if min(extras) <= 0 <= max(extras):
        return "no CPU time beyond the spread of the repeats"
    extra = statistics.median(extras)
    cores = units.number(abs(extra) * HUNDRED_GBIT_IN_GIB)
    about = "about " if len(extras) < _FEWEST_REPEATS else ""
    amount = f"{about}{units.number(abs(extra))} CPU-seconds per GiB{' less' if extra < 0 else ''}"
    return f"{amount} ({cores} cores at 100 Gbit/s)"


def _effect_on_throughput(ratios: Sequence[float]) -> str:
    loss = 1 - statistics.median(ratios)
    change = f"{abs(loss):.0%} {'lower' if loss >= 0 else 'higher'}"
    if len(ratios) < _FEWEST_REPEATS:
        return f"throughput was {change}, which may be noise: use --repeat 5"
    if min(ratios) <= 1 <= max(ratios):
        return "its effect on throughput is within the spread of the repeats"
    return f"throughput was {change}"


def _conclusion(comparison: PathComparison, *, unified: bool) -> str:
    direct, bounce = map(comparison.paths.get, ("direct", "bounce"))
    if comparison.example.has_no_storage and bounce and not bounce.doubt:
        return (
            f"With no storage to wait for, the bounce path carries "
            f"{units.throughput(bounce.bytes_per_second)}, and costs "
            f"{units.number(bounce.cpu_seconds_per_gib)} CPU-seconds per GiB."
        )
    against = ""
    # Only where the GPU's memory is one with the host's is mapped memory a way around the bounce.
    if unified and (not direct or direct.doubt) and "mapped" in comparison.paths:
        direct, against = comparison.paths["mapped"], ", against mapped host memory,"
    if not direct or not bounce:
        return "What the bounce costs shows only where both direct and bounce are measured."
    if doubted := next((path for path in (direct, bounce) if path.doubt), None):
        return f"The {doubted.name} path was {doubted.doubt}, so the cost of the bounce is unknown."
    if not (ratios := bounce.ratios_to(direct)):
        return "These runs were cached, so they do not show what the bounce costs."
    cost = _cpu_cost(bounce.extra_cpu_over(direct))
    return f"Here{against} the bounce costs {cost}, and {_effect_on_throughput(ratios)}."


def _memory(run: Run) -> str:
    kind = "host" if run.device == "cpu" else "GPU"
    return f"{'from' if run.writes else 'into'} {kind} memory"


def _gpu_work(run: Run) -> str:
    evidence = run.evidence
    kernels = ["reads every byte"] * evidence.consumed + [
        "checks the data"
    ] * evidence.checked_on_gpu
    if run.device == "cpu" or not kernels:
        return ""
    return f"On every path, the GPU also {' and '.join(kernels)}."


def sections(runs: Sequence[Run], gpus: Sequence[CudaGpu]) -> list[Section]:
    comparisons = compare_paths(runs)
    titles = content.titles([comparison.example for comparison in comparisons])
    return [
        Section(
            f"{title} {_memory(comparison.example)}, by path",
            (
                _HEADERS,
                [
                    [
                        _LABELS.get(path.name, content.path_name(path.name))
                        + (f" ({path.doubt})" if path.doubt else ""),
                        units.number(path.bytes_per_second / units.GIB),
                        units.duration(path.p50_ns),
                        units.duration(path.p99_ns),
                        units.number(path.cpu_seconds_per_gib),
                        units.number(path.cores_for_100_gbit),
                        str(path.copies_per_byte),
                        _of_best(comparison.shares_of_best(path)),
                    ]
                    for path in comparison.paths.values()
                ],
            ),
            _conclusion(comparison, unified=all(gpu.memory != "separate" for gpu in gpus)),
            _gpu_work(comparison.example),
        )
        for title, comparison in zip(titles, comparisons, strict=True)
    ]
