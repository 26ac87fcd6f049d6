"""`train`: shuffled reads that feed emulated GPUs, from a dataset or from data that exists."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from iobench import units
from iobench.analysis import gpu_search, training
from iobench.analysis.steps import fewest_steps
from iobench.analysis.warnings import TRUSTED_DATASET
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import FEWEST_DEFAULT_OBJECTS, DatasetNeeds, Remedies, SizeGoal
from iobench.errors import IobenchError
from iobench.node.config import Point, RunConfig
from iobench.node.resources import Resources
from iobench.results.model import Run
from iobench.results.workloads import GpuProbe
from iobench.spec import sizes
from iobench.spec.names import AUTO
from iobench.spec.ops import TRAIN
from iobench.spec.options import DataSpec, LoadSpec, TrainingSpec
from iobench.spec.sizes import Size
from iobench.targets.backend import ObjectStats
from iobench.workloads import training_job
from iobench.workloads.existing import GetExisting, reads_existing
from iobench.workloads.get import Get
from iobench.workloads.sweep import Measure, Sweep

_TRIAL_SECONDS = 1.0


def _probe(run: Run) -> GpuProbe:
    assert run.gpus and run.training
    return GpuProbe(
        gpus=run.gpus,
        utilization=training.lowest_utilization(run),
        delivered_bytes_per_second=run.training.delivered_bytes_per_second or 0,
    )


def _measure_most_gpus(config: RunConfig, measure: Measure) -> RunConfig:
    """Search for the most GPUs that are fed, and return the configuration that was measured."""
    assert config.job and config.duration
    steps, found = fewest_steps(config.point.prefetch), config
    step_seconds = config.job.step_time(config.point.batch).seconds
    seconds = min(config.duration, max(_TRIAL_SECONDS, steps * step_seconds))

    def trial(gpus: int) -> GpuProbe:
        return _probe(measure(replace(config, gpus=gpus).lasting(seconds, "search")))

    def full_run(gpus: int, trials: Sequence[GpuProbe], may_retry: bool) -> GpuProbe:
        nonlocal found
        found = replace(config, gpus=gpus, gpu_search=tuple(trials))
        return _probe(measure(replace(found, on_trial=may_retry)))

    gpu_search.search(config.job.threshold, trial, full_run)
    return found


class _TrainingSweep(Sweep):
    """What training adds to reading, whichever data is read."""

    op = TRAIN

    def _take_job(
        self, cluster: Cluster, load: LoadSpec, asked: TrainingSpec, *, existing: bool
    ) -> LoadSpec:
        """Choose the job, and return the load that reads its samples."""
        training_job.check_options(asked, load, cluster.spec.data.dataset, existing=existing)
        self._job = training_job.choose(asked, cluster.nodes[0].system)
        self._gpu_searches: dict[Point, RunConfig] = {}
        return training_job.load_for(asked, load, existing=existing)

    def _points(self, size: Size | None) -> Iterable[Point]:
        asked = self._job.asked
        lists = super()._points(size), asked.gpus, training_job.batches(asked), asked.prefetch
        for point, gpus, batch, prefetch in product(*lists):
            yield replace(point, gpus=gpus, batch=batch, prefetch=prefetch)

    def _config(self, point: Point) -> RunConfig:
        gpus = point.gpus if isinstance(point.gpus, int) else 1
        return replace(super()._config(point), job=self._job, gpus=gpus)

    def _check(self, config: RunConfig, resources: Resources, stats: ObjectStats) -> None:
        super()._check(config, resources, stats)
        training_job.require_steps(config, resources, stats)

    def _measure_as_asked(self, config: RunConfig, measure: Measure) -> None:
        if config.point.gpus != AUTO:
            measure(config)
        elif found := self._gpu_searches.get(config.point):
            measure(replace(found, repeat=config.repeat))
        else:
            self._gpu_searches[config.point] = _measure_most_gpus(config, measure)

    def _recall_searches(self, config: RunConfig, run: Run) -> None:
        if config.point.gpus == AUTO and run.gpus and run.training:
            trials = tuple(run.training.gpu_search)
            self._gpu_searches[config.point] = replace(config, gpus=run.gpus, gpu_search=trials)

    def _add_figures(self, config: RunConfig, run: Run) -> Run:
        if not run.training:
            return run
        run = training.with_figures(run, self._job.gpu_model)
        starved = run.status == "ok" and training.lowest_utilization(run) < self._job.threshold
        return replace(run, phase="search") if config.on_trial and starved else run


class TrainOnExisting(_TrainingSweep, GetExisting):
    def __init__(
        self, cluster: Cluster, load: LoadSpec, data: DataSpec, asked: TrainingSpec
    ) -> None:
        super().__init__(cluster, self._take_job(cluster, load, asked, existing=True), data)
        self.lines.append(training_job.describe(self._job))

    def _fit_to_data(self, stats: ObjectStats) -> None:
        listing, workload = self.cluster.first.listed[0], self._job.asked.workload
        if workload and self._job.packed and training_job.are_samples(listing, stats, workload):
            self._job = replace(self._job, packed=False)
            self.load = replace(self.load, request_size=(None,))
            self.lines.append(
                f"{workload.name} packs its samples into large files, but each of these objects "
                f"is taken as one sample, of {units.size(round(stats.mean_bytes))} on average."
            )


class Train(_TrainingSweep, Get):
    def __init__(
        self,
        cluster: Cluster,
        load: LoadSpec,
        data: DataSpec,
        asked: TrainingSpec,
        goal: SizeGoal | None = None,
    ) -> None:
        self._size_was_given = bool(load.size)
        load = self._take_job(cluster, load, asked, existing=False)
        super().__init__(cluster, load, data, goal or _default_goal(cluster, load, asked))
        if self.to_write and not load.size:
            raise IobenchError(
                f"dataset {data.dataset} has to be written, and the size of its samples is not "
                "given",
                "Check its name, or give --size or --workload.",
            )
        self.lines.append(training_job.describe(self._job))

    def _needs(self) -> DatasetNeeds:
        needs = replace(super()._needs(), grows=bool(self._job.asked.workload))
        if self._size_was_given:
            return needs
        another = ", or choose another --workload" if self._job.asked.workload else ""
        return replace(needs, remedies=Remedies(less_data=another, smaller_objects=another))


def trusted_bytes(cluster: Cluster) -> int:
    """Return the size of a dataset that is so large that no cache can serve much of it."""
    nodes, stated = cluster.nodes[: cluster.spec.load.nodes[-1]], cluster.spec.data.cache_size
    memory = {node.machine: node.system.memory_bytes for node in nodes}
    reduction = (cluster.spec.data.compress_ratio or 1) * (cluster.spec.data.dedupe_ratio or 1)
    cache_bytes = sum(memory.values()) if stated is None else stated
    return math.ceil(TRUSTED_DATASET * cache_bytes * reduction)


def _default_goal(cluster: Cluster, load: LoadSpec, asked: TrainingSpec) -> SizeGoal:
    if asked.workload:
        return SizeGoal(trusted_bytes(cluster))
    gpus = max(count if isinstance(count, int) else 1 for count in asked.gpus)
    ahead = gpus * max(training_job.batches(asked)) * (max(asked.prefetch) + 1)
    objects = max(FEWEST_DEFAULT_OBJECTS, 2 * load.nodes[-1] * ahead)
    return SizeGoal(
        max((sizes.total(size, objects) for size in load.size), default=0), most_objects=objects
    )


def make_workload(cluster: Cluster) -> Sweep:
    kind = TrainOnExisting if reads_existing(cluster) else Train
    return kind(cluster, cluster.spec.load, cluster.spec.data, cluster.spec.training)
