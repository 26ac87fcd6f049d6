"""Locks may be local to a node, so a run also takes a lease: a small file that it keeps rewriting.

The times of files may come from any client's clock. So nobody reads them: whoever wants to know
whether a lease is alive watches its content, and counts the seconds on their own clock.
"""

import errno
import itertools
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from iobench.errors import IobenchError
from iobench.targets import leases
from iobench.targets.files.progress import PathProgress
from iobench.targets.files.tree import LEASE_PREFIX, OPEN_FOLDER, holder_of, opened

HEARTBEAT_SECONDS = 2.0
_POLL_SECONDS = 0.1
_OPEN_FILE = os.O_NOFOLLOW | os.O_NONBLOCK
_CONTENT_BYTES = 32
GONE = (errno.ENOENT, errno.ESTALE)

_held_here: dict[str, int] = {}  # the process that took each, since a fork copies this


def _lock_scope(folder_fd: int) -> bytes:
    """Return a digest that is equal for processes that are sure to see each other's locks."""
    return leases.kernel_digest(str(os.fstat(folder_fd).st_dev)).encode()


class Lease:
    """A lease that this process holds on a folder, which must stay open until `release`."""

    def __init__(self, folder_fd: int, where: str, *, change: bool) -> None:
        self._fd, self._where = folder_fd, where
        self.name = LEASE_PREFIX + leases.new_name(change=change)
        self._scope, self._renewals = b"", itertools.count()
        self._ending = threading.Event()
        self._heartbeat = threading.Thread(target=self._renew, name="iobench-lease", daemon=True)
        _held_here[self.name] = os.getpid()
        try:
            self._write(os.O_CREAT | os.O_EXCL)
            self._heartbeat.start()
        except BaseException:
            self.release()
            raise

    def _write(self, flags: int = 0) -> None:
        """Rewrite it in place, which needs no new space. Closing sends it to the server."""
        content = b"%12s %18d\n" % (self._scope, next(self._renewals))
        with opened(self.name, os.O_WRONLY | _OPEN_FILE | flags, self._fd) as fd:
            if flags & os.O_CREAT:
                with suppress(OSError):  # other users must be able to watch it, whatever the umask
                    os.fchmod(fd, 0o644)
            os.write(fd, content)

    def _renew(self) -> None:
        while not self._ending.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                self._write()

    def note_locked(self) -> None:
        """Tell others that the holder has a lock too, so that its absence shows the holder dead."""
        self._scope = _lock_scope(self._fd)
        self._write()

    def require_held(self) -> None:
        """Call this before each change. Whoever takes a lease for lapsed first removes it."""
        try:
            self._write()
        except OSError as error:
            if error.errno in GONE:
                raise IobenchError(
                    f"this run has lost its lease on {self._where}",
                    "Something removed it. Another iobench does so when a run has been suspended "
                    f"or cut off for {leases.STALE_SECONDS} s. Run the command again.",
                ) from None

    def release(self) -> None:
        self._ending.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        if _held_here.pop(self.name, None):
            with suppress(OSError):  # it lapses by itself
                os.unlink(self.name, dir_fd=self._fd)


def remove(folder_fd: int, names: Iterable[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder_fd)


class LeaseWatcher:
    """Tells live leases from dead ones in a target's folders. One wait serves all it has seen."""

    def __init__(self, progress: PathProgress, *, trusts_locks: bool) -> None:
        self._progress, self._trusts_locks = progress, trusts_locks
        self.tick = progress.watchdog.tick
        self._watched_seconds = 0.0  # only while the filesystem was answering
        self._first_seen: dict[tuple[str, str], tuple[bytes, float]] = {}

    def _read(self, parent_fd: int, folder: str) -> dict[str, bytes]:
        """Return each lease's content. Opening anew and dropping it gets past any cache."""
        found = {}
        with opened(folder, OPEN_FOLDER, parent_fd) as folder_fd:
            for name in filter(holder_of, os.listdir(folder_fd)):
                try:
                    with opened(name, os.O_RDONLY | _OPEN_FILE, folder_fd) as fd:
                        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
                        found[name] = content = os.read(fd, _CONTENT_BYTES)
                except OSError as error:
                    if error.errno not in GONE:
                        raise
                else:
                    self._first_seen.setdefault((folder, name), (content, self._watched_seconds))
                self.tick()
        return found

    def begin(self, parent_fd: int, folders: Iterable[str]) -> None:
        for folder in folders:
            with suppress(OSError):  # `dead_leases` will meet it too
                self._read(parent_fd, folder)
            self.tick()

    def _is_alive(self, folder: str, name: str, content: bytes, scope: bytes) -> bool | None:
        """Return None if it is too early to tell."""
        holder, (first_content, since) = holder_of(name), self._first_seen[folder, name]
        assert holder
        if _held_here.get(name) == os.getpid():
            return True
        if holder.has_died() or (scope and content.startswith(scope) and not holder.is_visible):
            return False
        if content != first_content:
            return True
        return False if self._watched_seconds - since >= leases.STALE_SECONDS else None

    def dead_leases(
        self,
        parent_fd: int,
        folder: str,
        where: str,
        *,
        change: bool = True,
        locked: bool = False,
        own: Lease | None = None,
    ) -> list[str] | None:
        """Return the leases that would be in the way, if all are dead, or None if one is alive.

        `locked` says that we have the folder's lock, which their holders would have had.
        """
        scope = _lock_scope(parent_fd) if locked and self._trusts_locks else b""
        start, is_announced = self._watched_seconds, False
        while True:
            verdicts = {
                name: self._is_alive(folder, name, content, scope)
                for name, content in self._read(parent_fd, folder).items()
                if (change or name.startswith(f"{LEASE_PREFIX}change"))
                and not (own and name == own.name)
            }
            if any(verdicts.values()):
                return None
            if None not in verdicts.values():
                return list(verdicts)
            if not is_announced and self._watched_seconds - start > 2 * HEARTBEAT_SECONDS:
                is_announced = True
                self._progress.note(
                    f"{where} is held by a run that may be on another node: waiting up to "
                    f"{leases.STALE_SECONDS} s for a sign that it is alive"
                )
            time.sleep(_POLL_SECONDS)
            self._watched_seconds += _POLL_SECONDS
            self._progress.raise_if_stopped(f"waiting for {where}")
