"""The objects that runs are made on, and what this command has done with them so far."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from iobench.node.node import NodeResult
from iobench.node.shards import Shard
from iobench.results.model import Run
from iobench.targets.links import Duplicates


class ShardedObjects:
    def __init__(
        self,
        split: Callable[[int], list[list[Shard]]],
        duplicates: Callable[[int], Duplicates] = lambda _: Duplicates(),
    ) -> None:
        """Both functions take a number of nodes.

        `split` returns each node's shard of each target, and `duplicates` the hard links in them.
        """
        self._split, self._duplicates = split, duplicates
        self._shards: list[list[Shard]] = []
        self._bytes_read: Counter[int] = Counter()
        self._passes: dict[tuple[int, int, int], float] = {}
        self._earlier_passes = 0.0
        self.all_written = False

    def shards(self, nodes: int) -> list[list[Shard]]:
        if len(self._shards) != nodes:
            self._shards = self._split(nodes)
        start = self._earlier_passes
        return [
            [
                replace(shard, start_passes=self._passes.get((nodes, node, target), start))
                for target, shard in enumerate(own)
            ]
            for node, own in enumerate(self._shards)
        ]

    def part(self, shards: list[list[Shard]]) -> "ShardedObjects":
        """Return some of these objects. What is read of them counts as read of these."""
        part = ShardedObjects(lambda _: shards)
        part._bytes_read, part._earlier_passes = self._bytes_read, self._earlier_passes
        return part

    def note_read(self, results: Sequence[NodeResult], *, is_training: bool) -> float:
        """Count a run's reads. Return how often the most-read target's data has now been read."""
        stored: Counter[int] = Counter()
        for node, result in enumerate(results):
            for target, share in enumerate(result.target_totals):
                self._bytes_read[target] += share.bytes
                stored[target] += result.stored_bytes[target]
                # Timed runs go on from here, or each would reread the same beginning.
                self._passes[len(results), node, target] = share.passes_claimed
        times = max(self._bytes_read[target] / (stored[target] or 1) for target in stored)
        # Timed runs skip the rest of what their threads had claimed, so they can come back to the
        # beginning before they have read every byte. Training reads all that it claims.
        passes = max(share.passes_claimed for result in results for share in result.target_totals)
        return passes if 0 < times <= 1 < passes and not is_training else times

    def count_files_once(self, run: Run) -> Run:
        """Take out of a run's working set the names that lead to a file which it has already."""
        distinct_bytes = run.working_set - self._duplicates(run.nodes).bytes
        # A run that has lost a node lacks that node's share of the working set.
        if distinct_bytes == run.working_set or len(run.per_node) < run.nodes:
            return run
        names_per_file, times = run.working_set / distinct_bytes, run.evidence.times_read
        return replace(
            run,
            working_set=distinct_bytes,
            passes=run.bytes / distinct_bytes,
            evidence=replace(run.evidence, times_read=times and times * names_per_file),
        )

    def note_read_elsewhere(self, size_bytes: int) -> None:
        """Count bytes of the first target that a copy has read."""
        self._bytes_read[0] += size_bytes

    def note_read_earlier(self, runs: Sequence[Run]) -> None:
        """Count what the command read before it was resumed, which a cache may still hold."""
        for run in runs:
            # A run goes through the names, while its passes are over the distinct files.
            linked_bytes = self._duplicates(run.nodes).bytes
            self._earlier_passes += run.passes / (1 + linked_bytes / (run.working_set or 1))
            self._bytes_read.update(dict(enumerate(share.bytes for share in run.per_target)))

    def note_written(self, results: Sequence[NodeResult]) -> None:
        self.all_written = all(
            share.first_pass_objects == shard.count
            for result, own in zip(results, self._shards, strict=False)
            for share, shard in zip(result.target_totals, own, strict=True)
        )
