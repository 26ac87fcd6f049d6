"""The drives under a filesystem, through partitions, md RAID and the device mapper."""

import os
import re
from pathlib import Path

from iobench.results.hardware import Drive, Volume
from iobench.system import pci, sysfs
from iobench.system.filesystems import mount_point
from iobench.system.machine import read_or_empty
from iobench.units import SECTOR_BYTES

_MAPPER_KINDS = {"LVM": "lvm", "CRYPT": "crypt", "mpath": "multipath"}


def _celsius(path: Path) -> float | None:
    thousandths = sysfs.integer(path)
    # A drive with no threshold states 0 or 65535 kelvins.
    return thousandths / 1000 if thousandths and -100_000 < thousandths < 1_000_000 else None


def _sensor(controller: Path) -> Path | None:
    # An NVMe sensor's folder differs by kernel. A SATA sensor appears once drivetemp is loaded.
    for folder in (controller, controller / "hwmon", controller / "device/hwmon"):
        if sensors := sysfs.entries(folder, r"hwmon\d+"):
            return sensors[0]
    return None


def _drive(block: Path) -> Drive:
    device = block / "device"
    # With NVMe multipath, the default of most distributions, `device` is a virtual subsystem.
    controller, *other_paths = sysfs.entries(device, r"nvme\d+") or [device]
    sensor, sectors = _sensor(controller), sysfs.count(block / "size")
    return Drive(
        name=block.name,
        model=sysfs.text(controller / "model"),
        firmware=sysfs.text(controller / "firmware_rev") or sysfs.text(controller / "rev"),
        size_bytes=sectors and sectors * SECTOR_BYTES,
        transport=sysfs.text(controller / "transport"),
        celsius=_celsius(sensor / "temp1_input") if sensor else None,
        warning_celsius=_celsius(sensor / "temp1_max") if sensor else None,
        pci=None if other_paths else pci.describe_nearest(controller),
    )


def _kind(block: Path) -> str:
    if os.path.exists(block / "partition"):
        return "partition"
    if os.path.exists(block / "dm"):
        return _MAPPER_KINDS.get(read_or_empty(block / "dm/uuid").partition("-")[0], "dm")
    return sysfs.text(block / "md/level") or "stacked"


def _members(block: Path) -> list[Path]:
    if os.path.exists(block / "partition"):
        return [block.parent]
    return [sysfs.resolved(member) for member in sysfs.entries(block / "slaves")]


def stack_under(root: Path, names: list[str]) -> tuple[list[Volume], list[Drive] | None]:
    """Return the volumes from these block devices downwards, and the drives at the bottom."""
    tops = (root / "sys/class/block" / name for name in names)
    blocks = [sysfs.resolved(top) for top in tops if os.path.exists(top)]
    volumes, drives = [], []
    for block in blocks:  # the list grows as members are found
        if not (members := _members(block)):
            drives.append(_drive(block))
            continue
        blocks += [member for member in members if member not in blocks]
        volumes.append(
            Volume(
                name=block.name,
                kind=_kind(block),
                label=sysfs.text(block / "dm/name"),
                missing_members=sysfs.count(block / "md/degraded"),
                members=[member.name for member in members],
            )
        )
    return volumes, drives or None


def btrfs_members(root: Path, path: str) -> list[str]:
    """Return the drives under a path by its mount, as Btrfs makes up its files' device number."""
    mounts = read_or_empty(root / "proc/self/mountinfo")
    sources = {
        Path(mount_point(point)): source
        for point, source in re.findall(r"^(?:\S+ ){4}(\S+) .*? - btrfs (\S+)", mounts, re.M)
    }
    place = Path(os.path.realpath(path))
    if not (source := next((sources[up] for up in (place, *place.parents) if up in sources), None)):
        return []
    mounted = sysfs.resolved(root / source.lstrip("/")).name
    for filesystem in sysfs.entries(root / "sys/fs/btrfs"):
        if mounted in (names := [entry.name for entry in sysfs.entries(filesystem / "devices")]):
            return names
    return []
