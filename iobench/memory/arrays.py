"""The arrays that staged paths copy to and from."""

import re

from iobench.engine.plan import Destination
from iobench.errors import IobenchError

_CACHE_LINE_BYTES = 64


def new_destination(places: int, place_bytes: int) -> Destination:
    import numpy  # slow to import, and the direct path does without

    size = places * place_bytes
    array = numpy.empty(size + _CACHE_LINE_BYTES, numpy.uint8)
    start = -array.ctypes.data % _CACHE_LINE_BYTES
    return Destination(array[start : start + size].data, places)


def writable_bytes(array: object) -> memoryview:
    """A caller's array, as the bytes that may be filled."""
    try:
        view = memoryview(array)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise IobenchError(
            f"cannot read into this {type(array).__name__}: it does not offer its memory",
            "Pass a NumPy array of numbers, or another buffer in host memory.",
        ) from None
    if view.readonly:
        raise IobenchError("the array is read-only", "Pass a writable one, as from numpy.empty.")
    if not view.c_contiguous:
        raise IobenchError(
            "the array is not contiguous in C order", "Pass a whole array, or a slice of its rows."
        )
    if "O" in re.sub(":[^:]*:", "", view.format):  # less the names of fields
        raise IobenchError("the array holds Python objects", "Pass an array of numbers.")
    return view
