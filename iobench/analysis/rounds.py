"""A result as pytest-benchmark wants it: a time for each round, which grows when storage slows."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobench import units
from iobench.analysis.completion import INCOMPLETE, why_incomplete
from iobench.analysis.doubt import is_cached
from iobench.analysis.inference import Restores
from iobench.analysis.matching import match_settings
from iobench.analysis.measurements import Measurement, grouped
from iobench.errors import IobenchError
from iobench.results.model import Result, Run


@dataclass(frozen=True)
class Rounds:
    seconds: list[float]
    extra_info: dict[str, object]


def _time(runs: Sequence[Run]) -> tuple[str, float]:
    """Return the name and value of a round's time, choosing one that the options do not fix."""
    asked, requests = runs[0].requested, sum(run.requests for run in runs)
    if (cache := runs[0].kvcache) and cache.restore_ns.p50:
        return "median restore", cache.restore_ns.p50 / 1e9
    if asked.rate and not runs[0].coldstart:
        waited_ns = sum((run.latency_ns.mean or 0) * run.requests for run in runs)
        return "mean latency", waited_ns / requests / 1e9
    # The runs of a mix took the same seconds.
    seconds = runs[0].seconds if runs[0].mix else sum(run.seconds for run in runs)
    if not runs[0].planned_seconds:
        return "seconds", seconds
    if all(run.is_metadata for run in runs):  # a sum, or the fastest would hide the others
        return "seconds per object", sum(units.per(run.seconds, run.objects) for run in runs)
    if moved := sum(run.bytes for run in runs):
        return "seconds per GiB", seconds / moved * units.GIB
    return "seconds per request", seconds / requests


def _restore_figures(restores: Restores) -> dict[str, float | None]:
    slow = restores.seconds_to("restore", "p99")
    return {"restore_p99_ms": slow and 1e3 * slow, "tokens_per_second": restores.tokens_per_second}


def _figures(measured: Measurement) -> dict[str, float | None]:
    busy = measured.median(lambda run: run.gpu_utilization)
    restores = Restores(measured.runs, measured.numbers) if measured.example.kvcache else None
    return {
        **(_restore_figures(restores) if restores else {}),
        **({} if busy is None else {"gpu_utilization": busy}),
        "gib_per_second": measured.bytes_per_second / units.GIB,
        **({"objects_per_second": measured.speed} if measured.example.is_metadata else {}),
        "requests_per_second": measured.requests_per_second,
        "cpu_seconds_per_gib": measured.cpu_seconds_per_gib,
        "p99_ms": measured.median(lambda run: (run.latency_ns.p99 or 0) / 1e6 or None),
    }


def rounds_of(result: Result, *, timed: bool) -> Rounds:
    """Return a round for each repeat, over all its operations. `timed` leaves out cached ones."""
    settings = match_settings([result])
    if len(settings) > len({setting.example.op for setting in settings}):
        raise IobenchError(
            "one time cannot stand for several combinations of settings",
            "Give each option one value, and vary it with pytest.mark.parametrize.",
        )
    measured = [run for setting in settings for run in setting.runs_of(0)]
    if not measured or not all(run.requests for run in measured):
        raise IobenchError("nothing was measured", "Leave out dry_run, or raise duration.")
    if not result.complete:
        raise IobenchError(
            f"{INCOMPLETE.lower()}: {why_incomplete(result)}", "Finish it with resume=True."
        )
    if timed and (blank := [w for run in measured for w in run.warnings if w.code == "blank"]):
        raise IobenchError(f"the data is blank: {blank[0].message}", blank[0].remedy)
    cached = {run.repeat: run for run in measured if timed and is_cached(run)}
    counted = [run for run in measured if run.repeat not in cached]
    if not counted:
        warning = next(w for run in cached.values() for w in run.warnings if w.code == "cached")
        raise IobenchError(f"every round was cached: {warning.message}", warning.remedy)

    times = list(map(_time, grouped(counted, lambda run: run.repeat).values()))
    extra_info: dict[str, object] = {"time": times[0][0]}
    for setting in settings:
        each = setting.by_result[0].only(lambda run: run.repeat not in cached)
        prefix = f"{each.example.op}_" if settings[1:] else ""
        extra_info |= {prefix + name: value for name, value in _figures(each).items()}
    if counted[0].has_no_storage:
        extra_info["storage"] = "none"
    extra_info["warnings"] = {w.code: w.message for run in measured for w in run.warnings}
    return Rounds([seconds for _, seconds in times], extra_info)
