"""The arrays that bytes are copied to and from: our own in host memory, or a caller's."""

import ctypes
import math
import re
from typing import Any

from iobench.engine.plan import Destination
from iobench.errors import IobenchError
from iobench.memory import cuda

_CACHE_LINE_BYTES = 64


def new_destination(places: int, place_bytes: int) -> Destination:
    import numpy  # slow to import, and the direct path does without

    array = numpy.empty(places * place_bytes + _CACHE_LINE_BYTES, numpy.uint8)
    address = array.ctypes.data + -array.ctypes.data % _CACHE_LINE_BYTES
    return Destination(address, places * place_bytes, places, owner=array)


def _require_fillable(*, read_only: bool, contiguous: bool, holds_more: bool = False) -> None:
    if read_only:
        raise IobenchError("the array is read-only", "Pass a writable one, as from numpy.empty.")
    if not contiguous:
        raise IobenchError(
            "the array is not contiguous in C order", "Pass a whole array, or a slice of its rows."
        )
    if holds_more:
        raise IobenchError(
            "the array holds Python objects, or has gaps between its fields",
            "Pass an array of numbers.",
        )


def _in_host_memory(array: Any) -> Destination:
    try:
        view = memoryview(array)
    except (TypeError, ValueError):
        raise IobenchError(
            f"cannot read into this {type(array).__name__}: it does not offer its memory",
            "Pass a NumPy or CuPy array of numbers.",
        ) from None
    # A view of some fields hides the others, which may be anything, in its gaps.
    fields = getattr(getattr(array, "dtype", None), "fields", None)
    has_gaps = bool(fields and sum(f[0].itemsize for f in fields.values()) != view.itemsize)
    _require_fillable(
        read_only=view.readonly,
        contiguous=view.c_contiguous,
        holds_more=has_gaps
        or "O" in re.sub(":[^:]*:", "", view.format),  # less the names of fields
    )
    held = (ctypes.c_char * view.nbytes).from_buffer(view)
    return Destination(ctypes.addressof(held), view.nbytes, places=0, owner=held)


def _on_gpu(array: Any) -> tuple[Destination, str]:
    interface = array.__cuda_array_interface__
    (address, read_only), shape = interface["data"], interface["shape"]
    item_bytes = int(interface["typestr"][2:])
    packed = [item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = zip(shape, interface.get("strides") or packed, packed, strict=True)
    _require_fillable(
        read_only=read_only,
        contiguous=all(length < 2 or given == needed for length, given, needed in strides),
    )
    destination = Destination(address, item_bytes * math.prod(shape), places=0, owner=array)
    if not destination.size_bytes:
        return destination, "cuda:0"
    device = cuda.device_holding(address)
    # What the caller has queued may still be using it. Older exporters do not say on which stream.
    with cuda.context_of(device.ordinal):
        if "stream" not in interface:
            cuda.call("cuCtxSynchronize")
        elif interface["stream"]:
            cuda.call("cuStreamSynchronize", ctypes.c_void_p(interface["stream"]))
    return destination, str(device)


def destination_in(array: object) -> tuple[Destination, str]:
    """A caller's array, and the device that it is on."""
    if hasattr(array, "__cuda_array_interface__"):
        return _on_gpu(array)
    return _in_host_memory(array), "cpu"
