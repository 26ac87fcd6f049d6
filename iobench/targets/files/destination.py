"""A folder as the destination of copies. No link in it is ever followed."""

import errno
import os
import posixpath
import stat
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import TYPE_CHECKING

from iobench.engine.plan import Listing, OpenUpload, Sink
from iobench.errors import explained, printable
from iobench.targets import copies
from iobench.targets.copies import (
    CheckLoad,
    CopyDestination,
    DestinationDiff,
    SourceObjects,
    SourceVersion,
)
from iobench.targets.files import partials
from iobench.targets.files.direct import direct_alignment
from iobench.targets.files.tree import OPEN_FOLDER, mount_of
from iobench.targets.progress import Progress, Step
from iobench.watchdog import watched

if TYPE_CHECKING:
    from iobench.targets.files.target import PathTarget

_PATH_MAX = 4096
_TIME_GRAINS_NS = (1, 100, 1000, 10**6, 10**7, 10**9, 2 * 10**9)


def _has_mark(status: os.stat_result, mark: int) -> bool:
    """Compare the mtime with a mark, as finely as the filesystem keeps times.

    The ctime shows how fine that is, since nobody can set it.
    """
    return any(
        status.st_mtime_ns == mark - mark % grain and status.st_ctime_ns % grain == 0
        for grain in _TIME_GRAINS_NS
    )


class _FolderState(Enum):
    PRESENT = auto()
    MISSING = auto()
    BLOCKED = auto()


class FolderDestination(CopyDestination):
    def __init__(self, target: "PathTarget", progress: Progress) -> None:
        self._target, self._progress = target, progress
        self.watchdog = target.watchdog
        self._partial: partials.PartialFolder | None = None
        self._states: dict[bytes, _FolderState] = {}

    def _status(self, name: bytes) -> os.stat_result | None:
        with explained(f"look at {self._path(name)}"), suppress(FileNotFoundError):
            return os.lstat(name, dir_fd=self._target.fd)
        return None

    def _path(self, name: bytes) -> str:
        return posixpath.join(self._target.name, printable(name))

    def _parent_state(self, name: bytes) -> _FolderState:
        if (known := self._states.get(name.rpartition(b"/")[0])) is not None:
            return known
        state = self._states[b""]
        for folder in reversed(list(copies.folders_of(name))):
            if folder not in self._states:
                self._states[folder] = (
                    self._look_at_folder(folder) if state is _FolderState.PRESENT else state
                )
            state = self._states[folder]
        return state

    def _look_at_folder(self, folder: bytes) -> _FolderState:
        if not (status := self._status(folder)):
            return _FolderState.MISSING
        # A copy gets its name by being renamed, which cannot cross to another mount.
        root = self._target.fd
        with explained(f"look at {self._path(folder)}"):
            usable = (
                stat.S_ISDIR(status.st_mode)
                and status.st_dev == os.fstat(root).st_dev
                and mount_of(folder, root) == self._mount
            )
        return _FolderState.PRESENT if usable else _FolderState.BLOCKED

    @watched
    def diff(self, originals: SourceObjects, load: CheckLoad) -> DestinationDiff:
        with self._progress.counting(f"checking {self._target.name}", len(originals)) as step:
            return self._diff(originals, step)

    def _diff(self, originals: SourceObjects, step: Step) -> DestinationDiff:
        target, diff = self._target, DestinationDiff()
        self._states = {b"": _FolderState.MISSING if target.missing else _FolderState.PRESENT}
        self._mount = mount_of(b".", target.fd)
        longest_part = os.statvfs(target.fd).f_namemax or 255
        parents = set()
        for name in originals.names():
            step(0)  # with millions of names, even this takes long
            if not copies.is_unsafe(name):
                parents.add(name.rpartition(b"/")[0] + b"/")
        folders = {folder for parent in parents for folder in copies.folders_of(parent)}
        for index, name in enumerate(originals.names()):
            step()
            size = originals.listing.sizes[index]
            if copies.is_unsafe(name):
                kind = copies.UNSAFE
            elif len(name) >= _PATH_MAX or max(map(len, name.split(b"/"))) > longest_part:
                kind = copies.TOO_LONG
            elif (state := self._parent_state(name)) is _FolderState.BLOCKED:
                kind = copies.BLOCKED
            elif state is _FolderState.PRESENT and (status := self._status(name)):
                if not stat.S_ISREG(status.st_mode):
                    kind = copies.ALSO_A_FOLDER if name in folders else copies.NOT_A_FILE
                elif status.st_size == size and _has_mark(status, originals.marks[index]):
                    diff.note_present(size)
                    continue
                else:
                    kind = copies.FOREIGN
            elif name in folders:
                kind = copies.ALSO_A_FOLDER
            else:
                diff.missing.append(index)
                continue
            diff.note_conflict(originals, index, target.name, kind)
        diff.new_folders = sum(state is _FolderState.MISSING for state in self._states.values())
        diff.leftover_bytes = sum(found.bytes for found in target.leftovers(remove=False))
        return diff

    @contextmanager
    def _folder(self, folder: bytes, *, create: bool) -> Iterator[int]:
        fd = os.open(".", OPEN_FOLDER, dir_fd=self._target.fd)
        try:
            for part in filter(None, folder.split(b"/")):
                with suppress(FileExistsError):
                    if create:
                        os.mkdir(part, dir_fd=fd)
                outer, fd = fd, os.open(part, OPEN_FOLDER, dir_fd=fd)
                os.close(outer)
            yield fd
        finally:
            os.close(fd)

    def _parents(self, names: Listing) -> set[bytes]:
        parents = set()
        for index in range(len(names.sizes)):
            parents.add(names.name(index).rpartition(b"/")[0])
            self.watchdog.tick()
        return parents

    def _make_partial(self, version: SourceVersion) -> None:
        target = self._target
        self.watchdog.advice = (
            f"Partial copies may remain in {target.name}. "
            f"Remove what is left later with: {target.clean_command()}"
        )
        self._partial = partials.PartialFolder(target.fd, version, target.name, self.watchdog.tick)

    @watched
    def open(self, version: SourceVersion, missing: Listing, request_bytes: int) -> str:
        target = self._target
        target.create()
        if missing.sizes:
            self._make_partial(version)
        alike = posixpath.join(target.name, copies.partial_name(version, unique=False))
        running = [found.path for found in target.leftovers(remove=True) if found.in_use]
        if not self._partial:
            return ""
        # This stage's own folder is one of those that are in use.
        if sum(path.startswith(alike) for path in running) > 1:
            raise copies.AlreadyStaging(target.name)
        parents = sorted(self._parents(missing))
        with self._progress.counting(f"making folders in {target.name}", len(parents)) as step:
            for parent in parents:
                with explained(f"make {self._path(parent)}"), self._folder(parent, create=True):
                    step()
        return self._partial.name

    @watched
    def join(self, version: SourceVersion, token: str) -> None:
        target = self._target
        target.create()
        if token:
            if not self._status(token.encode()):
                raise copies.NotShared(target.name)
            self._make_partial(version)

    @watched
    def sink(self, marks: "array[int]") -> Sink:
        target = self._target
        if not self._partial:  # there is nothing to copy
            return Sink(target.folder(None), target.fd, marks)
        alignment = direct_alignment(self._partial.fd, partials.LOCK_NAME, target.name)
        return Sink(target.folder(alignment), self._partial.fd, marks)

    def finish(self, names: Listing, open_uploads: Iterable[OpenUpload], *, whole: bool) -> None:
        """Flush the folders, since the engine has flushed each file but not its name."""
        if whole:
            self._flush(names)

    @watched
    def _flush(self, names: Listing) -> None:
        parents = self._parents(names)
        for folder in {f for parent in parents for f in (b"", *copies.folders_of(parent + b"/"))}:
            with explained(f"flush {self._path(folder)}"), self._folder(folder, create=False) as fd:
                _sync_folder(fd)
            self.watchdog.tick()

    def close(self) -> None:
        self.watchdog.close(self._close)

    def _close(self) -> None:
        if self._partial:
            self._partial.close()


def _sync_folder(fd: int) -> None:
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno != errno.EINVAL:  # EINVAL: this filesystem cannot flush a folder
            raise
