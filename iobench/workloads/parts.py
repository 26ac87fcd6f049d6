"""Runs the parts of a suite, so that one that fails does not stop the others."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import remove_abandoned
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.listener import SuiteProgress
from iobench.results.model import Run
from iobench.results.resuming import FailedPart
from iobench.spec import sizes
from iobench.workloads.dataset_sweep import DatasetSweep
from iobench.workloads.forecast import forecast_of


def _name(part: DatasetSweep) -> str:
    config = part.configs[0]
    if part.op.checkpoint:
        return "checkpoint"
    if config.weights or config.kv_cache:
        return part.op.name
    if config.job and (workload := config.job.asked.workload):
        return f"{part.op.name} {workload.name}"
    return f"{part.op.name} {sizes.label(config.point.size or 0)}"


def _remove_what_is_left(cluster: Cluster) -> None:
    """Try again to remove the datasets of failed parts, since the storage may have come back."""
    try:
        remove_abandoned(cluster, cluster.state.datasets, mention_others=False)
    except IobenchError as error:  # a part that left data behind has already said so
        if error.is_failure:
            raise


def _with_progress(
    cluster: Cluster, parts: Sequence[DatasetSweep], runner: Runner
) -> Iterator[DatasetSweep]:
    """Yield each part. The listener hears of the time left as it begins, and after each run."""
    forecast = forecast_of(parts)

    def report(number: int, run: Run | None = None) -> None:
        if run:
            forecast.run_ended(run)
        name = _name(parts[number - 1])
        cluster.listener.handle(SuiteProgress(number, len(parts), name, forecast.seconds_left()))

    for number, part in enumerate(parts, start=1):
        start, runner.after_run = time.monotonic(), partial(report, number)
        report(number)
        yield part
        forecast.part_ended(time.monotonic() - start)


def run_parts(cluster: Cluster, parts: Sequence[DatasetSweep], runner: Runner) -> None:
    """Run every part, and then raise if any failed. Ctrl-C and a lost node stop it at once."""
    failed: list[FailedPart] = []
    for part in _with_progress(cluster, parts, runner):
        try:
            if failed:
                cluster.raise_if_stopped()
                _remove_what_is_left(cluster)
                part.require_room()
            part.run(runner)
        except IobenchError as error:
            if error.is_failure:
                raise
            failed.append(FailedPart(part=_name(part), message=error.cause, remedy=error.remedy))
            cluster.listener.part_failed(failed[-1])
            cluster.listener.noted(f"{failed[-1].part} failed: {error.cause}")
    if failed:
        _remove_what_is_left(cluster)
        first, others = failed[0], ", ".join(each.part for each in failed[1:])
        also = f" (also failed: {others})" if others else ""
        remedies = (line.strip() for each in failed for line in each.remedy.splitlines())
        raise IobenchError(
            f"{first.part} failed: {first.message}{also}", "\n  ".join(dict.fromkeys(remedies))
        )
