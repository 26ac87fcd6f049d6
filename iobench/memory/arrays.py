"""Allocates aligned arrays in host memory."""

from typing import Any

from iobench.engine.plan import Destination

_CACHE_LINE_BYTES = 64


def aligned_array(size_bytes: int, alignment: int) -> Any:
    """Return a NumPy array of bytes that starts at a multiple of `alignment`."""
    import numpy  # slow to import, and the direct path does not need it

    wider = numpy.empty(size_bytes + alignment, numpy.uint8)
    start = -wider.ctypes.data % alignment
    return wider[start : start + size_bytes]


def new_destination(slots: int, slot_bytes: int) -> Destination:
    array = aligned_array(slots * slot_bytes, _CACHE_LINE_BYTES)
    return Destination(array.ctypes.data, array.nbytes, slots, owner=array)
