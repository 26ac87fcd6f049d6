"""Does one node's share of `stage`."""

import time
from array import array
from dataclasses import dataclass, replace
from itertools import compress

from iobench.engine.plan import IfNoneMatch, Listing, ObjectSet
from iobench.node.config import RunConfig
from iobench.node.execute import Outcome
from iobench.node.resources import choose_engine
from iobench.node.shards import Shard
from iobench.results.staging import Staging
from iobench.targets.backend import ObjectStats
from iobench.targets.backends import stats_of
from iobench.targets.base import Space, Target
from iobench.targets.copies import CheckLoad, DestinationDiff, SourceObjects, SourceVersion


@dataclass(frozen=True)
class Opened:
    """What the node that has prepared a destination tells those that share it."""

    token: str
    if_none_match: IfNoneMatch


class Stager:
    def __init__(self, source: Target, destination: Target) -> None:
        self._source, self._destination = source, destination
        self._copy_destination = destination.copy_destination()

    def find_source(self) -> ObjectStats:
        """Check that this node reaches the source, by listing one object, and describe that."""
        objects = self._source.existing(1).objects
        self._location = objects.location
        return stats_of([objects])

    def diff(
        self, originals: SourceObjects | None, config: RunConfig
    ) -> tuple[DestinationDiff, Space | None, str | None, int]:
        """Return what the destination lacks, its room, any bar to direct I/O, and its alignment.

        `originals` is None for a node whose destination another node compares.
        """
        if originals is None:
            return DestinationDiff(), None, None, 1
        destination = self._destination
        load = CheckLoad(choose_engine(config.point.engine)[0], config.concurrency)
        diff = self._copy_destination.diff(originals, load)
        if diff.missing:
            destination.require_writable()
        return diff, destination.space(), destination.no_direct_io(), destination.new_alignment()

    def open(
        self, version: SourceVersion, missing: Listing | None, request_bytes: int
    ) -> Opened | None:
        """Prepare the destination. `missing` is None for a node that will join another."""
        if missing is None:
            return None
        token = self._copy_destination.open(version, missing, request_bytes)
        return Opened(token, self._copy_destination.if_none_match)

    def join(self, version: SourceVersion, opened: Opened | None) -> None:
        if opened:
            self._copy_destination.join(version, opened.token)
            self._copy_destination.if_none_match = opened.if_none_match

    def target_of(self, config: RunConfig) -> Target:
        return self._source if config.tier == "source" else self._destination

    def resolve(self, config: RunConfig, shard: Shard) -> ObjectSet:
        assert isinstance(shard.source, Listing)
        objects = ObjectSet(self._location, shard.source, shard.count, shard.transfers)
        if config.tier == "destination":
            return replace(objects, location=self._destination.location_of(shard.source))
        if config.tier == "source":
            return objects
        return replace(objects, sink=self._copy_destination.sink(shard.marks or array("q")))

    def finish(self, outcome: Outcome) -> Staging:
        """Flush or abort what this node has copied. Return only what the Run lacks."""
        names, counts, start = outcome.plan.sets[0].objects, outcome.counts, time.monotonic()
        assert isinstance(names, Listing)
        ran_to_end = sum(counts.completed[0]) + counts.skipped >= len(names.sizes)
        self._copy_destination.finish(names, counts.open_uploads, whole=ran_to_end)
        source, destination = self._source.name, self._destination.name
        return Staging(
            source=source,
            destination=destination,
            copied_bytes=sum(compress(names.sizes, counts.completed[0])),
            unreadable=counts.skipped,
            fill_seconds=time.monotonic() - start,
        )

    def note_all_copied(self) -> None:
        self._copy_destination.note_all_copied()

    def close(self) -> None:
        self._copy_destination.close()
