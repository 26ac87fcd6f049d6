"""Opens, locks and walks what is under a folder."""

import fcntl
import os
import re
import stat
from collections.abc import Generator, Hashable, Iterator
from contextlib import contextmanager

from iobench.errors import IobenchError, explained, printable
from iobench.system.machine import read_or_empty
from iobench.targets.copies import is_partial
from iobench.targets.progress import Progress

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def opened(name: str | bytes, flags: int, folder_fd: int) -> Iterator[int]:
    fd = os.open(name, flags, dir_fd=folder_fd)
    try:
        yield fd
    finally:
        os.close(fd)


def lock(fd: int, operation: int, what: str) -> bool:
    """Apply flock, and return False if the file is locked already and `operation` does not wait."""
    try:
        fcntl.flock(fd, operation)
    except BlockingIOError:
        return False
    except OSError as error:
        raise IobenchError(
            f"cannot lock {what}: {error.strerror}",
            "Locks keep runs from removing each other's data: mount with locking (-o flock).",
        ) from None
    return True


def _sorted_names(folder: bytes, progress: Progress) -> list[bytes]:
    """Read a folder entry by entry, since a large one on a network can take minutes."""
    names, title = [], f"reading the names in {printable(folder.rstrip(b'/'))}"
    with progress.counting(title) as step, os.scandir(folder) as entries:
        for entry in entries:
            names.append(entry.name)
            step()
    names.sort()
    return names


def walk(root: str, progress: Progress) -> Generator[tuple[bytes, os.stat_result], None, None]:
    """Yield all but folders, in name order. Enter no mount, and no folder of partial copies."""
    root_bytes, device = os.fsencode(root), os.stat(root).st_dev
    folders = [b""]
    with progress.counting(f"listing {printable(root)}") as step:
        while folders:
            folder = folders.pop()
            path, subfolders = os.path.join(root_bytes, folder), []
            with explained(f"list {printable(path)}"):
                for name in _sorted_names(path, progress):
                    step()
                    try:
                        status = os.lstat(os.path.join(path, name))
                    except FileNotFoundError:
                        continue
                    if not stat.S_ISDIR(status.st_mode) or status.st_dev != device:
                        yield folder + name, status
                    elif not is_partial(os.fsdecode(name)):
                        subfolders.append(folder + name + b"/")
            folders += reversed(subfolders)


def mount_of(path: bytes, folder_fd: int) -> list[str]:
    """Return the mount's id. Unlike the device number, it tells a filesystem's mounts apart."""
    with opened(path, os.O_PATH | os.O_NOFOLLOW, folder_fd) as fd:
        return re.findall(r"mnt_id:.*", read_or_empty(f"/proc/self/fdinfo/{fd}"))


def has_folder(root: str, identity: Hashable) -> bool:
    for _, _, _, fd in os.fwalk(root):
        if ((status := os.fstat(fd)).st_dev, status.st_ino) == identity:
            return True
    return False
