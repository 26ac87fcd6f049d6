"""Lists the regular files under a folder."""

import os
import re
import stat
from collections.abc import Hashable, Iterator

from iobench.engine.plan import Listing
from iobench.errors import explained, printable
from iobench.system.machine import read_or_empty
from iobench.targets.copies import is_partial


def walk(root: str) -> Iterator[tuple[bytes, os.stat_result]]:
    """In name order, all but the folders. It enters no mount, and no folder of partial copies."""
    root_bytes, device = os.fsencode(root), os.stat(root).st_dev
    folders = [b""]
    while folders:
        folder = folders.pop()
        path, subfolders = os.path.join(root_bytes, folder), []
        with explained(f"list {printable(path)}"):
            for name in sorted(os.listdir(path)):
                try:
                    status = os.lstat(os.path.join(path, name))
                except FileNotFoundError:
                    continue
                if not stat.S_ISDIR(status.st_mode) or status.st_dev != device:
                    yield folder + name, status
                elif not is_partial(os.fsdecode(name)):
                    subfolders.append(folder + name + b"/")
        folders += reversed(subfolders)


def list_tree(root: str, limit: int | None) -> tuple[Listing, int]:
    """Files in name order, and a count of the links, special files and mounts passed over."""
    listing, skipped, entries = Listing(), 0, walk(root)
    while len(listing.sizes) != limit and (entry := next(entries, None)):
        if stat.S_ISREG(entry[1].st_mode):
            listing.add(entry[0], entry[1].st_size)
        else:
            skipped += 1
    return listing, skipped


def mount_of(path: bytes, folder_fd: int) -> list[str]:
    """Differs between two mounts of one filesystem, as the device number does not."""
    fd = os.open(path, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder_fd)
    try:
        return re.findall(r"mnt_id:.*", read_or_empty(f"/proc/self/fdinfo/{fd}"))
    finally:
        os.close(fd)


def has_folder(root: str, identity: Hashable) -> bool:
    for _, _, _, fd in os.fwalk(root):
        if ((status := os.fstat(fd)).st_dev, status.st_ino) == identity:
            return True
    return False
