"""The rules that all targets of one kind share, so that no other package asks which kind it has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

from iobench import units
from iobench.engine.locations import Location
from iobench.engine.plan import Fault
from iobench.memory.paths import CUFILE_PATHS, PathObstacles

L = TypeVar("L", bound=Location)

_DEFAULT_REQUEST_BYTES = 4 * units.MIB


class Backend:
    """The rules of one kind of storage. It has no state, so it can be sent between nodes."""

    protocol: ClassVar[str]  # the engine's name for it
    stores_data = True
    may_be_local = False  # one name may lead to other storage on each node
    opens_objects = False  # so that random reads gain from keeping them open
    has_fsync = False
    registers_buffers = False  # with io_uring
    slot_headroom_bytes = 0
    # New data is made and sent in pieces of this size, if that is better than whole requests.
    write_piece_bytes: int | None = None
    listing_buffer_bytes = 32 * units.KIB  # as the C library reads folders
    confirms_deletion = True  # the answer to one shows that the object was there, and is gone
    cufile_obstacles: ClassVar[Mapping[str, str]] = dict.fromkeys(
        CUFILE_PATHS, "cuFile works only on files"
    )
    marks_copies_by_mtime = False
    shard_request_bytes = _DEFAULT_REQUEST_BYTES
    # To count a shard's samples: the bytes of each read, and the number after which to estimate.
    index_reads = units.PAGE_BYTES, 4096
    # The plans of --existing and of stage use these words for what a listing skips.
    not_read = not_copied = ""

    def request_bytes(self, asked: int | None, largest_bytes: int, *, write: bool) -> int:
        """Return the size of the requests into which objects are cut."""
        return min(asked or _DEFAULT_REQUEST_BYTES, largest_bytes)

    def padding_bytes(self, request_bytes: int, stats: "ObjectStats") -> int:
        """Return the multiple to which direct I/O rounds up an object's last request."""
        return 1

    def padded(self, location: L, padding_bytes: int) -> L:
        return location

    def copies_per_byte(self, location: Location, *, buffered: bool) -> int:
        """Return how often a byte is copied between the drive or network card and our buffer."""
        return 0

    def explain(self, fault: Fault) -> tuple[str, str] | None:
        """Return the cause and the remedy of a fault that only this kind of storage can have."""
        return None


@dataclass(frozen=True)
class ObjectStats:
    """All that must be known of a run's objects to choose its requests, threads and buffers."""

    backend: Backend
    objects: int
    largest_bytes: int
    alignment: int = units.SECTOR_BYTES
    no_direct_io: str | None = None  # the reason, if direct I/O is impossible
    mean_bytes: float = 0.0
    source_backend: Backend | None = None  # of a copy, whose `backend` is the destination's

    def per_node(self, nodes: int) -> "ObjectStats":
        return replace(self, objects=max(1, self.objects // nodes))

    @property
    def backends(self) -> list[Backend]:
        return list(filter(None, [self.source_backend, self.backend]))

    @property
    def path_obstacles(self) -> PathObstacles:
        # Each side of a copy goes through the page cache if it must.
        no_direct_io = None if self.source_backend else self.no_direct_io
        return PathObstacles(self.backend.cufile_obstacles, no_direct_io)
