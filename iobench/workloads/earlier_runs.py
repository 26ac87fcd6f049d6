"""Which of the runs that a workload plans are already in the result that is being resumed."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from iobench.analysis.measurements import grouped
from iobench.node.config import RunConfig
from iobench.results.model import Run
from iobench.targets.backend import ObjectStats


def setting_id(config: RunConfig, stats: ObjectStats) -> str:
    """Return a name that tells this setting, on this data, from all others of the same command."""
    workload = config.job and config.job.asked.workload
    point = replace(config.point, compared=frozenset())  # a set is written in no fixed order
    data = stats.objects, stats.largest_bytes, round(stats.mean_bytes)
    described = config.op.name, config.tier, workload and workload.name, point, data
    return hashlib.sha256(repr(described).encode()).hexdigest()[:12]


class EarlierRuns:
    """A measurement is one repeat of one setting. Its runs are kept only if all of them ended well.

    A restore or a read-back needs the objects of the run before it, and a mix's two are one load.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._by_measurement = grouped(runs, lambda run: (run.setting_id, run.repeat))
        self._planned: set[tuple[str | None, int]] = set()
        self._kept: set[tuple[str | None, int]] = set()

    def claim(self, config: RunConfig, runs: int = 1, *, again: bool = False) -> list[Run]:
        """Return the `runs` runs of a planned measurement, or none if it has to be made."""
        self._planned.add(key := (config.setting_id, config.repeat))
        found = self._by_measurement.get(key, [])
        if again or len(found) != runs or any(run.status != "ok" for run in found):
            return []
        self._kept.add(key)
        return found

    @property
    def made(self) -> Sequence[Run]:
        """Every run, for even one that is not kept may have filled a cache."""
        return self._runs

    @property
    def kept(self) -> list[Run]:
        return [
            run
            for run in self._runs
            if (run.setting_id, run.repeat) in self._kept
            or (run.phase == "dataset" and run.status == "ok")
        ]

    @property
    def unplanned(self) -> list[Run]:
        """The finished runs that the command would no longer make."""
        finished = (run for run in self._runs if run.asked_for and run.status == "ok")
        return [run for run in finished if (run.setting_id, run.repeat) not in self._planned]

    @property
    def counts(self) -> tuple[int, int]:
        """How many measurements are finished, and how many are planned."""
        return len(self._kept), len(self._planned)
