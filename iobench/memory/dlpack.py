"""The memory that an array offers through DLPack."""

import ctypes
import math
from typing import Any, NamedTuple

CPU, CUDA, CUDA_PINNED, CUDA_MANAGED = 1, 2, 3, 13

_READ_ONLY, _IS_A_COPY = 1, 2
_NO_ORDERING = -1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# We declare our own prototypes, since those of ctypes.pythonapi are shared with the whole process.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Export(NamedTuple):
    capsule: object  # never consumed, so it keeps the memory alive, and releases it when it goes
    address: int
    size_bytes: int
    shape: list[int]
    strides: list[int] | None  # in elements
    read_only: bool


def export(array: Any, *, on_gpu: bool) -> Export:
    """Ask an array for its memory. The caller must wait for any work that is pending on a GPU."""
    stream = _NO_ORDERING if on_gpu else None
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = array.__dlpack__(stream=stream)
    name, flags = _name_of(capsule), 0
    if name == b"dltensor":
        tensor = _Tensor.from_address(_pointer_in(capsule, name))
    else:
        versioned = _VersionedTensor.from_address(_pointer_in(capsule, b"dltensor_versioned"))
        if versioned.major != 1:
            raise BufferError(f"it speaks version {versioned.major} of DLPack")
        tensor, flags = versioned.tensor, versioned.flags
    if flags & _IS_A_COPY:
        raise BufferError("it gave a copy")
    shape = tensor.shape[: tensor.ndim]
    return Export(
        capsule,
        (tensor.data or 0) + tensor.byte_offset,
        math.prod(shape) * tensor.bits * tensor.lanes // 8,
        shape,
        tensor.strides[: tensor.ndim] if tensor.strides else None,
        bool(flags & _READ_ONLY),
    )
