"""What lies under an open file or folder, and what that implies for a measurement."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass

from iobench.system.machine import read_or_empty, search_file
from iobench.units import PAGE_BYTES, SECTOR_BYTES

IN_MEMORY = {"tmpfs", "ramfs", "devtmpfs", "rootfs"}
_ON_DRIVES = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "vfat", "exfat"),
    *("overlay", "block device"),
}
# Elsewhere a new file is durable only once its folder has been flushed too.
_FSYNC_COVERS_NAME = {"ext4", "xfs", "btrfs", "nfs", "nfs4"}
_HONOUR_FORCE_SYNC = {"nfs", "nfs4", "cifs", "smb3", "ceph", "fuse", "fuseblk", "virtiofs"}
# Their direct I/O holds the thread that submits it until it ends.
_SYNCHRONOUS = {"beegfs", "zfs"}
_MOST_LINKS = 40


def _is_local(kind: str) -> bool:
    return kind in _ON_DRIVES or kind in IN_MEMORY


@dataclass(frozen=True)
class Filesystem:
    kind: str
    device_number: int
    block_bytes: int
    on_one_device: bool = True  # false if its files may be on others than the one that it names

    @property
    def in_memory(self) -> bool:
        return self.kind in IN_MEMORY

    @property
    def local(self) -> bool:
        """Whether it is on this machine. Only then does /proc/self/io count a drive's bytes."""
        return _is_local(self.kind)

    @property
    def counts_remote_direct_io(self) -> bool:
        """Whether /proc/self/io is known to count all its direct I/O, although it is remote."""
        return self.kind in ("nfs", "nfs4")

    @property
    def synchronous(self) -> bool:
        return self.kind in _SYNCHRONOUS

    @property
    def fsync_covers_name(self) -> bool:
        return self.kind in _FSYNC_COVERS_NAME

    @property
    def honours_force_sync(self) -> bool:
        """Whether AT_STATX_FORCE_SYNC is known to take a stat past the kernel's cache."""
        return self.kind.partition(".")[0] in _HONOUR_FORCE_SYNC

    @property
    def sysfs_path(self) -> str | None:
        """The block device's folder in /sys, if there is a block device."""
        path = f"/sys/dev/block/{os.major(self.device_number)}:{os.minor(self.device_number)}"
        return os.path.realpath(path) if os.path.exists(path) else None


def mount_point(escaped: str) -> str:
    """Decode a path as mountinfo has it."""
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), escaped)


def leads_off_machine(path: str) -> bool:
    """Return whether a path ends on a filesystem that is not local, and never touch such a one."""
    mounts = re.findall(
        r"^(?:\S+ ){4}(\S+) .*? - (\S+)", read_or_empty("/proc/self/mountinfo"), re.M
    )
    remote = {mount_point(point): not _is_local(kind) for point, kind in mounts}
    place, parts, links = "/", path.split("/"), 0
    with suppress(OSError):
        place = "/" if path.startswith("/") else os.getcwd()
    while True:
        mount = place
        while mount not in remote and mount != "/":
            mount = os.path.dirname(mount)
        is_remote = remote.get(mount, False)
        if not is_remote and links < _MOST_LINKS and os.path.islink(place):
            link, links = os.readlink(place), links + 1
            place = "/" if link.startswith("/") else os.path.dirname(place)
            parts = link.split("/") + parts
        if not parts:
            return is_remote
        place = os.path.normpath(os.path.join(place, parts.pop(0)))


def filesystem_of(fd: int) -> Filesystem:
    status = os.fstat(fd)
    if stat.S_ISBLK(status.st_mode):
        return Filesystem("block device", status.st_rdev, SECTOR_BYTES)
    mount = search_file(f"/proc/self/fdinfo/{fd}", r"mnt_id:\s*(\d+)")
    entry = mount and search_file("/proc/self/mountinfo", rf"^{mount} .*? - (.+)")
    kind, _, options = (entry or "unknown").partition(" ")
    block_bytes = min(os.statvfs(fd).f_frsize or PAGE_BYTES, PAGE_BYTES)
    return Filesystem(kind, status.st_dev, block_bytes, kind != "f2fs" and ",rtdev=" not in options)
