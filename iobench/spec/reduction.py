"""Data that compresses or deduplicates: the ratios asked for, and the numbers that give them."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from iobench.spec import sizes
from iobench.spec.sizes import Size
from iobench.units import MIB, PAGE_BYTES

# Duplicates lie from this to twice this far apart, which is beyond a compressor's window.
DUPLICATE_DISTANCE_BYTES = 16 * MIB
_END_BYTES = 16
_BYTES_FOR_A_RUN_OF_ZEROS = 3  # that a compressor spends on each page


@dataclass(frozen=True)
class Ratios:
    compress: Annotated[float, msgspec.Meta(ge=1)] = 1.0
    dedupe: Annotated[float, msgspec.Meta(ge=1)] = 1.0

    def __bool__(self) -> bool:
        return self.compress * self.dedupe > 1

    def __str__(self) -> str:
        named = ("compresses", self.compress), ("deduplicates", self.dedupe)
        parts = [f"{verb} {ratio:g} to 1" for verb, ratio in named if ratio > 1]
        return " and ".join(parts) or "neither compresses nor deduplicates"


PLAIN = Ratios()


@dataclass(frozen=True)
class Reduction:
    """How one set's bytes are made. The fields are those of csrc/data/contents.h."""

    ratios: Ratios
    random_bytes: Annotated[int, msgspec.Meta(ge=1, le=PAGE_BYTES)]
    window_pages: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    distinct_pages: Annotated[int, msgspec.Meta(ge=0, le=2**62)]

    def __post_init__(self) -> None:
        if self.window_pages and not self.distinct_pages:
            raise ValueError("a window needs distinct pages")


def _whole_and_short_pages(size: Size, objects: int) -> tuple[int, int]:
    whole = sizes.total(size, objects, each=lambda each: each // PAGE_BYTES)
    return whole, sizes.total(size, objects, each=lambda each: bool(each % PAGE_BYTES))


def reduction_for(ratios: Ratios, size: Size, objects: int) -> Reduction | None:
    """Return what comes nearest to the ratios in a set of these objects, or None if it is plain."""
    if not ratios:
        return None
    random_bytes = PAGE_BYTES
    if ratios.compress > 1:
        random_bytes = round(PAGE_BYTES / ratios.compress) - _BYTES_FOR_A_RUN_OF_ZEROS
    whole, short = _whole_and_short_pages(size, objects)
    if ratios.dedupe == 1 or not whole:
        return Reduction(ratios, random_bytes, 0, 0)
    # An object's short last page is never repeated, so the whole ones make up for it.
    distinct = max(1, round((whole + short) / ratios.dedupe) - short)
    windows = max(1, distinct * PAGE_BYTES // DUPLICATE_DISTANCE_BYTES)
    return Reduction(ratios, random_bytes, -(-whole // windows), round(distinct / windows))


def reached(ratios: Ratios, size: Size, objects: int) -> Ratios:
    """Return the ratios that a set really has. Objects that are small or few may fall short."""
    if not (made := reduction_for(ratios, size, objects)):
        return ratios

    def compressed(object_bytes: int) -> int:
        pages, rest = divmod(object_bytes, PAGE_BYTES)
        of_page = PAGE_BYTES / ratios.compress
        of_rest = min(rest, max(rest / ratios.compress, 2 * _END_BYTES + _BYTES_FOR_A_RUN_OF_ZEROS))
        return round(pages * of_page + of_rest)

    whole, short = _whole_and_short_pages(size, objects)
    windows, rest = divmod(whole, made.window_pages) if made.window_pages else (0, 0)
    distinct = windows * made.distinct_pages + min(rest, made.distinct_pages) if windows else whole
    if not whole + short:
        return PLAIN
    return Ratios(
        sizes.total(size, objects) / sizes.total(size, objects, each=compressed),
        (whole + short) / (distinct + short),
    )
