"""Which objects each node takes."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iobench.engine.plan import Listing
from iobench.targets.manifest import SetRecord


@dataclass(frozen=True)
class Shard:
    """One node's work on one target: an ObjectSet, less the location that only the node knows."""

    source: SetRecord | Listing | None  # None: the first `count` that the node itself has listed
    count: int
    transfers: int
    first: int = 0
    total: int = 0
    start_passes: float = 0.0
    dataset: str | None = None
    write: bool | None = None  # where that is not the plan's direction
    marks: "array[int] | None" = None  # of objects that are to be copied


def portion(total: int, index: int, among: int) -> int:
    return total // among + (index < total % among)


def own_portions(total: int, node: int, nodes: int, targets: int) -> list[int]:
    """By target, where each node has folders of its own. Nodes differ by at most one."""
    return [portion(total, target * nodes + node, nodes * targets) for target in range(targets)]


def select(listing: Listing, indexes: Iterable[int]) -> Listing:
    chosen = Listing()
    for index in indexes:
        chosen.add(listing.name(index), listing.sizes[index])
    return chosen


def deal_listed(listings: Sequence[Listing], nodes: int) -> list[list[Shard]]:
    """In turn, since neighbours in a listing tend to be alike in size."""
    hands: list[list[Shard]] = [[] for _ in range(nodes)]
    dealt = 0
    for listing in listings:
        for node, hand in enumerate(hands):
            own = select(listing, range((node - dealt) % nodes, len(listing.sizes), nodes))
            hand.append(Shard(own, len(own.sizes), len(own.sizes)))
        dealt += len(listing.sizes)
    return hands


def deal_generated(
    dataset: str,
    records: Sequence[SetRecord],
    stored: int,
    transfers: int,
    nodes: int,
    writers: int | None,
) -> list[list[Shard]]:
    """Each node gets a stretch of the objects, which are numbered across the targets in turn.

    With `writers`, the stretches are moved on by what the first of those wrote, so that no node of
    several gets an object that it wrote itself.
    """
    start, turn = (portion(stored, 0, writers), 1) if writers and nodes > 1 else (0, 0)
    targets, hands = len(records), []
    totals = [portion(stored, target, targets) for target in range(targets)]
    for node in range(nodes):
        place = (node + turn) % nodes
        own = portion(stored, place, nodes)
        first, wrapped = start % stored, max(0, start % stored + own - stored)
        firsts = [portion(first, target, targets) for target in range(targets)]
        counts = [
            portion(first + own - wrapped, target, targets)
            - firsts[target]
            + portion(wrapped, target, targets)
            for target in range(targets)
        ]
        again = _repeats(portion(transfers, place, nodes) - own, counts)
        hands.append(
            [
                Shard(
                    record, counts[t], counts[t] + again[t], firsts[t], totals[t], dataset=dataset
                )
                for t, record in enumerate(records)
            ]
        )
        start += own
    return hands


def _repeats(transfers: int, counts: Sequence[int]) -> list[int]:
    """Shared among the targets that have objects; those with the fewest take the odd ones."""
    order = sorted((t for t, count in enumerate(counts) if count), key=counts.__getitem__)
    shares = {target: portion(transfers, turn, len(order)) for turn, target in enumerate(order)}
    return [shares.get(target, 0) for target in range(len(counts))]
