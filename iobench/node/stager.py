"""One node's part in `stage`."""

import time
from array import array
from collections.abc import Callable
from dataclasses import replace

from iobench.engine.plan import Listing, ObjectSet
from iobench.node.config import RunConfig, stock_of
from iobench.node.execute import Outcome
from iobench.node.requests import ObjectStats
from iobench.node.shards import Shard
from iobench.results.staging import Staging
from iobench.targets.base import Space, Target
from iobench.targets.copies import Originals, Stamp, Survey


class Stopped(Exception):
    """By a signal, or because another node has failed."""


class Stager:
    def __init__(self, source: Target, destination: Target, check_stop: Callable[[], None]) -> None:
        self._source, self._destination = source, destination
        self._receiver = destination.receiver(check_stop)

    def find_source(self) -> ObjectStats:
        """By one of its objects."""
        objects = self._source.existing(1)[0]
        self._location = objects.location
        return stock_of([objects])

    def survey(self, originals: Originals | None) -> tuple[Survey, Space | None, str | None]:
        """With the room, and why direct I/O cannot be used. None: another node looks."""
        if originals is None:
            return Survey(), None, None
        destination = self._destination
        survey = self._receiver.survey(originals)
        if survey.missing:
            destination.require_writable()
        return survey, destination.space(), destination.no_direct_io()

    def open(self, stamp: Stamp, missing: Listing | None, request_bytes: int) -> str:
        """`missing` is None for a node that will join another."""
        return "" if missing is None else self._receiver.open(stamp, missing, request_bytes)

    def join(self, stamp: Stamp, sign: str | None) -> None:
        if sign is not None:
            self._receiver.join(stamp, sign)

    def target_of(self, step: RunConfig) -> Target:
        return self._source if step.tier == "source" else self._destination

    def resolve(self, step: RunConfig, part: Shard) -> ObjectSet:
        assert isinstance(part.source, Listing)
        objects = ObjectSet(self._location, part.source, part.count, part.transfers)
        if step.tier == "destination":
            return replace(objects, location=self._destination.location_of(part.source))
        if step.tier == "source":
            return objects
        return replace(objects, sink=self._receiver.sink(part.marks or array("q")))

    def settle(self, outcome: Outcome) -> Staging:
        """Returns only the time that this took."""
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
