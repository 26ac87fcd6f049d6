"""Device memory and kernels, which are CuPy's."""

import functools
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any

from iobench.engine.plan import Destination
from iobench.errors import IobenchError, printable
from iobench.memory.cuda import Device

_GPU_PAGE_BYTES = 65536
_KERNELS = ("make", "check", "check_ends", "consume")  # in the order of the engine's enum kernel
_INSTALL = "Install it with the extra cuda12 or cuda13, as in: pip install '.[cuda13]'"


def require_cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError:
        raise IobenchError("--device cuda needs CuPy, which cannot be imported", _INSTALL) from None


@contextmanager
def _on(device: Device, action: str, remedy: str) -> Iterator[Any]:
    cupy = require_cupy()
    try:
        with cupy.cuda.Device(device.ordinal):
            yield cupy
    except Exception as error:  # CuPy's have no base class of their own
        cause = printable(str(error).partition("\n")[0])
        raise IobenchError(f"cannot {action} on {device}: {cause}", remedy) from error


@functools.cache
def _kernels(device: Device) -> list[Any]:
    code = resources.files("iobench.memory").joinpath("kernels.cu").read_text()
    with _on(device, "compile kernels", f"CuPy needs NVRTC. {_INSTALL}") as cupy:
        module = cupy.RawModule(code=code)
        return [module.get_function(name).kernel for name in _KERNELS]


def kernel_addresses(device: Device) -> tuple[int, ...]:
    return tuple(kernel.ptr for kernel in _kernels(device))


def new_destination(device: Device, places: int, place_bytes: int) -> Destination:
    size = places * place_bytes
    with _on(device, "allocate buffers", "Lower --concurrency or --request-size.") as cupy:
        # Outside CuPy's pool, whose blocks start neither a page nor an allocation, as cuFile needs.
        memory = cupy.cuda.Memory(size + _GPU_PAGE_BYTES)
        start = cupy.cuda.MemoryPointer(memory, -memory.ptr % _GPU_PAGE_BYTES)
        array = cupy.ndarray((size,), "uint8", start)
    return Destination(start.ptr, size, places, owner=array)
