"""The space and the time that a series of workloads will take."""

from collections.abc import Sequence

from iobench import units
from iobench.spec.names import AUTO
from iobench.workloads.generated import OnDataset

# Untimed work takes as long as the storage makes it, so the forecast has to assume a speed.
_ASSUMED_BYTES_PER_SECOND = units.GIB
_ASSUMED_OBJECTS_PER_SECOND = 2000
_SEARCH_SECONDS = 4.0
_BETWEEN_RUNS_SECONDS = 0.5


def _timed_seconds(part: OnDataset) -> float:
    spec = part.spec
    searches = sum(AUTO in (step.point.concurrency, step.point.gpus) for step in part.steps)
    each = (spec.duration or 0) + spec.warmup + _BETWEEN_RUNS_SECONDS
    return part.runs * each + searches * _SEARCH_SECONDS


def _untimed_seconds(part: OnDataset) -> float:
    spec, seconds = part.spec, 0.0
    for layout in part.layouts.values():
        objects = layout.stored if spec.op not in ("put", "checkpoint") else 0
        if not spec.duration:
            objects += layout.objects * part.runs * (2 if spec.op == "checkpoint" else 1)
        each = max(layout.size / _ASSUMED_BYTES_PER_SECOND, 1 / _ASSUMED_OBJECTS_PER_SECOND)
        seconds += objects * each / spec.nodes[-1]
    return seconds


def _roughly(seconds: float) -> str:
    return units.long_time(round(seconds) if seconds < 120 else 60 * round(seconds / 60))


def forecast(parts: Sequence[OnDataset]) -> list[str]:
    timed, untimed = sum(map(_timed_seconds, parts)), sum(map(_untimed_seconds, parts))
    return [
        f"Expected time: about {_roughly(timed + untimed)}. Of that, "
        f"{_roughly(untimed)} depend on the storage, and assume "
        f"{units.size(_ASSUMED_BYTES_PER_SECOND)}/s and {_ASSUMED_OBJECTS_PER_SECOND:,} objects/s "
        "for each client node.",
        f"Space: at most {units.size(max(part.stored_bytes for part in parts))} at a time. "
        "Each dataset is removed before the next is written.",
    ]
