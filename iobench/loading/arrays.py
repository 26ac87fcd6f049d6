"""Finds the memory of a caller's array, and refuses one that cannot be filled."""

import ctypes
import math
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from typing import Any

from iobench.engine.loading import ArrayMemory
from iobench.errors import IobenchError, printable
from iobench.memory import cuda, dlpack

_ARRAY_REMEDY = "Pass an array of numbers, as from NumPy, CuPy, PyTorch or iobench.empty."


def _require_fillable(*, read_only: bool, contiguous: bool, not_numbers: bool = False) -> None:
    if read_only:
        raise IobenchError("the array is read-only", "Pass a writable one, as from numpy.empty.")
    if not contiguous:
        raise IobenchError(
            "the array is not contiguous in C order", "Pass a whole array, or a slice of its rows."
        )
    if not_numbers:
        raise IobenchError(
            "the array holds Python objects, or has gaps between its fields",
            "Pass an array of numbers.",
        )


def _is_contiguous(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    if not strides or 0 in shape:
        return True
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length > 1 and stride != step:
            return False
        step *= length
    return True


def _by_buffer(array: Any, view: memoryview) -> ArrayMemory:
    # A view of some fields hides the others, which may be anything, in its gaps.
    fields = getattr(getattr(array, "dtype", None), "fields", None)
    has_gaps = bool(fields and sum(f[0].itemsize for f in fields.values()) != view.itemsize)
    has_objects = "O" in re.sub(":[^:]*:", "", view.format)  # without the names of fields
    _require_fillable(
        read_only=view.readonly, contiguous=view.c_contiguous, not_numbers=has_gaps or has_objects
    )
    held = (ctypes.c_char * view.nbytes).from_buffer(view)
    return ArrayMemory(ctypes.addressof(held), view.nbytes, held)


def _by_cuda_interface(array: object, interface: dict[str, Any]) -> ArrayMemory:
    (address, read_only), shape = interface["data"], interface["shape"]
    item_bytes = int(interface["typestr"][2:].partition("[")[0])
    contiguous = _is_contiguous(shape, interface.get("strides"), item_bytes)
    _require_fillable(read_only=read_only, contiguous=contiguous)
    if not (size_bytes := item_bytes * math.prod(shape)):
        return ArrayMemory(0, 0, array)
    gpu = cuda.device_holding(address).ordinal
    # Older exporters, PyTorch among them, do not say on which stream their work is.
    is_idle = "stream" in interface and not interface["stream"]
    streams = () if is_idle else ((gpu, interface.get("stream")),)
    return ArrayMemory(address, size_bytes, array, gpu, streams)


def _gpus_in_use() -> list[int]:
    """Return the GPUs on which this process has a context, without making one on any other."""
    flags, active, found = ctypes.c_uint(), ctypes.c_int(), []
    for device in cuda.devices_named("cuda"):
        handle = cuda.query("cuDeviceGet", ctypes.c_int, device.ordinal)
        cuda.call("cuDevicePrimaryCtxGetState", handle, ctypes.byref(flags), ctypes.byref(active))
        found += [device.ordinal] * bool(active.value)
    return found


def _by_dlpack(array: Any) -> ArrayMemory:
    kind, number = array.__dlpack_device__()
    on_gpu = kind in (dlpack.CUDA, dlpack.CUDA_MANAGED)
    if not on_gpu and kind not in (dlpack.CPU, dlpack.CUDA_PINNED):
        raise IobenchError(
            f"the array is on a kind of device (DLPack type {int(kind)}) that iobench cannot reach",
            "Pass an array in host memory, or on an NVIDIA GPU.",
        )
    gpu = cuda.devices_named(f"cuda:{number}")[0].ordinal if on_gpu else None
    # PyTorch exports a tensor only while its GPU is the current one.
    with nullcontext() if gpu is None else cuda.context_of(gpu):
        given = dlpack.export(array, on_gpu=on_gpu)
    contiguous = _is_contiguous(given.shape, given.strides, 1)
    _require_fillable(read_only=given.read_only, contiguous=contiguous)
    # Any GPU may be copying to or from pinned memory.
    users = _gpus_in_use() if kind == dlpack.CUDA_PINNED else [] if gpu is None else [gpu]
    streams = tuple((user, None) for user in users)
    return ArrayMemory(given.address, given.size_bytes, (array, given.capsule), gpu, streams)


def _memory_of(array: Any) -> ArrayMemory:
    if getattr(array, "requires_grad", False):
        raise IobenchError(
            "the tensor requires gradients", "Pass tensor.detach(), which has the same memory."
        )
    interface = view = None
    # PyTorch raises all manner of errors here: for a CPU tensor, and for float8.
    with suppress(Exception):
        interface = array.__cuda_array_interface__
    if interface:
        return _by_cuda_interface(array, interface)
    with suppress(TypeError, ValueError, BufferError):
        view = memoryview(array)
    numpy = sys.modules.get("numpy")
    if view is None and numpy and isinstance(array, numpy.ndarray) and not array.dtype.hasobject:
        # Neither protocol can describe dates, or added types such as ml_dtypes' bfloat16.
        view = memoryview(numpy.asarray(array).view(f"V{array.itemsize}"))
    if view is not None:
        return _by_buffer(array, view)
    refusal = f"this {type(array).__name__} does not offer its memory"
    if not hasattr(array, "__dlpack__"):
        raise IobenchError(refusal, _ARRAY_REMEDY)
    try:
        return _by_dlpack(array)
    except IobenchError:
        raise
    except Exception as error:  # each producer has its own
        why = printable(str(error).partition("\n")[0][:200])
        raise IobenchError(f"{refusal} ({why})", _ARRAY_REMEDY) from error


def memory_of(array: object, source: Any) -> ArrayMemory:
    """Return the array's memory. A refusal names the source, to tell the reads of a list apart."""
    try:
        return _memory_of(array)
    except IobenchError as error:
        cause = f"cannot read {printable(source)}: {error.cause}"
        raise IobenchError(cause, error.remedy) from error.__cause__


def wait_for(streams: Iterable[tuple[int, int | None]]) -> None:
    """Wait for the work that is queued on these streams. None stands for all those of a GPU."""
    for gpu, stream in streams:
        with cuda.context_of(gpu):
            if stream is None:
                cuda.call("cuCtxSynchronize")
            else:
                cuda.call("cuStreamSynchronize", ctypes.c_void_p(stream))
