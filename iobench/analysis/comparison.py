"""Whether a result is worse than its baselines. docs/compare.md describes each key."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from iobench import units
from iobench.analysis import differences, noise
from iobench.analysis.settings import Setting, match
from iobench.results.model import Result, Run

Metric = Literal["throughput", "p99", "cpu"]
Verdict = Literal["regression", "cannot tell", "slightly worse", "within noise", "better"]
Outcome = Literal["pass", "fail", "cannot tell"]
THRESHOLDS: Mapping[Metric, float] = {"throughput": 0.05, "p99": 0.20, "cpu": 0.10}


@dataclass(frozen=True, kw_only=True)
class Change:
    """Of one figure. `change` and `interval` are fractions of `old`."""

    old: float
    new: float
    change: float
    interval: tuple[float, float] | None  # None: nothing was measured twice
    past_threshold: bool  # a loss, as measured
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Compared:
    title: str
    op: str
    requested: dict[str, Any]
    unit: Literal["byte", "request"]  # of throughput and CPU cost; empty objects have no bytes
    old_runs: int
    new_runs: int
    changes: dict[Metric, Change] = field(default_factory=dict)


@dataclass(frozen=True)
class Remark:
    title: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Comparison:
    outcome: Outcome
    baselines: int
    confidence: float
    thresholds: dict[Metric, float]
    settings: list[Compared]
    failures: list[Remark]  # runs of the new result that failed or are missing
    left_out: list[Remark]
    old_warnings: list[str]
    new_warnings: list[str]
    differences: list[differences.Difference]


def _flaw(run: Run) -> str | None:
    if run.status != "ok":
        return run.status
    if run.warns("cached"):
        return "cached"
    return None if run.requests else "empty"


def _sound(setting: Setting) -> list[list[Run]]:
    return [[run for run in runs if not _flaw(run)] for runs in setting.runs]


def _figure(run: Run, metric: Metric) -> float | None:
    if metric == "throughput":
        return run.bytes_per_second if run.bytes else run.requests_per_second
    if metric == "cpu":
        return run.cpu_seconds / (run.bytes or run.requests)
    return None if run.left_a_backlog else run.latency_ns.p99


def _samples(sound: Sequence[Sequence[Run]], metric: Metric) -> noise.Samples | None:
    figures = ([_figure(run, metric) for run in runs] for runs in sound)
    *old, new = ([math.log(x) for x in each if x and 0 < x < math.inf] for each in figures)
    return noise.Samples(list(filter(None, old)), new) if new and any(old) else None


def judge(samples: noise.Samples, margin: float | None, metric: Metric, threshold: float) -> Change:
    shift = samples.new_mean - samples.old_mean
    change = _fraction(shift)
    loss = -change if metric == "throughput" else change
    past_threshold = round(loss, 9) > threshold
    verdict: Verdict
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
    """Takes and gives each figure by the number of its setting."""
    intervals = sum(map(len, samples.values()))
    for metric, of_settings in samples.items():
        margins = noise.margins(list(of_settings.values()), intervals)
        for (number, each), margin in zip(of_settings.items(), margins, strict=True):
            yield number, metric, judge(each, margin, metric, thresholds[metric])


def outcome_of(changes: Sequence[Change]) -> Outcome:
    if any(change.verdict == "regression" for change in changes):
        return "fail"
    return "cannot tell" if not changes or any(c.past_threshold for c in changes) else "pass"


def _failures(settings: Sequence[Setting], new: Result) -> Iterator[Remark]:
    serving = [(f"{run.op.upper()} ({run.phase})", run) for run in new.runs if not run.asked_for]
    measured = [(setting.title, run) for setting in settings for run in setting.runs[-1]]
    for title, run in filter(lambda pair: pair[1].status != "ok", serving + measured):
        cause = f": {run.failures[0].message}" if run.failures else ""
        yield Remark(title, f"{run.status}{cause}")
    for setting in settings:
        if not setting.runs[-1]:
            yield Remark(setting.title, "missing from the new result")


def _left_out(setting: Setting) -> Iterator[str]:
    old, new = [run for runs in setting.runs[:-1] for run in runs], setting.runs[-1]
    if not old:
        yield "no baseline has this setting"
    for side, runs in ("old", old), ("new", new):
        flaws = [_flaw(run) for run in runs]
        for flaw in filter(None, dict.fromkeys(flaws)):
            yield units.counted(flaws.count(flaw), f"{flaw} {side} run")
        if behind := sum(run.left_a_backlog and not _flaw(run) for run in runs):
            yield f"the latency of {units.counted(behind, f'{side} run')} that fell behind --rate"


def _warnings(runs: Sequence[Run]) -> list[str]:
    return sorted({warning.code for run in runs for warning in run.warnings})


def compare(
    old: Sequence[Result], new: Result, thresholds: Mapping[Metric, float] = THRESHOLDS
) -> Comparison:
    settings = match([*old, new])
    samples: dict[Metric, dict[int, noise.Samples]] = {metric: {} for metric in THRESHOLDS}
    compared: list[Compared] = []
    unlike = differences.between_systems(old, new)
    old_runs: list[Run] = []
    new_runs: list[Run] = []
    for setting in settings:
        sound = _sound(setting)
        before, after = [run for runs in sound[:-1] for run in runs], sound[-1]
        if not before or not after:
            continue
        for metric in samples:
            if found := _samples(sound, metric):
                samples[metric][len(compared)] = found
        compared.append(
            Compared(
                title=setting.title,
                op=setting.op,
                requested=setting.requested,
                unit="byte" if after[0].bytes else "request",
                old_runs=len(before),
                new_runs=len(after),
            )
        )
        unlike += differences.between_runs(setting.title, before, after)
        old_runs += before
        new_runs += after
    for number, metric, change in judge_all(samples, thresholds):
        compared[number].changes[metric] = change
    failures = list(dict.fromkeys(_failures(settings, new)))
    changes = [change for each in compared for change in each.changes.values()]
    return Comparison(
        outcome="fail" if failures else outcome_of(changes),
        baselines=len(old),
        confidence=noise.CONFIDENCE,
        thresholds=dict(thresholds),
        settings=compared,
        failures=failures,
        left_out=[Remark(each.title, text) for each in settings for text in _left_out(each)],
        old_warnings=_warnings(old_runs),
        new_warnings=_warnings(new_runs),
        differences=unlike,
    )
