"""Does one node's share of `stage`."""

import time
from array import array
from collections.abc import Callable
from dataclasses import replace

from iobench.engine.plan import Listing, ObjectSet
from iobench.node.config import RunConfig
from iobench.node.execute import Outcome
from iobench.node.shards import Shard
from iobench.results.staging import Staging
from iobench.targets.backend import ObjectStats
from iobench.targets.backends import stats_of
from iobench.targets.base import Space, Target
from iobench.targets.copies import Originals, Stamp, Survey


class Stopped(Exception):
    """The work was stopped by a signal, or because another node has failed."""


class Stager:
    def __init__(self, source: Target, destination: Target, check_stop: Callable[[], None]) -> None:
        self._source, self._destination = source, destination
        self._receiver = destination.receiver(check_stop)

    def find_source(self) -> ObjectStats:
        """Check that this node reaches the source, by listing one object, and describe that."""
        objects = self._source.existing(1)[0]
        self._location = objects.location
        return stats_of([objects])

    def survey(self, originals: Originals | None) -> tuple[Survey, Space | None, str | None]:
        """Return what the destination lacks, its room, and any reason against direct I/O.

        `originals` is None for a node whose destination another node surveys.
        """
        if originals is None:
            return Survey(), None, None
        destination = self._destination
        survey = self._receiver.survey(originals)
        if survey.missing:
            destination.require_writable()
        return survey, destination.space(), destination.no_direct_io()

    def open(self, stamp: Stamp, missing: Listing | None, request_bytes: int) -> str:
        """Prepare the destination. `missing` is None for a node that will join another."""
        return "" if missing is None else self._receiver.open(stamp, missing, request_bytes)

    def join(self, stamp: Stamp, token: str | None) -> None:
        if token is not None:
            self._receiver.join(stamp, token)

    def target_of(self, config: RunConfig) -> Target:
        return self._source if config.tier == "source" else self._destination

    def resolve(self, config: RunConfig, shard: Shard) -> ObjectSet:
        assert isinstance(shard.source, Listing)
        objects = ObjectSet(self._location, shard.source, shard.count, shard.transfers)
        if config.tier == "destination":
            return replace(objects, location=self._destination.location_of(shard.source))
        if config.tier == "source":
            return objects
        return replace(objects, sink=self._receiver.sink(shard.marks or array("q")))

    def finish(self, outcome: Outcome) -> Staging:
        """Flush or abort what this node has copied. The result holds only the time it took."""
        names, counts, start = outcome.plan.sets[0].objects, outcome.counts, time.monotonic()
        assert isinstance(names, Listing)
        self._receiver.settle(names, counts.open_uploads, whole=all(counts.completed[0]))
        source, destination = self._source.name, self._destination.name
        return Staging(
            source=source, destination=destination, fill_seconds=time.monotonic() - start
        )

    def note_all_copied(self) -> None:
        self._receiver.note_all_copied()

    def close(self) -> None:
        self._receiver.close()
