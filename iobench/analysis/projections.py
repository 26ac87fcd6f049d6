"""What the storage that fed one model of GPU would do for each other model of the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobench.analysis.measurements import trusted
from iobench.analysis.neighbours import client_had_room
from iobench.analysis.training import TrainingMeasurement, training_groups
from iobench.catalogue import estimates
from iobench.catalogue.gpus import GpuModel, all_gpus
from iobench.results.model import Run

_FULLY_BUSY = 0.97  # GPUs that were less busy than this took all that the storage gave


@dataclass(frozen=True, kw_only=True)
class ProjectedGpu:
    """The figures of one model. Each list holds the two ends of a range, the lower first."""

    step_is_estimated: bool
    step_seconds: list[float]
    needed_bytes_per_second: list[float]
    utilization: list[float]
    gpus_fed: list[int]


@dataclass(frozen=True)
class Projection:
    """The throughput that a training measurement showed the storage to have."""

    measured: TrainingMeasurement
    ran_as: GpuModel
    bytes_per_second: float
    capped_by: (
        str | None
    )  # "demand", "latency", "concurrency" or "cpu", if the storage may give more

    def onto(self, gpu: GpuModel) -> ProjectedGpu | None:
        """Return the figures for a model, or None if a batch does not fit in its memory."""
        training, gpus = self.measured.training, self.measured.total_gpus
        if (batch_bytes := training.batch * training.sample_bytes) > gpu.memory_bytes:
            return None
        if (workload := self.measured.workload) and not self.measured.example.requested.step_time:
            step = estimates.step_time(workload, gpu).times(training.batch / workload.batch)
        else:
            step = estimates.scaled(training.step_seconds, self.ran_as, gpu)
        times = [training.step_seconds] * 2 if gpu == self.ran_as else [step.low, step.high]
        needs = [batch_bytes / seconds for seconds in times]  # of one GPU, the higher first
        fully_fed = [self.bytes_per_second / need if need else gpus for need in needs]
        return ProjectedGpu(
            step_is_estimated=step.estimated,
            step_seconds=times,
            needed_bytes_per_second=[need * gpus for need in reversed(needs)],
            utilization=[min(1, count / gpus) for count in fully_fed],
            gpus_fed=[int(count / training.threshold) for count in fully_fed],
        )


def _client_limit(measured: TrainingMeasurement) -> str | None:
    if measured.latency_bound:
        return "latency"
    if not client_had_room(measured.example):
        return "cpu"
    return "concurrency" if measured.limit == "concurrency" else None


def _projection(measured: TrainingMeasurement, ran_as: GpuModel) -> Projection:
    delivered = measured.figure("delivered_bytes_per_second") or 0
    if measured.utilization < _FULLY_BUSY:
        return Projection(measured, ran_as, delivered, _client_limit(measured))
    starved = [trial for trial in measured.training.gpu_search if trial.utilization < _FULLY_BUSY]
    if not (nearest := min(starved, key=lambda trial: trial.gpus, default=None)):
        return Projection(measured, ran_as, delivered, "demand")
    supply = max(delivered, nearest.delivered_bytes_per_second)
    return Projection(
        measured, ran_as, supply, None if client_had_room(measured.example) else "cpu"
    )


def projections(runs: Sequence[Run]) -> dict[str, Projection]:
    """Return the best trusted projection of each workload that emulated a known GPU, by title."""
    models, found = {gpu.name: gpu for gpu in all_gpus()}, {}
    for title, group in training_groups(runs).items():
        group = [measured for measured in group if not measured.training.saving]
        if (usable := trusted(group)) and (
            ran_as := models.get(usable[0].training.gpu_model or "")
        ):
            each = [_projection(measured, ran_as) for measured in usable]
            found[title] = max(each, key=lambda projection: projection.bytes_per_second)
    return found
