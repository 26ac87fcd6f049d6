"""The calls that the coordinator makes on each client node, its own included."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from iobench.analysis.saves import saving_of
from iobench.engine.locations import PendingUploads
from iobench.engine.plan import Delete, IoTotals, List, Listing, Metadata, ObjectSet, Plan, Stat
from iobench.errors import IobenchError
from iobench.listener import Advanced, Listener
from iobench.memory import cuda, cufile, gpu_survey
from iobench.memory.paths import CUFILE_PATHS, require_kernels
from iobench.node import abandoned
from iobench.node.child import Child
from iobench.node.config import RunConfig
from iobench.node.dataset import NodeDataset
from iobench.node.describe import describe_interfaces, describe_limits, describe_pairing
from iobench.node.execute import Execution, Outcome
from iobench.node.memory_check import MemoryCheck, Sharers
from iobench.node.placement import Topology
from iobench.node.plan import make_plan
from iobench.node.record import join_directions, record
from iobench.node.resources import Resources, resources_for
from iobench.node.saves import Saves
from iobench.node.shards import Shard, select
from iobench.node.stager import Stager
from iobench.results.model import Run, System
from iobench.spec.model import Spec
from iobench.spec.ops import DELETE, LIST, SAVE, Op
from iobench.system import cgroups, machine
from iobench.system.facts import describe_system
from iobench.system.round_trips import RoundTrips
from iobench.targets import model_files, shard_formats
from iobench.targets.backend import ObjectStats
from iobench.targets.backends import stats_of
from iobench.targets.base import Dataset, Target, TargetState, Wanted
from iobench.targets.links import LinkedFiles
from iobench.targets.manifest import SetRecord, is_temporary_name
from iobench.targets.resolve import open_targets

T = TypeVar("T")


@dataclass(frozen=True)
class NodeFacts:
    system: System
    machine: str  # equal for nodes that share one
    cpu_pool: Hashable  # equal, on one machine, for nodes that have the same CPUs or quota
    memory_groups: list[int]  # the cgroups that limit its memory
    identities: list[Hashable]  # of the targets
    on_own_drives: list[bool]
    lines: list[str]  # for the plan


@dataclass(frozen=True)
class ListingSummary:
    counts: list[int]  # by target
    stats: ObjectStats
    skipped: int
    linked: list[LinkedFiles]  # by target
    folders: list[Listing]  # by target


@dataclass(frozen=True)
class NodeResult:
    """One node's side of a run. The lists are by target."""

    run: Run
    target_totals: list[IoTotals]
    stored_bytes: list[int]
    pending_uploads: list[PendingUploads]


class Node:
    """One client node. `open` comes first, and each `run` follows a `prepare`."""

    def __init__(
        self, listener: Listener, excluded_cpu_clock: int = 0, *, is_child: bool = False
    ) -> None:
        self.listener, self._is_child = listener, is_child
        self._excluded_cpu_clock = excluded_cpu_clock
        self._child: Child | None = None
        self._child_runs = False
        self.targets: list[Target] = []
        self.listed: list[ObjectSet] = []
        self._datasets: dict[str, NodeDataset] = {}
        self._stager: Stager | None = None
        self.saver: Node | None = None  # has the targets to which `train` saves its checkpoints
        self._saves: tuple[Saves, Resources] | None = None
        self._opened, self._prepared = ExitStack(), ExitStack()

    def open(self, spec: Spec, devices: Sequence[str]) -> NodeFacts:
        """Open the targets and the GPUs, and describe this node."""
        self._spec, self._devices = spec, devices
        self._opened.callback(self._end_child)
        self.targets = targets = self._opened.enter_context(open_targets(spec, self.listener))
        if spec.command.copies:
            self._stager = Stager(targets[0], targets[1])
            self._opened.callback(self._stager.close)
        by_device = list(filter(None, map(cuda.devices_named, devices)))
        for device in devices:
            require_kernels(device)
        system = describe_system([target.facts() for target in targets])
        if gpus := list(dict.fromkeys(gpu for named in by_device for gpu in named)):
            system = replace(system, cuda_gpus=gpu_survey.facts_of(gpus))
        self._memory = MemoryCheck(system.targets)
        self._topology = topology = Topology.of(system, spec.connection.interfaces)
        pairs = dict.fromkeys(group for named in by_device for group in topology.pair(named))
        return NodeFacts(
            system,
            machine.identity(),
            machine.cpu_pool(),
            [limit.group for limit in cgroups.memory_limits()],
            [target.identity for target in targets],
            [bool(target.filesystem and target.filesystem.local) for target in targets],
            [
                *(describe_pairing(group, targets) for group in pairs),
                *(line for target in targets for line in target.notices),
                *describe_interfaces(topology.interface_nodes),
                *describe_limits(system),
            ],
        )

    def close(self) -> None:
        with self._opened, self._prepared:
            for name in list(self._datasets):
                self.release_dataset(name, False)

    def on_stager(self, method: Callable[..., T], *arguments: object) -> T:
        return method(self._stager, *arguments)

    def on_saver(self, method: Callable[..., T], *arguments: object) -> T:
        if not self.saver:
            self.saver = Node(self.listener, self._excluded_cpu_clock)
            self._opened.callback(self.saver.close)
        return method(self.saver, *arguments)

    def synchronise(self) -> None:
        """Do nothing. A node that has just answered polls quickly, so all then start together."""

    def target_states(self, dataset: str | None) -> list[TargetState]:
        return [
            TargetState(each.name, each.space(), each.read_manifest(dataset) if dataset else None)
            for each in self.targets
        ]

    def sees_dataset(self, dataset: str) -> list[bool]:
        return [target.read_manifest(dataset) is not None for target in self.targets]

    def require_writable(self) -> None:
        for target in self.targets:
            target.require_writable()

    def new_alignment(self) -> int:
        return max(target.new_alignment() for target in self.targets)

    def list_existing(
        self, limits: Sequence[int | None], wanted: Wanted | None = None
    ) -> ListingSummary:
        found = [t.existing(limit, wanted) for t, limit in zip(self.targets, limits, strict=True)]
        self.listed = [each.objects for each in found]
        counts = [objects.count for objects in self.listed]
        skipped, linked = sum(each.skipped for each in found), [each.linked for each in found]
        folders = [each.folders for each in found]
        return ListingSummary(counts, stats_of(self.listed), skipped, linked, folders)

    def list_model(self, check: bool) -> ListingSummary:
        """List the safetensors files of the only target, and with `check` read their headers."""
        self.listed = [files := model_files.find(self.targets[0], check=check)]
        return ListingSummary([files.count], stats_of([files]), 0, [LinkedFiles()], [Listing()])

    def survey_shards(self) -> list[shard_formats.Survey]:
        return list(map(shard_formats.survey, self.listed))

    def count_samples(self, shard_format: str) -> list[shard_formats.CountedShard]:
        return shard_formats.count_samples(self.targets, self.listed, shard_format)

    def check_resources(
        self, configs: Sequence[RunConfig], stats: ObjectStats, sharers: Sharers
    ) -> list[Resources]:
        """Refuse a run that could not start."""
        return [
            self._memory.require(config, stats.per_node(config.point.nodes), sharers)
            for config in configs
        ]

    def has_memory_for(self, config: RunConfig, stats: ObjectStats, sharers: Sharers) -> bool:
        return self._memory.fits(config, stats.per_node(config.point.nodes), sharers)

    def acquire_dataset(self, key: str, name: str, temporary: bool, change: bool) -> None:
        self._datasets[key] = NodeDataset(self.targets, self.listener, change=change)
        self._datasets[key].acquire(name, temporary=temporary)

    def on_dataset(self, key: str, method: Callable[..., T], *arguments: object) -> T:
        return method(self._datasets[key], *arguments)

    def release_dataset(self, key: str, announce: bool) -> list[IobenchError]:
        self._prepared.close()
        self._end_child()
        dataset = self._datasets.pop(key, None)
        return dataset.release(announce) if dataset else []

    def remove_abandoned(self, names: Sequence[str]) -> list[str]:
        remove = partial(abandoned.remove, names=names, dry_run=self._spec.results.dry_run)
        return [line for target in self.targets for line in remove(target)]

    def other_temporary_data(self, names: Sequence[str]) -> list[str]:
        return [line for target in self.targets for line in abandoned.others(target, names)]

    def flush(self, dataset: str) -> None:
        """Make durable what this node has written to a dataset that another node holds."""
        for target in self.targets if dataset not in self._datasets else []:
            with closing(target.open_dataset(dataset, "join")) as joined:
                joined.flush()

    def _dataset(self, name: str, target: int) -> Dataset:
        if name in self._datasets:
            return self._datasets[name].datasets[target]
        return self._prepared.enter_context(
            closing(self.targets[target].open_dataset(name, "join"))
        )

    def _object_set(self, target: int, shard: Shard) -> ObjectSet:
        source, counts = shard.source, (shard.count, shard.transfers, shard.start_passes)
        if isinstance(source, SetRecord):
            assert shard.dataset
            location = self._dataset(shard.dataset, target).location(source)
            return ObjectSet(location, source.generated, *counts, shard.first, shard.total)
        listing = source or self._listing(target, shard)
        return ObjectSet(self.listed[target].location, listing, *counts)

    def _listing(self, target: int, shard: Shard) -> Listing:
        own = self.listed[target]
        assert isinstance(own.objects, Listing)
        return own.objects if shard.count == own.count else select(own.objects, range(shard.count))

    def stats_of(self, shards: Sequence[Shard]) -> ObjectStats:
        return stats_of([self._object_set(target, shard) for target, shard in enumerate(shards)])

    def _targets_of(self, config: RunConfig) -> list[Target]:
        return [self._stager.target_of(config)] if self._stager else self.targets

    def _needs_child(self, config: RunConfig) -> bool:
        """Return whether the run needs another mode of cuFile than this process has, or keeps."""
        point, compat = config.point, config.point.memory_path == "compat"
        if self._is_child or point.device == "cpu" or point.memory_path not in CUFILE_PATHS:
            return False
        if cufile.opened_in_compat is None:
            return compat and "direct" in point.compared
        return cufile.opened_in_compat != compat

    def _prepare_in_child(self, config: RunConfig, shards: Sequence[Shard]) -> Advanced:
        """Prepare the run in a child, which uses our datasets and listings as another node does."""
        if not self._child:
            self._child = Child(partial(Node, is_child=True), self.listener)
            self._child.call(Node.open, self._spec, self._devices)
            if self.saver:
                self._child.call(Node.on_saver, Node.open, self.saver._spec, ("cpu",))
            if self.listed and config.weights:
                self._child.call(Node.list_model, False)
            elif self.listed:
                self._child.call(Node.list_existing, [1] * len(self.targets))
        listed = [
            replace(shard, source=self._listing(target, shard)) if shard.source is None else shard
            for target, shard in enumerate(shards)
        ]
        return self._child.call(Node.prepare, config, listed)

    def _end_child(self) -> None:
        if child := self._child:
            self._child = None
            child.close()

    def prepare(self, config: RunConfig, shards: Sequence[Shard]) -> Advanced:
        """Do all that comes before the clock starts, and return the progress at which it is done.

        There is a shard for each target. A mix has that many for each of its operations in turn.
        """
        self._prepared.close()
        self._child_runs = self._needs_child(config)
        if self._child_runs:
            return self._prepare_in_child(config, shards)
        stager, targets = self._stager, self._targets_of(config)
        if config.saves:
            shards, to_save = shards[: len(targets)], shards[len(targets) :]
        sets = [
            stager.resolve(config, shard) if stager else self._object_set(n % len(targets), shard)
            for n, shard in enumerate(shards)
        ]
        ops = [op for op in config.shares for _ in range(len(shards) // len(config.shares))]
        sets = list(map(partial(_for_op, config), ops, sets, shards))
        # Threads are limited by the objects that are written.
        resources = resources_for(config, stats := stats_of(sets[-len(targets) :]))
        self._memory.require_now(config, stats)
        # `serves` has a flag for each set: a copy has one set, and a mix several for each target.
        placements = tuple(
            replace(each, serves=b"\1" if stager else each.serves * (len(sets) // len(targets)))
            for each in self._topology.place(resources)
        )
        if config.weights or config.kv_cache:  # each thread has a fixed part of every target
            placements = tuple(replace(each, serves=b"\1" * len(sets)) for each in placements)
        plan = make_plan(config, self._spec.connection, resources, sets, placements)
        plan = replace(plan, excluded_cpu_clock=self._excluded_cpu_clock)
        if plan.buffered and config.op.reads:
            for target, objects in zip(targets, plan.sets, strict=False):
                target.drop_from_cache(objects)
        filesystems = [target.filesystem for target in targets if target.filesystem]
        sampled = bool(self._spec.results.metrics)
        execution = self._prepared.enter_context(Execution(plan, filesystems, sampled=sampled))
        self._ready = config, resources, execution, _round_trips_of(plan)
        if config.saves and self.saver:
            self._saves = self.saver._prepare_saves(config, to_save, execution, self._prepared)
        return Advanced(
            sum(objects.transferred_bytes for objects in plan.sets),
            sum(objects.requests(plan.request_bytes) for objects in plan.sets),
        )

    def _prepare_saves(
        self, training: RunConfig, shards: Sequence[Shard], reads: Execution, stack: ExitStack
    ) -> tuple[Saves, Resources]:
        assert training.saves
        stack.callback(self._prepared.close)
        config = training.of_saves()
        sets = [self._object_set(target, shard) for target, shard in enumerate(shards)]
        stats = stats_of(sets).per_node(training.saves.count)
        self._memory.require_now(config, stats)
        resources = resources_for(config, stats)
        whole = make_plan(config, self._spec.connection, resources, sets, ())
        whole = replace(whole, excluded_cpu_clock=self._excluded_cpu_clock)
        filesystems = [target.filesystem for target in self.targets if target.filesystem]

        def prepare(plan: Plan) -> Execution:
            placed = replace(plan, placements=self._topology.place(resources))
            return Execution(placed, filesystems, sampled=bool(self._spec.results.metrics))

        saves = stack.enter_context(closing(Saves(training.saves, whole, reads, prepare)))
        saves.prepare()
        return saves, resources

    def _with_saves(self, config: RunConfig, train: Run, saved: Outcome) -> list[Run]:
        assert self._saves and self.saver and config.saves and train.training
        (saves, resources), self._saves = self._saves, None
        save = record(
            config.of_saves(), SAVE, self._spec.connection, resources, saved, self.saver.targets
        )
        if saves.settled and saves.cycles:
            step_seconds, blocking = train.training.step_seconds, config.saves.blocking
            saving = saving_of(saves.settled, saves.cycles, step_seconds, blocking=blocking)
            train = replace(train, training=replace(train.training, saving=saving))
        failed = "failed" in (train.status, save.status)
        return [replace(run, status="failed") if failed else run for run in (train, save)]

    def run(self) -> list[NodeResult]:
        """Make the prepared run. A mix has a result for each of its operations."""
        if self._child and self._child_runs:
            return self._child.call(Node.run, answers_interrupt=True)
        config, resources, execution, round_trips = self._ready
        del self._ready  # it holds the buffers
        with self._prepared:
            for each in round_trips:
                self._prepared.enter_context(each)
            outcomes = (self._saves[0] if config.saves and self._saves else execution).run(
                self.listener
            )
        connection, targets = self._spec.connection, self._targets_of(config)
        own = outcomes[:1] if config.saves else outcomes
        runs = [
            record(config, op, connection, resources, each, targets)
            for op, each in zip(config.shares, own, strict=True)
        ]
        runs = join_directions([_with_round_trips(run, round_trips) for run in runs])
        if config.saves:
            runs = self._with_saves(config, runs[0], outcomes[1])
        if self._stager and execution.plan.copies:
            runs = [replace(runs[0], staging=self._stager.finish(outcomes[0]))]
        return [
            NodeResult(
                run,
                outcome.counts.target_totals,
                [objects.stored_bytes for objects in outcome.plan.sets],
                _pending_uploads(outcome),
            )
            for run, outcome in zip(runs, outcomes, strict=True)
        ]


def _for_op(config: RunConfig, op: Op, objects: ObjectSet, shard: Shard) -> ObjectSet:
    if op.metadata:
        return replace(objects, metadata=_metadata(config, op, shard))
    return objects if op == config.op else replace(objects, write=op.writes)


def _metadata(config: RunConfig, op: Op, shard: Shard) -> Metadata:
    if op == LIST:
        assert shard.folders
        return List(shard.folders)
    if op != DELETE:
        return Stat()
    if not (isinstance(shard.source, SetRecord) and is_temporary_name(shard.dataset or "")):
        raise ValueError("only the objects of a temporary dataset may be deleted")
    return Delete(config.point.delete_batch, shard.stocked if config.mix else None)


def _round_trips_of(plan: Plan) -> list[RoundTrips]:
    """Time the way to the first server, by each interface that has a connection."""
    used = {name for placement in plan.placements for name in placement.interfaces} or {""}
    servers = [server for location in plan.sets[0].locations for server in location.servers]
    firsts = {server.interface: server for server in reversed(servers) if server.interface in used}
    return [RoundTrips(server.address, server.port, name) for name, server in firsts.items()]


def _with_round_trips(run: Run, by_interface: Sequence[RoundTrips]) -> Run:
    """Keep those that grew least, since the network is no limit while one link has room."""
    if not by_interface:
        return run
    trips = min(by_interface, key=lambda each: (each.loaded_ns or math.inf) - (each.idle_ns or 0))
    evidence = replace(
        run.evidence, idle_round_trip_ns=trips.idle_ns, loaded_round_trip_ns=trips.loaded_ns
    )
    return replace(run, evidence=evidence)


def _pending_uploads(outcome: Outcome) -> list[PendingUploads]:
    plan, counts = outcome.plan, outcome.counts
    return [
        PendingUploads(
            used_multipart=plan.write and objects.largest_bytes > plan.request_bytes,
            open_uploads=[
                (objects.name(upload.object), upload.id)
                for upload in counts.open_uploads
                if upload.target == target
            ],
            unanswered_writes=bool(counts.abandoned) or not outcome.finished,
        )
        for target, objects in enumerate(plan.sets)
        if plan.action_on(objects) in ("write", "delete") and not plan.copies
    ]
