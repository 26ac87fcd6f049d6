"""How each kind of storage lets objects be cut into requests."""

import math
from dataclasses import dataclass, replace

from iobench import units
from iobench.errors import IobenchError
from iobench.memory.paths import Storage
from iobench.units import PAGE_BYTES, SECTOR_BYTES

DEFAULT_FILE_REQUEST_BYTES = 4 * units.MIB
_LARGEST_DEFAULT_PUT_BYTES = 128 * units.MIB
_DEFAULT_PART_BYTES = 64 * units.MIB
_LARGEST_PART_BYTES = 5 * units.GIB
_MOST_PARTS = 10_000


@dataclass(frozen=True)
class ObjectStats:
    """The stored objects, as far as they bear on a run's shape."""

    protocol: str
    objects: int
    largest_bytes: int
    alignment: int = SECTOR_BYTES
    no_direct_io: str | None = None  # why not
    mean_bytes: float = 0.0
    source_protocol: str | None = None  # of a copy, whose `protocol` is the destination's

    def per_node(self, nodes: int) -> "ObjectStats":
        return replace(self, objects=max(1, self.objects // nodes))

    @property
    def storage(self) -> Storage:
        # Each side of a copy goes through the page cache if it must.
        return Storage(self.protocol, None if self.source_protocol else self.no_direct_io)


def file_padding(request_bytes: int, stock: ObjectStats) -> int:
    """The multiple to which a file's last request is rounded up."""
    # Filesystems take a slow path for writes of less than a page, even where they allow them.
    if request_bytes >= stock.largest_bytes or request_bytes % PAGE_BYTES == 0:
        padding_bytes = max(stock.alignment, PAGE_BYTES)
    else:
        padding_bytes = stock.alignment
    if request_bytes < stock.largest_bytes and request_bytes % padding_bytes:
        nearest = max(stock.alignment, PAGE_BYTES, 1 << round(math.log2(request_bytes)))
        raise IobenchError(
            f"direct I/O cannot move requests of {request_bytes:,} bytes: "
            f"they must be a multiple of {padding_bytes:,}",
            f"Use --request-size {units.exact_size(nearest)}.",
        )
    return padding_bytes


def _part_bytes(asked: int | None, size: int) -> int:
    least = max(units.SMALLEST_S3_PART_BYTES, math.ceil(size / _MOST_PARTS / units.MIB) * units.MIB)
    default = size if size <= _LARGEST_DEFAULT_PUT_BYTES else max(_DEFAULT_PART_BYTES, least)
    part_bytes = min(asked or default, size)
    if least > _LARGEST_PART_BYTES:
        raise IobenchError(
            f"{units.size(size)} do not fit in S3's {_MOST_PARTS:,} parts of 5 GiB", "Lower --size."
        )
    too_small = part_bytes < min(size, max(units.SMALLEST_S3_PART_BYTES, size / _MOST_PARTS))
    if too_small or part_bytes > _LARGEST_PART_BYTES:
        raise IobenchError(
            f"S3 cannot take {units.size(size)} in requests of {units.size(part_bytes)}: an upload "
            f"has up to {_MOST_PARTS:,} parts, of 5 MiB to 5 GiB",
            f"Give --request-size from {units.exact_size(least)} to 5GiB, or leave it out.",
        )
    return part_bytes


def request_bytes_for(asked: int | None, stock: ObjectStats, *, write: bool) -> int:
    if stock.protocol != "s3":
        return min(asked or DEFAULT_FILE_REQUEST_BYTES, stock.largest_bytes)
    if write:
        return _part_bytes(asked, stock.largest_bytes)
    return min(asked or stock.largest_bytes, stock.largest_bytes)
