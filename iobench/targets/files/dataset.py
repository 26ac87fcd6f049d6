"""A dataset in a folder. Every path is resolved from an open folder, and never through a link."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from iobench.engine import _core
from iobench.engine.locations import Folder
from iobench.errors import IobenchError, explained
from iobench.system.filesystems import filesystem_of
from iobench.targets import manifest as manifests
from iobench.targets.base import Dataset, DatasetInUse, ObjectCount
from iobench.targets.files.direct import direct_alignment, why_no_direct_io
from iobench.targets.files.tree import OPEN_FOLDER, lock
from iobench.targets.manifest import FOLDER_PREFIX, MANIFEST_NAME, Manifest, SetRecord
from iobench.targets.progress import Progress, Step

_OBJECTS_PER_FOLDER = 1024
_MANIFEST_BLOCK_BYTES = 4096
_CLAIM_ATTEMPTS = 5
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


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
    """A dataset whose manifest is locked by flock: shared for reading, exclusive for changing."""

    def __init__(self, target_fd: int, name: str, where: str, progress: Progress) -> None:
        self._target_fd, self._name, self._progress = target_fd, name, progress
        self._folder_name = FOLDER_PREFIX + name
        self.where = where
        self._descriptors = ExitStack()
        self._set_fds: dict[int, int] = {}
        self._has_manifest = True

    def _open(self, name: str, flags: int, parent_fd: int) -> int:
        fd = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=parent_fd)
        self._descriptors.callback(os.close, fd)
        return fd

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

    def _lock_new_manifest(self) -> None:
        self._fd = self._open(self._folder_name, OPEN_FOLDER, self._target_fd)
        self._manifest_fd = self._open(MANIFEST_NAME, os.O_RDWR | os.O_CREAT | os.O_EXCL, self._fd)
        try:
            self._lock(fcntl.LOCK_EX)
        except BaseException:
            self._unlink_manifest()
            raise
        os.stat(MANIFEST_NAME, dir_fd=self._fd)  # it may have gone while we waited

    def _unlink_manifest(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(MANIFEST_NAME, dir_fd=self._fd)

    def _is_temporary_with_only(self, *names: str) -> bool:
        """Recognise what a run leaves if it is killed just before or after making its manifest."""
        return manifests.is_temporary_name(self._name) and os.listdir(self._fd) == list(names)

    def open(self, lock_kind: int | None) -> None:
        with explained(f"open {self.where}"), ExitStack() as undo:
            undo.callback(self.close)
            try:
                self._fd = self._open(self._folder_name, OPEN_FOLDER, self._target_fd)
                if self._is_temporary_with_only():
                    self._has_manifest = False
                    self.manifest = Manifest.new(self._name, temporary=True)
                    undo.pop_all()
                    return
                access = os.O_RDWR if lock_kind == fcntl.LOCK_EX else os.O_RDONLY
                self._manifest_fd = self._open(MANIFEST_NAME, access, self._fd)
            except OSError as error:
                if error.errno not in _ABSENT:
                    raise
                why = f"it is a link, or has no {MANIFEST_NAME} of its own"
                raise manifests.NotADataset(self.where, why) from None
            if lock_kind:
                self._lock(lock_kind | fcntl.LOCK_NB)
            if (links := os.fstat(self._manifest_fd).st_nlink) == 0:
                raise DatasetInUse(self.where)  # removed while we were opening it
            if links > 1 and lock_kind == fcntl.LOCK_EX:
                raise manifests.NotADataset(self.where, "a copy shares its manifest by a hard link")
            content = os.pread(self._manifest_fd, manifests.MAX_MANIFEST_BYTES, 0)
            if not content and self._is_temporary_with_only(MANIFEST_NAME):
                self.manifest = Manifest.new(self._name, temporary=True)
            else:
                self.manifest = manifests.decode(content, self._name, self.where)
            undo.pop_all()

    def _lock(self, operation: int) -> None:
        if not lock(self._manifest_fd, operation, self.where):
            raise DatasetInUse(self.where)

    def location(self, record: SetRecord) -> Folder:
        path = os.path.join(self.where, record.folder)
        if record.size not in self._set_fds:
            with explained(f"open {path}", "Remove the dataset with `iobench clean --dataset`."):
                self._set_fds[record.size] = os.open(record.folder, OPEN_FOLDER, dir_fd=self._fd)
        filesystem = filesystem_of(self._fd)
        alignment = direct_alignment(self._fd, MANIFEST_NAME, self.where)
        return Folder(
            path,
            self._set_fds[record.size],
            alignment,
            block_bytes=filesystem.block_bytes,
            remote=not filesystem.local,
            synchronous=filesystem.synchronous,
            no_direct_io=why_no_direct_io(alignment, os.path.dirname(self.where), filesystem),
            sync_names=not filesystem.fsync_covers_name,
        )

    def close(self) -> None:
        while self._set_fds:
            os.close(self._set_fds.popitem()[1])
        self._descriptors.close()

    def _folders_for(self, objects: int) -> int:
        return -(-objects // _OBJECTS_PER_FOLDER)

    def _require_unused(self, record: SetRecord) -> None:
        if os.access(record.folder, os.F_OK, dir_fd=self._fd, follow_symlinks=False):
            raise IobenchError(
                f"{self.where}/{record.folder} holds files that iobench did not write",
                "Move them away and remove that folder, or choose another --dataset name.",
            )

    def _create_folders(self, record: SetRecord) -> None:
        with explained(f"create folders in {self.where}"):
            os.mkdir(record.folder, 0o755, dir_fd=self._fd)
            set_fd = self.location(record).fd
            for name in record.subfolders:
                os.mkdir(name, 0o755, dir_fd=set_fd)
            for fd in (set_fd, self._fd):
                os.fsync(fd)

    def _save_manifest(self) -> None:
        # It is rewritten in place, because the lock is on this file. One write covers the old text,
        # and is padded so that later ones need no new space when the filesystem is full.
        content = self.manifest.encode() + b"\n"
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
            _core.sync_filesystem(self._fd)

    def _objects(
        self, set_fd: int | None, record: SetRecord, step: Step
    ) -> Iterator[tuple[int, str, int]]:
        """Yield the folder, name and size of each of a set's objects that exists."""
        for subfolder in record.subfolders:
            with _subfolder(set_fd, subfolder) as fd:
                if fd is None:
                    continue
                with os.scandir(fd) as entries:
                    for entry in entries:
                        ours = record.owns(f"{subfolder}/{entry.name}")
                        if ours and entry.is_file(follow_symlinks=False):
                            yield fd, entry.name, entry.stat(follow_symlinks=False).st_size
                            step()

    def count_objects(self, record: SetRecord) -> ObjectCount:
        with (
            explained(f"list {self.where}"),
            _subfolder(self._fd, record.folder) as set_fd,
            self._progress.counting(f"listing {self.where}", record.objects) as step,
        ):
            return ObjectCount.of(size for _, _, size in self._objects(set_fd, record, step))

    def _delete_objects(self, record: SetRecord, *, was_complete: bool) -> ObjectCount:
        if record.size in self._set_fds:
            os.close(self._set_fds.pop(record.size))
        removed = ObjectCount()
        with (
            explained(f"remove {self.where}"),
            _subfolder(self._fd, record.folder) as set_fd,
            self._progress.counting(
                f"removing {self.where}", record.objects, stoppable=False
            ) as step,
        ):
            if set_fd is None:
                return removed
            for fd, name, size in self._objects(set_fd, record, step):
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=fd)
                removed += ObjectCount(1, size)
            for subfolder in record.subfolders:
                _remove_if_empty(set_fd, subfolder)
            _remove_if_empty(self._fd, record.folder)
        return removed

    def _delete_manifest(self) -> bool:
        with explained(f"remove {self.where}"):
            if self._has_manifest:
                os.unlink(MANIFEST_NAME, dir_fd=self._fd)
            self.close()  # NFS keeps a file under another name for as long as it is open
            remains = not _remove_if_empty(self._target_fd, self._folder_name)
        if remains and not self._has_manifest:
            raise DatasetInUse(self.where)  # its run was only beginning
        return remains
