"""A result as pytest-benchmark wants it: a time for each round, which grows when storage slows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from iobench import units
from iobench.analysis.settings import match
from iobench.errors import IobenchError
from iobench.results.model import Result, Run


@dataclass(frozen=True)
class Rounds:
    seconds: list[float]
    extra_info: dict[str, object]


def _time(runs: Sequence[Run]) -> tuple[str, float]:
    """A rate fixes the throughput and a duration the seconds, so a slowdown shows elsewhere."""
    asked, requests = runs[0].requested, sum(run.requests for run in runs)
    if asked.rate:
        waited_ns = sum((run.latency_ns.mean or 0) * run.requests for run in runs)
        return "mean latency", waited_ns / requests / 1e9
    # The runs of a mix took the same seconds.
    seconds = runs[0].seconds if asked.reads else sum(run.seconds for run in runs)
    if not asked.duration:
        return "seconds", seconds
    if moved := sum(run.bytes for run in runs):
        return "seconds per GiB", seconds / moved * units.GIB
    return "seconds per request", seconds / requests


def _figures(runs: Sequence[Run]) -> dict[str, float | None]:
    costs = [run.cpu_seconds / run.bytes * units.GIB for run in runs if run.bytes]
    tails = [run.latency_ns.p99 / 1e6 for run in runs if run.latency_ns.p99]
    busy = [run.gpu_utilization for run in runs if run.gpu_utilization is not None]
    return {
        **({"gpu_utilization": median(busy)} if busy else {}),
        "gib_per_second": median(run.bytes_per_second for run in runs) / units.GIB,
        "requests_per_second": median(run.requests_per_second for run in runs),
        "cpu_seconds_per_gib": median(costs) if costs else None,
        "p99_ms": median(tails) if tails else None,
    }


def rounds_of(result: Result, *, timed: bool) -> Rounds:
    """A round is a repeat: all its operations. Unless `timed`, a cached one will do."""
    settings = match([result])
    if len(settings) > len({setting.op for setting in settings}):
        raise IobenchError(
            "one time cannot stand for several combinations of settings",
            "Give each option one value, and vary it with pytest.mark.parametrize.",
        )
    measured = [run for setting in settings for run in setting.runs[0]]
    if not measured or not all(run.requests for run in measured):
        raise IobenchError("nothing was measured", "Leave out dry_run, or raise duration.")
    cached = {run.repeat: run for run in measured if timed and run.warns("cached")}
    counted = [run for run in measured if run.repeat not in cached]
    if not counted:
        warning = next(w for run in cached.values() for w in run.warnings if w.code == "cached")
        raise IobenchError(f"every round was cached: {warning.message}", warning.remedy)

    repeats = defaultdict(list)
    for run in counted:
        repeats[run.repeat].append(run)
    times = list(map(_time, repeats.values()))
    extra_info: dict[str, object] = {"time": times[0][0]}
    for setting in settings:
        prefix = f"{setting.op}_" if settings[1:] else ""
        figures = _figures([run for run in counted if run.op == setting.op])
        extra_info |= {prefix + name: value for name, value in figures.items()}
    if counted[0].has_no_storage:
        extra_info["storage"] = "none"
    extra_info["warnings"] = {w.code: w.message for run in measured for w in run.warnings}
    return Rounds([seconds for _, seconds in times], extra_info)
