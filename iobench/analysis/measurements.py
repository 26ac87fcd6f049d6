"""The repeats of each setting, taken together."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from iobench import units
from iobench.results.model import Run


def doubt_of(run: Run) -> str | None:
    """Why a run's figures cannot stand for the storage and path that it names."""
    if run.status != "ok":
        return run.status
    if run.has_no_storage:
        return "no storage"
    if run.warns("cached"):
        return "cached"
    return "unverified" if run.warns("unverified-direct") else None


def with_cpu_divided(runs: Sequence[Run]) -> list[Run]:
    """Both runs of a mix hold its whole CPU time. Divided by bytes, it is true per GiB."""
    divided = list(runs)
    for index, (reads, writes) in enumerate(pairwise(runs)):
        mixed = reads.requested.reads and writes.requested.reads and reads.op == "get"
        if mixed and writes.writes and (total := reads.bytes + writes.bytes):
            divided[index : index + 2] = (
                replace(run, cpu_seconds=run.cpu_seconds * run.bytes / total)
                for run in (reads, writes)
            )
    return divided


@dataclass(frozen=True)
class Measurement:
    """Medians over runs that have the same settings and the same doubt."""

    runs: list[Run]
    numbers: list[int]  # of the runs in their result, from 1

    @property
    def example(self) -> Run:
        return sorted(self.runs, key=lambda run: run.bytes_per_second)[len(self.runs) // 2]

    @property
    def doubt(self) -> str | None:
        return doubt_of(self.runs[0])

    @property
    def bytes_per_second(self) -> float:
        return statistics.median(run.bytes_per_second for run in self.runs)

    @property
    def requests_per_second(self) -> float:
        return statistics.median(run.requests_per_second for run in self.runs)

    @property
    def cpu_seconds_per_gib(self) -> float | None:
        costs = [run.cpu_seconds / run.bytes * units.GIB for run in self.runs if run.bytes]
        return statistics.median(costs) if costs else None

    @property
    def warning_codes(self) -> list[str]:
        return list(dict.fromkeys(warning.code for run in self.runs for warning in run.warnings))

    def median(self, figure: Callable[[Run], float | None]) -> float | None:
        known = [value for run in self.runs if (value := figure(run)) is not None]
        return statistics.median(known) if known else None

    def latency_ns(self, percentile: str) -> float | None:
        return self.median(lambda run: getattr(run.latency_ns, percentile) or None)


def _settings(run: Run) -> str:
    return f"{run.op} {run.memory_path} {run.gpus} {run.requested}"


def measurements(
    runs: Sequence[Run], settings: Callable[[Run], str] = _settings
) -> list[Measurement]:
    """Of the runs that were asked for, in the order in which they were first measured."""
    groups, runs = defaultdict(list), with_cpu_divided(runs)
    for number, run in enumerate(runs, start=1):
        if run.asked_for:
            groups[settings(run), doubt_of(run)].append(number)
    return [Measurement([runs[n - 1] for n in numbers], numbers) for numbers in groups.values()]


def fastest(among: Iterable[Measurement]) -> Measurement:
    """One in doubt wins only where all are."""
    return max(among, key=lambda m: (not m.doubt, m.bytes_per_second, m.requests_per_second))
