"""Whether a result meets `--require` and `--fail-on`."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from iobench import units
from iobench.analysis import inference, latency, steps
from iobench.analysis.completion import INCOMPLETE
from iobench.analysis.doubt import doubt_of, is_cached
from iobench.analysis.measurements import trusted
from iobench.analysis.training import lowest_utilization, most_fed, percent, training_groups
from iobench.results.model import Result, Run, Verdict
from iobench.spec import command_lines
from iobench.spec.names import NULL_TARGET
from iobench.spec.requirements import Requirement

_COMPARE = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_ABOUT_ERRORS = ("errors", "error_share")
# The share of the requests that each latency leaves above it.
_TAILS = {"p50": 0.5, "p90": 0.1, "p99": 0.01, "p999": 0.001, "max": 0.0}


def _measured(run: Run, metric: str) -> tuple[float, str]:
    if metric == "time":
        seconds = run.staging.whole_fill_seconds if run.staging and run.writes else run.seconds
        if run.checkpoint and run.checkpoint.longest_seconds:
            seconds = run.checkpoint.longest_seconds
        if seconds is None:
            return math.inf, "too little of the copy to tell its time"
        return seconds, units.seconds(seconds)
    if metric == "throughput":
        return run.bytes_per_second, units.throughput(run.bytes_per_second)
    if metric == "requests":
        return run.requests_per_second, f"{units.number(run.requests_per_second)} requests/s"
    if metric == "objects":
        return run.objects_per_second, f"{units.number(run.objects_per_second)} objects/s"
    if metric == "utilization":
        return lowest_utilization(run), percent(lowest_utilization(run))
    if metric == "errors":
        return run.errors, units.counted(run.errors, "error")
    if metric == "error_share":
        return run.error_share, f"{run.error_share * 100:.3g}% errors"
    latency_ns = getattr(run.latency_ns, metric)
    if run.errors and metric in _TAILS:
        latency_ns = latency.percentile_with_errors(run.latency_ns, _TAILS[metric], run.error_share)
    return latency_ns, units.duration(latency_ns)


def _hidden_by_errors(requirement: Requirement, runs: Sequence[Run]) -> str | None:
    """Say why failed requests leave a figure unknown. They count as slower than any other."""
    for run in runs:
        if run.errors and not run.requests:
            return f"every request of a {run.title} failed"
        repeats_failures = run.checkpoint or run.staging or run.coldstart
        if requirement.metric == "time" and run.errors and not repeats_failures:
            return f"{units.counted(run.errors, 'request')} failed, so not all the work was done"
        if run.error_share > _TAILS.get(requirement.metric, 1):
            share = f"{run.error_share * 100:.3g}%"
            return f"{share} of the requests failed, so {requirement.metric} is unknown"
    return None


def _judge(requirement: Requirement, runs: Sequence[Run]) -> Verdict:
    def not_met(detail: str) -> Verdict:
        return Verdict(requirement=requirement.text, met=False, detail=detail)

    if any(run.warns("blank") for run in _in_scope(requirement, runs)):
        return not_met("the data is blank, so it meets no requirement")
    if requirement.metric == "gpus":
        return _judge_gpus(requirement, runs)
    runs = _in_scope(requirement, runs)
    if requirement.metric not in _ABOUT_ERRORS:
        runs = [run for run in runs if not is_cached(run)]
    if any(run.has_no_storage for run in runs):
        return not_met(f"{NULL_TARGET} has no storage, so it meets no requirement")
    if requirement.metric == "utilization":
        runs = [run for run in runs if run.training]
        if any(map(steps.are_too_few, runs)):
            return not_met("too few steps to show a steady state, so utilisation is unknown")
    if requirement.metric not in _ABOUT_ERRORS and (cause := _hidden_by_errors(requirement, runs)):
        return not_met(cause)
    runs = [run for run in runs if run.requests or run.errors]
    values = [(*_measured(run, requirement.metric), run.title) for run in runs]
    if not values:
        return not_met("no run can show it: cached and empty runs do not count")
    on_latency = requirement.metric in ("mean", *_TAILS)
    if on_latency and (unsent := [r.unsent_requests for r in runs if r.left_a_backlog]):
        return not_met(
            f"{unsent[0]:,} requests fell due and were never sent, so latency is unknown"
        )
    worst, shown, title = min(values) if requirement.comparison.startswith(">") else max(values)
    shown += f" in a {title}" if any(other != title for *_, other in values) else ""
    shown += f", the worst of {len(values)} runs" if values[1:] else ""
    # A cold start on one node says nothing of the warm ones on many.
    if any(all(map(inference.may_be_warm, start.runs)) for start in inference.starts(runs)):
        shown += "; the storage's cache may have been warm"
    if requirement.of_restores and any(run.warns("few-contexts") for run in runs):
        fewest = min(run.kvcache.hits for run in runs if run.kvcache)
        shown += f", from as few as {units.counted(fewest, 'restore')}"
    return Verdict(
        requirement=requirement.text,
        met=_COMPARE[requirement.comparison](worst, requirement.limit),
        detail=f"measured {shown}",
    )


def _judge_gpus(requirement: Requirement, runs: Sequence[Run]) -> Verdict:
    """Judge the most GPUs that were fed, for the workload of which that is fewest."""
    groups = {title: trusted(group) for title, group in training_groups(runs).items()}
    if not groups or not all(groups.values()):
        doubt = doubt_of(*(run for run in runs if run.training))
        detail = "no run can show it" + (f": runs in doubt ({doubt}) do not count" if doubt else "")
        return Verdict(requirement=requirement.text, met=False, detail=detail)
    best = {title: most_fed(group) for title, group in groups.items()}
    gpus, title = min((fed.total_gpus if fed else 0, title) for title, fed in best.items())
    detail = (
        f"fed {units.counted(gpus, 'GPU')}" if gpus else "the GPUs starved at every count tried"
    )
    return Verdict(
        requirement=requirement.text,
        met=_COMPARE[requirement.comparison](gpus, requirement.limit),
        detail=detail + (f", for {title}" if len(groups) > 1 else ""),
    )


def _in_scope(requirement: Requirement, runs: Sequence[Run]) -> list[Run]:
    """Return the runs to judge. After `ttfb-` or `restore-`, that latency replaces their own."""
    groups = {
        "mixed": lambda run: run.mix,
        "checkpoint": lambda run: run.checkpoint,
        "metadata": lambda run: run.is_metadata,
    }
    if scope := requirement.scope.replace("suite", ""):
        runs = list(filter(groups.get(scope, lambda run: run.op == scope), runs))
    if requirement.metric == "throughput":
        runs = [run for run in runs if not run.is_metadata]
    if requirement.of_first_byte:
        return [replace(run, latency_ns=run.ttfb_ns) for run in runs if run.ttfb_ns]
    if requirement.of_restores:  # a failed request was made again, within its restore's time
        return [
            replace(run, latency_ns=run.kvcache.restore_ns, errors=0)
            for run in runs
            if run.kvcache and run.kvcache.hits
        ]
    return list(runs)


def _judge_warning(code: str, runs: Sequence[Run]) -> Verdict:
    warned = sum(run.warns(code) for run in runs)
    detail = f"raised by {warned} of {units.counted(len(runs), 'run')}"
    return Verdict(requirement=f"no {code} warning", met=not warned, detail=detail)


def judge(
    runs: Sequence[Run],
    requirements: Sequence[Requirement],
    fail_on: Sequence[str],
    needs_scope: Callable[[Run], bool] = lambda run: False,
) -> list[Verdict]:
    """Return a verdict on each requirement, then on each warning that must not be raised."""
    asked_for = [run for run in runs if run.asked_for]
    unscoped = [run for run in asked_for if not needs_scope(run)]

    def verdict(requirement: Requirement) -> Verdict:
        is_scoped = requirement.scope not in ("", "suite") or requirement.of_restores
        judged = asked_for if is_scoped else unscoped
        return _judge(requirement, judged)

    return [*map(verdict, requirements), *(_judge_warning(code, unscoped) for code in fail_on)]


def _is_later_part_of_suite(result: Result, run: Run) -> bool:
    """Return whether the first release's suite lacked this run, so that its tests never met it."""
    is_new_kind = bool(run.is_metadata or run.coldstart or run.kvcache)
    if not (run.requested.size_mix or is_new_kind):
        return False
    command, _, options = command_lines.read(result.command)
    return command == "suite" and (is_new_kind or "size" not in options)


def verdicts_on(
    result: Result, requirements: Sequence[Requirement], fail_on: Sequence[str]
) -> list[Verdict]:
    """Judge a result. One that is incomplete meets nothing, as the worst run may be missing."""
    finished = [run for run in result.runs if run.status == "ok"]
    verdicts = judge(finished, requirements, fail_on, partial(_is_later_part_of_suite, result))
    if result.complete:
        return verdicts
    so_far = f"{INCOMPLETE.lower()}; so far, "
    return [replace(each, met=False, detail=so_far + each.detail) for each in verdicts]
