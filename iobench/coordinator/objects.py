"""Objects that runs are made on, and what this command has done with them so far."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from iobench.node.node import NodeResult
from iobench.node.shards import Shard


class ShardedObjects:
    def __init__(self, deal: Callable[[int], list[list[Shard]]]) -> None:
        """`deal` gives, for a number of nodes, each one's part of each target."""
        self._deal = deal
        self._hands: list[list[Shard]] = []
        self._bytes_read: Counter[int] = Counter()
        self._passes: dict[tuple[int, int, int], float] = {}
        self.all_written = False

    def hands(self, nodes: int) -> list[list[Shard]]:
        if len(self._hands) != nodes:
            self._hands = self._deal(nodes)
        return [
            [
                replace(part, start_passes=self._passes.get((nodes, node, target), 0.0))
                for target, part in enumerate(hand)
            ]
            for node, hand in enumerate(self._hands)
        ]

    def note_read(self, accounts: Sequence[NodeResult]) -> float:
        """Returns how many times the most-read target's data has now been read."""
        stored: Counter[int] = Counter()
        for node, account in enumerate(accounts):
            for target, share in enumerate(account.shares):
                self._bytes_read[target] += share.bytes
                stored[target] += account.stored_bytes[target]
                # Timed runs go on from here, or each would reread the same beginning.
                self._passes[len(accounts), node, target] = share.passes_claimed
        return max(self._bytes_read[target] / (stored[target] or 1) for target in stored)

    def note_read_elsewhere(self, size_bytes: int) -> None:
        """Of the first target, by a copy."""
        self._bytes_read[0] += size_bytes

    def note_written(self, accounts: Sequence[NodeResult]) -> None:
        self.all_written = all(
            share.first_pass_objects == part.count
            for account, hand in zip(accounts, self._hands, strict=False)
            for share, part in zip(account.shares, hand, strict=True)
        )
