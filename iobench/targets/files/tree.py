"""Opens, locks and walks what is under a folder."""

import errno
import fcntl
import os
import re
import stat
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import contextmanager

from iobench.errors import explained, printable
from iobench.system.machine import read_or_empty
from iobench.targets.copies import is_partial
from iobench.targets.leases import Holder
from iobench.targets.progress import Progress

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
LEASE_PREFIX = ".iobench-lease-"  # a stored format


def holder_of(name: str) -> Holder | None:
    """Return who holds the lease that has this file name, or None if it is not a lease."""
    return Holder.named(name.removeprefix(LEASE_PREFIX)) if name.startswith(LEASE_PREFIX) else None


@contextmanager
def opened(name: str | bytes, flags: int, folder_fd: int) -> Iterator[int]:
    fd = os.open(name, flags, 0o644, dir_fd=folder_fd)
    try:
        yield fd
    finally:
        os.close(fd)


def lock(fd: int, operation: int) -> bool:
    """Apply flock, and return whether the filesystem has such locks. Leases work without them.

    It raises BlockingIOError if the file is locked already and `operation` does not wait.
    """
    try:
        fcntl.flock(fd, operation)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return False
    return True


def folders_in(
    folder_fd: int, wanted: Callable[[str], bool], tick: Callable[[], None]
) -> list[str]:
    """Return the wanted subfolders in name order, and no links. `folder_fd` may be O_PATH."""
    names = []
    with opened(".", OPEN_FOLDER, folder_fd) as fd, os.scandir(fd) as entries:
        for entry in entries:
            if wanted(entry.name) and entry.is_dir(follow_symlinks=False):
                names.append(entry.name)
            tick()
    return sorted(names)


def _sorted_names(folder: bytes, progress: Progress) -> list[bytes]:
    """Read a folder entry by entry, since a large one on a network can take minutes."""
    names, title = [], f"reading the names in {printable(folder.rstrip(b'/'))}"
    with progress.counting(title) as step, os.scandir(folder) as entries:
        for entry in entries:
            if not (entry.name.startswith(b".") and holder_of(os.fsdecode(entry.name))):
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


def has_folder(root: str, identity: Hashable, tick: Callable[[], None]) -> bool:
    for _, _, _, fd in os.fwalk(root):
        tick()
        if ((status := os.fstat(fd)).st_dev, status.st_ino) == identity:
            return True
    return False
