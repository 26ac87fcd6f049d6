"""How the figures of one system moved over many results, and what else changed when they did."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from iobench.analysis import comparison, differences
from iobench.analysis.best import has_small_requests
from iobench.analysis.comparison import Metric, Unit
from iobench.analysis.differences import Difference
from iobench.analysis.levels import Levels, Shift, levels_of
from iobench.analysis.matching import Match, match_over_time
from iobench.analysis.measurements import grouped
from iobench.results.model import Result, Run

# Smaller changes are not marked. These are about half of what `compare` allows.
LEAST_CHANGES: dict[Metric, float] = {"throughput": 0.03, "p99": 0.10, "cpu": 0.05}


@dataclass(frozen=True)
class Point:
    """A figure in one result: the median of its trusted repeats, and their range."""

    index: int  # of the result
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Series:
    match: Match
    metric: Metric
    unit: Unit
    points: list[Point]
    levels: Levels

    def is_worse(self, shift: Shift) -> bool:
        return (shift.size < 0) == (self.metric == "throughput")

    def span(self, places: range) -> tuple[int, int]:
        """Return the indexes of the results at the two ends of some of its points."""
        return self.points[places[0]].index, self.points[places[-1]].index


@dataclass(frozen=True)
class LevelChange:
    """The steps that several figures took at one time. Each int is the index of a result."""

    first: int  # the first result at the new level, as far as can be told
    possible: tuple[int, int]  # the earliest and the latest that can be the first
    steps: list[tuple[Series, Shift]]
    coinciding: list[tuple[int, Difference]]  # what else changed, and in which result


@dataclass(frozen=True)
class Trend:
    series: list[Series]
    changes: list[LevelChange]
    left_out: Counter[str]  # the runs in doubt, by their doubt
    matches: list[Match]

    @property
    def replaced(self) -> list[tuple[Match, Match]]:
        """Each workload that ended, with the first of its operation that began only afterwards."""
        found = []
        for same in grouped(self.matches, lambda match: match.example.title).values():
            by_start = sorted(same, key=lambda match: min(match.by_result))
            for old in by_start:
                end = max(old.by_result)
                found += [(old, new) for new in by_start if min(new.by_result) > end][:1]
        return found


def _points(runs: dict[int, list[Run]], metric: Metric, unit: Unit) -> Iterator[Point]:
    by_requests = metric == "throughput" and unit == "request"
    for index, repeats in runs.items():
        figures = (
            run.requests_per_second if by_requests else comparison.figure_of(run, metric)
            for run in repeats
        )
        if values := [value for value in figures if value and 0 < value < math.inf]:
            yield Point(index, statistics.median(values), min(values), max(values))


def _series(match: Match, trusted: dict[int, list[Run]], searched: int) -> Iterator[Series]:
    example = next((runs[0] for runs in trusted.values() if runs), match.example)
    for metric, least in LEAST_CHANGES.items():
        unit = comparison.unit_of(example)
        if metric == "throughput" and unit == "byte" and has_small_requests(example):
            unit = "request"
        if points := list(_points(trusted, metric, unit)):
            logarithms = [math.log(point.value) for point in points]
            levels = levels_of(logarithms, math.log1p(least), searched)
            yield Series(match, metric, unit, points, levels)


def _between(
    results: Sequence[Result], matches: Sequence[Match], old: int, new: int
) -> list[Difference]:
    found = differences.between_systems([results[old]], results[new])
    for match in matches:
        if (before := match.runs_of(old)) and (after := match.runs_of(new)):
            found += differences.between_runs(match.title if matches[1:] else "", before, after)
    return found


def _coinciding(
    results: Sequence[Result], steps: Sequence[tuple[Series, Shift]]
) -> list[tuple[int, Difference]]:
    """Return what differs from just before the first of the steps to just after it."""
    series, step = steps[0]
    matches = list({id(each.match): each.match for each, _ in steps}.values())
    near = [p.index for p in series.points[step.possible_starts[0] - 1 : step.possible_starts.stop]]
    changed_in = {
        difference.item: new
        for old, new in pairwise(near)
        for difference in _between(results, matches, old, new)
    }
    found = differences.condensed(_between(results, matches, near[0], near[-1]))
    return [(changed_in.get(item, near[-1]), each) for item, each in found.items()]


def _level_changes(results: Sequence[Result], series: Sequence[Series]) -> list[LevelChange]:
    """Group the steps that can have happened at once, around those whose date is surest."""

    def after_and_by(pair: tuple[Series, Shift]) -> tuple[int, int]:
        starts = pair[1].possible_starts
        return pair[0].span(range(starts.start - 1, starts.stop))

    steps = [(each, step) for each in series for step in each.levels.steps]
    groups: dict[tuple[int, int], list[tuple[Series, Shift]]] = {}
    for pair in sorted(steps, key=lambda pair: len(pair[1].possible_starts)):
        after, by = after_and_by(pair)
        overlapping = (key for key in groups if max(after, key[0]) < min(by, key[1]))
        groups.setdefault(next(overlapping, (after, by)), []).append(pair)
    order = {id(each): number for number, each in enumerate(series)}
    changes = []
    for group in groups.values():
        leading, step = group[0]
        changes.append(
            LevelChange(
                first=leading.points[step.after.start].index,
                possible=leading.span(step.possible_starts),
                steps=sorted(group, key=lambda pair: order[id(pair[0])]),
                coinciding=_coinciding(results, group),
            )
        )
    return sorted(changes, key=lambda change: change.first)


def trend_of(results: Sequence[Result], ignored: Collection[str] = ()) -> Trend:
    """Follow every figure through `results`, which are in the order of their dates."""
    matches = match_over_time(results, ignored)
    series: list[Series] = []
    left_out: Counter[str] = Counter()
    for match in matches:
        trusted: dict[int, list[Run]] = {index: [] for index in match.by_result}
        for index, measured in match.by_result.items():
            for run in measured.runs:
                if doubt := comparison.doubt_about_change(run):
                    left_out[doubt] += 1
                else:
                    trusted[index].append(run)
        series += _series(match, trusted, len(matches) * len(LEAST_CHANGES))
    return Trend(series, _level_changes(results, series), left_out, matches)
