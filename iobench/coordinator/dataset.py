"""A command's dataset over all the nodes. The first holds a shared one, or each holds its own."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import Layout
from iobench.coordinator.objects import ShardedObjects
from iobench.errors import IobenchError
from iobench.node.dataset import NodeDataset
from iobench.node.node import Node
from iobench.node.shards import Shard, own_portions, split_generated
from iobench.spec.names import TEMPORARY_PREFIX
from iobench.targets.manifest import SetRecord

T = TypeVar("T")


class ClusterDataset:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._name = cluster, name

    def _ask(self, method: Callable[..., T], arguments: list[tuple[object, ...]]) -> list[T]:
        calls = [(self._name, method, *own) for own in arguments]
        return self._cluster.ask_each(Node.on_dataset, calls, brief=False)

    def _portions(self, total: int, nodes: int) -> list[list[int]]:
        owners, targets = self._cluster.owners(nodes), len(self._cluster.targets)
        return [own_portions(total, owner, owners, targets) for owner in range(owners)]

    def _objects(
        self,
        find: Callable[..., list[SetRecord]],
        layout: Layout,
        nodes: int,
        writers: int | None,
        *more: object,
    ) -> ShardedObjects:
        stored = self._portions(layout.stored, nodes)
        records = self._ask(find, [(layout.size, counts, *more) for counts in stored])
        if not self._cluster.local:
            return ShardedObjects(
                lambda among: split_generated(
                    self._name, records[0], layout.stored, layout.objects, among, writers
                )
            )
        shards = [
            [Shard(*fields, dataset=self._name) for fields in zip(*own, strict=True)]
            for own in zip(records, stored, self._portions(layout.objects, nodes), strict=True)
        ]
        return ShardedObjects(lambda _: shards)

    def begin(self, layout: Layout, nodes: int) -> ShardedObjects:
        """Return new objects to be written, in place of any earlier ones of their size."""
        return self._objects(NodeDataset.begin, layout, nodes, None, layout.ratios)

    def open_for_reading(self, layout: Layout, writers: int) -> ShardedObjects:
        """Return objects to be read. In local folders, only the nodes that wrote them can."""
        return self._objects(NodeDataset.open_for_reading, layout, writers, writers)

    def mark_complete(self, layout: Layout, nodes: int, *, flushed: bool) -> None:
        if not flushed and not self._cluster.local:
            self._cluster.ask(Node.flush, self._name, nodes=nodes, brief=False)
        self._ask(NodeDataset.mark_complete, [(layout.size, flushed)] * self._cluster.owners(nodes))

    def remove_old_versions(self, layout: Layout, nodes: int) -> None:
        self._ask(NodeDataset.remove_old_versions, [(layout.size,)] * self._cluster.owners(nodes))

    def discard(self, layout: Layout, nodes: int) -> None:
        self._ask(NodeDataset.discard, [(layout.size,)] * self._cluster.owners(nodes))


def _name_on(rank: int, temporary_name: str) -> str:
    """Return a node's own name for it, since nodes on one host may have the same local folder."""
    return temporary_name + (f"-{rank}" if rank else "")


def _release(cluster: Cluster, name: str, owners: int, earlier: BaseException | None) -> None:
    arguments = [(name, earlier is not None and not rank) for rank in range(owners)]
    problems = []
    for rank, answer in enumerate(cluster.gather(Node.release_dataset, arguments)):
        if isinstance(answer, IobenchError):
            advice = f"On that node, remove what is left with `iobench clean` ({name})."
            answer = [IobenchError(answer.cause, advice)]
        problems += [cluster.name_nodes_in([(rank, problem)]) for problem in answer]
    if problems and earlier is None:
        earlier = problems.pop(0)
        earlier.remedy += "".join(f"\n  {problem.remedy}" for problem in problems)
        raise earlier
    for problem in problems:
        if isinstance(earlier, IobenchError):
            earlier.remedy += f"\n  {problem.remedy}"
        else:
            cluster.listener.noted(str(problem))


def remove_abandoned(cluster: Cluster, names: Sequence[str], *, mention_others: bool) -> None:
    """Remove what is left of these temporary datasets, as `clean` would, and say what remains."""
    owners = range(cluster.owners(cluster.spec.load.nodes[-1]))
    own = [[_name_on(rank, name) for name in names] for rank in owners]
    answers = cluster.ask_each(Node.remove_abandoned, [(each,) for each in own], brief=False)
    if mention_others:
        calls = [([name for each in own for name in each],)] * len(owners)
        others = cluster.ask_each(Node.other_temporary_data, calls, brief=False)
        answers = [first + second for first, second in zip(answers, others, strict=True)]
    for rank, lines in enumerate(answers):
        for line in lines:
            cluster.listener.noted(f"{cluster.label(rank)}: {line}" if cluster.local else line)


@contextmanager
def open_dataset(
    cluster: Cluster, kept_name: str | None, nodes: int, *, change: bool
) -> Iterator[ClusterDataset]:
    """Lock the kept dataset, or make a temporary one, and clean up when the block ends."""
    name, owners = kept_name or TEMPORARY_PREFIX + secrets.token_hex(4), cluster.owners(nodes)
    names = [kept_name or _name_on(rank, name) for rank in range(owners)]
    target = cluster.targets[0]
    # A launcher that kills the job may leave no time to clean up.
    if change and cluster.size > 1 and target.backend.stores_data:
        cluster.listener.noted(
            f"writing {target.dataset_path(name)}; if the job is killed, remove it"
            f"{' on each node' if cluster.local else ''} with: {target.clean_command(kept_name)}"
        )
    if not kept_name and target.backend.stores_data:
        cluster.state.datasets.append(name)
        cluster.listener.dataset_named(name)
    earlier = None
    try:
        calls = [(name, own, not kept_name, change) for own in names]
        cluster.ask_each(Node.acquire_dataset, calls, brief=False)  # a lease may have to lapse
        yield ClusterDataset(cluster, name)
    except BaseException as error:
        earlier = error
        raise
    finally:
        _release(cluster, name, owners, earlier)
