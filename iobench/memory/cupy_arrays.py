"""Device memory as CuPy arrays, and the kernels, which CuPy compiles."""

import ctypes
import functools
import importlib
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from typing import Any

from iobench.engine.plan import Destination
from iobench.errors import IobenchError, printable
from iobench.memory import cuda
from iobench.memory.cuda import GPU_PAGE_BYTES, Device

# In the order of the engine's enum kernel.
_KERNELS = ("make", "check", "check_ends", "consume", "find_data")
_INSTALL = "Install it with the extra cuda12 or cuda13, as in: pip install '.[cuda13]'"


def require_cupy() -> Any:
    is_settled = "cupy" in sys.modules or "CUPY_CACHE_DIR" in os.environ
    if not is_settled and not os.access(os.path.expanduser("~"), os.W_OK):
        # CuPy's import makes its cache folder, even if it is not to be used, unless that exists.
        os.environ.update(CUPY_CACHE_DIR="/", CUPY_CACHE_IN_MEMORY="1")
    try:
        return importlib.import_module("cupy")
    except ImportError:
        raise IobenchError("--device cuda needs CuPy, which cannot be imported", _INSTALL) from None
    except OSError as error:
        cause = f"CuPy cannot be imported: {printable(str(error))}"
        raise IobenchError(cause, "If that is its cache, set CUPY_CACHE_DIR.") from None


@contextmanager
def _cupy_on(device: Device, action: str, remedy: str) -> Iterator[Any]:
    """Yield CuPy with the GPU's context current, which CuPy then follows.

    CuPy's own `with Device(...)` would create a context on GPU 0 when the block ends.
    """
    cupy = require_cupy()
    try:
        cuda.keep_context(device.ordinal)
    except IobenchError as error:
        raise IobenchError(f"cannot use {device}: {error.cause}", error.remedy) from None
    try:
        with cuda.context_of(device.ordinal):
            yield cupy
    except Exception as error:  # CuPy's exceptions have no common base class
        cause = printable(str(error).partition("\n")[0])
        raise IobenchError(f"cannot {action} on {device}: {cause}", remedy) from error


@functools.cache
def _kernels(device: Device) -> list[Any]:
    code = resources.files("iobench.memory").joinpath("kernels.cu").read_text()
    with _cupy_on(device, "compile kernels", f"CuPy needs NVRTC. {_INSTALL}") as cupy:
        module = cupy.RawModule(code=code)
        return [module.get_function(name).kernel for name in _KERNELS]


def kernel_addresses(device: Device) -> tuple[int, ...]:
    return tuple(kernel.ptr for kernel in _kernels(device))


def _free(device: Device, address: int) -> None:
    # After a fault on the GPU, or in a forked child, there is nothing left to free.
    with suppress(IobenchError), cuda.context_of(device.ordinal):
        cuda.call("cuMemFree_v2", ctypes.c_uint64(address))


class _Allocation:
    """GPU memory that comes straight from the driver.

    cuFile needs memory that starts a page and an allocation, which a block of CuPy's pool does not.
    CuPy frees its other memory in a way that can create a context on GPU 0.
    """

    def __init__(self, device: Device, size: int) -> None:
        self.address = cuda.query("cuMemAlloc_v2", ctypes.c_uint64, ctypes.c_size_t(size))
        # It is not freed at exit, when a run that is stuck may still be using it.
        weakref.finalize(self, _free, device, self.address).atexit = False


def new_destination(device: Device, slots: int, slot_bytes: int) -> Destination:
    size = slots * slot_bytes
    with _cupy_on(device, "allocate buffers", "Lower --concurrency or --request-size.") as cupy:
        owner = _Allocation(device, size + GPU_PAGE_BYTES)
        address = owner.address + -owner.address % GPU_PAGE_BYTES
        memory = cupy.cuda.UnownedMemory(address, size, owner, device.ordinal)
        array = cupy.ndarray((size,), "uint8", cupy.cuda.MemoryPointer(memory, 0))
    return Destination(address, size, slots, owner=array)
