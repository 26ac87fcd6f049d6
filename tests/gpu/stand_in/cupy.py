"""The few parts of CuPy that iobench and its tests use, on the stand-in for libcuda."""

import contextlib
import ctypes
import os
from types import SimpleNamespace

import numpy

_driver = ctypes.CDLL("libcuda.so.1")
kernels = ctypes.CDLL("libkernels.so")
if "no_cupy" in os.environ.get("STAND_IN", ""):
    raise ImportError


def _call(name, *arguments):
    if code := getattr(_driver, name)(*arguments):
        raise RuntimeError(f"{name}: error {code}")


def _current():
    _call("cuInit", 0)
    _call("cuCtxGetCurrent", ctypes.byref(context := ctypes.c_void_p()))
    return context.value and context.value - 1


def _use(ordinal):
    """As cudaSetDevice, which makes the context."""
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context := ctypes.c_void_p()), ordinal)
    _call("cuCtxSetCurrent", context)
    _call("cuDevicePrimaryCtxRelease_v2", ordinal)


def _enter_runtime():
    """A call of the CUDA runtime on a thread with no context makes one on GPU 0."""
    if _current() is None:
        _use(0)


@contextlib.contextmanager
def _device(ordinal):
    earlier = _current() or 0
    _use(ordinal)
    yield
    _use(earlier)


class _Memory:
    def __init__(self, size):
        _enter_runtime()
        self._address, self._free = ctypes.c_uint64(), _driver.cuMemFree_v2
        _call("cuMemAlloc_v2", ctypes.byref(self._address), ctypes.c_size_t(size))
        self.ptr = self._address.value

    def __del__(self):
        if self._address:
            self._free(self._address)


def _unowned(address, size, owner, ordinal):
    return SimpleNamespace(ptr=address, owner=owner)


def _pointer(memory, offset):
    return SimpleNamespace(ptr=memory.ptr + offset, mem=memory)


class ndarray:
    def __init__(self, shape, dtype, memptr):
        self.data, self._size = memptr, shape[0]
        self.__cuda_array_interface__ = {
            "data": (memptr.ptr, False),
            "shape": shape,
            "typestr": numpy.dtype(dtype).str,
            "strides": None,
            "stream": 1,
        }

    def __len__(self):
        return self._size

    def __getitem__(self, part):
        start, stop, _ = part.indices(self._size)
        return ndarray((stop - start,), "uint8", _pointer(self.data, start))

    def _arguments(self, host):
        return (
            ctypes.c_uint64(self.data.ptr),
            ctypes.c_void_p(host.ctypes.data),
            ctypes.c_size_t(self._size),
        )

    def set(self, host):
        _enter_runtime()
        _call("cuMemcpyHtoD_v2", *self._arguments(host))

    def get(self):
        _enter_runtime()
        on_gpu, on_host, size = self._arguments(host := numpy.empty(self._size, "uint8"))
        _call("cuMemcpyDtoH_v2", on_host, on_gpu, size)
        return host


def empty(size, dtype):
    return ndarray((size,), dtype, _pointer(_Memory(size), 0))


class RawModule:
    def __init__(self, *, code):
        self._code = code

    def get_function(self, name):
        _enter_runtime()
        assert f"KERNEL void {name}(" in self._code
        address = ctypes.cast(getattr(kernels, f"launch_{name}"), ctypes.c_void_p).value
        return SimpleNamespace(kernel=SimpleNamespace(ptr=address))


cuda = SimpleNamespace(Device=_device, UnownedMemory=_unowned, MemoryPointer=_pointer)
