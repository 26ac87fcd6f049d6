"""What one client node can be asked to do. The first node asks, and is asked too."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from iobench.engine.locations import Bucket, PendingUploads
from iobench.engine.plan import Listing, ObjectSet, Share
from iobench.errors import IobenchError
from iobench.listener import Listener
from iobench.memory import cuda, cufile, gpu_survey
from iobench.memory.paths import CUFILE_PATHS, require_kernels
from iobench.node.child import Child
from iobench.node.config import RunConfig, make_plan, stock_of
from iobench.node.dataset import NodeDataset
from iobench.node.execute import Execution, Outcome
from iobench.node.placement import Topology
from iobench.node.record import Attempt, as_one_load, record
from iobench.node.requests import ObjectStats
from iobench.node.resources import Resources
from iobench.node.shards import Shard, select
from iobench.node.stager import Stager, Stopped
from iobench.results.model import Run, System
from iobench.spec.model import Spec
from iobench.system import machine
from iobench.system.facts import describe_system
from iobench.targets.base import Dataset, Place, Target
from iobench.targets.files.page_cache import drop_own_files
from iobench.targets.manifest import SetRecord
from iobench.targets.resolve import open_targets
from iobench.workloads.describe import describe_pairing

T = TypeVar("T")


@dataclass(frozen=True)
class Introduction:
    system: System
    machine: str
    identities: list[Hashable]
    on_own_drives: list[bool]
    lines: list[str]  # for the plan


@dataclass(frozen=True)
class Inventory:
    counts: list[int]
    stock: ObjectStats
    skipped: int


@dataclass(frozen=True)
class NodeResult:
    """One node's side of a run. The lists are by target."""

    run: Run
    shares: list[Share]
    stored_bytes: list[int]
    pending_uploads: list[PendingUploads]


class Node:
    def __init__(
        self, listener: Listener, bystander_clock: int = 0, *, is_child: bool = False
    ) -> None:
        self.listener, self._bystander_clock, self._is_child = listener, bystander_clock, is_child
        self._child: Child | None = None
        self._child_runs = False
        self.targets: list[Target] = []
        self.listed: list[ObjectSet] = []
        self._custodies: dict[str, NodeDataset] = {}
        self._stager: Stager | None = None
        self._opened, self._prepared = ExitStack(), ExitStack()

    def open(self, spec: Spec) -> Introduction:
        self._spec = spec
        self._opened.callback(self._end_child)
        self.targets = targets = self._opened.enter_context(open_targets(spec))
        if spec.op == "stage":
            self._stager = Stager(targets[0], targets[1], self._raise_if_stopped)
            self._opened.callback(self._stager.close)
        groups = list(map(cuda.devices_named, spec.device))
        for device in spec.device:
            require_kernels(device)
        system = describe_system([target.facts() for target in targets])
        if gpus := list(dict.fromkeys(gpu for group in groups for gpu in group)):
            system = replace(system, cuda_gpus=gpu_survey.facts_of(gpus))
        self._topology = topology = Topology.of(system)
        sites = dict.fromkeys(site for group in groups if group for site in topology.pair(group))
        return Introduction(
            system,
            machine.identity(),
            [target.identity for target in targets],
            [bool(target.filesystem and target.filesystem.local) for target in targets],
            [
                *(describe_pairing(site, targets) for site in sites),
                *(line for target in targets for line in target.notices),
            ],
        )

    def close(self) -> None:
        with self._opened, self._prepared:
            for name in list(self._custodies):
                self.release(name, False)

    def _raise_if_stopped(self) -> None:
        if self.listener.stop_requested:
            raise Stopped

    def on_stager(self, method: Callable[..., T], *arguments: object) -> T | Stopped:
        try:
            return method(self._stager, *arguments)
        except Stopped as stopped:  # as an error, it could hide the one that caused it
            return stopped

    def echo(self) -> None:
        """A node that has just answered is watching closely for the next call."""

    def places(self, dataset: str | None) -> list[Place]:
        return [
            Place(target.name, target.space(), target.read_manifest(dataset) if dataset else None)
            for target in self.targets
        ]

    def sees(self, dataset: str) -> list[bool]:
        return [target.read_manifest(dataset) is not None for target in self.targets]

    def require_writable(self) -> None:
        for target in self.targets:
            target.require_writable()

    def list_existing(self, limits: Sequence[int | None]) -> Inventory:
        found = [t.existing(limit) for t, limit in zip(self.targets, limits, strict=True)]
        self.listed = [objects for objects, _ in found]
        counts = [objects.count for objects in self.listed]
        return Inventory(counts, stock_of(self.listed), sum(skipped for _, skipped in found))

    def shapes(
        self, steps: Sequence[RunConfig], stock: ObjectStats, neighbours: int
    ) -> list[Resources]:
        """`neighbours`: the nodes on this machine, which draw on the same memory."""
        shapes = [step.shape(stock.per_node(step.point.nodes)) for step in steps]
        for step, shape in zip(steps, shapes, strict=True):
            shape.buffers.require_room(min(neighbours, step.point.nodes))
        return shapes

    def hold(self, key: str, name: str, temporary: bool, change: bool) -> None:
        self._custodies[key] = NodeDataset(self.targets, self.listener, change=change)
        self._custodies[key].take(name, temporary=temporary)

    def on_custody(self, key: str, method: Callable[..., T], *arguments: object) -> T:
        return method(self._custodies[key], *arguments)

    def release(self, key: str, announce: bool) -> list[IobenchError]:
        self._prepared.close()
        self._end_child()
        custody = self._custodies.pop(key, None)
        return custody.release(announce) if custody else []

    def flush(self, dataset: str) -> None:
        """What this node has written to another's dataset is in this node's cache."""
        for target in self.targets if dataset not in self._custodies else []:
            with closing(target.open_dataset(dataset, "visit")) as visited:
                visited.flush()

    def _dataset(self, name: str, target: int) -> Dataset:
        if name in self._custodies:
            return self._custodies[name].datasets[target]
        return self._prepared.enter_context(
            closing(self.targets[target].open_dataset(name, "visit"))
        )

    def _resolve(self, target: int, part: Shard) -> ObjectSet:
        source, start = part.source, part.start_passes
        if isinstance(source, SetRecord):
            assert part.dataset
            location = self._dataset(part.dataset, target).location(source)
            return ObjectSet(
                location,
                source.generated,
                part.count,
                part.transfers,
                start,
                part.first,
                part.total,
                part.write,
            )
        listing = source or self._listing(target, part)
        return ObjectSet(self.listed[target].location, listing, part.count, part.transfers, start)

    def _listing(self, target: int, part: Shard) -> Listing:
        own = self.listed[target]
        assert isinstance(own.objects, Listing)
        return own.objects if part.count == own.count else select(own.objects, range(part.count))

    def stock_of(self, parts: Sequence[Shard]) -> ObjectStats:
        return stock_of([self._resolve(target, part) for target, part in enumerate(parts)])

    def _targets_of(self, step: RunConfig) -> list[Target]:
        return [self._stager.target_of(step)] if self._stager else self.targets

    def _needs_child(self, step: RunConfig) -> bool:
        """cuFile keeps the mode in which a process first opened it."""
        path, compat = step.point.memory_path, step.point.memory_path == "compat"
        if self._is_child or step.point.device == "cpu" or path not in CUFILE_PATHS:
            return False
        if cufile.opened_in_compat is None:
            return compat and "direct" in step.point.compared
        return cufile.opened_in_compat != compat

    def _prepare_in_child(self, step: RunConfig, parts: Sequence[Shard]) -> int:
        """The child is like one more node: it visits our datasets, and is dealt what we listed."""
        if not self._child:
            self._child = Child(partial(Node, is_child=True), self.listener)
            self._child.call(Node.open, self._spec)
            if self.listed:
                self._child.call(Node.list_existing, [1] * len(self.targets))
        dealt = [
            replace(part, source=self._listing(target, part)) if part.source is None else part
            for target, part in enumerate(parts)
        ]
        return self._child.call(Node.prepare, step, dealt)

    def _end_child(self) -> None:
        if child := self._child:
            self._child = None
            child.close()

    def prepare(self, step: RunConfig, parts: Sequence[Shard]) -> int:
        """Does all that comes before the clock starts. Returns the requests that it will make.

        There is a part for each target, or for a mix one to read of each and then one to write.
        """
        self._prepared.close()
        self._child_runs = self._needs_child(step)
        if self._child_runs:
            return self._prepare_in_child(step, parts)
        stager, targets = self._stager, len(self._targets_of(step))
        sets = [
            stager.resolve(step, part) if stager else self._resolve(index % targets, part)
            for index, part in enumerate(parts)
        ]
        # Threads are limited by the objects that are written.
        shape = step.shape(stock_of(sets[-targets:]))
        stations = tuple(
            replace(station, serves=b"\1" if stager else station.serves * (len(sets) // targets))
            for station in self._topology.stations(shape)
        )
        plan = replace(
            make_plan(step, shape, sets, stations), bystander_clock=self._bystander_clock
        )
        for objects in plan.sets[:targets] if plan.buffered and step.reads else ():
            for _ in drop_own_files(objects):
                if self.listener.stop_requested:
                    break
        filesystems = [target.filesystem for target in self._targets_of(step) if target.filesystem]
        execution = self._prepared.enter_context(Execution(plan, filesystems))
        self._ready = step, shape, execution
        return sum(objects.requests(plan.request_bytes) for objects in plan.sets)

    def run(self) -> list[NodeResult]:
        """One, or for a mix one of the reads and one of the writes."""
        if self._child and self._child_runs:
            return self._child.call(Node.run, answers_interrupt=True)
        step, shape, execution = self._ready
        del self._ready  # it holds the buffers
        with self._prepared:
            outcomes = execution.run(self.listener)
        runs = [record(Attempt(step, shape, each), self._targets_of(step)) for each in outcomes]
        if self._stager and step.op == "stage":
            runs = [replace(runs[0], staging=self._stager.settle(outcomes[0]))]
        return [
            NodeResult(
                run,
                outcome.counts.shares,
                [objects.stored_bytes for objects in outcome.plan.sets],
                _pending_uploads(outcome),
            )
            for run, outcome in zip(as_one_load(runs), outcomes, strict=True)
        ]


def _pending_uploads(outcome: Outcome) -> list[PendingUploads]:
    plan, counts = outcome.plan, outcome.counts
    return [
        PendingUploads(
            used_multipart=objects.largest_bytes > plan.request_bytes,
            open_uploads=[
                (objects.name(upload.object), upload.id)
                for upload in counts.open_uploads
                if upload.target == target
            ],
            unanswered_writes=bool(counts.abandoned) or not outcome.finished,
        )
        for target, objects in enumerate(plan.sets)
        if plan.write and not plan.copies and isinstance(objects.location, Bucket)
    ]
