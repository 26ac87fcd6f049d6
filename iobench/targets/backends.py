"""Finds the back end of a location, and describes the objects of a run."""

from collections.abc import Sequence

from iobench.engine.locations import Location
from iobench.engine.plan import ObjectSet
from iobench.targets.backend import Backend, ObjectStats
from iobench.targets.files.backend import FileBackend
from iobench.targets.null import NullBackend
from iobench.targets.s3.backend import S3Backend

_BACKENDS = {each.protocol: each for each in (FileBackend(), S3Backend(), NullBackend())}


def backend_of(location: Location) -> Backend:
    return _BACKENDS[location.protocol]


def stats_of(sets: Sequence[ObjectSet]) -> ObjectStats:
    locations = [location for objects in sets for location in objects.locations]
    count = sum(objects.count for objects in sets)
    return ObjectStats(
        backend=backend_of(locations[-1]),
        source_backend=backend_of(locations[0]) if sets[0].sink else None,
        objects=count,
        largest_bytes=max(objects.largest_bytes for objects in sets),
        mean_bytes=sum(objects.stored_bytes for objects in sets) / max(1, count),
        alignment=max(location.alignment for location in locations),
        no_direct_io=next(filter(None, (location.no_direct_io for location in locations)), None),
    )
