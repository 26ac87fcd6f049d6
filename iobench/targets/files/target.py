"""A path as a target."""

import math
import os
import shlex
import stat
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from iobench.engine.locations import Folder, Location
from iobench.engine.plan import Generated, Listing, ObjectSet
from iobench.errors import IobenchError, Stopped, explained, printable
from iobench.listener import CountEnded
from iobench.results.model import TargetFacts
from iobench.system import cgroups
from iobench.system.filesystems import Filesystem, filesystem_of
from iobench.targets.base import Dataset, ExistingObjects, OpenMode, Space, Target, Wanted
from iobench.targets.copies import SECOND_NS, CopyDestination, Leftover, SourceObjects, is_partial
from iobench.targets.files import partials
from iobench.targets.files.backend import FileBackend
from iobench.targets.files.dataset import FolderDataset
from iobench.targets.files.destination import FolderDestination
from iobench.targets.files.direct import (
    USUAL_ALIGNMENT,
    direct_alignment,
    new_file_alignment,
    why_no_direct_io,
)
from iobench.targets.files.leases import LeaseWatcher
from iobench.targets.files.progress import PathProgress
from iobench.targets.files.tree import OPEN_FOLDER, folders_in, has_folder, mount_of, opened, walk
from iobench.targets.links import LinkedFiles
from iobench.targets.manifest import FOLDER_PREFIX, Manifest
from iobench.targets.progress import Progress
from iobench.watchdog import watched

_KERNEL_TICK_NS = 10**7  # the coarsest step of Linux's file times


class PathTarget(Target):
    backend = FileBackend()
    filesystem: Filesystem

    def __init__(
        self,
        path: str,
        progress: Progress | None = None,
        timeout: float = math.inf,
        *,
        may_be_missing: bool = False,
    ) -> None:
        with explained("find the current folder", "Change to a folder that exists."):
            self.name = printable(absolute := Path(path).absolute())
        self._progress = PathProgress(progress or Progress(), absolute, self.name, timeout)
        self.watchdog = self._progress.watchdog
        self._open(path, may_be_missing=may_be_missing)
        self._leases = LeaseWatcher(self._progress, trusts_locks=self.filesystem.local)

    @watched
    def _open(self, path: str, *, may_be_missing: bool) -> None:
        self.missing = ""  # the name of a folder yet to be made; until then, `fd` is its parent
        if may_be_missing and not os.path.lexists(path) and os.path.isdir(Path(path).parent):
            path, self.missing = str(Path(path).parent), Path(path).name
        if not os.path.lexists(path) and may_be_missing:
            raise IobenchError(
                f"{self.name} cannot be made, since its parent is not a folder that can be reached",
                "Check the path and that its filesystem is mounted, or create the parent.",
            )
        if not os.path.lexists(path) and os.access(os.path.dirname(path) or ".", os.X_OK):
            raise IobenchError(
                f"{self.name} does not exist",
                "Check the path and that its filesystem is mounted, or create the folder.",
            )
        with explained(f"open {self.name}"):
            self._path = Path(os.path.realpath(path, strict=True))
            fd = os.open(self._path, os.O_PATH)
            status, self.filesystem = os.fstat(fd), filesystem_of(fd)
            os.close(fd)
            self.holds_datasets = stat.S_ISDIR(status.st_mode)
            is_drive = stat.S_ISBLK(status.st_mode)
            if not (self.holds_datasets or is_drive or stat.S_ISREG(status.st_mode)):
                raise IobenchError(
                    f"{self.name} is not a folder, a file or a block device",
                    "For an NVMe drive, name its namespace, such as /dev/nvme0n1.",
                )
            self.identity = status.st_rdev if is_drive else (status.st_dev, status.st_ino)
            folder = self._path if self.holds_datasets else self._path.parent
            self.fd = os.open(folder, os.O_PATH | os.O_DIRECTORY)

    def close(self) -> None:
        watchdog = self.watchdog
        watchdog.close(lambda: os.close(self.fd))
        if watchdog.cause:
            self._progress.listener.handle(CountEnded())  # for the call that was left behind
        if watchdog.is_unreported:
            self._progress.note(f"{watchdog.cause}. {watchdog.advice}".strip())

    @watched
    def drop_from_cache(self, objects: ObjectSet) -> None:
        assert isinstance(objects.location, Folder)
        count = objects.count if isinstance(objects.objects, Generated) else 0
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        title = f"dropping {objects.location.path} from the cache"
        with suppress(Stopped), self._progress.counting(title, count) as step:
            for name in map(objects.name, range(count)):
                # The run will meet any error too, and report it.
                with suppress(OSError), opened(name, flags, objects.location.fd) as fd:
                    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
                step()

    @watched
    def create(self) -> None:
        if self.missing:
            with explained(f"make {self.name}"):
                with suppress(FileExistsError):  # by another node
                    os.mkdir(self.missing, dir_fd=self.fd)
                fd = os.open(self.missing, OPEN_FOLDER, dir_fd=self.fd)
            os.close(self.fd)
            self.fd, self._path, self.missing = fd, self._path / self.missing, ""

    @watched
    def facts(self) -> TargetFacts:
        device = self.filesystem.sysfs_path
        facts = TargetFacts(
            target=self.name,
            filesystem=self.filesystem.kind,
            block_device=device and os.path.basename(device),
        )
        # The path of a block device leads to /dev, whose space is not the device's.
        if self.filesystem.kind == "block device" or self.missing:
            return facts
        with suppress(OSError):
            space = os.statvfs(self._path)
            used = space.f_blocks - space.f_bfree
            if space.f_blocks and (usable := used + space.f_bavail):
                return replace(
                    facts,
                    size_bytes=space.f_blocks * space.f_frsize,
                    free_bytes=space.f_bavail * space.f_frsize,
                    fill=used / usable,  # as df counts: without the blocks kept for root
                )
        return facts

    def clean_arguments(self) -> str:
        return shlex.quote(self.name)

    def contains(self, other: Target) -> bool:
        return (
            isinstance(other, PathTarget)
            and self.filesystem == other.filesystem
            and self._path in other._path.parents
        )

    @watched
    def existing(self, limit: int | None, wanted: Wanted | None = None) -> ExistingObjects:
        listing, skipped, linked = Listing(), 0, LinkedFiles()
        folders: Counter[bytes] = Counter()
        if self.holds_datasets:
            with closing(walk(str(self._path), self._progress)) as entries:
                while len(listing.sizes) != limit and (entry := next(entries, None)):
                    name, status = entry
                    if wanted and stat.S_ISREG(status.st_mode) and not wanted(name, status.st_size):
                        continue
                    if stat.S_ISREG(status.st_mode):
                        linked.add(len(listing.sizes), status)
                        listing.add(name, status.st_size)
                        folders[name.rpartition(b"/")[0] or b"."] += 1
                    else:
                        skipped += 1
        else:
            with explained(f"open {self.name}"), self._path.open("rb", buffering=0) as file:
                linked.add(0, os.fstat(file.fileno()))
                listing.add(os.fsencode(self._path.name), file.seek(0, os.SEEK_END))
        if not (count := len(listing.sizes)):
            passed_over = f" (it does not follow the {skipped:,} links, mounts and special files)"
            raise IobenchError(
                f"iobench finds no files to read in {self.name}{passed_over if skipped else ''}",
                "Name a folder with data in it, or leave out --existing to have data written.",
            )
        objects = ObjectSet(self.location_of(listing), listing, count, count)
        return ExistingObjects(objects, skipped, linked, Listing.of(folders))

    @watched
    def files_in(self, folder: bytes) -> dict[bytes, int]:
        sizes, path = {}, os.path.join(os.fsencode(self._path), folder)
        with explained(f"list {printable(path)}"):
            for name in os.listdir(path) if os.path.isdir(path) else ():
                self.watchdog.tick()
                if os.path.isfile(path + name):
                    sizes[folder + name] = os.path.getsize(path + name)
        return sizes

    @watched
    def location_through_links(self, names: Listing) -> Folder:
        paths = [self._path / os.fsdecode(names.name(n)) for n in range(len(names.sizes))]
        for path in paths:
            with (
                explained(f"open {printable(path)}"),
                opened(bytes(path), os.O_PATH, self.fd) as fd,
            ):
                is_here = filesystem_of(fd) == self.filesystem
            if not is_here:
                raise IobenchError(
                    f"{printable(path)} leads to another filesystem, so reading it would not "
                    f"measure that of {self.name}",
                    "Name a folder on the filesystem that holds the files themselves.",
                )
        alignment = direct_alignment(self.fd, os.path.realpath(paths[0]), printable(paths[0]))
        return replace(self.folder(alignment), follows_links=True)

    @watched
    def read_range(self, location: Location, name: bytes, offset: int, size_bytes: int) -> bytes:
        assert isinstance(location, Folder)
        flags = os.O_RDONLY | os.O_NONBLOCK | (0 if location.follows_links else os.O_NOFOLLOW)
        with explained(f"read {os.path.join(self._folder_name, printable(name))}"):
            try:
                fd = os.open(name, flags | os.O_NOATIME, dir_fd=self.fd)
            except PermissionError:  # only a file's owner may ask for that
                fd = os.open(name, flags, dir_fd=self.fd)
            try:
                os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)  # or the cache would get it all
                return os.pread(fd, size_bytes, offset)
            finally:
                os.close(fd)

    @property
    def _folder_name(self) -> str:
        return self.name if self.holds_datasets else printable(self._path.parent)

    @watched
    def location_of(self, names: Listing) -> Folder:
        if not names.sizes:
            return self.folder(None)
        try:
            return self.folder(self._alignment_of(names.name(0)))
        except IobenchError:
            if not self.holds_datasets:
                raise
            # Any file tells the alignment, and the run reports the one that cannot be opened.
            with closing(walk(str(self._path), self._progress)) as entries:
                for name in (name for name, status in entries if stat.S_ISREG(status.st_mode)):
                    with suppress(IobenchError):
                        return self.folder(self._alignment_of(name))
            raise

    def _alignment_of(self, name: bytes) -> int:
        return direct_alignment(self.fd, name, os.path.join(self._folder_name, printable(name)))

    def folder(self, alignment: int | None) -> Folder:
        """Return the location for the engine. `alignment` is None if no file will be opened."""
        return Folder(
            self._folder_name,
            self.fd,
            1 if alignment is None else alignment,
            self.filesystem.block_bytes,
            remote=not self.filesystem.local,
            synchronous=self.filesystem.synchronous,
            no_direct_io=why_no_direct_io(alignment, self.name, self.filesystem),
        )

    @watched
    def source_objects(self) -> SourceObjects:
        folder = self._path if self.holds_datasets else self._path.parent
        originals = SourceObjects(self._folder_name, os.fsencode(folder).removesuffix(b"/"))
        with explained(f"open {self.name}"):
            alone = os.fsencode(self._path.name), self._path.stat()
        with closing(walk(str(folder), self._progress)) as entries:
            for name, status in entries if self.holds_datasets else [alone]:
                if not stat.S_ISREG(status.st_mode):
                    originals.skipped += 1
                    continue
                index = len(originals)
                originals.add(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, "")
                if len(originals) > index:
                    originals.linked.add(index, status)
        if not originals:
            raise IobenchError(
                f"there are no files to copy in {self.name}",
                "Name a folder with data in it. Links, mounts and special files are not copied.",
            )
        newest_ns = max(originals.changed_ns, default=0)
        tick_ns = _KERNEL_TICK_NS if newest_ns % SECOND_NS else SECOND_NS
        wait_ns = min(tick_ns, newest_ns + tick_ns - time.time_ns())
        originals.safe_to_copy_at = time.monotonic() + wait_ns / SECOND_NS
        return originals

    def _encloses(self, other: "PathTarget") -> bool:
        """Return whether `other` is this or is inside it, under whatever name it is mounted."""
        if self.missing:
            return False
        return self.identity in other._ancestry() or self._has_by_another_mount(other)

    @watched
    def _ancestry(self) -> set[tuple[int, int]]:
        with explained(f"open {self.name}"):
            statuses = map(os.stat, [self._path, *self._path.parents])
            return {(status.st_dev, status.st_ino) for status in statuses}

    @watched
    def _has_by_another_mount(self, other: "PathTarget") -> bool:
        with explained(f"open {other.name}"):
            return (
                self.holds_datasets
                and self.filesystem.device_number == other.filesystem.device_number
                and mount_of(b".", self.fd) != mount_of(b".", other.fd)
                and has_folder(str(self._path), other.identity, self.watchdog.tick)
            )

    def _overlaps(self, other: Target) -> bool:
        return isinstance(other, PathTarget) and (self._encloses(other) or other._encloses(self))

    def copy_destination(self) -> CopyDestination:
        return FolderDestination(self, self._progress)

    @watched
    def leftovers(self, *, remove: bool) -> list[Leftover]:
        if self.missing:
            return []
        return list(partials.leftovers(self.fd, self.name, self._leases, remove=remove))

    @watched
    def no_direct_io(self) -> str | None:
        return why_no_direct_io(new_file_alignment(self.fd), self.name, self.filesystem)

    @watched
    def new_alignment(self) -> int:
        return new_file_alignment(self.fd) or USUAL_ALIGNMENT

    @watched
    def require_writable(self) -> None:
        if os.statvfs(self.fd).f_flag & os.ST_RDONLY:
            why = "its filesystem is mounted read-only"
        elif not os.access(self._path, os.W_OK | os.X_OK):
            why = f"user {os.geteuid()} may not create files in it"
        else:
            return
        raise IobenchError(
            f"cannot write to {self.name}: {why}",
            "Choose a writable folder, or read what is there with `iobench get --existing`.",
        )

    @watched
    def space(self) -> Space | None:
        facts = os.statvfs(self.fd)
        if not facts.f_blocks:  # such a filesystem states no size at all
            return None
        free_bytes = facts.f_bavail * facts.f_frsize
        limits = cgroups.memory_limits() if self.filesystem.in_memory else []
        allowed_bytes = min([free_bytes, *(limit.for_files_bytes for limit in limits)])
        return Space(
            pool=self.filesystem.device_number,
            free_bytes=allowed_bytes,
            by_cgroup=allowed_bytes < free_bytes,
            free_files=facts.f_favail if facts.f_files else None,
            block_bytes=self.filesystem.block_bytes,
        )

    @watched
    def dataset_names(self) -> list[str]:
        with explained(f"list {self.name}"):
            names = folders_in(self.fd, lambda n: n.startswith(FOLDER_PREFIX), self.watchdog.tick)
        return [name.removeprefix(FOLDER_PREFIX) for name in names]

    @watched
    def watch_leases(self, names: Sequence[str]) -> None:
        with explained(f"list {self.name}"):
            partial = folders_in(self.fd, is_partial, self.watchdog.tick)
        self._leases.begin(self.fd, [*(FOLDER_PREFIX + name for name in names), *partial])

    def _dataset(self, name: str) -> FolderDataset:
        return FolderDataset(self.fd, name, self.dataset_path(name), self._progress, self._leases)

    @watched
    def read_manifest(self, name: str) -> Manifest | None:
        if not os.path.lexists(self._path / (FOLDER_PREFIX + name)):
            return None
        dataset = self._dataset(name)
        dataset.open("join")
        dataset.close()
        return dataset.manifest

    def create_dataset(self, manifest: Manifest) -> Dataset:
        dataset = self._dataset(manifest.name)
        self.watchdog.advice = self.advice_on(manifest)
        dataset.create(manifest)
        self.watchdog.advice = ""  # from here on, whoever removes it says what is left
        return dataset

    def open_dataset(self, name: str, mode: OpenMode) -> Dataset:
        dataset = self._dataset(name)
        dataset.open(mode)
        return dataset
