"""The folders that hold copies until they are whole. A running stage keeps a lock in its own."""

import fcntl
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from iobench.errors import IobenchError, explained
from iobench.targets.copies import Leftover, SourceVersion, is_partial, partial_name
from iobench.targets.files.tree import OPEN_FOLDER, lock, opened

LOCK_NAME = "lock"
_FILE_NAME = re.compile(r"[0-9a-f]{16}-\d+")  # as csrc/file/copying.c makes it
_ATTEMPTS = 3


def _lock(fd: int, where: str) -> bool:
    return lock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, f"a file in {where}")


def _files_in(fd: int) -> list[str]:
    return list(filter(_FILE_NAME.fullmatch, os.listdir(fd)))


def _empty(fd: int) -> None:
    for name in [*_files_in(fd), LOCK_NAME]:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=fd)


class PartialFolder:
    def __init__(self, root_fd: int, version: SourceVersion, where: str) -> None:
        self._root_fd = root_fd
        with explained(f"make a folder in {where}"):
            # Until it is locked, another stage takes it for a leftover.
            if not any(self._make(version, where) for _ in range(_ATTEMPTS)):
                raise IobenchError(f"something keeps removing new folders in {where}", "Stop it.")

    def _make(self, version: SourceVersion, where: str) -> bool:
        self.name = partial_name(version, unique=True)
        os.mkdir(self.name, dir_fd=self._root_fd)
        with ExitStack() as held, suppress(FileNotFoundError):
            held.callback(self._remove_folder)
            self.fd = os.open(self.name, OPEN_FOLDER, dir_fd=self._root_fd)
            held.callback(os.close, self.fd)
            lock_fd = os.open(LOCK_NAME, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self.fd)
            held.callback(os.close, lock_fd)
            held.callback(_empty, self.fd)
            if _lock(lock_fd, where) and os.fstat(lock_fd).st_nlink:
                self._held = held.pop_all()
                return True
        return False

    def _remove_folder(self) -> None:
        with suppress(OSError):  # the next stage tries again
            os.rmdir(self.name, dir_fd=self._root_fd)

    def close(self) -> None:
        with suppress(OSError):
            self._held.close()


def _leftover(root_fd: int, name: str, where: str, *, remove: bool) -> Leftover:
    path = posixpath.join(where, name)
    sizes = []
    with opened(name, OPEN_FOLDER, root_fd) as fd:
        if LOCK_NAME in os.listdir(fd):  # without one, it has had no files yet
            with opened(LOCK_NAME, os.O_RDWR | os.O_NOFOLLOW, fd) as lock_fd:
                if not _lock(lock_fd, where):
                    return Leftover(path, in_use=True)
                sizes = [os.lstat(file, dir_fd=fd).st_blocks * 512 for file in _files_in(fd)]
                if remove:
                    _empty(fd)
    if remove:
        with suppress(OSError):  # what is not ours stays
            os.rmdir(name, dir_fd=root_fd)
    return Leftover(path, objects=len(sizes), bytes=sum(sizes))


def leftovers(root_fd: int, where: str, *, remove: bool) -> Iterator[Leftover]:
    """Yield each partial folder, and remove the unlocked ones if asked. `root_fd` may be O_PATH."""
    with explained(f"look for partial copies in {where}"):
        with opened(".", OPEN_FOLDER, root_fd) as fd, os.scandir(fd) as entries:
            names = [e.name for e in entries if is_partial(e.name) and not e.is_symlink()]
        for name in sorted(names):
            # Skip one that has gone meanwhile, is not a folder, or is another user's.
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                yield _leftover(root_fd, name, where, remove=remove)
