"""The comparison of memory paths, in a table and a sentence."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from iobench import units
from iobench.report import content
from iobench.results.model import Run
from iobench.results.paths import PathComparison, PathFigures, compare_paths

_HEADERS = ["path", "GiB/s", "p50", "p99", "CPU s/GiB", "cores/100 Gbit", "copies", "of best"]
_LABELS = {"mapped": "mapped host"}  # its bytes never enter the GPU's own memory
_FEWEST_REPEATS = 3


@dataclass(frozen=True)
class Section:
    title: str
    table: content.Table
    conclusion: str


def _of_best(path: PathFigures, best: PathFigures | None) -> str:
    if not (ratios := path.ratios_to(best) if best else []):
        return "cached" if path.cached else "-"
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if ratios[1:] and path is not best else ""
    return f"{statistics.median(ratios):.2f}{spread}"


def _effect_on_throughput(ratios: Sequence[float]) -> str:
    loss = 1 - statistics.median(ratios)
    change = f"{abs(loss):.0%} {'lower' if loss >= 0 else 'higher'}"
    if len(ratios) < _FEWEST_REPEATS:
        return f"throughput was {change}, which may be noise: use --repeat 5"
    if min(ratios) <= 1 <= max(ratios):
        return "its effect on throughput is within the spread of the repeats"
    return f"throughput was {change}"


def _conclusion(comparison: PathComparison) -> str:
    direct, bounce = map(comparison.paths.get, ("direct", "bounce"))
    against = ""
    if (not direct or direct.unverified) and "mapped" in comparison.paths:
        direct, against = comparison.paths["mapped"], ", against mapped host memory,"
    if direct and direct.unverified:
        return "Nothing proves that the direct path ran, so the cost of the bounce is unknown."
    if not direct or not bounce:
        return "To see what the bounce costs, measure both direct and bounce."
    if not (ratios := bounce.ratios_to(direct)):
        return "These runs were cached, so they do not show what the bounce costs."
    extra = bounce.cpu_seconds_per_gib - direct.cpu_seconds_per_gib
    cores = bounce.cores_for_100_gbit - direct.cores_for_100_gbit
    cost = "no CPU time that this run could measure"
    if extra > 0:
        cost = (
            f"{units.number(extra)} CPU-seconds per GiB ({units.number(cores)} cores at 100 Gbit/s)"
        )
    return f"Here{against} the bounce costs {cost}, and {_effect_on_throughput(ratios)}."


def _memory(run: Run) -> str:
    kind = "host" if run.device == "cpu" else "GPU"
    return f"{'into' if run.op == 'get' else 'from'} {kind} memory"


def sections(runs: Sequence[Run]) -> list[Section]:
    comparisons = compare_paths(runs)
    titles = content.titles([comparison.example for comparison in comparisons])
    return [
        Section(
            f"{title} {_memory(comparison.example)}, by path",
            (
                _HEADERS,
                [
                    [
                        _LABELS.get(path.name, path.name) + " (unverified)" * path.unverified,
                        units.number(path.bytes_per_second / units.GIB),
                        units.duration(path.p50_ns),
                        units.duration(path.p99_ns),
                        units.number(path.cpu_seconds_per_gib),
                        units.number(path.cores_for_100_gbit),
                        str(path.copies_per_byte),
                        _of_best(path, comparison.best),
                    ]
                    for path in comparison.paths.values()
                ],
            ),
            _conclusion(comparison),
        )
        for title, comparison in zip(titles, comparisons, strict=True)
    ]
