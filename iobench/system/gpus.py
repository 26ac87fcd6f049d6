"""NVIDIA GPUs as the kernel shows them, with no CUDA library loaded."""

import os
import re
from pathlib import Path

from iobench.errors import printable
from iobench.results.hardware import Gpu
from iobench.system import pci, sysfs
from iobench.system.machine import read_or_empty, search_file

_NVIDIA = "0x10de"
_NVIDIA_FS_PATHS = ("proc/driver/nvidia-fs", "sys/module/nvidia_fs")
_DISPLAY_CLASS = "0x03"  # NVIDIA also makes bridges, switches and sound devices


def _field(information: str, name: str) -> str | None:
    # Until a GPU has been initialised, the driver says "Unknown" or fills a field with "?".
    match = re.search(rf"^{name}:[ \t]*([^?\s][^?\n]*)$", information, re.MULTILINE)
    return printable(match[1].strip()) if match and match[1] != "Unknown" else None


def _gpu(root: Path, address: str) -> Gpu:
    device = sysfs.resolved(root / "sys/bus/pci/devices" / address)
    driver_folder = root / "proc/driver/nvidia/gpus" / address
    information = read_or_empty(driver_folder / "information")
    return Gpu(
        model=_field(information, "Model"),
        uuid=_field(information, "GPU UUID"),
        driver="nvidia" if os.path.exists(driver_folder) else sysfs.driver_of(device),
        pci=pci.describe(device),
    )


def nvidia_gpus(root: Path) -> list[Gpu] | None:
    # The bus also shows GPUs that have no driver, and a sandbox may show only the driver's list.
    bus = root / "sys/bus/pci/devices"
    addresses = {gpu.name for gpu in sysfs.entries(root / "proc/driver/nvidia/gpus", pci.ADDRESS)}
    addresses.update(
        device.name
        for device in sysfs.entries(bus)
        if read_or_empty(device / "vendor") == _NVIDIA
        and read_or_empty(device / "class").startswith(_DISPLAY_CLASS)
    )
    if not addresses and not os.path.isdir(bus):
        return None
    return [_gpu(root, address) for address in sorted(addresses)]


def driver_version(root: Path) -> str | None:
    pattern = r"\ANVRM version:.*? (\d+(?:\.\d+)+)\b"
    return search_file(root / "proc/driver/nvidia/version", pattern)


def nvidia_fs_loaded(root: Path) -> bool | None:
    if any(os.path.exists(root / path) for path in _NVIDIA_FS_PATHS):
        return True
    return False if sysfs.entries(root / "sys/module") else None
