"""What `stage` needs of a source and of a destination. docs/stage.md describes the marks."""

import hashlib
import os
import posixpath
import re
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from iobench import units
from iobench.engine.plan import IfNoneMatch, Listing, OpenUpload, Sink
from iobench.errors import IobenchError, printable
from iobench.spec.names import TEMPORARY_PREFIX
from iobench.targets.links import LinkedFiles
from iobench.targets.manifest import FOLDER_PREFIX

SECOND_NS = 10**9
MARK = "x-amz-meta-iobench-stage"
PARTIAL_PREFIX = ".iobench-partial-"
_PARTIAL_NAME = re.compile(re.escape(PARTIAL_PREFIX) + "[0-9a-f]{16}(-[0-9a-f]{8})?")
_TEMPORARY = re.compile(f"(^|/){FOLDER_PREFIX}{TEMPORARY_PREFIX}[0-9a-f]{{8}}(-[0-9]+)?/".encode())
_LATEST_SECOND = 2**31 - 2  # the latest time that every filesystem can store
MOST_NAMED_CONFLICTS = 100


def is_partial(name: str) -> bool:
    """Return whether this names a folder in which a stage keeps its unfinished copies."""
    return bool(_PARTIAL_NAME.fullmatch(name))


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=8).digest()


def file_mark(full_name: bytes, size: int, modified_ns: int, etag: str) -> int:
    """Return a copy's mtime: the original's second, with a digest of the original as fraction."""
    second = min(max(modified_ns // SECOND_NS, 0), _LATEST_SECOND)
    # S3 gives the time to the second or finer, depending on how it is asked.
    digest = _digest(full_name, b"%d" % size, etag.encode() or b"%d" % modified_ns)
    return second * SECOND_NS + int.from_bytes(digest, "big") % SECOND_NS


def version_digest(
    full_name: bytes, size: int, modified_ns: int, changed_ns: int, etag: str
) -> int:
    """Return the number by which a copy on S3 names the version of its original."""
    version = etag.encode() or b"%d-%d" % (modified_ns, changed_ns)
    return int.from_bytes(_digest(full_name, b"%d" % size, version), "big", signed=True)


def folders_of(name: bytes) -> Iterator[bytes]:
    """Yield the folders above a name, the innermost first."""
    while name := name.rpartition(b"/")[0]:
        yield name


@dataclass
class SourceObjects:
    """The objects of a source, and which version of each was seen."""

    folder: str  # the names are relative to this
    origin: bytes  # the folder's canonical name
    listing: Listing = field(default_factory=Listing)
    marks: "array[int]" = field(default_factory=lambda: array("q"))  # for copies in a folder
    digests: "array[int]" = field(default_factory=lambda: array("q"))  # for copies on S3
    changed_ns: "array[int]" = field(default_factory=lambda: array("q"))  # by the source's clock
    skipped: int = 0
    linked: LinkedFiles = field(default_factory=LinkedFiles)
    # After this time.monotonic(), a change is sure to get a later time than any that was seen.
    safe_to_copy_at: float = 0.0

    def add(self, name: bytes, size: int, modified_ns: int, changed_ns: int, etag: str) -> None:
        if _TEMPORARY.search(name):  # `clean` would take its copy for an abandoned dataset
            self.skipped += 1
            return
        if b"\0" in name:  # a listing cannot hold it, and the slash keeps it from being copied
            name = name.replace(b"\0", b"\\x00") + b"/"
        self.listing.add(name, size)
        full_name = self.origin + b"/" + name
        self.marks.append(file_mark(full_name, size, modified_ns, etag))
        self.digests.append(version_digest(full_name, size, modified_ns, changed_ns, etag))
        self.changed_ns.append(changed_ns)

    def __len__(self) -> int:
        return len(self.marks)

    def names(self) -> Iterator[bytes]:
        return map(self.listing.name, range(len(self)))

    def path(self, index: int) -> str:
        return f"{self.folder.removesuffix('/')}/{printable(self.listing.name(index))}"

    @property
    def version(self) -> "SourceVersion":
        return SourceVersion(_digest(self.origin).hex())


@dataclass(frozen=True)
class SourceVersion:
    """Identifies a source."""

    source: str  # a digest of its canonical name


@dataclass(frozen=True)
class CheckLoad:
    """How a destination may use the engine to check its copies."""

    engine: str
    concurrency: int


@dataclass(frozen=True)
class ConflictKind:
    reason: str
    remedy: str


_RENAME = "Rename it in the source, or stage the places beside it one by one."
_MOVE = "iobench overwrites nothing: move it away and run again, or choose another destination."
FOREIGN = ConflictKind(
    "is in the way: iobench did not copy it from this source, or one of the two has changed since",
    _MOVE,
)
UNCHECKED = ConflictKind(
    "is in the way: it cannot be checked with the SSE-C key, or lack of one, that this stage has",
    f"If an earlier stage wrote it, give --dest-sse-c-key as that did. {_MOVE}",
)
NOT_A_FILE = ConflictKind("is in the way: it is a folder, a link or a special file", _MOVE)
BLOCKED = ConflictKind(
    "cannot be made: a file, a link or another mount is in the place of a folder above it", _MOVE
)
UNSAFE = ConflictKind(
    "cannot be copied: its name has an empty, . or .. part, which could lead elsewhere", _RENAME
)
TOO_LONG = ConflictKind("cannot be copied: its name is too long for the destination", _RENAME)
NOT_TEXT = ConflictKind("cannot be copied: S3 takes only names that are UTF-8", _RENAME)
ALSO_A_FOLDER = ConflictKind("cannot be copied: other objects need its name for a folder", _RENAME)


def is_unsafe(name: bytes) -> bool:
    return not {b"", b".", b".."}.isdisjoint(name.split(b"/"))


@dataclass(frozen=True)
class Conflict:
    path: str
    kind: ConflictKind


@dataclass
class DestinationDiff:
    """Says which of the source's objects a destination has, lacks, or cannot take."""

    missing: "array[int]" = field(default_factory=lambda: array("Q"))  # into the source's listing
    present: int = 0
    present_bytes: int = 0
    present_by_time: int = 0  # of those, the ones with marks of format 1 on S3
    conflicts: int = 0
    named_conflicts: list[Conflict] = field(default_factory=list)
    leftover_bytes: int = 0  # these are freed before copying begins
    new_folders: int = 0

    def note_present(self, size: int) -> None:
        self.present += 1
        self.present_bytes += size

    def note_conflict(
        self, originals: SourceObjects, index: int, destination: str, kind: ConflictKind
    ) -> None:
        self.conflicts += 1
        if len(self.named_conflicts) < MOST_NAMED_CONFLICTS:
            path = originals.path(index)
            if kind.remedy.endswith(_MOVE):
                path = posixpath.join(destination, printable(originals.listing.name(index)))
            self.named_conflicts.append(Conflict(path, kind))


@dataclass(frozen=True)
class Leftover:
    """The unfinished copies of a stage that was killed, or is still running."""

    path: str
    in_use: bool = False
    objects: int = 0
    bytes: int = 0
    problem: str = ""  # why some of it could not be removed
    undated_uploads: int = 0  # which stay, since nothing shows whose they are

    @property
    def spared(self) -> str:
        if not self.undated_uploads:
            return ""
        what = units.counted(self.undated_uploads, "unfinished upload")
        return f"left {what} with no date and no listed parts, which may be another client's"


class AlreadyStaging(IobenchError):
    def __init__(self, where: str) -> None:
        super().__init__(
            f"another iobench is staging the same source into {where}",
            "Wait for it to end, or stop it.",
        )


class NotShared(IobenchError):
    def __init__(self, where: str) -> None:
        super().__init__(
            f"this node does not see in {where} what the first node has written there",
            "Give every node the same mount, or the same endpoint and AWS profile.",
        )


class CopyDestination(ABC):
    """One node's use of a destination. Of the nodes that share it, one opens and the rest join."""

    if_none_match = IfNoneMatch()  # as `open` has found it

    @abstractmethod
    def diff(self, originals: SourceObjects, load: CheckLoad) -> DestinationDiff:
        """Compare the destination with the source, without writing anything."""

    @abstractmethod
    def open(self, version: SourceVersion, missing: Listing, request_bytes: int) -> str:
        """Prepare for the missing objects, and return the token with which other nodes join."""

    @abstractmethod
    def join(self, version: SourceVersion, token: str) -> None: ...

    @abstractmethod
    def sink(self, marks: "array[int]") -> Sink: ...

    @abstractmethod
    def finish(self, names: Listing, open_uploads: Iterable[OpenUpload], *, whole: bool) -> None:
        """Flush or abort this node's copies. `whole` says that all of them were completed."""

    def note_all_copied(self) -> None:  # noqa: B027
        """Record that every node has finished, so that `close` need not look for open uploads."""

    @abstractmethod
    def close(self) -> None: ...


def partial_name(version: SourceVersion, *, unique: bool) -> str:
    return PARTIAL_PREFIX + version.source + (f"-{os.urandom(4).hex()}" if unique else "")
