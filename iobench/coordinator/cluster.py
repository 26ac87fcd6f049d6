"""The client nodes of one command. Every call to them goes through here."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from typing import TypeVar

from iobench.cluster.rpc import Rpc
from iobench.coordinator.error_watch import ErrorWatch
from iobench.errors import IobenchError, Stopped
from iobench.listener import Activity, Advanced, Event, Listener
from iobench.node.config import RunConfig
from iobench.node.memory_check import Sharers
from iobench.node.node import Node, NodeResult
from iobench.node.shards import Shard
from iobench.results.resuming import ResumeState
from iobench.spec.model import Spec
from iobench.spec.names import TEMPORARY_PREFIX
from iobench.targets.base import TargetState

T = TypeVar("T")
NodeRpc = Rpc[Node]
Calls = Sequence[tuple[object, ...]]  # the arguments for each of the first nodes

_MOUNT_REMEDY = "Mount it at the same path on every node, or name a folder that is local on each."


@contextmanager
def stop_as_interrupt() -> Iterator[None]:
    """Treat work that was stopped, where no node has failed, as Ctrl-C."""
    try:
        yield
    except Stopped:
        raise KeyboardInterrupt from None


class _ClusterListener(Listener):
    """Listens to the first node, and makes its progress and its stopping cover all the nodes."""

    def __init__(self, rpc: NodeRpc, listener: Listener) -> None:
        self._rpc, self._listener = rpc, listener
        self._own_progress = Advanced(0, 0)
        self.errors: ErrorWatch | None = None  # during a run

    @property
    def stop_requested(self) -> bool:
        too_many_errors = self.errors and self.errors.stopped_the_run
        if self._listener.stop_requested or self._rpc.interrupted or too_many_errors:
            self._rpc.halt()
            return True
        return self._rpc.halted

    def handle(self, event: Event) -> None:
        self._listener.handle(event)

    def advanced(self, progress: Advanced) -> None:
        self._own_progress, total = progress, progress + self._rpc.others_progress()
        if self.errors:
            self.errors.note(total)
        self._listener.advanced(total)

    def watch(self, errors: ErrorWatch | None) -> None:
        self.errors, self._own_progress = errors, Advanced(0, 0)

    def follow_others(self) -> None:
        """Keep progress and stopping going after the first node's own load has ended."""
        if not self.stop_requested:
            self.advanced(self._own_progress)


class Cluster:
    """Opens the targets on every node, and finds out whether they are shared or local."""

    def __init__(
        self, rpc: NodeRpc, spec: Spec, devices: tuple[str, ...], listener: Listener
    ) -> None:
        self._rpc, self.spec, self.devices, self.listener = rpc, spec, devices, listener
        self.size, self.first = rpc.size, rpc.own
        self.label, self.name_nodes_in = rpc.label, rpc.name_nodes_in
        self._own_listener = self.first.listener = _ClusterListener(rpc, listener)
        self.state, self.earlier_state = ResumeState(), ResumeState()  # the second is resumed
        self._of_saves = False
        self._open()

    def _open(self) -> None:
        self.nodes = self.ask(Node.open, self.spec, self.devices)
        if self._of_saves and self.first.saver:
            self.first = self.first.saver
        self.targets = self.first.targets
        self.backend = self.targets[0].backend
        self.lines: list[str] = []  # for the plan
        self.local = False  # each node has folders of its own under the targets' names
        if self.size > 1 and self.backend.may_be_local and not self.spec.command.copies:
            self._find_sharing()

    def for_saves(self, spec: Spec) -> "Cluster":
        """Return the same nodes with the targets of `spec`, to which training then saves."""
        other = copy(self)
        other.spec, other.devices, other._of_saves = spec, ("cpu",), True
        other._open()
        return other

    def _addressed(self, method: Callable[..., T], calls: Calls) -> tuple[Callable[..., T], Calls]:
        if self._of_saves:
            return Node.on_saver, [(method, *arguments) for arguments in calls]
        return method, calls

    def ask(
        self, method: Callable[..., T], *arguments: object, nodes: int = 0, brief: bool = True
    ) -> list[T]:
        """Make one call on the first `nodes` nodes, or on all. See `Rpc.gather` for `brief`."""
        return self.ask_each(method, [arguments] * (nodes or self.size), brief=brief)

    def ask_each(self, method: Callable[..., T], calls: Calls, *, brief: bool = True) -> list[T]:
        with stop_as_interrupt():
            return self._rpc.ask(*self._addressed(method, calls), brief=brief)

    def gather(self, method: Callable[..., T], calls: Calls) -> list[T | IobenchError]:
        """Return each node's answer or error, where the other calls raise the first error."""
        return self._rpc.gather(*self._addressed(method, calls))

    def run(
        self, config: RunConfig, shards: Sequence[Sequence[Shard]], title: str, errors: ErrorWatch
    ) -> list[list[NodeResult] | IobenchError]:
        """Prepare a run on each node that has shards, and start them together."""
        self.raise_if_stopped()
        work = sum(self.ask_each(Node.prepare, [(config, own) for own in shards]), Advanced(0, 0))
        requests = None if config.duration else work.requests
        self.raise_if_stopped()
        self.listener.began(
            Activity(title, requests, config.duration, work.size_bytes, config.phase)
        )
        errors.begin(requests)
        self._own_listener.watch(errors)
        try:
            self.ask(Node.synchronise, nodes=len(shards))
            return self._rpc.gather(
                Node.run,
                [()] * len(shards),
                failed=lambda results: results[0].run.status != "ok",
                meanwhile=self._own_listener.follow_others,
            )
        finally:
            self._own_listener.watch(None)
            self.listener.ended()

    def owners(self, nodes: int) -> int:
        """Return how many of the first nodes hold data of their own."""
        return nodes if self.local else 1

    def fewest_objects(self, nodes: int) -> int:
        """Return the count at which every node, and every folder or bucket, gets one object."""
        return max(nodes, len(self.targets) * self.owners(nodes))

    def memory_sharers(self, nodes: int) -> list[Sharers]:
        """Return, for each of the first nodes, how many of them share its machine and cgroups."""
        pools = [
            [(node.machine, group) for group in (None, *node.memory_groups)]
            for node in self.nodes[:nodes]
        ]
        counts = Counter(pool for own in pools for pool in own)
        return [{group: counts[machine, group] for machine, group in own} for own in pools]

    def nodes_sharing(self, target: int, nodes: int) -> list[list[int]]:
        """Group the first nodes by what they have under a target's name. It writes nothing."""
        may_be_local = self.targets[target].backend.may_be_local
        if not may_be_local or not self._is_local(target, self._sees_without_writing(target)):
            return [list(range(nodes))]
        groups = defaultdict(list)
        for rank, node in enumerate(self.nodes[:nodes]):
            groups[node.machine, node.identities[target]].append(rank)
        return list(groups.values())

    def target_states(self, nodes: int, dataset: str | None) -> list[TargetState]:
        """Return each folder or bucket that gets data, in the order of `own_portions`."""
        by_node = self.ask(Node.target_states, dataset, nodes=self.owners(nodes))
        if not self.local:
            return by_node[0]
        return [
            replace(
                state,
                name=f"{node.system.host}:{state.name}",
                space=state.space and replace(state.space, pool=(node.machine, state.space.pool)),
            )
            for of_target in zip(*by_node, strict=True)
            for node, state in zip(self.nodes, of_target, strict=False)
        ]

    def raise_if_stopped(self) -> None:
        if self.listener.stop_requested or self._rpc.interrupted:
            raise KeyboardInterrupt

    def _find_sharing(self) -> None:
        seen = [self._sees_without_writing(target) for target in range(len(self.targets))]
        tried = self._probe_sharing() if None in seen else None
        are_local = []
        for index, (target, sees) in enumerate(zip(self.targets, seen, strict=True)):
            if sees is None and tried:
                sees = [own[index] for own in tried]
            are_local.append(self._is_local(index, sees))
            if are_local[-1]:
                self.lines.append(f"{target.name} is local: each client node has its own.")
            else:
                how = "is" if sees else "is taken, from the kind of its filesystem, to be"
                self.lines.append(f"{target.name} {how} shared by all the client nodes.")
        if len(set(are_local)) > 1:
            local, shared = (self.targets[are_local.index(kind)].name for kind in (True, False))
            raise IobenchError(
                f"{local} is local to each node, and {shared} is shared: "
                "they cannot share one load",
                "Measure them apart.",
            )
        self.local = are_local[0]

    def _sees_without_writing(self, target: int) -> list[bool] | None:
        """Return which nodes see the first node's folder, if that is clear without writing."""
        folders = [(node.machine, node.identities[target]) for node in self.nodes]
        if len(set(folders)) == 1 or all(node.on_own_drives[target] for node in self.nodes):
            return [folder == folders[0] for folder in folders]
        return None

    def _probe_sharing(self) -> list[list[bool]] | None:
        """Return which nodes see a new, empty dataset. None can have cached it as missing."""
        writes = not (self.spec.results.dry_run or self.spec.data.existing)
        if not writes or not all(t.holds_datasets for t in self.targets):
            return None
        own, name = self.first, TEMPORARY_PREFIX + secrets.token_hex(4)
        try:
            with suppress(IobenchError):  # what is only read need not be writable
                own.acquire_dataset(name, name, True, True)
            return self.ask(Node.sees_dataset, name) if all(own.sees_dataset(name)) else None
        finally:
            for problem in own.release_dataset(name, False):
                self.listener.noted(problem.remedy)

    def _is_local(self, target: int, sees: list[bool] | None) -> bool:
        if sees and all(sees):
            return False
        first = self.nodes[0]
        unlike = [node.on_own_drives[target] != first.on_own_drives[target] for node in self.nodes]
        hosts = {node.system.host for node, saw in zip(self.nodes, sees or (), strict=False) if saw}
        if any(unlike) or len(hosts) > 1:
            odd = sees.index(False) if sees and len(hosts) > 1 else unlike.index(True)
            raise IobenchError(
                f"{self.targets[target].name} is neither shared by all the nodes nor local to "
                f"each: {self.label(odd)} has something else there than {self.label(0)}",
                _MOUNT_REMEDY,
            )
        return sees is not None
