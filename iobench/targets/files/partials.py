"""The folders that hold copies until they are whole. A running stage holds its own."""

import errno
import fcntl
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

from iobench.errors import IobenchError, explained
from iobench.targets.copies import Leftover, SourceVersion, is_partial, partial_name
from iobench.targets.files import leases
from iobench.targets.files.leases import Lease, LeaseWatcher
from iobench.targets.files.tree import OPEN_FOLDER, folders_in, lock, opened

LOCK_NAME = "lock"
_FILE_NAME = re.compile(r"[0-9a-f]{16}-\d+")  # as csrc/file/copying.c makes it
_ATTEMPTS = 3
_LOCK = fcntl.LOCK_EX | fcntl.LOCK_NB


def _files_in(fd: int) -> list[str]:
    return list(filter(_FILE_NAME.fullmatch, os.listdir(fd)))


def _empty(fd: int, tick: Callable[[], None]) -> None:
    for name in [*_files_in(fd), LOCK_NAME]:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=fd)
        tick()


class PartialFolder:
    def __init__(
        self, root_fd: int, version: SourceVersion, where: str, tick: Callable[[], None]
    ) -> None:
        self._root_fd, self._tick = root_fd, tick
        with explained(f"make a folder in {where}"):
            # Until it is locked, another stage takes it for a leftover.
            if not any(self._make(version, where) for _ in range(_ATTEMPTS)):
                raise IobenchError(f"something keeps removing new folders in {where}", "Stop it.")

    def _make(self, version: SourceVersion, where: str) -> bool:
        self.name = partial_name(version, unique=True)
        os.mkdir(self.name, dir_fd=self._root_fd)
        with ExitStack() as held, suppress(FileNotFoundError, BlockingIOError):
            held.callback(self._remove_folder)
            self.fd = os.open(self.name, OPEN_FOLDER, dir_fd=self._root_fd)
            held.callback(os.close, self.fd)
            lease = Lease(self.fd, where, change=True)
            held.callback(lease.release)
            lock_fd = os.open(LOCK_NAME, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self.fd)
            held.callback(os.close, lock_fd)
            held.callback(_empty, self.fd, self._tick)
            if lock(lock_fd, _LOCK):
                lease.note_locked()
            if os.fstat(lock_fd).st_nlink:
                self._held = held.pop_all()
                return True
        return False

    def _remove_folder(self) -> None:
        with suppress(OSError):  # the next stage tries again
            os.rmdir(self.name, dir_fd=self._root_fd)

    def close(self) -> None:
        with suppress(OSError):
            self._held.close()


def _leftover(
    root_fd: int, name: str, where: str, watcher: LeaseWatcher, *, remove: bool
) -> Leftover:
    path, locked = posixpath.join(where, name), False
    with ExitStack() as stack:
        fd = stack.enter_context(opened(name, OPEN_FOLDER, root_fd))
        if has_files := LOCK_NAME in os.listdir(fd):  # the lock comes before any copy
            lock_fd = stack.enter_context(opened(LOCK_NAME, os.O_RDWR | os.O_NOFOLLOW, fd))
            try:
                locked = lock(lock_fd, _LOCK)
            except BlockingIOError:
                return Leftover(path, in_use=True)
        if (dead := watcher.dead_leases(root_fd, name, path, locked=locked)) is None:
            return Leftover(path, in_use=True)
        sizes = []
        for file in _files_in(fd) if has_files else []:
            sizes.append(os.lstat(file, dir_fd=fd).st_blocks * 512)
            watcher.tick()
        if remove:
            leases.remove(fd, dead)
            if has_files:
                _empty(fd, watcher.tick)
    if remove:
        with suppress(OSError):  # what is not ours stays
            os.rmdir(name, dir_fd=root_fd)
    return Leftover(path, objects=len(sizes), bytes=sum(sizes))


def leftovers(
    root_fd: int, where: str, watcher: LeaseWatcher, *, remove: bool
) -> Iterator[Leftover]:
    """Yield each partial folder, and remove the abandoned if asked. `root_fd` may be O_PATH."""
    with explained(f"look for partial copies in {where}"):
        names = folders_in(root_fd, is_partial, watcher.tick)
        watcher.begin(root_fd, names)
        for name in names:
            try:
                yield _leftover(root_fd, name, where, watcher, remove=remove)
            except OSError as error:
                # Skip one that has gone meanwhile, or is another user's.
                if error.errno not in (*leases.GONE, errno.ENOTDIR, errno.EACCES, errno.EPERM):
                    raise
