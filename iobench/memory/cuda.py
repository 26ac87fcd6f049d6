"""Calls the CUDA driver from Python. The engine loads the driver separately."""

import ctypes
import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from iobench.errors import IobenchError, printable

GPU_PAGE_BYTES = 65536
GPU_REMEDY = "Check the GPU with nvidia-smi."
_INTEGRATED, _USES_HOST_PAGE_TABLES = 18, 100
_POINTER_DEVICE_ORDINAL = 9
_NO_GPU = "Run on a machine with an NVIDIA GPU and driver (in Docker, with --gpus all), or use cpu."


@dataclass(frozen=True)
class Device:
    ordinal: int
    name: str
    pci_address: str
    shares_memory: bool  # it has one pool of memory with the CPU, as on DGX Spark
    coherent: bool  # it reaches host memory through the CPU's page tables, as GH200 does too

    def __str__(self) -> str:
        return f"cuda:{self.ordinal}"


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise IobenchError("there is no CUDA driver here (libcuda.so.1)", _NO_GPU) from None


def error_name(code: int) -> str:
    name = ctypes.c_char_p()
    _library().cuGetErrorName(code, ctypes.byref(name))
    return f"{name.value.decode() if name.value else 'CUDA error'} ({code})"


def call(function: str, *arguments: object, remedy: str = GPU_REMEDY) -> None:
    if code := getattr(_library(), function)(*arguments):
        raise IobenchError(f"{function} failed: {error_name(code)}", remedy)


def query(function: str, kind: Any, *arguments: object) -> Any:
    """Call a function whose first argument is an output of type `kind`, and return that value."""
    answer = kind()
    call(function, ctypes.byref(answer), *arguments)
    return answer.value


def _text(function: str, handle: int) -> str:
    text = ctypes.create_string_buffer(256)
    call(function, text, len(text), handle)
    return printable(text.value)


@functools.cache
def visible_devices() -> tuple[Device, ...]:
    call("cuInit", 0, remedy=_NO_GPU)
    count = query("cuDeviceGetCount", ctypes.c_int)
    handles = (query("cuDeviceGet", ctypes.c_int, ordinal) for ordinal in range(count))
    return tuple(
        Device(
            ordinal,
            _text("cuDeviceGetName", handle),
            _text("cuDeviceGetPCIBusId", handle).lower(),
            bool(query("cuDeviceGetAttribute", ctypes.c_int, _INTEGRATED, handle)),
            bool(query("cuDeviceGetAttribute", ctypes.c_int, _USES_HOST_PAGE_TABLES, handle)),
        )
        for ordinal, handle in enumerate(handles)
    )


def devices_named(name: str) -> tuple[Device, ...]:
    """Return the GPUs for a name such as `cpu`, `cuda`, `cuda:1` or `cuda:0-3`."""
    if name == "cpu":
        return ()
    visible, ends = visible_devices(), list(map(int, re.findall(r"\d+", name)))
    if max(ends, default=0) >= len(visible):
        raise IobenchError(
            f"there is no {name}: the GPUs here are {', '.join(map(str, visible)) or 'none'}",
            "Check --device and CUDA_VISIBLE_DEVICES.",
        )
    return visible[ends[0] : ends[-1] + 1] if ends else visible


@functools.cache
def keep_context(ordinal: int) -> None:
    """Hold the primary context until the process ends, for the kernels and arrays in it."""
    query("cuDevicePrimaryCtxRetain", ctypes.c_void_p, query("cuDeviceGet", ctypes.c_int, ordinal))


@contextmanager
def context_of(ordinal: int) -> Iterator[None]:
    """Make the GPU's primary context current. CuPy and the engine share that context."""
    handle = query("cuDeviceGet", ctypes.c_int, ordinal)
    before = query("cuCtxGetCurrent", ctypes.c_void_p)
    context = query("cuDevicePrimaryCtxRetain", ctypes.c_void_p, handle)
    try:
        call("cuCtxSetCurrent", ctypes.c_void_p(context))
        yield
    finally:
        call("cuCtxSetCurrent", ctypes.c_void_p(before))
        call("cuDevicePrimaryCtxRelease_v2", handle)


def device_holding(address: int) -> Device:
    visible = visible_devices()
    ordinal: int = query(
        "cuPointerGetAttribute", ctypes.c_int, _POINTER_DEVICE_ORDINAL, ctypes.c_uint64(address)
    )
    return visible[ordinal]
