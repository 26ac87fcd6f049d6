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


@contextlib.contextmanager
def _device(ordinal):
    _call("cuInit", 0)
    _call("cuCtxSetCurrent", ctypes.c_void_p(ordinal + 1))
    yield
    _call("cuCtxSetCurrent", None)


class _Memory:
    def __init__(self, size):
        self._address, self._free = ctypes.c_uint64(), _driver.cuMemFree_v2
        _call("cuMemAlloc_v2", ctypes.byref(self._address), ctypes.c_size_t(size))
        self.ptr = self._address.value

    def __del__(self):
        if self._address:
            self._free(self._address)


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
        _call("cuMemcpyHtoD_v2", *self._arguments(host))

    def get(self):
        on_gpu, on_host, size = self._arguments(host := numpy.empty(self._size, "uint8"))
        _call("cuMemcpyDtoH_v2", on_host, on_gpu, size)
        return host


def empty(size, dtype):
    return ndarray((size,), dtype, _pointer(_Memory(size), 0))


class RawModule:
    def __init__(self, *, code):
        self._code = code

    def get_function(self, name):
        assert f"KERNEL void {name}(" in self._code
        address = ctypes.cast(getattr(kernels, f"launch_{name}"), ctypes.c_void_p).value
        return SimpleNamespace(kernel=SimpleNamespace(ptr=address))


cuda = SimpleNamespace(Device=_device, Memory=_Memory, MemoryPointer=_pointer)
