"""What the workloads need of any kind of storage."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Literal

from iobench import units
from iobench.engine.locations import Bucket, Folder, Location, PendingUploads
from iobench.engine.plan import Listing, ObjectSet
from iobench.errors import IobenchError, printable
from iobench.results.diagnosis import BucketFacts
from iobench.results.model import TargetFacts
from iobench.spec.reduction import PLAIN, Ratios
from iobench.spec.sizes import Size
from iobench.system.filesystems import Filesystem
from iobench.targets.backend import Backend
from iobench.targets.copies import CopyDestination, Leftover, SourceObjects
from iobench.targets.links import LinkedFiles
from iobench.targets.manifest import FOLDER_PREFIX, Manifest, SetRecord

# "inspect" finds out whether a dataset could be changed, and leaves no trace. "join" takes no lock,
# because another node of this run has it. "remove" is "change" on storage that may take no writes.
OpenMode = Literal["read", "change", "remove", "inspect", "join"]
Wanted = Callable[[bytes, int], bool]  # takes an object's name and size


class DatasetInUse(IobenchError):
    def __init__(self, where: str) -> None:
        super().__init__(
            f"{where} is in use by another iobench run", "Wait for it to end, or stop it."
        )


@dataclass(frozen=True)
class Space:
    pool: Hashable  # equal for targets that draw on the same space
    free_bytes: int
    free_files: int | None
    block_bytes: int
    by_cgroup: bool = False  # the files are in memory, and a cgroup allows less than is free

    @property
    def remedy(self) -> str:
        return "Raise the memory limit" if self.by_cgroup else "Free some space"

    def describe(self, free_bytes: int) -> str:
        within = " within a cgroup's memory limit" if self.by_cgroup else ""
        return f"{units.size(free_bytes)} free{within}"


@dataclass(frozen=True)
class TargetState:
    """The room and the kept dataset on a target, or in one node's own folder of that name."""

    name: str
    space: Space | None
    kept: Manifest | None  # the one that --dataset names


@dataclass(frozen=True)
class ObjectCount:
    objects: int = 0
    bytes: int = 0

    @classmethod
    def of(cls, sizes: Iterable[int]) -> "ObjectCount":
        return sum((cls(1, size) for size in sizes), cls())

    def __add__(self, other: "ObjectCount") -> "ObjectCount":
        return ObjectCount(self.objects + other.objects, self.bytes + other.bytes)


class Undeletable(IobenchError):
    """The storage has refused to delete some objects. All the others are gone."""

    def __init__(self, left: ObjectCount, example: str, answer: str, code: str = "") -> None:
        what = example
        if left.objects > 1:
            what = f"{left.objects:,} objects ({units.size(left.bytes)}), such as {example}"
        super().__init__(
            f"cannot delete {what}: {answer}",
            "Look for Object Lock, a legal hold, or keys that lack a right in docs/s3.md. "
            "`iobench clean` removes what is left once it may.",
        )
        self.left, self.example, self.answer, self.code = left, example, answer, code


@dataclass
class OldVersions:
    removed: int | None = None  # None if nothing has looked for any


@dataclass(frozen=True)
class ExistingObjects:
    objects: ObjectSet
    skipped: int  # entries that cannot be read
    linked: LinkedFiles = field(default_factory=LinkedFiles)
    # What a listing of them goes through, each with its count. One object alone has none.
    folders: Listing = field(default_factory=Listing)


class Dataset(ABC):
    """A dataset that this process has locked, so that no other changes or removes it."""

    where: str
    manifest: Manifest
    allows_undeletable = False

    def add_set(self, size: Size, objects: int, ratios: Ratios = PLAIN) -> SetRecord:
        """Claim the names of new objects, in place of any earlier ones of this size."""
        record, staying = SetRecord.new(size, objects, self._folders_for(objects), ratios), None
        if earlier := self.manifest.find(size):
            try:
                self.remove_set(earlier)
            except Undeletable:
                # The new record must give every name that stays, or nothing could remove it later.
                if not self.allows_undeletable or objects < earlier.objects:
                    raise
                staying = earlier
        if staying:
            self._require_only(staying)
            self.manifest.sets.remove(staying)
        else:
            self._require_unused(record)
        self.manifest.sets.append(record)
        self._save_manifest()
        self._create_folders(record)
        return record

    def complete_set(self, record: SetRecord, *, flushed: bool) -> None:
        self._finish_writing(record, flushed=flushed)
        record.complete = True
        self._save_manifest()

    def remove_set(self, record: SetRecord) -> ObjectCount:
        if was_complete := record.complete:
            record.complete = False
            self._save_removal()
        removed = self._delete_objects(record, was_complete=was_complete)
        self.manifest.sets.remove(record)
        self._save_removal()
        return removed

    def remove_sets(self, records: Iterable[SetRecord]) -> ObjectCount:
        """Remove all that can be removed, and only then raise for what stays."""
        removed, refusals = ObjectCount(), []
        for record in list(records):
            try:
                removed += self.remove_set(record)
            except Undeletable as refusal:
                refusals.append(refusal)
        if refusals:
            left = sum((refusal.left for refusal in refusals), ObjectCount())
            raise Undeletable(left, refusals[0].example, refusals[0].answer)
        return removed

    def remove(self) -> tuple[ObjectCount, bool]:
        """Return what was removed, and whether data that is not ours remains in its place."""
        return self.remove_sets(self.manifest.sets), self._delete_manifest()

    def remove_old_versions(self, record: SetRecord) -> None:  # noqa: B027
        """Remove what the storage has kept of the objects that a run has overwritten."""

    def removing_old_versions(
        self, record: SetRecord, tally: OldVersions
    ) -> AbstractContextManager[None]:
        """Keep removing old versions in the background, for as long as the block lasts."""
        return nullcontext()

    def flush(self) -> None:  # noqa: B027
        """Make durable what this machine has written."""

    def adopt_uploads(self, record: SetRecord, pending: PendingUploads) -> None:  # noqa: B027
        """Take over the uploads that a node left unfinished, in order to abort them later."""

    @abstractmethod
    def location(self, record: SetRecord) -> Location: ...

    @abstractmethod
    def count_objects(self, record: SetRecord) -> ObjectCount:
        """Count what `remove_set` would remove."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _folders_for(self, objects: int) -> int: ...

    @abstractmethod
    def _require_unused(self, record: SetRecord) -> None: ...

    def _require_only(self, record: SetRecord) -> None:
        """Refuse if the folder of this set holds anything but its own objects."""
        self._require_unused(record)

    def _save_removal(self) -> None:
        """Record that a set is going, or has gone."""
        self._save_manifest()

    def _create_folders(self, record: SetRecord) -> None:  # noqa: B027
        """Create the folders of a new set, on storage that has folders."""

    @abstractmethod
    def _save_manifest(self) -> None: ...

    @abstractmethod
    def _finish_writing(self, record: SetRecord, *, flushed: bool) -> None:
        """Flush or abort whatever the writing of a set has left pending."""

    @abstractmethod
    def _delete_objects(self, record: SetRecord, *, was_complete: bool) -> ObjectCount: ...

    @abstractmethod
    def _delete_manifest(self) -> bool:
        """Delete the manifest, and return whether data that is not ours remains beside it."""


class Target(ABC):
    backend: Backend
    notices: Sequence[str] = ()  # for the plan
    name: str
    identity: Hashable
    holds_datasets: bool  # False for one existing object, which is only ever read
    filesystem: Filesystem | None

    def dataset_path(self, name: str) -> str:
        return posixpath.join(self.name, printable(FOLDER_PREFIX + name))

    def clean_command(self, kept_name: str | None = None) -> str:
        dataset = f" --dataset {kept_name}" if kept_name else ""
        return f"iobench clean {self.clean_arguments()}{dataset}"

    def advice_on(self, manifest: Manifest) -> str:
        """Return how to remove a dataset that this command could not."""
        command = self.clean_command(None if manifest.temporary else manifest.name)
        where = self.dataset_path(manifest.name)
        return f"{where} may remain. Remove what is left later with: {command}"

    def drop_from_cache(self, objects: ObjectSet) -> None:  # noqa: B027
        """Drop our own objects from the client's cache. It ends early if the command stops."""

    def watch_leases(self, names: Sequence[str]) -> None:  # noqa: B027
        """Start to watch who holds these datasets, so that one wait serves them all."""

    @abstractmethod
    def facts(self) -> TargetFacts: ...

    @abstractmethod
    def clean_arguments(self) -> str:
        """Return the arguments with which `iobench clean` reaches this target."""

    @abstractmethod
    def contains(self, other: "Target") -> bool: ...

    @abstractmethod
    def existing(self, limit: int | None, wanted: Wanted | None = None) -> ExistingObjects:
        """List up to `limit` of the objects that are here. One that is named alone is wanted."""

    def names_object(self) -> bool:
        """Return whether the target is one object, and not a folder or a prefix."""
        return not self.holds_datasets

    @abstractmethod
    def files_in(self, folder: bytes) -> dict[bytes, int]:
        """Return the size of each object right in a subfolder, by its path from the target.

        `folder` is empty or ends in a slash. Links to files are followed.
        """

    def location_through_links(self, names: Listing) -> Folder | Bucket:
        """Return the location from which to read these objects, which `files_in` has given."""
        return self.location_of(names)

    @abstractmethod
    def read_range(self, location: Location, name: bytes, offset: int, size_bytes: int) -> bytes:
        """Read a little of an existing object, outside any run."""

    @abstractmethod
    def source_objects(self) -> SourceObjects:
        """List all that a stage from here copies."""

    def require_apart(self, destination: "Target") -> None:
        """Refuse a destination that is this target, is inside it, or contains it."""
        if self._overlaps(destination):
            raise IobenchError(
                f"{self.name} and {destination.name} are one place, or one is inside the other",
                "The source is never changed: choose a destination beside it.",
            )

    @abstractmethod
    def _overlaps(self, other: "Target") -> bool: ...

    @abstractmethod
    def copy_destination(self) -> CopyDestination: ...

    @abstractmethod
    def location_of(self, names: Listing) -> Folder | Bucket:
        """Return the location from which to read these existing objects."""

    @abstractmethod
    def leftovers(self, *, remove: bool) -> Iterable[Leftover]:
        """Return what stages into here have left unfinished. A running one's is never removed."""

    def folders_of(self, record: SetRecord, listers: int) -> Listing:
        """Return what a listing of a set goes through, if it can with some for each lister."""
        return Listing.of({name.encode(): count for name, count in record.folder_counts.items()})

    def no_direct_io(self) -> str | None:
        """Return why new objects could not use direct I/O, if that is known without making any."""
        return None

    def new_alignment(self) -> int:
        """Return the multiple that direct I/O on new objects will need, without making any."""
        return 1

    def check_removal(self) -> str | None:
        """Refuse if new data is known to be undeletable, or return a plan's line that it is."""
        return None

    def keeps_old_versions(self) -> bool:
        """Return whether an object that is overwritten is known to go on taking space."""
        return False

    def bucket_facts(self) -> BucketFacts | None:
        """Ask an object store what it honours, and write nothing."""
        return None

    @abstractmethod
    def require_writable(self) -> None: ...

    @abstractmethod
    def space(self) -> Space | None: ...

    @abstractmethod
    def dataset_names(self) -> list[str]: ...

    @abstractmethod
    def read_manifest(self, name: str) -> Manifest | None:
        """Return the manifest, or None if there is no such dataset."""

    @abstractmethod
    def create_dataset(self, manifest: Manifest) -> Dataset: ...

    @abstractmethod
    def open_dataset(self, name: str, mode: OpenMode) -> Dataset: ...

    @abstractmethod
    def close(self) -> None: ...
