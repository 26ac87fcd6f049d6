"""`train`: shuffled reads that feed emulated GPUs, from a dataset or from data that exists."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, product
from typing import TypeVar

from iobench import units
from iobench.analysis import gpu_search, training
from iobench.analysis.steps import fewest_steps
from iobench.analysis.warnings import TRUSTED_DATASET
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import (
    DEFAULT_SIZE,
    FEWEST_DEFAULT_OBJECTS,
    DatasetNeeds,
    Remedies,
    SizeGoal,
)
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.node.config import Point, RunConfig
from iobench.node.node import ListingSummary, Node
from iobench.node.plan import steps_ahead, streams_of
from iobench.node.resources import Resources
from iobench.results.model import Run
from iobench.results.workloads import GpuProbe
from iobench.spec import sizes
from iobench.spec.names import AUTO
from iobench.spec.ops import TRAIN
from iobench.spec.options import DataSpec, LoadSpec, TrainingSpec
from iobench.spec.sizes import Size
from iobench.targets.backend import ObjectStats
from iobench.targets.base import Wanted
from iobench.targets.shard_formats import PARQUET, TAR, is_shard
from iobench.workloads import training_job, training_shards
from iobench.workloads.existing import GetExisting, reads_existing
from iobench.workloads.get import Get
from iobench.workloads.sweep import Measure, Sweep
from iobench.workloads.training_saves import TrainingSaves

T = TypeVar("T")

_TRIAL_SECONDS = 1.0


def _probe(run: Run) -> GpuProbe:
    assert run.gpus and run.training
    return GpuProbe(
        gpus=run.gpus,
        utilization=training.utilization_without_saves(run),
        delivered_bytes_per_second=run.training.delivered_bytes_per_second or 0,
    )


def _measure_most_gpus(
    config: RunConfig, measure: Measure, ahead: Callable[[RunConfig], int]
) -> RunConfig:
    """Search for the most GPUs that are fed, and return the configuration that was measured."""
    assert config.job and config.duration
    step_seconds, duration = config.job.step_time(config.point.batch).seconds, config.duration
    found = config

    def trial(gpus: int) -> GpuProbe:
        tried = replace(config, gpus=gpus)
        seconds = min(duration, max(_TRIAL_SECONDS, fewest_steps(ahead(tried)) * step_seconds))
        return _probe(measure(tried.lasting(seconds, "search")))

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
        self._resources: dict[Point, Resources] = {}
        load = training_job.load_for(asked, load, existing=existing)
        self._saves = None
        if asked.checkpoint_size:
            self._saves = TrainingSaves(cluster, load, existing=existing)
            self._runs_per_measurement = 2
        return training_job.load_for_shards(load, cluster.backend) if asked.sample_size else load

    def _points(self, size: Size | None) -> Iterable[Point]:
        asked = self._job.asked
        lists = super()._points(size), asked.gpus, training_job.batches(asked), asked.prefetch
        for point, gpus, batch, prefetch in product(*lists):
            yield replace(point, gpus=gpus, batch=batch, prefetch=prefetch)

    def _config(self, point: Point) -> RunConfig:
        gpus = point.gpus if isinstance(point.gpus, int) else 1
        config = replace(super()._config(point), job=self._job, gpus=gpus)
        return replace(config, saves=self._saves.job_for(config)) if self._saves else config

    def _check(self, config: RunConfig, resources: Resources, stats: ObjectStats) -> None:
        super()._check(config, resources, stats)
        training_job.require_steps(config, resources, stats)
        self._resources[config.point] = resources
        if self._saves:
            self._saves.check(config)

    def _finish_plan(self) -> None:
        self.lines.append(training_job.describe(self._job))
        if self._saves:
            self._saves.require_room(self.cluster, self._bytes_to_write)
            self.lines.append(self._saves.describe())
            self.notices += self._saves.notices

    @property
    def _bytes_to_write(self) -> int:
        return 0

    def require_room(self) -> None:
        super().require_room()
        if self._saves:
            self._saves.require_room(self.cluster, self._bytes_to_write)

    def _measure_all(self, measure: Measure) -> None:
        with self._saves.opened() if self._saves else nullcontext():
            super()._measure_all(measure)

    def _run(self, runner: Runner, config: RunConfig, objects: ShardedObjects) -> Run:
        if self._saves and config.saves:
            return self._saves.run(runner, config, objects, partial(self._add_figures, config))
        return super()._run(runner, config, objects)

    def _steps_ahead(self, config: RunConfig) -> int:
        return steps_ahead(config, streams_of(config, self._resources[config.point], 1))

    def _measure_as_asked(self, config: RunConfig, measure: Measure) -> None:
        if config.point.gpus != AUTO:
            measure(config)
        elif found := self._gpu_searches.get(config.point):
            measure(replace(found, repeat=config.repeat))
        else:
            self._gpu_searches[config.point] = _measure_most_gpus(
                config, measure, self._steps_ahead
            )

    def _recall_searches(self, config: RunConfig, run: Run) -> None:
        if config.point.gpus == AUTO and run.gpus and run.training:
            trials = tuple(run.training.gpu_search)
            self._gpu_searches[config.point] = replace(config, gpus=run.gpus, gpu_search=trials)

    def _add_figures(self, config: RunConfig, run: Run) -> Run:
        if not run.training:
            return run
        run = training.with_figures(run, self._job.gpu_model)
        starved = (
            run.status == "ok" and training.utilization_without_saves(run) < self._job.threshold
        )
        return replace(run, phase="search") if config.on_trial and starved else run


class TrainOnExisting(_TrainingSweep, GetExisting):
    def __init__(
        self, cluster: Cluster, load: LoadSpec, data: DataSpec, asked: TrainingSpec
    ) -> None:
        super().__init__(cluster, self._take_job(cluster, load, asked, existing=True), data)
        self._finish_plan()

    def _list(self, only: Wanted | None = None) -> list[ListingSummary]:
        """List the data. If it is shards, leave out what lies beside them, and size the samples."""
        listings, job = super()._list(), self._job
        surveys = self._ask_owners(Node.survey_shards)
        shard_format = training_shards.format_among(surveys)
        # A workload that packs its samples says itself how large they are.
        is_the_workloads = job.packed and shard_format not in (TAR, PARQUET)
        if not job.sample_bytes and (not shard_format or is_the_workloads):
            self.lines += [] if job.packed else training_shards.about_stray_shards(surveys)
            return listings
        for target, survey in zip(cycle(self.cluster.targets), surveys):
            if not (survey.size_bytes[shard_format] if shard_format else survey.size_bytes.total()):
                raise IobenchError(
                    f"{target.name} has no {f'{shard_format} shards' if shard_format else 'bytes'}",
                    "Name only places that hold the shards.",
                )
        listings = super()._list(partial(is_shard, shard_format))
        sample_bytes, source = job.sample_bytes, "as given"
        if not sample_bytes:
            assert shard_format
            training_shards.require_countable(surveys, shard_format)
            counted = self._ask_owners(Node.count_samples, shard_format)
            sample_bytes = training_shards.sample_bytes_of(counted)
            source = training_shards.about_counting(counted)
        self._job = replace(job, packed=False, sample_bytes=sample_bytes, shard_format=shard_format)
        self.load = training_job.load_for_shards(self.load, self.cluster.backend)
        self.lines.append(training_shards.describe(shard_format, sample_bytes, source))
        if shard_format and (other := training_shards.other_than(surveys, shard_format)):
            self.lines[-1] += f" What is empty or of another kind, such as {other}, is not read."
        return listings

    def _ask_owners(self, method: Callable[..., list[T]], *arguments: object) -> list[T]:
        owners = self.cluster.owners(self.load.nodes[-1])
        return list(chain(*self.cluster.ask(method, *arguments, nodes=owners, brief=False)))

    def _fit_to_data(self, stats: ObjectStats) -> None:
        listing, workload = self.cluster.first.listed[0], self._job.asked.workload
        if not (workload and self._job.packed):
            return
        if not training_job.are_samples(listing, stats, workload):
            request_sizes = training_job.packed_request_sizes(workload, self.load)
            self.load = replace(self.load, request_size=request_sizes)
        else:
            self._job = replace(self._job, packed=False)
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
        if asked.sample_size and not (load.size or data.dataset):
            load = replace(load, size=(max(DEFAULT_SIZE, asked.sample_size),))
        super().__init__(cluster, load, data, goal or _default_goal(cluster, load, data, asked))
        if asked.sample_size:
            self.lines.append(training_shards.describe(None, asked.sample_size, "as given"))
        elif self.to_write and not load.size:
            raise IobenchError(
                f"dataset {data.dataset} has to be written, and the size of its samples is not "
                "given",
                "Check its name, or give --size or --workload.",
            )
        self._finish_plan()

    @property
    def _bytes_to_write(self) -> int:
        return sum(layout.stored_bytes for layout in self.to_write)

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


def _default_goal(
    cluster: Cluster, load: LoadSpec, data: DataSpec, asked: TrainingSpec
) -> SizeGoal:
    if asked.workload or data.working_set:  # which takes the place of the goal's bytes
        return SizeGoal(trusted_bytes(cluster))
    gpus = max(count if isinstance(count, int) else 1 for count in asked.gpus)
    ahead = gpus * max(training_job.batches(asked)) * (max(asked.prefetch) + 1)
    if asked.sample_size:
        shard_bytes = max(map(sizes.mean, load.size), default=DEFAULT_SIZE)
        ahead = -(-ahead * asked.sample_size // shard_bytes)
    objects = max(FEWEST_DEFAULT_OBJECTS, 2 * load.nodes[-1] * ahead)
    return SizeGoal(
        max((sizes.total(size, objects) for size in load.size), default=0), most_objects=objects
    )


def make_workload(cluster: Cluster) -> Sweep:
    kind = TrainOnExisting if reads_existing(cluster) else Train
    return kind(cluster, cluster.spec.load, cluster.spec.data, cluster.spec.training)
