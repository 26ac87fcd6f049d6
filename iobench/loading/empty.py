"""Arrays that reads land in with no copy."""

import ctypes
import operator
import re
from typing import Any, SupportsIndex

from iobench import units
from iobench.errors import IobenchError, printable
from iobench.memory import cuda, cupy_arrays
from iobench.memory.arrays import aligned_array

_HUGE_PAGE_BYTES = 2 * units.MIB


def _gpu_named(name: str) -> cuda.Device:
    devices = cuda.devices_named(name)
    if name == "cuda" and devices[1:] and cuda.query("cuCtxGetCurrent", ctypes.c_void_p):
        return devices[int(cuda.query("cuCtxGetDevice", ctypes.c_int))]
    return devices[0]


def empty(size: SupportsIndex, device: object = "cpu") -> Any:
    """Return a uint8 array of `size` bytes that reads can land in with no copy.

    On "cpu" it is a NumPy array that starts a page, as direct I/O needs. On "cuda" (the current
    GPU) or "cuda:1" it is a CuPy array. Its contents are undefined.
    """
    try:
        size_bytes = operator.index(size)
    except TypeError:
        size_bytes = -1
    if size_bytes < 0:
        raise IobenchError(
            f"the size {printable(repr(size))[:40]} is not a number of bytes",
            "Give a whole number that is not negative.",
        )
    if (name := str(device)) == "cpu":
        is_large = size_bytes >= 2 * _HUGE_PAGE_BYTES  # NumPy then asks for huge pages
        try:
            return aligned_array(size_bytes, _HUGE_PAGE_BYTES if is_large else units.PAGE_BYTES)
        except (MemoryError, ValueError):
            raise IobenchError(
                f"there is no memory for {size_bytes:,} bytes", "Ask for a smaller array."
            ) from None
    if not re.fullmatch(r"cuda(:[0-9]{1,4})?", name):
        raise IobenchError(f"there is no device {printable(name)}", "Use cpu, cuda or cuda:N.")
    cupy_arrays.require_cupy()
    gpu = _gpu_named(name)
    try:
        return cupy_arrays.new_destination(gpu, 1, size_bytes).owner
    except IobenchError as error:
        raise IobenchError(
            error.cause, "Check the GPU and its free memory with nvidia-smi."
        ) from error
