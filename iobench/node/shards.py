"""Divides objects among the nodes and the targets."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iobench.engine.plan import Listing
from iobench.targets.manifest import SetRecord


@dataclass(frozen=True)
class Shard:
    """One node's objects on one target. The node adds their location, to make an ObjectSet."""

    source: SetRecord | Listing | None  # None: the first `count` that the node itself has listed
    count: int
    transfers: int
    first: int = 0
    total: int = 0
    start_passes: float = 0.0
    dataset: str | None = None
    stocked: int = 0  # how many exist when a mix that deletes them begins
    marks: "array[int] | None" = None  # of objects that are to be copied
    folders: Listing | None = None  # that the node lists, each with its count of objects


def portion(total: int, index: int, among: int) -> int:
    return total // among + (index < total % among)


def own_portions(total: int, node: int, nodes: int, targets: int) -> list[int]:
    """Return a node's count on each of its local targets. Nodes differ by at most one object."""
    return [portion(total, target * nodes + node, nodes * targets) for target in range(targets)]


def select(listing: Listing, indexes: Iterable[int]) -> Listing:
    chosen = Listing()
    for index in indexes:
        chosen.add(listing.name(index), listing.sizes[index])
    return chosen


def split_listed(listings: Sequence[Listing], nodes: int) -> list[list[Shard]]:
    """Give objects to the nodes in turn, since neighbours in a listing tend to be alike in size."""
    by_node: list[list[Shard]] = [[] for _ in range(nodes)]
    assigned = 0
    for listing in listings:
        for node, shards in enumerate(by_node):
            own = select(listing, range((node - assigned) % nodes, len(listing.sizes), nodes))
            shards.append(Shard(own, len(own.sizes), len(own.sizes)))
        assigned += len(listing.sizes)
    return by_node


def split_generated(
    dataset: str,
    records: Sequence[SetRecord],
    stored: int,
    transfers: int,
    nodes: int,
    writers: int | None,
) -> list[list[Shard]]:
    """Give each node a range of the objects, which are numbered across the targets in turn.

    With `writers`, the ranges are shifted by what the first of those wrote, so that no node of
    several gets an object that it wrote itself.
    """
    start, turn = (portion(stored, 0, writers), 1) if writers and nodes > 1 else (0, 0)
    targets, by_node = len(records), []
    totals = [portion(stored, target, targets) for target in range(targets)]
    for node in range(nodes):
        position = (node + turn) % nodes
        own = portion(stored, position, nodes)
        first, wrapped = start % stored, max(0, start % stored + own - stored)
        firsts = [portion(first, target, targets) for target in range(targets)]
        counts = [
            portion(first + own - wrapped, target, targets)
            - firsts[target]
            + portion(wrapped, target, targets)
            for target in range(targets)
        ]
        again = _repeats(portion(transfers, position, nodes) - own, counts)
        by_node.append(
            [
                Shard(
                    record, counts[t], counts[t] + again[t], firsts[t], totals[t], dataset=dataset
                )
                for t, record in enumerate(records)
            ]
        )
        start += own
    return by_node


def _repeats(transfers: int, counts: Sequence[int]) -> list[int]:
    """Divide further transfers among the targets with objects. The smallest get the remainder."""
    order = sorted((t for t, count in enumerate(counts) if count), key=counts.__getitem__)
    shares = {target: portion(transfers, turn, len(order)) for turn, target in enumerate(order)}
    return [shares.get(target, 0) for target in range(len(counts))]
