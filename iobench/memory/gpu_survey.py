"""Asks the driver for each GPU's kind of memory, its peers, and its copy rates."""

import ctypes
import math
import mmap
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from iobench import units
from iobench.errors import IobenchError
from iobench.memory import cuda, cufile
from iobench.results.hardware import CudaFacts, CudaGpu, GpuCopyRate
from iobench.system import machine

_COPY_BYTES = 256 * units.MIB
_MOST_COPY_THREADS = 8
_COPY_SECONDS = 0.15
_NVML_NVLINK = 2


def _nvlink_peers(devices: Sequence[cuda.Device]) -> dict[cuda.Device, list[str]]:
    """Return the GPUs that each GPU reaches over NVLink, or nothing if NVML cannot tell."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return {}
    if nvml.nvmlInit_v2():
        return {}
    handles = {device: ctypes.c_void_p() for device in devices}

    def linked(one: cuda.Device, other: cuda.Device) -> bool:
        status = ctypes.c_int(-1)
        nvml.nvmlDeviceGetP2PStatus(
            handles[one], handles[other], _NVML_NVLINK, ctypes.byref(status)
        )
        return status.value == 0

    try:
        for device, handle in handles.items():
            if nvml.nvmlDeviceGetHandleByPciBusId_v2(
                device.pci_address.encode(), ctypes.byref(handle)
            ):
                return {}
        return {a: [str(b) for b in devices if a != b and linked(a, b)] for a in devices}
    finally:
        nvml.nvmlShutdown()


def _memory_kind(device: cuda.Device) -> str:
    if device.shares_memory:
        return "shared"
    return "coherent" if device.coherent else "separate"


def facts_of(devices: Sequence[cuda.Device]) -> list[CudaGpu]:
    peers = _nvlink_peers(devices)
    return [
        CudaGpu(
            device=str(device),
            name=device.name,
            pci_address=device.pci_address,
            memory=_memory_kind(device),
            nvlink_peers=peers.get(device),
        )
        for device in devices
    ]


def _timed_copies(
    device: cuda.Device, on_gpu: int, on_host: int, size: int, ready: threading.Barrier
) -> tuple[int, float, float]:
    """Return the bytes copied, the start and the end. ctypes releases the GIL for each call."""

    def copy() -> None:
        addresses = ctypes.c_uint64(on_gpu), ctypes.c_void_p(on_host)
        cuda.call("cuMemcpyHtoD_v2", *addresses, ctypes.c_size_t(size))

    ready.wait()
    with cuda.context_of(device.ordinal):
        copy()  # an idle link first has to speed up
        copied, start = 0, time.monotonic()
        while time.monotonic() - start < _COPY_SECONDS:
            copy()
            copied += size
        cuda.call("cuStreamSynchronize", None)
        return copied, start, time.monotonic()


def _copy_rate(device: cuda.Device, on_gpu: int, on_host: int, threads: int) -> float:
    each, ready = _COPY_BYTES // threads, threading.Barrier(threads)
    with ThreadPoolExecutor(threads) as pool:
        copies = [
            pool.submit(_timed_copies, device, on_gpu + at, on_host + at, each, ready)
            for at in range(0, threads * each, each)
        ]
    copied, starts, ends = zip(*(copy.result() for copy in copies), strict=True)
    return float(sum(copied) / (max(ends) - min(starts)))


def copy_rates(device: cuda.Device) -> GpuCopyRate:
    size = ctypes.c_size_t(_COPY_BYTES)
    with cuda.context_of(device.ordinal), ExitStack() as stack:
        on_gpu = cuda.query("cuMemAlloc_v2", ctypes.c_uint64, size)
        stack.callback(cuda.call, "cuMemFree_v2", ctypes.c_uint64(on_gpu))
        memory = stack.enter_context(mmap.mmap(-1, _COPY_BYTES, flags=mmap.MAP_PRIVATE))
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        on_host = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        ctypes.memset(on_host, 1, _COPY_BYTES)
        # The calling thread stages pageable memory, so one thread's rate is no limit for several.
        counts = {1, min(_MOST_COPY_THREADS, math.ceil(machine.usable_cpus()))}
        pageable, threads = max((_copy_rate(device, on_gpu, on_host, n), n) for n in counts)
        cuda.call("cuMemHostRegister_v2", ctypes.c_void_p(on_host), size, 0)
        stack.callback(cuda.call, "cuMemHostUnregister", ctypes.c_void_p(on_host))
        pinned = _copy_rate(device, on_gpu, on_host, 1)
    return GpuCopyRate(
        device=str(device),
        pinned_bytes_per_second=pinned,
        pageable_bytes_per_second=pageable,
        pageable_threads=threads,
    )


def survey(names: Sequence[str]) -> tuple[list[GpuCopyRate], CudaFacts]:
    """Measure the GPUs with these --device names. One that refuses does not hide the others."""
    try:
        devices = dict.fromkeys(device for name in names for device in cuda.devices_named(name))
    except IobenchError as error:
        return [], CudaFacts(refusal=error.cause, cufile_refusal=None)
    rates, refusals = [], {}
    for device in devices:
        try:
            rates.append(copy_rates(device))
        except IobenchError as error:
            refusals[str(device)] = error.cause
    obstacle = cufile.obstacle(compat=False)
    return rates, CudaFacts(refusal=None, cufile_refusal=obstacle, gpu_refusals=refusals)
