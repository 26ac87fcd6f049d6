"""The client nodes of one command, and whether their targets are the same ones."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from iobench.cluster.rpc import Rpc
from iobench.errors import IobenchError
from iobench.listener import Listener
from iobench.node.node import Node
from iobench.spec.model import Spec
from iobench.spec.parse import TEMPORARY_PREFIX
from iobench.targets.base import Place

T = TypeVar("T")

_MOUNT_REMEDY = "Mount it at the same path on every node, or name a folder that is local on each."


class _WholeCluster(Listener):
    """What the first node's own load reports to, so that progress and stopping cover all."""

    def __init__(self, rpc: Rpc[Node], listener: Listener) -> None:
        self._rpc, self._listener = rpc, listener
        self.own_progress = 0, 0

    @property
    def stop_requested(self) -> bool:  # type: ignore[override]
        if self._listener.stop_requested or self._rpc.interrupted:
            self._rpc.halt()
            return True
        return self._rpc.halted

    def noted(self, text: str) -> None:
        self._listener.noted(text)

    def advanced(self, size_bytes: int, requests: int) -> None:
        self.own_progress, others = (size_bytes, requests), self._rpc.others_progress()
        self._listener.advanced(size_bytes + others[0], requests + others[1])


class Cluster:
    def __init__(self, rpc: Rpc[Node], spec: Spec, listener: Listener) -> None:
        self.rpc, self.listener = rpc, listener
        self._whole = rpc.own.listener = _WholeCluster(rpc, listener)
        self.nodes = self.ask(Node.open, spec)
        self.targets = rpc.own.targets
        self.lines: list[str] = []
        self.local = False  # each node has folders of its own under the targets' names
        if rpc.size > 1 and self.targets[0].protocol == "file" and spec.op != "stage":
            self._find_sharing(spec)

    def ask(
        self, method: Callable[..., T], *arguments: object, nodes: int = 0, brief: bool = True
    ) -> list[T]:
        """The same of the first `nodes`, or of all."""
        return self.rpc.ask(method, [arguments] * (nodes or self.rpc.size), brief=brief)

    def owners(self, nodes: int) -> int:
        """How many of these hold data of their own."""
        return nodes if self.local else 1

    def fewest_objects(self, nodes: int) -> int:
        """So that every node, and every place that holds data, gets one."""
        return max(nodes, len(self.targets) * self.owners(nodes))

    def neighbours(self, nodes: int) -> list[int]:
        """For each of the first nodes, how many of them are on its machine."""
        machines = Counter(node.machine for node in self.nodes[:nodes])
        return [machines[node.machine] for node in self.nodes[:nodes]]

    def sharers(self, target: int, nodes: int) -> list[list[int]]:
        """The first nodes, grouped by what they have under a target's name. It writes nothing."""
        if self.targets[target].protocol == "s3" or not self._is_local(
            target, self._evident(target)
        ):
            return [list(range(nodes))]
        groups = defaultdict(list)
        for rank, node in enumerate(self.nodes[:nodes]):
            groups[node.machine, node.identities[target]].append(rank)
        return list(groups.values())

    def places(self, nodes: int, dataset: str | None) -> list[Place]:
        """Where data goes, in the order of `own_portions`."""
        by_node = self.ask(Node.places, dataset, nodes=self.owners(nodes))
        if not self.local:
            return by_node[0]
        return [
            replace(
                place,
                name=f"{node.system.host}:{place.name}",
                space=place.space and replace(place.space, pool=(node.machine, place.space.pool)),
            )
            for of_target in zip(*by_node, strict=True)
            for node, place in zip(self.nodes, of_target, strict=False)
        ]

    def raise_if_stopped(self) -> None:
        if self.listener.stop_requested or self.rpc.interrupted:
            raise KeyboardInterrupt

    def keep_watch(self) -> None:
        """While the first node waits for the others' loads."""
        if not self._whole.stop_requested:
            self._whole.advanced(*self._whole.own_progress)

    def _find_sharing(self, spec: Spec) -> None:
        seen = [self._evident(target) for target in range(len(self.targets))]
        tried = self._try(spec) if None in seen else None
        verdicts = []
        for index, (target, sees) in enumerate(zip(self.targets, seen, strict=True)):
            if sees is None and tried:
                sees = [own[index] for own in tried]
            verdicts.append(self._is_local(index, sees))
            if verdicts[-1]:
                self.lines.append(f"{target.name} is local: each client node has its own.")
            else:
                how = "is" if sees else "is taken, from the kind of its filesystem, to be"
                self.lines.append(f"{target.name} {how} shared by all the client nodes.")
        if len(set(verdicts)) > 1:
            raise IobenchError(
                f"{self.targets[verdicts.index(True)].name} is local to each node, and "
                f"{self.targets[verdicts.index(False)].name} is shared: they cannot share one load",
                "Measure them apart.",
            )
        self.local = verdicts[0]

    def _evident(self, target: int) -> list[bool] | None:
        """Which nodes see the first node's folder, where that is clear without writing."""
        places = [(node.machine, node.identities[target]) for node in self.nodes]
        if len(set(places)) == 1 or all(node.on_own_drives[target] for node in self.nodes):
            return [place == places[0] for place in places]
        return None

    def _try(self, spec: Spec) -> list[list[bool]] | None:
        """By an empty temporary dataset, under a name that no node can have cached as missing."""
        if spec.dry_run or spec.existing or not all(t.holds_datasets for t in self.targets):
            return None
        own, name = self.rpc.own, TEMPORARY_PREFIX + secrets.token_hex(4)
        try:
            with suppress(IobenchError):  # what is only read need not be writable
                own.hold(name, name, True, True)
            return self.ask(Node.sees, name) if all(own.sees(name)) else None
        finally:
            own.release(name, False)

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
                f"each: {self.rpc.label(odd)} has something else there than {self.rpc.label(0)}",
                _MOUNT_REMEDY,
            )
        return sees is not None
