"""Which runs of several results measured the same thing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import msgspec

from iobench.analysis import labels
from iobench.analysis.measurements import Measurement, fastest, grouped, measurements
from iobench.results.model import Result, Run

# These say how much work a run does, which is fitted to each system.
_AMOUNTS = ("objects", "duration", "auto_duration", "warmup", "working_set")
_MOST_VALUES = 3


@dataclass
class Match:
    """One workload, as each of several results measured it."""

    by_result: dict[int, Measurement]  # by index, without the results that lack it
    title: str = ""
    swept: list[str] = field(default_factory=list)  # settings that could not be ignored

    @property
    def example(self) -> Run:
        return next(iter(self.by_result.values())).example

    @property
    def amounts_differ(self) -> bool:
        runs = [measured.example for measured in self.by_result.values()]
        return len({(run.working_set, run.planned_seconds) for run in runs}) > 1

    def runs_of(self, index: int) -> list[Run]:
        return self.by_result[index].runs if index in self.by_result else []

    def ratio_to_first(self, index: int) -> float | None:
        """Return a later result's throughput over that of the first, if both can be trusted."""
        first, other = self.by_result.get(0), self.by_result[index]
        if not index or not first or first.doubt or other.doubt or not first.speed:
            return None
        return other.speed / first.speed


def _requested(run: Run) -> dict[str, Any]:
    # Not vars(), which has only the keys that a file had, in that file's order.
    return {each.name: getattr(run.requested, each.name) for each in fields(run.requested)}


def _hashable(value: object) -> Hashable:
    return frozenset(value.items()) if isinstance(value, dict) else value


def _matches(
    results: Sequence[Result],
    settings_of: Callable[[Run], dict[str, Any]],
    ignored: Collection[str],
    *,
    split_by_doubt: bool,
) -> list[Match]:
    """Match runs by their operation and `settings_of`, apart from the headers and `ignored`."""
    ignored = sorted(ignored)
    swept: dict[Hashable, set[str]] = defaultdict(set)

    def parts_of(run: Run) -> tuple[Hashable, dict[str, Hashable]]:
        settings = settings_of(run)
        del settings["headers"]
        loose = {name: _hashable(settings.pop(name)) for name in ignored}
        return (run.op, *map(_hashable, settings.values())), loose

    # Runs of one result that differ in an ignored setting are not repeats of one another.
    for result in results if ignored else ():
        first: dict[Hashable, dict[str, Hashable]] = {}
        for common, loose in (parts_of(run) for run in result.runs if run.asked_for):
            seen = first.setdefault(common, loose)
            swept[common] |= {name for name in ignored if loose[name] != seen[name]}

    def key(run: Run) -> tuple[Hashable, ...]:
        common, loose = parts_of(run)
        return common, *(loose[name] for name in ignored if name in swept[common])

    found: dict[tuple[Hashable, ...], dict[int, Measurement]] = defaultdict(dict)
    for index, result in enumerate(results):
        measured = measurements(result.runs, key, split_by_doubt=split_by_doubt)
        for workload, group in grouped(measured, lambda m: key(m.runs[0])).items():
            found[workload][index] = fastest(group) if group[1:] else group[0]
    return [Match(by, swept=sorted(swept[workload[0]])) for workload, by in found.items()]


def _without(run: Run, settings: Collection[str]) -> Run:
    blanks: dict[str, Any] = dict.fromkeys(settings)
    return replace(run, requested=replace(run.requested, **blanks))


def _details(alike: Sequence[Match], ignored: Collection[str]) -> Iterator[list[str]]:
    """Yield, for each of the matches, the settings that tell it from the others."""
    unmatched = {*ignored, "headers"}.difference(*(match.swept for match in alike))
    runs = [_without(match.example, unmatched) for match in alike]
    return (labels.requested_differently(run, runs) for run in runs)


def _unlike(match: Match, ignored: Collection[str]) -> Iterator[str]:
    """Yield text such as "concurrency 32 or 64", for each ignored setting that does differ."""
    asked = [measured.runs[0].requested for measured in match.by_result.values()]
    for name in sorted(ignored):
        stored = (msgspec.to_builtins(getattr(each, name)) for each in asked)
        values = list(dict.fromkeys(labels.requested_text(name, value) for value in stored))
        if values[1:]:
            text = "varies" if values[_MOST_VALUES:] else " or ".join(values)
            yield f"{name.replace('_', ' ')} {text}"


def _bracketed(parts: Iterable[str]) -> str:
    return f" ({text})" if (text := ", ".join(parts)) else ""


def match_settings(results: Sequence[Result], ignored: Collection[str] = ()) -> list[Match]:
    """Match the runs whose requested settings are equal, including those in doubt."""

    def settings_of(run: Run) -> dict[str, Any]:
        return {**_requested(run), "title": run.title}

    matches = _matches(results, settings_of, ignored, split_by_doubt=False)
    for title, alike in grouped(matches, lambda match: match.example.title).items():
        for match, details in zip(alike, _details(alike, ignored), strict=True):
            match.title = title + _bracketed([*details, *_unlike(match, ignored)])
    return matches


def _described(matches: Sequence[Match], ignored: Collection[str]) -> list[Match]:
    """Give each match a title that describes its whole load."""

    def describe(run: Run) -> str:
        parts = run.title, run.requested.workload, labels.conditions(run, show_auto=True)
        return ", ".join(filter(None, parts))

    for title, alike in grouped(matches, lambda match: describe(match.example)).items():
        for match, details in zip(alike, _details(alike, ignored), strict=True):
            match.title = ", ".join([title, *details]) + _bracketed(_unlike(match, ignored))
    return sorted(matches, key=lambda match: match.example.op)


def match_workloads(results: Sequence[Result], ignored: Collection[str] = ()) -> list[Match]:
    """Match the runs that differ at most in their amount of work, and keep each result's best."""

    def settings_of(run: Run) -> dict[str, Any]:
        return _requested(run) | dict.fromkeys(_AMOUNTS) | {"memory_path": run.memory_path}

    return _described(_matches(results, settings_of, ignored, split_by_doubt=True), ignored)


def match_over_time(results: Sequence[Result], ignored: Collection[str] = ()) -> list[Match]:
    """Match as `match_workloads` does, but keep every run, whichever path iobench chose for it."""

    def settings_of(run: Run) -> dict[str, Any]:
        return _requested(run) | dict.fromkeys(_AMOUNTS) | {"title": run.title}

    return _described(_matches(results, settings_of, ignored, split_by_doubt=False), ignored)


def why_not_ignored(match: Match) -> str:
    names = " and ".join(name.replace("_", " ") for name in match.swept)
    return f"it is still matched by {names}, of which one result has several values"


def fastest_and_smallest(matches: Sequence[Match]) -> list[Match]:
    """Return the fastest workload of each operation, and the one with the smallest requests."""
    found: dict[str, Match] = {}
    transfers = [match for match in matches if not match.example.is_metadata] or matches
    for group in grouped(transfers, lambda match: match.example.op).values():
        top = fastest(measured for match in group for measured in match.by_result.values())
        best = next(match for match in group if top in match.by_result.values())
        smallest = min(group, key=lambda match: match.example.request_size)
        found |= {best.title: best, smallest.title: smallest}
    return list(found.values())
