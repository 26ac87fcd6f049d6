"""The one place where repeats are grouped and their medians are taken."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from iobench.analysis import figures
from iobench.analysis.doubt import doubt_of, is_cached
from iobench.results.model import Run

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")
_Measured = TypeVar("_Measured", bound="Measurement")
_FEWEST_REPEATS = 3  # fewer cannot tell a difference from noise


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Spread:
    """The median and the range of one figure over its repeats."""

    def __init__(self, values: Sequence[float]) -> None:
        self.median, self.low, self.high = statistics.median(values), min(values), max(values)
        self.may_be_noise = len(values) < _FEWEST_REPEATS

    def includes(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Measurement:
    """The repeats of one setting. Its figures are their medians."""

    runs: list[Run]
    numbers: list[int]  # of the runs in their result, from 1

    @property
    def example(self) -> Run:
        """The run with the median throughput, which stands for the settings of all."""
        return sorted(self.runs, key=lambda run: run.speed)[len(self.runs) // 2]

    @property
    def example_number(self) -> int:
        return self.numbers[self.runs.index(self.example)]

    @property
    def doubt(self) -> str | None:
        return doubt_of(*self.runs)

    @property
    def seconds(self) -> Spread:
        return Spread([run.seconds for run in self.runs])

    @property
    def throughput(self) -> Spread:
        return Spread([run.bytes_per_second for run in self.runs])

    @property
    def bytes_per_second(self) -> float:
        return self.throughput.median

    @property
    def speed(self) -> float:
        return statistics.median(run.speed for run in self.runs)

    @property
    def requests_per_second(self) -> float:
        return statistics.median(run.requests_per_second for run in self.runs)

    @property
    def cpu_seconds_per_gib(self) -> float | None:
        return self.median(figures.cpu_seconds_per_gib)

    @property
    def training_lost(self) -> float | None:
        return self.median(lambda run: run.checkpoint.training_lost if run.checkpoint else None)

    @property
    def warning_codes(self) -> list[str]:
        return list(figures.warning_counts(self.runs))

    def median(self, figure: Callable[[Run], float | None]) -> float | None:
        known = [value for run in self.runs if (value := figure(run)) is not None]
        return statistics.median(known) if known else None

    def latency_ns(self, percentile: str) -> float | None:
        return self.median(lambda run: getattr(run.latency_ns, percentile) or None)

    def only(self, keep: Callable[[Run], bool]) -> "Measurement":
        """Return the repeats that pass a test, or all of them if none does."""
        kept = {n: run for n, run in zip(self.numbers, self.runs, strict=True) if keep(run)}
        return Measurement(list(kept.values()), list(kept)) if kept else self

    def without_cached(self) -> "Measurement":
        return self.only(lambda run: not is_cached(run))


def workload_key(run: Run, *ignored: str) -> str:
    """Return a key that is equal for runs whose requested settings agree, apart from `ignored`."""
    blanks: dict[str, Any] = dict.fromkeys(ignored)
    return f"{run.op} {replace(run.requested, **blanks)}"


def measurements(
    runs: Sequence[Run],
    key: Callable[[Run], Hashable] = lambda run: (workload_key(run), run.memory_path, run.gpus),
    *,
    where: Callable[[Run], object] = lambda run: True,
    split_by_doubt: bool = True,
) -> list[Measurement]:
    """Group the runs that were asked for by `key`, in the order in which they were first measured.

    With `split_by_doubt`, no median mixes a run in doubt with a trusted one.
    """
    by_number = dict(enumerate(figures.with_cpu_divided(runs), start=1))
    groups = grouped(
        (number for number, run in by_number.items() if run.asked_for and where(run)),
        lambda number: (key(by_number[number]), split_by_doubt and doubt_of(by_number[number])),
    )
    return [Measurement([by_number[n] for n in numbers], numbers) for numbers in groups.values()]


def grouped_by_run(
    among: Iterable[Measurement], key: Callable[[Run], object]
) -> list[list[Measurement]]:
    """Group measurements by a key that is taken from the example run of each."""
    return list(grouped(among, lambda measured: key(measured.example)).values())


def varied_in(
    setting: str, runs: Sequence[Run], where: Callable[[Run], object]
) -> list[dict[Any, Measurement]]:
    """Find the workloads that ran with several values of a setting, and return each by value."""
    found = measurements(
        runs,
        lambda run: (workload_key(run, setting), getattr(run, setting)),
        where=where,
        split_by_doubt=False,
    )
    groups = grouped_by_run(found, lambda run: workload_key(run, setting))
    return [{getattr(m.example, setting): m for m in group} for group in groups if len(group) > 1]


def trusted(among: Iterable[_Measured]) -> list[_Measured]:
    return [measured for measured in among if not measured.doubt]


def fastest(among: Iterable[Measurement]) -> Measurement:
    """Return the fastest trusted measurement, or the fastest of all if none is trusted."""
    return max(among, key=lambda m: (not m.doubt, m.speed, m.requests_per_second))


def by_op(among: Iterable[Measurement]) -> list[list[Measurement]]:
    """Return a group for each operation, in alphabetical order."""
    return sorted(grouped_by_run(among, lambda run: run.op), key=lambda group: group[0].example.op)
