"""The rules of direct I/O on files and block devices."""

import math
import mmap
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from iobench import units
from iobench.engine.locations import Folder, Location
from iobench.errors import IobenchError
from iobench.targets.backend import Backend, L, ObjectStats
from iobench.units import PAGE_BYTES


class FileBackend(Backend):
    protocol = Folder.protocol
    may_be_local = opens_objects = has_fsync = registers_buffers = marks_copies_by_mtime = True
    cufile_obstacles: ClassVar[Mapping[str, str]] = {}
    not_read, not_copied = "Links, mounts and special files", "Links, mounts, special files"

    def padding_bytes(self, request_bytes: int, stats: ObjectStats) -> int:
        # Filesystems take a slow path for writes of less than a page, even where they allow them.
        if request_bytes >= stats.largest_bytes or request_bytes % PAGE_BYTES == 0:
            padding_bytes = max(stats.alignment, PAGE_BYTES)
        else:
            padding_bytes = stats.alignment
        if request_bytes < stats.largest_bytes and request_bytes % padding_bytes:
            nearest = max(stats.alignment, PAGE_BYTES, 1 << round(math.log2(request_bytes)))
            is_page = PAGE_BYTES < padding_bytes == mmap.PAGESIZE
            why = ", this machine's page size" if is_page else ""
            raise IobenchError(
                f"direct I/O cannot move requests of {request_bytes:,} bytes: "
                f"they must be a multiple of {padding_bytes:,}{why}",
                f"Use --request-size {units.exact_size(nearest)}.",
            )
        return padding_bytes

    def padded(self, location: L, padding_bytes: int) -> L:
        assert isinstance(location, Folder)
        return replace(location, alignment=padding_bytes)

    def copies_per_byte(self, location: Location, *, buffered: bool) -> int:
        return int(buffered)  # out of the page cache
