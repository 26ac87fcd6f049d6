"""Which runs of several results measured the same thing."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from iobench.analysis import labels
from iobench.analysis.measurements import Measurement, fastest, grouped, measurements, workload_key
from iobench.results.model import Result, Run

# These say how much work a run does, which is fitted to each system.
_AMOUNTS = ("objects", "duration", "auto_duration", "warmup", "working_set")


@dataclass
class Match:
    """One workload, as each of several results measured it."""

    by_result: dict[int, Measurement]  # by index, without the results that lack it
    title: str = ""

    @property
    def example(self) -> Run:
        return next(iter(self.by_result.values())).example

    @property
    def amounts_differ(self) -> bool:
        runs = [measured.example for measured in self.by_result.values()]
        return len({(run.working_set, run.planned_seconds) for run in runs}) > 1

    @property
    def checksums(self) -> dict[int, str | None]:
        """The checksum that each result's uploads had, which never keeps runs apart."""
        return {index: measured.example.checksum for index, measured in self.by_result.items()}

    def runs_of(self, index: int) -> list[Run]:
        return self.by_result[index].runs if index in self.by_result else []

    def ratio_to_first(self, index: int) -> float | None:
        """Return a later result's throughput over that of the first, if both can be trusted."""
        first, other = self.by_result.get(0), self.by_result[index]
        if not index or not first or first.doubt or other.doubt or not first.bytes_per_second:
            return None
        return other.bytes_per_second / first.bytes_per_second


def _matches(
    results: Sequence[Result], key: Callable[[Run], Hashable], *, split_by_doubt: bool
) -> list[Match]:
    found: dict[Hashable, dict[int, Measurement]] = defaultdict(dict)
    for index, result in enumerate(results):
        measured = measurements(result.runs, key, split_by_doubt=split_by_doubt)
        for workload, group in grouped(measured, lambda m: key(m.example)).items():
            found[workload][index] = fastest(group)
    return list(map(Match, found.values()))


def match_settings(results: Sequence[Result]) -> list[Match]:
    """Match the runs whose requested settings are equal, including those in doubt."""
    matches = _matches(results, lambda run: (run.title, workload_key(run)), split_by_doubt=False)
    for title, alike in grouped(matches, lambda match: match.example.title).items():
        runs = [match.example for match in alike]
        for match in alike:
            details = ", ".join(labels.requested_differently(match.example, runs))
            match.title = title + (f" ({details})" if details else "")
    return matches


def match_workloads(results: Sequence[Result]) -> list[Match]:
    """Match the runs that differ at most in their amount of work, and keep each result's best."""

    def key(run: Run) -> Hashable:
        return workload_key(run, *_AMOUNTS, "memory_path"), run.memory_path

    def describe(run: Run) -> str:
        parts = run.title, run.requested.workload, labels.conditions(run, show_auto=True)
        return ", ".join(filter(None, parts))

    matches = _matches(results, key, split_by_doubt=True)
    for title, alike in grouped(matches, lambda match: describe(match.example)).items():
        runs = [match.example for match in alike]
        for match in alike:
            match.title = ", ".join([title, *labels.requested_differently(match.example, runs)])
    return sorted(matches, key=lambda match: match.example.op)


def fastest_and_smallest(matches: Sequence[Match]) -> list[Match]:
    """Return the fastest workload of each operation, and the one with the smallest requests."""
    found: dict[str, Match] = {}
    for group in grouped(matches, lambda match: match.example.op).values():
        top = fastest(measured for match in group for measured in match.by_result.values())
        best = next(match for match in group if top in match.by_result.values())
        smallest = min(group, key=lambda match: match.example.request_size)
        found |= {best.title: best, smallest.title: smallest}
    return list(found.values())
