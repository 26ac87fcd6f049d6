"""`coldstart`: every node reads a model's weights at once, as new replicas do."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from iobench import units
from iobench.catalogue.models import all_served_models, model_named
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import ClusterDataset
from iobench.coordinator.layout import DatasetNeeds, Layout, Remedies
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.memory.cuda import devices_named
from iobench.node.config import Point, RunConfig, Weights
from iobench.node.node import ListingSummary, Node
from iobench.node.shards import Shard, portion
from iobench.results.inference import ColdStart
from iobench.results.model import Run
from iobench.spec import sizes
from iobench.spec.ops import COLDSTART
from iobench.spec.options import DEFAULT_CONCURRENCY, DataSpec, LoadSpec
from iobench.spec.sizes import Size, SizeMix
from iobench.targets.backend import ObjectStats
from iobench.targets.base import Wanted
from iobench.workloads.describe import Planned, describe
from iobench.workloads.earlier_runs import EarlierRuns
from iobench.workloads.existing import GetExisting, reads_existing
from iobench.workloads.get import Get
from iobench.workloads.sweep import Sweep

_SHARD_BYTES = 5 * 10**9  # as Transformers cut the catalogue's Llamas
_LARGEST_MODEL_BYTES = 16 * units.TIB
_REQUESTS_PER_RANK = 16  # as many as Run:ai's Model Streamer and fastsafetensors have threads
_LEAST_TIME = (
    "The time to ready is the least that this storage allows: a real loader also builds tensors."
)


class _ColdStartSweep(Sweep):
    """What a cold start adds to reading, whichever weights are read."""

    op = COLDSTART
    _weights: dict[Size | None, Weights]

    def _take_load(self, cluster: Cluster, load: LoadSpec) -> LoadSpec:
        self._starts = Counter[Size | None]()
        self._written_earlier: set[Size | None] = set()
        if load.request_size != (None,):
            return load
        return replace(load, request_size=(cluster.backend.shard_request_bytes,))

    def _points(self, size: Size | None) -> Iterable[Point]:
        spec = self.cluster.spec
        for point, asked in product(super()._points(size), spec.inference.tensor_parallel):
            gpus = len(devices_named(point.device)) or 1
            if (ranks := asked or gpus) % gpus:
                raise IobenchError(
                    f"{units.counted(ranks, 'rank')} cannot be divided evenly among {gpus} GPUs",
                    f"Give --tensor-parallel {gpus}, or name fewer GPUs, as in --device cuda:0-1.",
                )
            point = replace(point, tensor_parallel=ranks)
            if "concurrency" not in spec.given:
                depth = max(DEFAULT_CONCURRENCY, _REQUESTS_PER_RANK * ranks)
                point = replace(point, concurrency=depth)
            yield point

    def _config(self, point: Point) -> RunConfig:
        weights = self._weights[point.size]
        return replace(super()._config(point), weights=weights, model=weights.model)

    def _describe_starts(self, weights: Weights, requests: Sequence[int], planned: Planned) -> str:
        name = f"the {weights.model} model" if weights.model else "a model"
        ranks = " / ".join(dict.fromkeys(str(each.point.tensor_parallel) for each, _ in planned))
        what = (
            f"{name} ({units.size(weights.total_bytes)} in {units.counted(weights.shards, 'shard')}"
            f") from {self.where}, divided among {ranks} rank{'s' * (ranks != '1')} on each node"
        )
        return describe(what, requests, planned)

    def _was_just_written(self, size: Size | None) -> bool:
        return False

    def resume(self, earlier: EarlierRuns) -> None:
        settings = {each.setting_id: size for size in self.stats for each in self._configs(size)}
        super().resume(earlier)
        begun = (run.setting_id for run in earlier.made if run.coldstart)
        self._starts.update(settings[each] for each in begun if each in settings)
        self._written_earlier = {run.object_size for run in earlier.made if run.phase == "dataset"}

    def _add_figures(self, config: RunConfig, run: Run) -> Run:
        weights, ranks = self._weights[size := config.point.size], config.point.tensor_parallel or 1
        price = self.cluster.spec.training.gpu_price
        gpu_hours = ranks * statistics.fmean(node.seconds for node in run.per_node) / 3600
        start = ColdStart(
            model=weights.model,
            model_bytes=weights.total_bytes,
            shards=weights.shards,
            tensor_parallel=ranks,
            just_written=self._was_just_written(size),
            gpu_price=price.amount if price else None,
            currency=price.currency if price else "",
            cost_per_start=price.amount * gpu_hours if price and run.status == "ok" else None,
        )
        # Nodes that read one copy together are one start: a cache that helps them is no error.
        self._starts[size] += 1
        stored_bytes = run.working_set if self.cluster.local else weights.total_bytes
        # The default differs between files and S3, whose starts must still match in `compare`.
        if "request_size" not in self.cluster.spec.given:
            run = replace(run, requested=replace(run.requested, request_size=None))
        return replace(
            run,
            coldstart=start,
            by_size=[],
            working_set=stored_bytes,
            passes=units.per(run.bytes, stored_bytes),
            evidence=replace(run.evidence, times_read=self._starts[size]),
        )


def _shards_of(total_bytes: Size) -> Sequence[int]:
    if not isinstance(total_bytes, int) or not 0 < total_bytes <= _LARGEST_MODEL_BYTES:
        raise IobenchError(
            f"a model has one size, from 1 B to {units.size(_LARGEST_MODEL_BYTES)}",
            "Give --size as in 140GB.",
        )
    count = -(-total_bytes // _SHARD_BYTES)
    return [portion(total_bytes, shard, count) for shard in range(count)]


class GeneratedColdStart(_ColdStartSweep, Get):
    """Writes shards of a model's sizes. With several targets, each has an equal part of each."""

    def __init__(self, cluster: Cluster, load: LoadSpec, data: DataSpec, name: str | None) -> None:
        model, targets = model_named(name, all_served_models()), len(cluster.targets)
        self._weights = {}
        for shards in [model.shard_bytes] if model else map(_shards_of, load.size):
            parts = [-(-size_bytes // targets) for size_bytes in shards]
            weights = Weights(name, sum(parts) * targets, len(parts))
            self._weights[SizeMix.of_shards(parts)] = weights
        load = replace(load, size=tuple(filter(None, self._weights)))
        super().__init__(cluster, self._take_load(cluster, load), data)
        self.lines.append(_LEAST_TIME)

    def _needs(self) -> DatasetNeeds:
        smaller = ", or choose a smaller --model or --size"
        remedies = Remedies(less_data=smaller, can_cycle=False)
        return replace(super()._needs(), whole_on_each=True, remedies=remedies)

    def _storing_node_counts(self) -> tuple[int, ...]:
        return self.load.nodes[-1:]

    def _writers(self, nodes: int) -> int:
        return super()._writers(self.load.nodes[-1])

    def _describe(self, layout: Layout) -> str:
        planned = self._check_all(layout.size, self.stats[layout.size])
        parts = sizes.cycle_of(layout.size) * len(self.cluster.targets)
        requests = [
            sum(requests_in(part, each.request_bytes) for part in parts) for _, each in planned
        ]
        return self._describe_starts(self._weights[layout.size], requests, planned)

    def _was_just_written(self, size: Size | None) -> bool:
        return size in self._written_earlier or any(each.size == size for each in self.to_write)

    def _write(
        self, runner: Runner, dataset: ClusterDataset, writers: int
    ) -> dict[Size | None, ShardedObjects]:
        stored = super()._write(runner, dataset, writers)
        return {size: self._on_every_node(objects) for size, objects in stored.items()}

    def _on_every_node(self, objects: ShardedObjects) -> ShardedObjects:
        if self.cluster.local:
            return ShardedObjects(lambda nodes: objects.shards(self.load.nodes[-1])[:nodes])
        return ShardedObjects(lambda nodes: objects.shards(1) * nodes)


class ExistingColdStart(_ColdStartSweep, GetExisting):
    def __init__(self, cluster: Cluster, load: LoadSpec, data: DataSpec) -> None:
        if cluster.targets[1:]:
            raise IobenchError("--existing reads one model", "Name one folder or prefix.")
        super().__init__(cluster, self._take_load(cluster, load), data)
        self.lines.append(_LEAST_TIME)

    def _list(self, only: Wanted | None = None) -> list[ListingSummary]:
        cluster, nodes = self.cluster, self.load.nodes[-1]
        checks = [(rank < cluster.owners(nodes),) for rank in range(nodes)]
        listings = cluster.ask_each(Node.list_model, checks, brief=False)
        for rank, listing in enumerate(listings):
            if _extent(listing.stats) != _extent(listings[0].stats):
                raise IobenchError(
                    f"{cluster.label(rank)} has another model in {self.where} than "
                    f"{cluster.label(0)}",
                    "Give every node the same files.",
                )
        files = cluster.first.listed[0]
        self._weights = {None: Weights(None, files.stored_bytes, files.count)}
        return listings[: cluster.owners(nodes)]

    def _require_objects_for(self, nodes: int) -> None:
        """Require nothing: the nodes all read the same files."""

    def _describe(self, what: str, planned: Planned) -> list[str]:
        files = self.cluster.first.listed[0]
        requests = [files.requests(resources.request_bytes) for _, resources in planned]
        return [self._describe_starts(self._weights[None], requests, planned)]

    def _split(self, nodes: int) -> list[list[Shard]]:
        shards = self._weights[None].shards
        return [[Shard(None, shards, shards)]] * nodes


def _extent(stats: ObjectStats) -> tuple[int, float]:
    return stats.objects, stats.mean_bytes


def make_workload(cluster: Cluster) -> Sweep:
    spec, is_there = cluster.spec, reads_existing(cluster)
    given = [bool(spec.checkpoint.model), bool(spec.load.size), is_there]
    if sum(given) != 1:
        names = ", ".join(model.name for model in all_served_models())
        raise IobenchError(
            f"coldstart {'takes only' if any(given) else 'needs'} one of --model, --size and "
            "--existing",
            f"Give --model ({names}), the size of the weights, or --existing with a folder of "
            "safetensors.",
        )
    if is_there:
        return ExistingColdStart(cluster, spec.load, spec.data)
    return GeneratedColdStart(cluster, spec.load, spec.data, spec.checkpoint.model)
