"""What the kernel counts at the block device under a filesystem, for all processes together."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from iobench.system import sysfs
from iobench.system.filesystems import Filesystem
from iobench.system.machine import read_or_empty
from iobench.units import SECTOR_BYTES

Devices = tuple[Path, ...]  # folders in /sys, whose counts add up to those of one device
_SECTORS_READ, _SECTORS_WRITTEN, _REQUEST_MILLISECONDS = 2, 6, 10


def _whole_drive(block: Path) -> Path:
    return block.parent if os.path.exists(block / "partition") else block


def devices_of(filesystem: Filesystem) -> Devices:
    """Return the device, or its paths: before Linux 6.3, NVMe multipath counts only on those."""
    if not (path := filesystem.sysfs_path):
        return ()
    drive = _whole_drive(Path(path))
    namespace = drive.name.rpartition("n")[2]
    controllers = sysfs.entries(drive / "device", r"nvme\d+")
    paths = [p for each in controllers for p in sysfs.entries(each, rf"nvme\d+c\d+n{namespace}")]
    return tuple(map(sysfs.resolved, paths)) or (Path(path),)


def _stat(device: Path) -> list[int]:
    return list(map(int, read_or_empty(device / "stat").split()))


def _counts_sectors(devices: Devices) -> bool:
    """Counting can be turned off, and some drivers never count. One path may well be unused."""
    drives = list(map(_whole_drive, devices))
    turned_on = all(sysfs.integer(drive / "queue/iostats") for drive in drives)
    return turned_on and any(any(_stat(drive)) for drive in drives)


def read(filesystems: Iterable[Filesystem]) -> dict[str, float]:
    counts: dict[str, float] = {}
    for devices in set(map(devices_of, filesystems)):
        has_sectors = _counts_sectors(devices)
        for device in devices:
            if len(row := _stat(device)) <= _REQUEST_MILLISECONDS:
                continue
            counts[f"{device} seconds"] = row[_REQUEST_MILLISECONDS] / 1000
            if has_sectors:
                counts[f"{device} read"] = row[_SECTORS_READ] * SECTOR_BYTES
                counts[f"{device} written"] = row[_SECTORS_WRITTEN] * SECTOR_BYTES
    return counts


def total(counts: Mapping[str, float], devices: Iterable[Path], name: str) -> float | None:
    """Sum one of the counts that `read` names, or return None unless every device has it."""
    keys = [f"{device} {name}" for device in devices]
    return sum(counts[key] for key in keys) if keys and counts.keys() >= set(keys) else None
