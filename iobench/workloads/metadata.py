"""`metadata`: stat, list and delete. Only a temporary dataset of this command is ever deleted."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from iobench import units
from iobench.analysis.measurements import grouped
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import ClusterDataset, open_dataset
from iobench.coordinator.layout import DatasetNeeds, Layout, Remedies, SizeGoal
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.engine.plan import Listing
from iobench.errors import IobenchError
from iobench.node.config import Point, RunConfig
from iobench.node.node import Node
from iobench.node.shards import Shard, split_listed
from iobench.results.model import Failure, Run
from iobench.spec.ops import DELETE, LIST, METADATA, STAT, Op
from iobench.spec.options import DataSpec, LoadSpec
from iobench.spec.sizes import Size, label
from iobench.targets.manifest import SetRecord
from iobench.workloads.describe import Planned, describe
from iobench.workloads.existing import GetExisting, reads_existing
from iobench.workloads.get import Get
from iobench.workloads.sweep import Sweep

DEFAULT_SIZE = 4 * units.KIB
_REMEDIES = Remedies(less_data=", or lower --objects", can_cycle=False)
_OBJECTS_PER_NODE = 10_000


class _EachOperation(Sweep):
    """A sweep that takes each of its combinations through the operations in `ops`."""

    op = METADATA
    ops: tuple[Op, ...]

    def _points(self, size: Size | None) -> Iterable[Point]:
        points, batches = list(super()._points(size)), self.cluster.spec.metadata.delete_batch
        return [
            replace(point, op=op, delete_batch=batch)
            for op in self.ops
            for point in points
            for batch in (batches if op == DELETE else (1,))
        ]

    def _config(self, point: Point) -> RunConfig:
        config = replace(super()._config(point), op=point.op or self.op)
        if point.op != DELETE:
            return config
        # An object is deleted only once, so there is nothing to warm up with or to lengthen.
        duration = None if config.auto_duration else config.duration
        return replace(config, warmup=0.0, duration=duration, auto_duration=None)

    def _describe_each(
        self, what: str, planned: Planned, examined: int, stored: int, listed: str = ""
    ) -> list[str]:
        lines = []
        for op, runs in grouped(planned, lambda pair: pair[0].op).items():
            batches = list(dict.fromkeys(config.point.delete_batch for config, _ in runs))
            requests = {STAT: [examined], DELETE: [-(-stored // batch) for batch in batches]}
            lines.append(describe((op == LIST and listed) or what, requests.get(op, []), runs))
            if batches != [1]:
                lines[-1] += f", {' / '.join(f'{batch:,}' for batch in batches)} objects a request"
        return lines

    def _folders_of(self, node: int, shards: Sequence[Shard], nodes: int) -> list[Listing]:
        """Return what there is to list on each target, as this node sees it."""
        raise NotImplementedError

    def _to_list(self, config: RunConfig, objects: ShardedObjects) -> ShardedObjects:
        """Give each folder to one node. A timed run that has too few gives all to every node."""
        nodes, shards = config.point.nodes, objects.shards(config.point.nodes)
        if self.cluster.local:
            by_node = [self._folders_of(node, own, 1) for node, own in enumerate(shards)]
        else:
            # Every count of nodes gets the same folders, or their pages would differ in size.
            folders = self._folders_of(0, shards[0], self.load.nodes[-1])
            by_node = [
                [_folders_in(shard) for shard in own] for own in split_listed(folders, nodes)
            ]
            if config.duration and sum(len(each.sizes) for each in folders) < nodes:
                by_node = [folders] * nodes
        return ShardedObjects(
            lambda _: [
                [replace(shard, folders=each) for shard, each in zip(*own, strict=True)]
                for own in zip(shards, by_node, strict=True)
            ]
        )

    def _run(self, runner: Runner, config: RunConfig, objects: ShardedObjects) -> Run:
        return runner.run(config, self._to_list(config, objects) if config.op == LIST else objects)


def _folders_in(shard: Shard) -> Listing:
    assert isinstance(shard.source, Listing)
    return shard.source


def _with_deletion_checked(
    cluster: Cluster, dataset: ClusterDataset, layout: Layout, run: Run
) -> Run:
    """Fail a run whose objects are still there. S3 gives the same answer to a DELETE either way."""
    if run.status != "ok" or cluster.backend.confirms_deletion:
        return run
    if (left := dataset.count(layout, run.nodes)) <= (expected := layout.stored - run.objects):
        return run
    failure = Failure(
        cause="not-deleted",
        object=None,
        offset=None,
        message=f"the storage said that it had deleted {units.counted(run.objects, 'object')}, "
        f"but it still lists {left - expected:,} of them",
        remedy="It deletes later than it answers, or not at all, so the rate would mean nothing.",
    )
    return replace(
        run,
        status="failed",
        errors=run.errors + 1,
        errors_by_cause=run.errors_by_cause | {failure.cause: 1},
        failures=[failure, *run.failures],
    )


class Metadata(_EachOperation, Get):
    def __init__(
        self,
        cluster: Cluster,
        load: LoadSpec,
        data: DataSpec,
        ops: tuple[Op, ...],
        goal: SizeGoal | None = None,
    ) -> None:
        self.ops, kept, nodes = ops, data.dataset, load.nodes[-1]
        self._lines_of_ops: list[str] = []
        goal = goal or SizeGoal(units.GIB * nodes, most_objects=_OBJECTS_PER_NODE * nodes)
        data = replace(data, dataset=None) if ops == (DELETE,) else data
        super().__init__(cluster, load, data, goal)
        self.lines += self._lines_of_ops
        if DELETE not in ops:
            return
        if kept:
            largest = units.size(max(layout.stored_bytes for layout in self.layouts.values()))
            self.lines.append(
                f"The deletes never touch dataset {kept}: {largest} of temporary objects are "
                "written for them."
            )
        if data.dataset:
            cluster.ask(Node.require_writable)
            self._check_removal()
            self._require_room_beside(self.layouts.values())
        self._describe_markers()

    def _needs(self) -> DatasetNeeds:
        return replace(super()._needs(), default_size=DEFAULT_SIZE, remedies=_REMEDIES)

    def require_room(self) -> None:
        super().require_room()
        if DELETE in self.ops and self.data.dataset:
            self._require_room_beside(self.layouts.values())

    def _describe(self, layout: Layout) -> str:
        planned = self._check_all(layout.size, self.stats[layout.size])
        what = f"{layout.stored:,} x {label(layout.size)}"
        listed = ""
        if layout not in self.to_write:  # a listing has all of a kept set, whatever --objects says
            records = (manifest and manifest.find(layout.size) for manifest in self._kept_manifests)
            listed = f"{sum(each.objects for each in records if each):,} x {label(layout.size)}"
        self._lines_of_ops += self._describe_each(
            what, planned, layout.objects, layout.stored, listed
        )
        amount = units.size(layout.stored_bytes)
        amount += f"; data that {layout.ratios}" if layout.ratios else ""
        return f"The objects are {what} ({amount}) in {self.where}."

    def _folders_of(self, node: int, shards: Sequence[Shard], nodes: int) -> list[Listing]:
        return [
            target.folders_of(shard.source, nodes)
            for target, shard in zip(self.cluster.targets, shards, strict=True)
            if isinstance(shard.source, SetRecord)
        ]

    def run(self, runner: Runner) -> None:
        with ExitStack() as stack:
            opened = partial(open_dataset, self.cluster, nodes=self.load.nodes[-1])
            dataset = stack.enter_context(opened(self.data.dataset, change=bool(self.to_write)))
            self._dataset = self._temporary = dataset
            if self.data.dataset and DELETE in self.ops:
                self._temporary = stack.enter_context(opened(None, change=True))
            # By dataset and size: the number of nodes that wrote them, and the objects.
            self._ready: dict[tuple[ClusterDataset, Size], tuple[int, ShardedObjects]] = {}
            self._measure_all(partial(self._measure, runner))

    def _objects(
        self, runner: Runner, dataset: ClusterDataset, layout: Layout, nodes: int
    ) -> ShardedObjects:
        writers, key = self._writers(nodes), (dataset, layout.size)
        if key not in self._ready or self._ready[key][0] != writers:
            if dataset is not self._dataset or layout.size in (w.size for w in self.to_write):
                self._fill(runner, dataset, layout, writers)
            objects = dataset.open_for_reading(layout, min(writers, layout.stored))
            self._ready[key] = writers, objects
        return self._ready[key][1]

    def _measure(self, runner: Runner, config: RunConfig) -> Run:
        layout, nodes = self.layouts[config.point.size or 0], config.point.nodes
        if config.op != DELETE:
            return self._run(runner, config, self._objects(runner, self._dataset, layout, nodes))
        objects = self._objects(runner, self._temporary, layout, nodes)
        del self._ready[self._temporary, layout.size]
        checked = partial(_with_deletion_checked, self.cluster, self._temporary, layout)
        run = runner.run(config, objects, before_warnings=checked)
        self._temporary.discard(layout, nodes)
        return run


class MetadataExisting(_EachOperation, GetExisting):
    def __init__(self, cluster: Cluster, ops: tuple[Op, ...]) -> None:
        self.ops, load = ops, cluster.spec.load
        if LIST in ops and load.objects:
            raise IobenchError(
                "--objects takes only some of the existing objects, and a listing has all of them",
                "Leave out --objects, name a smaller folder, or give --ops stat.",
            )
        super().__init__(cluster, load, cluster.spec.data)
        for listing in self._listings if LIST in ops else ():
            for target, folders in zip(cluster.targets, listing.folders, strict=True):
                if not folders.sizes:
                    raise IobenchError(
                        f"{target.name} is one object, so there is nothing to list",
                        "Name a prefix, or give --ops stat.",
                    )

    def _describe(self, what: str, planned: Planned) -> list[str]:
        count = sum(objects.count for objects in self.cluster.first.listed)
        return self._describe_each(what, planned, count, count)

    def _folders_of(self, node: int, shards: Sequence[Shard], nodes: int) -> list[Listing]:
        return self._listings[node].folders


def make_workload(cluster: Cluster) -> Sweep:
    spec = cluster.spec
    if single := next((target for target in cluster.targets if not target.holds_datasets), None):
        raise IobenchError(
            f"{single.name} is not a folder, and metadata is measured on many objects",
            "Name a folder on that storage.",
        )
    if reads_existing(cluster):
        return MetadataExisting(cluster, spec.metadata.ops or (STAT, LIST))
    return Metadata(cluster, spec.load, spec.data, spec.metadata.ops or (STAT, LIST, DELETE))
