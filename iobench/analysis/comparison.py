"""Whether a result is worse than its baselines. docs/compare.md describes each key."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import msgspec

from iobench import units
from iobench.analysis import differences, noise
from iobench.analysis.completion import why_incomplete
from iobench.analysis.doubt import ABOUT_COMPLETION, ABOUT_REGRESSION, doubt_of
from iobench.analysis.figures import warning_counts
from iobench.analysis.matching import Match, match_settings, why_not_ignored
from iobench.results.model import Result, Run
from iobench.spec.ops import op_named

Metric = Literal["throughput", "p99", "cpu"]
ChangeVerdict = Literal["regression", "cannot tell", "slightly worse", "within noise", "better"]
ComparisonOutcome = Literal["pass", "fail", "cannot tell"]
Unit = Literal["byte", "request", "object"]
THRESHOLDS: Mapping[Metric, float] = {"throughput": 0.05, "p99": 0.20, "cpu": 0.10}


@dataclass(frozen=True, kw_only=True)
class Change:
    """How one figure changed. `change` and `interval` are fractions of `old`."""

    old: float
    new: float
    change: float
    interval: tuple[float, float] | None  # None: nothing was measured twice
    past_threshold: bool  # the measured loss exceeds the threshold, whatever the noise
    verdict: ChangeVerdict


@dataclass(frozen=True, kw_only=True)
class ComparedSetting:
    title: str
    op: str
    requested: dict[str, Any]
    unit: Unit  # of throughput and CPU cost
    old_runs: int
    new_runs: int
    changes: dict[Metric, Change] = field(default_factory=dict)


@dataclass(frozen=True)
class Exclusion:
    """Why some runs were not compared."""

    title: str
    text: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """How a result stands against its baselines. It has the keys of `iobench compare --json`."""

    outcome: ComparisonOutcome
    baselines: int
    confidence: float
    thresholds: dict[Metric, float]
    settings: list[ComparedSetting]
    failures: list[Exclusion]  # runs of the new result that failed or are missing
    left_out: list[Exclusion]
    old_warnings: list[str]
    new_warnings: list[str]
    differences: list[differences.Difference]
    new_is_complete: bool = True
    incomplete_baselines: int = 0

    @property
    def hidden_losses(self) -> list[float]:
        """The losses of throughput past the threshold that noise could hide."""
        changes = filter(None, (setting.changes.get("throughput") for setting in self.settings))
        worst = [-c.interval[0] for c in changes if c.interval and not c.past_threshold]
        return [loss for loss in worst if loss > self.thresholds["throughput"]]

    def __repr__(self) -> str:
        from iobench.reporting.comparison import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from iobench.reporting.comparison import for_notebook

        return for_notebook(self)


def doubt_about_change(run: Run) -> str | None:
    return doubt_of(run, about=ABOUT_REGRESSION)


def unit_of(run: Run) -> Unit:
    """Empty objects have no bytes, and a request for metadata may cover many objects."""
    return "object" if run.is_metadata else "byte" if run.bytes else "request"


def figure_of(run: Run, metric: Metric) -> float | None:
    if metric == "throughput":
        return run.speed or run.requests_per_second
    if metric == "cpu":
        return units.per(run.cpu_seconds, getattr(run, f"{unit_of(run)}s"))
    if run.kvcache:  # for which whole contexts matter, and not single requests
        return run.kvcache.restore_ns.p99 or run.kvcache.store_ns.p99
    return None if run.left_a_backlog else run.latency_ns.p99


def samples_of(trusted: Sequence[Sequence[Run]], metric: Metric) -> noise.Samples | None:
    figures = ([figure_of(run, metric) for run in runs] for runs in trusted)
    *old, new = ([math.log(x) for x in each if x and 0 < x < math.inf] for each in figures)
    return noise.Samples(list(filter(None, old)), new) if new and any(old) else None


def judge(samples: noise.Samples, margin: float | None, metric: Metric, threshold: float) -> Change:
    shift = samples.new_mean - samples.old_mean
    change = _fraction(shift)
    loss = -change if metric == "throughput" else change
    past_threshold = round(loss, 9) > threshold
    verdict: ChangeVerdict
    if margin is None or abs(shift) <= margin:
        verdict = "cannot tell" if past_threshold or margin is None else "within noise"
    else:
        verdict = "regression" if past_threshold else "slightly worse" if loss > 0 else "better"
    return Change(
        old=math.exp(samples.old_mean),
        new=math.exp(samples.new_mean),
        change=change,
        interval=None if margin is None else (_fraction(shift - margin), _fraction(shift + margin)),
        past_threshold=past_threshold,
        verdict=verdict,
    )


def _fraction(shift: float) -> float:
    return math.expm1(min(shift, 100))  # two wild repeats can put a bound past any float


def judge_all(
    samples: Mapping[Metric, Mapping[int, noise.Samples]], thresholds: Mapping[Metric, float]
) -> Iterator[tuple[int, Metric, Change]]:
    """Judge every figure of every setting together. An int is a setting's index."""
    intervals = sum(map(len, samples.values()))
    for metric, of_settings in samples.items():
        margins = noise.margins(list(of_settings.values()), intervals)
        for (number, each), margin in zip(of_settings.items(), margins, strict=True):
            yield number, metric, judge(each, margin, metric, thresholds[metric])


def outcome_of(changes: Sequence[Change]) -> ComparisonOutcome:
    if any(change.verdict == "regression" for change in changes):
        return "fail"
    return "cannot tell" if not changes or any(c.past_threshold for c in changes) else "pass"


def _more_errors(old: Sequence[Run], new: Sequence[Run]) -> str | None:
    """Say so if the share of requests that failed within --max-errors has clearly doubled."""

    def counts(runs: Sequence[Run]) -> tuple[int, int]:
        ended = [run for run in runs if not doubt_of(run, about=ABOUT_COMPLETION)]
        return sum(run.errors for run in ended), sum(run.errors + run.requests for run in ended)

    (old_errors, old_requests), (errors, requests) = counts(old), counts(new)
    doubled = 2 * units.per(old_errors, old_requests) * requests
    if not old_requests or errors <= doubled + 3 * math.sqrt(doubled):  # by chance, as Poisson's
        return None
    return (
        f"{errors:,} of {requests:,} requests failed, and {old_errors:,} of {old_requests:,} before"
    )


def _failures(settings: Sequence[Match], new: Result, index: int) -> Iterator[Exclusion]:
    """Yield the failed and missing runs of the new result, which has this index in `settings`."""
    runs = [(f"{op_named(r.op).title} ({r.phase})", r) for r in new.runs if not r.asked_for]
    runs += [(setting.title, run) for setting in settings for run in setting.runs_of(index)]
    for title, run in runs:
        if doubt_of(run, about=ABOUT_COMPLETION):
            cause = f": {run.failures[0].message}" if run.failures else ""
            yield Exclusion(title, f"{run.status}{cause}")
    if not new.complete:
        yield Exclusion("The new result", f"it is incomplete, since {why_incomplete(new)}")
    for setting in settings:
        if index not in setting.by_result:
            yield Exclusion(setting.title, "missing from the new result")
        old_runs = [run for earlier in range(index) for run in setting.runs_of(earlier)]
        if more := _more_errors(old_runs, setting.runs_of(index)):
            yield Exclusion(setting.title, more)


def _left_out(old: Sequence[Run], new: Sequence[Run]) -> Iterator[str]:
    if not old:
        yield "no baseline has this setting"
    for side, runs in ("old", old), ("new", new):
        for doubt, count in Counter(filter(None, map(doubt_about_change, runs))).items():
            yield units.counted(count, f"{doubt} {side} run")
        if behind := sum(run.left_a_backlog and not doubt_about_change(run) for run in runs):
            yield f"the latency of {units.counted(behind, f'{side} run')} that fell behind --rate"


def _lacks_baseline_runs(old: Sequence[Result], settings: Sequence[Match]) -> bool:
    """Return whether a loss could lie in what the incomplete baselines have not measured."""

    def predates_resuming(result: Result) -> bool:  # its failed runs were always just left out
        return not result.resume_state and bool(doubt_of(*result.runs, about=ABOUT_COMPLETION))

    unfinished = sum(not each.complete and not predates_resuming(each) for each in old)
    only_new = any(set(setting.by_result) == {len(old)} for setting in settings)
    return unfinished == len(old) or (unfinished > 0 and only_new)


def compare(
    old: Sequence[Result],
    new: Result,
    thresholds: Mapping[Metric, float] = THRESHOLDS,
    ignored: Collection[str] = (),
) -> Comparison:
    settings = match_settings([*old, new], ignored)
    samples: dict[Metric, dict[int, noise.Samples]] = {metric: {} for metric in THRESHOLDS}
    compared: list[ComparedSetting] = []
    unlike = differences.between_systems(old, new)
    left_out: list[Exclusion] = []
    old_runs: list[Run] = []
    new_runs: list[Run] = []
    for setting in settings:
        by_result = [setting.runs_of(index) for index in range(len(old) + 1)]
        reasons = _left_out(list(chain(*by_result[:-1])), by_result[-1])
        left_out += [Exclusion(setting.title, reason) for reason in reasons]
        if setting.swept and not (any(by_result[:-1]) and by_result[-1]):
            left_out.append(Exclusion(setting.title, why_not_ignored(setting)))
        trusted = [[run for run in runs if not doubt_about_change(run)] for runs in by_result]
        before, after = list(chain(*trusted[:-1])), trusted[-1]
        if not before or not after:
            continue
        for metric in samples:
            if found := samples_of(trusted, metric):
                samples[metric][len(compared)] = found
        compared.append(
            ComparedSetting(
                title=setting.title,
                op=setting.example.op,
                requested=msgspec.to_builtins(setting.example.requested),
                unit=unit_of(after[0]),
                old_runs=len(before),
                new_runs=len(after),
            )
        )
        unlike += differences.between_runs(setting.title, before, after)
        old_runs += before
        new_runs += after
    for number, metric, change in judge_all(samples, thresholds):
        compared[number].changes[metric] = change
    failures = list(dict.fromkeys(_failures(settings, new, len(old))))
    changes = [change for each in compared for change in each.changes.values()]
    outcome = "fail" if failures else outcome_of(changes)
    if outcome == "pass" and _lacks_baseline_runs(old, settings):
        outcome = "cannot tell"
    return Comparison(
        outcome=outcome,
        new_is_complete=new.complete,
        incomplete_baselines=sum(not baseline.complete for baseline in old),
        baselines=len(old),
        confidence=noise.CONFIDENCE,
        thresholds=dict(thresholds),
        settings=compared,
        failures=failures,
        left_out=left_out,
        old_warnings=sorted(warning_counts(old_runs)),
        new_warnings=sorted(warning_counts(new_runs)),
        differences=unlike,
    )
