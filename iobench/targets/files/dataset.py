"""A dataset in a folder. Every path is resolved from an open folder, and never through a link."""

import errno
import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from iobench.engine import _core
from iobench.engine.locations import Folder
from iobench.errors import IobenchError, explained, printable
from iobench.system.filesystems import filesystem_of
from iobench.targets import manifest as manifests
from iobench.targets.base import Dataset, DatasetInUse, ObjectCount, OpenMode
from iobench.targets.files import leases
from iobench.targets.files.direct import direct_alignment, why_no_direct_io
from iobench.targets.files.leases import Lease, LeaseWatcher
from iobench.targets.files.progress import PathProgress
from iobench.targets.files.tree import OPEN_FOLDER, holder_of, lock, opened
from iobench.targets.manifest import FOLDER_PREFIX, MANIFEST_NAME, Manifest, SetRecord
from iobench.targets.progress import Step
from iobench.watchdog import watched

_OBJECTS_PER_FOLDER = 1024
_MANIFEST_BLOCK_BYTES = 4096
_CLAIM_ATTEMPTS = 5
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)
# NFS and FUSE keep a removed file under such a name for as long as it is open.
_STILL_OPEN = re.compile(r"\.(nfs|fuse_hidden)[0-9a-f]+")


@contextmanager
def _subfolder(parent_fd: int | None, name: str) -> Iterator[int | None]:
    """Open a subfolder, or yield None if it is gone or something else has its name."""
    fd = None
    try:
        fd = None if parent_fd is None else os.open(name, OPEN_FOLDER, dir_fd=parent_fd)
    except OSError as error:
        if error.errno not in _ABSENT:
            raise
    try:
        yield fd
    finally:
        if fd is not None:
            os.close(fd)


def _remove_if_empty(parent_fd: int, name: str) -> bool:
    try:
        os.rmdir(name, dir_fd=parent_fd)
    except OSError as error:
        if error.errno not in (*_ABSENT, errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY):
            raise
        return error.errno == errno.ENOENT
    return True


class FolderDataset(Dataset):
    """A dataset that is held twice: by flock on its manifest, and by a lease for other nodes.

    Either is shared for reading, and exclusive for changing. The lease comes before a new manifest
    and goes after it, so a folder with a manifest and no lease has no run that is writing it.
    """

    def __init__(
        self, target_fd: int, name: str, where: str, progress: PathProgress, watcher: LeaseWatcher
    ) -> None:
        self._target_fd, self._name, self._progress = target_fd, name, progress
        self._folder_name = FOLDER_PREFIX + name
        self.where, self.watchdog, self._watcher = where, progress.watchdog, watcher
        self._descriptors = ExitStack()
        self._set_fds: dict[str, int] = {}
        self._lease: Lease | None = None
        self._has_manifest = True

    def _open(self, name: str, flags: int, parent_fd: int) -> int:
        fd = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=parent_fd)
        self._descriptors.callback(os.close, fd)
        return fd

    @watched
    def create(self, manifest: Manifest) -> None:
        self.manifest = manifest
        with explained(f"create {self.where}"), ExitStack() as undo:
            try:
                os.mkdir(self._folder_name, 0o755, dir_fd=self._target_fd)
            except FileExistsError:
                raise DatasetInUse(self.where) from None
            undo.callback(_remove_if_empty, self._target_fd, self._folder_name)
            undo.callback(self.close)
            self._claim()
            undo.callback(self._unlink_manifest)
            self._save_manifest()
            os.fsync(self._fd)
            self.watchdog.tick()
            undo.pop_all()

    def _claim(self) -> None:
        """Create and lock the manifest. Until then, `clean` may remove the folder as abandoned."""
        for _ in range(_CLAIM_ATTEMPTS - 1):
            with suppress(FileNotFoundError):
                return self._lock_new_manifest()
            self.close()
            with suppress(FileExistsError):
                os.mkdir(self._folder_name, 0o755, dir_fd=self._target_fd)
        self._lock_new_manifest()

    def _take_lease(self, *, change: bool) -> None:
        self._lease = Lease(self._fd, self.where, change=change)
        self._descriptors.callback(self._lease.release)

    def _lock_new_manifest(self) -> None:
        self._fd = self._open(self._folder_name, OPEN_FOLDER, self._target_fd)
        self._take_lease(change=True)
        self._add_manifest()

    def _add_manifest(self) -> None:
        assert self._lease
        self._manifest_fd = self._open(MANIFEST_NAME, os.O_RDWR | os.O_CREAT | os.O_EXCL, self._fd)
        try:
            if lock(self._manifest_fd, fcntl.LOCK_EX):
                self._lease.note_locked()
        except BaseException:
            self._unlink_manifest()
            raise
        os.stat(MANIFEST_NAME, dir_fd=self._fd)  # it may have gone while we waited
        self._has_manifest = True

    def _unlink_manifest(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(MANIFEST_NAME, dir_fd=self._fd)

    def _is_ours_with_only(self, *names: str) -> bool:
        """Recognise what a run leaves if it ends just before or after having a manifest."""
        entries = os.listdir(self._fd)
        is_ours = manifests.is_temporary_name(self._name) or any(map(holder_of, entries))
        return is_ours and [name for name in entries if not holder_of(name)] == list(names)

    @watched
    def open(self, mode: OpenMode) -> None:
        with explained(f"open {self.where}"), ExitStack() as undo:
            undo.callback(self.close)
            change = mode not in ("read", "join")
            try:
                self._fd = self._open(self._folder_name, OPEN_FOLDER, self._target_fd)
                self._has_manifest = not self._is_ours_with_only()
                if self._has_manifest and not os.listdir(self._fd):
                    if mode not in ("remove", "inspect"):
                        raise manifests.EmptyFolder(self.where, printable(self._name))
                    self._has_manifest = False
                if self._has_manifest:
                    access = os.O_RDWR if change else os.O_RDONLY
                    self._manifest_fd = self._open(MANIFEST_NAME, access, self._fd)
            except OSError as error:
                if error.errno not in _ABSENT:
                    raise
                why = f"it is a link, or has no {MANIFEST_NAME} of its own"
                raise manifests.NotADataset(self.where, why) from None
            try:
                self._hold_and_read(mode, change=change)
            except OSError as error:
                if error.errno not in (errno.EWOULDBLOCK, *leases.GONE):
                    raise
                raise DatasetInUse(self.where) from None  # locked, or removed as we were opening it
            self.watchdog.tick()
            undo.pop_all()

    def _hold_and_read(self, mode: OpenMode, *, change: bool) -> None:
        operation = (fcntl.LOCK_EX if change else fcntl.LOCK_SH) | fcntl.LOCK_NB
        locked = mode != "join" and self._has_manifest and lock(self._manifest_fd, operation)
        self._read_manifest(change=change)  # nothing is written to a folder that is not ours
        if mode == "join":
            return
        dead = self._dead_leases(change=change, locked=locked)
        # No run opens another's temporary dataset, so removing one needs no write at all.
        if mode != "inspect" and not manifests.is_temporary_name(self._name):
            self._lease_if_possible(mode, locked=locked)
            # Write first and then look, so that at least one of two racing runs sees the other.
            dead = self._dead_leases(change=change, locked=locked)
        self._read_manifest(change=change)  # a run may have changed it while we waited
        if self._lease or mode == "remove":
            leases.remove(self._fd, dead)
        if mode == "change" and not self._has_manifest:
            self._add_manifest()

    def _dead_leases(self, *, change: bool, locked: bool) -> list[str]:
        place = self._target_fd, self._folder_name, self.where
        dead = self._watcher.dead_leases(*place, change=change, locked=locked, own=self._lease)
        if dead is None:
            raise DatasetInUse(self.where)
        return dead

    def _lease_if_possible(self, mode: OpenMode, *, locked: bool) -> None:
        """Neither reading nor removing needs the right to write, or room for it."""
        try:
            self._take_lease(change=mode != "read")
        except OSError as error:
            if mode == "change" or error.errno not in _UNWRITABLE:
                raise
            if mode == "read" and not filesystem_of(self._fd).local:
                self._progress.note(
                    f"cannot write a lease in {self.where}: {error.strerror}. Unless the nodes "
                    "share their locks, a run on another could change it while it is being read."
                )
        if self._lease and locked:
            self._lease.note_locked()

    def _read_manifest(self, *, change: bool) -> None:
        content = b""
        if self._has_manifest:
            # NFS checks its cache only when a name is opened.
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with opened(MANIFEST_NAME, flags, self._fd) as fd:
                if not os.path.samestat(status := os.fstat(fd), os.fstat(self._manifest_fd)):
                    raise DatasetInUse(self.where)
                if status.st_nlink > 1 and change:
                    why = "a copy shares its manifest by a hard link"
                    raise manifests.NotADataset(self.where, why)
                content = os.pread(fd, manifests.MAX_MANIFEST_BYTES, 0)
        if not self._has_manifest or (not content and self._is_ours_with_only(MANIFEST_NAME)):
            temporary = manifests.is_temporary_name(self._name)
            self.manifest = Manifest.new(self._name, temporary=temporary)
        else:
            self.manifest = manifests.decode(content, self._name, self.where)

    def _require_held(self) -> None:
        if self._lease:
            self._lease.require_held()

    @watched
    def location(self, record: SetRecord) -> Folder:
        path = os.path.join(self.where, record.folder)
        if record.folder not in self._set_fds:
            with explained(f"open {path}", "Remove the dataset with `iobench clean --dataset`."):
                self._set_fds[record.folder] = os.open(record.folder, OPEN_FOLDER, dir_fd=self._fd)
        filesystem = filesystem_of(self._fd)
        alignment = direct_alignment(self._fd, MANIFEST_NAME, self.where)
        return Folder(
            path,
            self._set_fds[record.folder],
            alignment,
            block_bytes=filesystem.block_bytes,
            remote=not filesystem.local,
            synchronous=filesystem.synchronous,
            no_direct_io=why_no_direct_io(alignment, os.path.dirname(self.where), filesystem),
            sync_names=not filesystem.fsync_covers_name,
        )

    def close(self) -> None:
        self.watchdog.close(self._close)

    def _close(self) -> None:
        self._lease = None
        while self._set_fds:
            os.close(self._set_fds.popitem()[1])
        self._descriptors.close()

    def _folders_for(self, objects: int) -> int:
        return -(-objects // _OBJECTS_PER_FOLDER)

    @watched
    def _require_unused(self, record: SetRecord) -> None:
        if os.access(record.folder, os.F_OK, dir_fd=self._fd, follow_symlinks=False):
            raise IobenchError(
                f"{self.where}/{record.folder} holds files that iobench did not write",
                "Move them away and remove that folder, or choose another --dataset name.",
            )

    @watched
    def _create_folders(self, record: SetRecord) -> None:
        with explained(f"create folders in {self.where}"):
            os.mkdir(record.folder, 0o755, dir_fd=self._fd)
            set_fd = self.location(record).fd
            for name in record.subfolders:
                os.mkdir(name, 0o755, dir_fd=set_fd)
                self.watchdog.tick()
            for fd in (set_fd, self._fd):
                os.fsync(fd)

    @watched
    def _save_manifest(self) -> None:
        # It is rewritten in place, because the lock is on this file. One write covers the old text,
        # and is padded so that later ones need no new space when the filesystem is full.
        content = self.manifest.encode() + b"\n"
        self._require_held()
        with explained(f"write the manifest of {self.where}"):
            length = max(len(content), os.fstat(self._manifest_fd).st_size)
            length += -length % _MANIFEST_BLOCK_BYTES
            if os.pwrite(self._manifest_fd, content.ljust(length), 0) < length:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(self._manifest_fd)

    def _finish_writing(self, record: SetRecord, *, flushed: bool) -> None:
        if not flushed:
            self.flush()

    def flush(self) -> None:
        with explained(f"flush {self.where}"):
            self.watchdog.call(lambda: _core.sync_filesystem(self._fd), may_be_slow=True)

    def _objects(
        self, set_fd: int | None, record: SetRecord, step: Step
    ) -> Iterator[tuple[int, str, int]]:
        """Yield the folder, name and size of each of a set's objects that exists."""
        for subfolder in record.subfolders:
            step(0)
            with _subfolder(set_fd, subfolder) as fd:
                if fd is None:
                    continue
                with os.scandir(fd) as entries:
                    for entry in entries:
                        ours = record.owns(f"{subfolder}/{entry.name}")
                        if ours and entry.is_file(follow_symlinks=False):
                            yield fd, entry.name, entry.stat(follow_symlinks=False).st_size
                            step()

    @watched
    def count_objects(self, record: SetRecord) -> ObjectCount:
        with (
            explained(f"list {self.where}"),
            _subfolder(self._fd, record.folder) as set_fd,
            self._progress.counting(f"listing {self.where}", record.known_objects) as step,
        ):
            return ObjectCount.of(size for _, _, size in self._objects(set_fd, record, step))

    @watched
    def _delete_objects(self, record: SetRecord, *, was_complete: bool) -> ObjectCount:
        if record.folder in self._set_fds:
            os.close(self._set_fds.pop(record.folder))
        removed = ObjectCount()
        self._require_held()
        with (
            explained(f"remove {self.where}"),
            _subfolder(self._fd, record.folder) as set_fd,
            self._progress.counting(
                f"removing {self.where}", record.objects if was_complete else None, stoppable=False
            ) as step,
        ):
            if set_fd is None:
                return removed
            for fd, name, size in self._objects(set_fd, record, step):
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=fd)
                removed += ObjectCount(1, size)
            for subfolder in record.subfolders:
                if not _remove_if_empty(set_fd, subfolder):
                    self._require_none_of_ours(set_fd, record, subfolder)
                step(0)
            _remove_if_empty(self._fd, record.folder)
        return removed

    def _require_none_of_ours(self, set_fd: int, record: SetRecord, subfolder: str) -> None:
        """Keep the manifest while requests that were given up on still make or hold objects."""
        with _subfolder(set_fd, subfolder) as fd:
            for name in [] if fd is None else os.listdir(fd):
                is_file = stat.S_ISREG(os.lstat(name, dir_fd=fd).st_mode)
                if is_file and (_STILL_OPEN.fullmatch(name) or record.owns(f"{subfolder}/{name}")):
                    raise IobenchError(
                        f"cannot remove {self.where}/{record.folder}/{subfolder}/{name} yet: "
                        "a process still has it open",
                        "Wait for it to end. If its machine has crashed, remove that file.",
                    )

    @watched
    def _delete_manifest(self) -> bool:
        with explained(f"remove {self.where}"):
            if self._has_manifest:
                self._require_held()
                self._unlink_manifest()
            self.close()  # NFS keeps a file under another name for as long as it is open
            remains = not _remove_if_empty(self._target_fd, self._folder_name)
        if remains and not self._has_manifest:
            raise DatasetInUse(self.where)  # its run was only beginning
        return remains
