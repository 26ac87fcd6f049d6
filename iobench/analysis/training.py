"""What follows from training runs: utilisation, demand, idle cost, and how many GPUs are fed."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from iobench import units
from iobench.analysis import labels, steps
from iobench.analysis.figures import is_underfilled, share_of_rate
from iobench.analysis.measurements import Measurement, grouped, measurements
from iobench.catalogue.gpus import GpuModel
from iobench.catalogue.workloads import TrainingWorkload, all_workloads
from iobench.results.model import BottleneckKind, Run
from iobench.results.workloads import GpuProbe, Training

HOURS_PER_MONTH = 730
_RATE_BOUND_SHARE = 0.9
_OUTLIER = 10  # times the 90th percentile of latency
_SAMPLE_SIZE_TOLERANCE = 0.1  # real files vary


def lowest_utilization(run: Run) -> float:
    """Return the utilisation of the slowest node, whose pace a job on all of them would keep."""
    return min(share.gpu_utilization or 0 for share in run.per_node)


def utilization_without_saves(run: Run) -> float:
    """Return what the slowest node's utilisation would be without the time that saves cost."""
    saving = run.training and run.training.saving
    return min(1.0, lowest_utilization(run) / (1 - (saving.training_lost if saving else 0)))


def percent(share: float) -> str:
    """Write a share rounded down, so that nothing short of a threshold reads as having met it."""
    return f"{int(share * 1000 + 1e-6) / 10:.1f}%"


def keeps_gpus_busy(run: Run) -> bool:
    return reads_keep_up(run) and not is_held_back_by_saves(run)


def reads_keep_up(run: Run) -> bool:
    if not run.training or steps.are_too_few(run):
        return False
    return utilization_without_saves(run) >= run.training.threshold


def is_held_back_by_saves(run: Run) -> bool:
    """Return whether the GPUs fell short of the threshold, and would not have without saves."""
    threshold = run.training.threshold if run.training else 0
    return reads_keep_up(run) and lowest_utilization(run) < threshold


def with_figures(run: Run, gpu: GpuModel | None) -> Run:
    """Return the run with its demand, utilisation and idle cost over all the nodes filled in."""
    assert run.training and run.gpus
    training, gpus = run.training, run.gpus * run.nodes
    demand = gpus * training.batch / training.step_seconds
    training = replace(training, needed_bytes_per_second=demand * training.sample_bytes)
    known = [share.gpu_utilization for share in run.per_node if share.gpu_utilization is not None]
    if len(known) < run.nodes:
        return replace(run, training=training)
    utilization = statistics.fmean(known)
    delivered = utilization * training.needed_bytes_per_second
    training = replace(training, delivered_bytes_per_second=delivered)
    if gpu and gpu.unified:
        # A byte is written to memory as it arrives, and each copy reads and writes it again.
        traffic = delivered / gpus * (1 + 2 * run.copies_per_byte)
        training = replace(training, memory_bandwidth_share=traffic / gpu.memory_bytes_per_second)
    if training.gpu_price is not None:
        cost = training.gpu_price * gpus * (1 - utilization) * HOURS_PER_MONTH
        training = replace(training, idle_cost_per_month=cost)
    return replace(
        run, training=training, gpu_utilization=utilization, samples_per_second=utilization * demand
    )


class TrainingMeasurement(Measurement):
    """The repeats of one training setting."""

    @property
    def training(self) -> Training:
        assert self.example.training
        return self.example.training

    @property
    def workload(self) -> TrainingWorkload | None:
        return next((w for w in all_workloads() if w.name == self.training.workload), None)

    @property
    def total_gpus(self) -> int:
        return (self.example.gpus or 0) * self.example.nodes

    @property
    def utilization(self) -> float:
        return self.median(lambda run: run.gpu_utilization) or 0

    @property
    def samples_per_second(self) -> float:
        return self.median(lambda run: run.samples_per_second) or 0

    @property
    def lowest_utilization(self) -> float:
        return self.median(lowest_utilization) or 0

    @property
    def is_fed(self) -> bool:
        return self.lowest_utilization >= self.training.threshold

    @property
    def runs_fed(self) -> int:
        return sum(map(keeps_gpus_busy, self.runs))

    @property
    def latency_bound(self) -> bool:
        """Whether too little was read ahead to load the storage's bandwidth."""
        return not self.example.rate and is_underfilled(self.example)

    @property
    def rate_bound(self) -> bool:
        """Whether --rate was the limit, and not the storage."""
        return bool(self.example.rate) and share_of_rate(self.example) >= _RATE_BOUND_SHARE

    @property
    def first_starved_trial(self) -> GpuProbe | None:
        """The smallest trial that had more GPUs than this measurement, and starved them."""
        training, gpus = self.training, self.example.gpus or 0
        more = [trial for trial in training.gpu_search if trial.gpus > gpus]
        starved = [trial for trial in more if trial.utilization < training.threshold]
        return min(starved, key=lambda trial: (trial.gpus, -trial.utilization), default=None)

    @property
    def limit(self) -> BottleneckKind:
        """What held the reads back. A result of an earlier release may not say."""
        if bottleneck := self.example.bottleneck:
            return bottleneck.kind
        return "rate" if self.rate_bound else "unknown"

    @property
    def one_request_starved_it(self) -> bool:
        """Whether the GPUs would have been fed, but for the wait for the slowest request."""
        training, latency = self.training, self.example.latency_ns
        if self.is_fed or (latency.max or 0) < _OUTLIER * (latency.p90 or 0):
            return False
        running = training.compute_seconds + training.stall_seconds
        without = running - (latency.max or 0) / 1e9
        return self.lowest_utilization * running >= training.threshold * without

    def figure(self, name: str) -> float | None:
        """Return the median of a field of `Training`."""
        return self.median(lambda run: getattr(run.training, name))


def training_groups(runs: Sequence[Run]) -> dict[str, list[TrainingMeasurement]]:
    """Group the training measurements under a title that names their workload and GPU."""

    def title(measured: TrainingMeasurement) -> str:
        name, model = measured.training.workload or "Your workload", measured.training.gpu_model
        return f"{name} on emulated {f'{model} GPUs' if model else 'GPUs'}"

    trained = (m for m in measurements(runs) if m.example.training and m.example.gpu_utilization)
    return grouped((TrainingMeasurement(m.runs, m.numbers) for m in trained), title)


def most_fed(group: Sequence[TrainingMeasurement]) -> TrainingMeasurement | None:
    fed = [measured for measured in group if measured.is_fed]
    return max(fed, key=lambda m: (m.total_gpus, m.utilization), default=None)


def fewest_starved(group: Sequence[TrainingMeasurement]) -> TrainingMeasurement | None:
    """Return the measurement with the fewest GPUs beyond the most that were fed."""
    fed = most_fed(group)
    beyond = [m for m in group if not fed or m.total_gpus > fed.total_gpus]
    return min(beyond, key=lambda m: (m.total_gpus, -m.utilization), default=None)


def utilization_by_gpus(group: Sequence[TrainingMeasurement]) -> list[tuple[int, float]]:
    """Return the utilisation at each count of GPUs, or nothing if other settings vary too."""
    if labels.varying_settings([m.example for m in group], without=["GPUs"]):
        return []
    tried, threshold = group[0].training.gpu_search, group[0].training.threshold
    # A trial that starved fewer GPUs than were fed later had met a slow request.
    fed = max((m.example.gpus or 0 for m in group if m.is_fed), default=0)
    upheld = (trial for trial in tried if trial.gpus > fed or trial.utilization >= threshold)
    trials = grouped(upheld, lambda trial: trial.gpus)
    points = {n: statistics.median(each.utilization for each in own) for n, own in trials.items()}
    points |= {m.example.gpus or 0: m.lowest_utilization for m in group}
    return sorted(points.items())


def departures(group: Sequence[TrainingMeasurement]) -> list[str]:
    """Return the ways in which the runs differ from the workload that they are named for."""
    if not (workload := group[0].workload):
        return []
    found = []
    for measured in group:
        training = measured.training
        if abs(training.sample_bytes / workload.sample_bytes - 1) > _SAMPLE_SIZE_TOLERANCE:
            usual = units.size(workload.sample_bytes)
            found.append(f"samples of {units.size(training.sample_bytes)} in place of {usual}")
        if measured.example.requested.step_time:
            found.append(f"a step time of {units.seconds(training.step_seconds)} that was given")
        if training.batch != workload.batch:
            found.append(f"batches of {training.batch:,} in place of {workload.batch:,}")
    return list(dict.fromkeys(found))
