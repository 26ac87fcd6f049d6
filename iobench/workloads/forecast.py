"""Estimates the space and the time that the parts of a suite will take."""

from collections.abc import Sequence

from iobench import units
from iobench.spec import sizes
from iobench.spec.names import AUTO
from iobench.workloads.auto_duration import LENGTHS_SECONDS, seconds_of
from iobench.workloads.dataset_sweep import DatasetSweep

# Untimed work takes as long as the storage makes it, so the forecast has to assume a speed.
_ASSUMED_BYTES_PER_SECOND = units.GIB
_ASSUMED_OBJECTS_PER_SECOND = 2000
_SEARCH_SECONDS = 10.0
_BETWEEN_RUNS_SECONDS = 0.5


def _timed_seconds(part: DatasetSweep) -> float:
    searches = sum(AUTO in (each.point.concurrency, each.point.gpus) for each in part.configs)
    each = (seconds_of(part.load.duration) or 0) + part.load.warmup + _BETWEEN_RUNS_SECONDS
    return part.runs * each + searches * _SEARCH_SECONDS


def _untimed_seconds(part: DatasetSweep) -> float:
    load, seconds = part.load, 0.0
    for layout in part.layouts.values():
        objects = layout.stored if part.op.reads else 0
        if not load.duration:
            objects += layout.objects * part.runs * (2 if part.op.checkpoint else 1)
        each = max(
            sizes.mean(layout.size) / _ASSUMED_BYTES_PER_SECOND, 1 / _ASSUMED_OBJECTS_PER_SECOND
        )
        seconds += objects * each / load.nodes[-1]
    return seconds


def _roughly(seconds: float) -> str:
    return units.long_time(round(seconds) if seconds < 120 else 60 * round(seconds / 60))


def forecast(parts: Sequence[DatasetSweep]) -> list[str]:
    timed, untimed = sum(map(_timed_seconds, parts)), sum(map(_untimed_seconds, parts))
    total = f"about {_roughly(timed + untimed)}"
    if lengthened := sum(part.runs for part in parts if part.load.duration == AUTO):
        most = timed + untimed + lengthened * sum(LENGTHS_SECONDS[1:])
        total = f"up to {_roughly(most)}, or {total} if every run is steady at once"
    return [
        f"Expected time: {total}. Of that, "
        f"{_roughly(untimed)} depend on the storage, and assume "
        f"{units.size(_ASSUMED_BYTES_PER_SECOND)}/s and {_ASSUMED_OBJECTS_PER_SECOND:,} objects/s "
        "for each client node.",
        f"Space: at most {units.size(max(part.stored_bytes for part in parts))} at a time. "
        "Each dataset is removed before the next is written.",
    ]
