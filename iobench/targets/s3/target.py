"""s3://bucket/prefix as a target."""

import itertools
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from iobench.engine.locations import Bucket, Location
from iobench.engine.plan import Listing, ObjectSet
from iobench.errors import IobenchError, printable
from iobench.results.diagnosis import BucketFacts
from iobench.results.model import TargetFacts
from iobench.spec.options import ConnectionSpec
from iobench.targets import copies
from iobench.targets.base import Dataset, ExistingObjects, OpenMode, Target, Wanted
from iobench.targets.copies import CopyDestination, Leftover, SourceObjects
from iobench.targets.manifest import FOLDER_PREFIX, Manifest, SetRecord
from iobench.targets.progress import Progress, Step
from iobench.targets.s3 import partials, removability
from iobench.targets.s3.backend import S3Backend, split_url
from iobench.targets.s3.bucket_api import BucketApi, Entry, entries_in
from iobench.targets.s3.dataset import BucketDataset
from iobench.targets.s3.destination import BucketDestination
from iobench.targets.s3.errors import Refused
from iobench.targets.s3.listings import objects_in
from iobench.targets.s3.paging import Page
from iobench.targets.s3.survey import survey
from iobench.targets.s3.target_session import TargetSession

_PAGE, _SMALLEST_PAGE = 1000, 16


def _folder_of(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _has_data(key: str, size: int, archived: bool) -> bool:
    return not (archived or (not size and key.endswith("/")))


class BucketTarget(Target):
    backend = S3Backend()
    holds_datasets = True
    filesystem = None

    def __init__(
        self, url: str, connection: ConnectionSpec, progress: Progress, *, only_read: bool
    ) -> None:
        bucket, path = split_url(url)
        self.name = self.identity = f"s3://{bucket}" + (f"/{path}" if path else "")
        self._prefix, self._connection = f"{path}/" if path else "", connection
        self._session = TargetSession(
            connection, bucket, self._prefix, progress, only_read=only_read
        )
        self._api = BucketApi(self._session)
        self.notices = self._session.notices
        self._may_write_temporary = connection.allow_undeletable
        if only_read:
            self.notices = [*self.notices, *self._describe_key_and_prefix()]

    def close(self) -> None:
        self._session.close()

    def facts(self) -> TargetFacts:
        session = self._session
        return TargetFacts(
            target=self.name,
            endpoints=[endpoint.url for endpoint in session.endpoints],
            addresses=sorted({server.address for server in session.access.servers}),
            interfaces=list(self._connection.interfaces) or None,
            region=session.endpoint.region,
            server=session.software and printable(session.software[:100]),
        )

    def clean_arguments(self) -> str:
        connection, words = self._connection, [self.name]
        # An endpoint from the environment is spelled out: another shell may not have it.
        first = self._session.endpoint
        endpoint = ",".join(connection.endpoint) or (
            "" if ".amazonaws.com" in first.name else first.service_url
        )
        for flag, value in [
            ("--endpoint", endpoint),
            ("--region", connection.region),
            ("--profile", connection.profile),
            ("--ca-bundle", connection.ca_bundle),
            ("--addressing", connection.addressing),
        ]:
            words += [flag, printable(value)] if value else []
        words += ["--insecure"] * connection.insecure + ["--anonymous"] * connection.anonymous
        words += ["--requester-pays"] * connection.requester_pays
        return shlex.join(words)

    def contains(self, other: Target) -> bool:
        return other.name.startswith(f"{self.name}/")

    def _pages(self, wanted: int | None) -> Iterator[Page]:
        page_size = min(max(wanted or _PAGE, _SMALLEST_PAGE), _PAGE)
        return self._api.pages_to_read(self._prefix, page_size)

    def _is_partial(self, key: str) -> bool:
        """Return whether a running stage keeps this object here."""
        return any(map(copies.is_partial, key[len(self._prefix) :].split("/")[:-1]))

    def _entries(self, step: Step, wanted: int | None = None) -> Iterator[Entry]:
        """Yield the objects under the prefix, except those that a running stage keeps there."""
        for entry in itertools.chain.from_iterable(map(entries_in, self._pages(wanted))):
            step()
            if copies.PARTIAL_PREFIX not in entry.key or not self._is_partial(entry.key):
                yield entry

    def existing(self, limit: int | None, wanted: Wanted | None = None) -> ExistingObjects:
        prefix, listing, skipped = self._prefix, Listing(), 0
        keys: Counter[bytes] = Counter()  # with those that are passed over
        with self._session.progress.counting(f"listing {self.name}") as step:
            pages = self._pages(limit)
            while len(listing.sizes) != limit and (page := next(pages, None)):
                found, seen = objects_in(page), 0
                for key, size, archived in zip(
                    found.keys, found.sizes, found.archived, strict=True
                ):
                    seen += 1
                    if copies.PARTIAL_PREFIX in key and self._is_partial(key):
                        continue
                    if not _has_data(key, size, archived):
                        skipped += 1
                    elif not wanted or wanted(key.encode(), size):
                        listing.add(key.removeprefix(prefix).encode(), size)
                        if len(listing.sizes) == limit:
                            break
                keys[b""] += seen
                step(seen)
        if not listing.sizes and (alone := self._find_single_object()):
            prefix, keys = _folder_of(alone.key), Counter()
            listing.add(alone.key.removeprefix(prefix).encode(), alone.size)
        if not (count := len(listing.sizes)):
            raise IobenchError(
                f"iobench finds no objects to read in {self.name}",
                "Check the prefix, which is taken as a folder, or leave out --existing.",
            )
        objects = ObjectSet(self._session.location(prefix), listing, count, count)
        return ExistingObjects(objects, skipped, folders=Listing.of(keys))

    def folders_of(self, record: SetRecord, listers: int) -> Listing:
        """Join the folders under shorter prefixes, where their own pages would be nearly empty."""
        counts = {f"{name}/".encode(): count for name, count in record.folder_counts.items()}
        # A directory bucket lists only whole folders.
        for length in (0,) if self._session.endpoint.express else (1, 0):
            joined: Counter[bytes] = Counter()
            for name, count in counts.items():
                joined[name[:length]] += count
            if record.objects >= len(counts) * _PAGE // 2 or len(joined) < listers:
                break
            counts = joined
        return Listing.of(counts)

    def names_object(self) -> bool:
        return not self._prefix_has_data() and self._find_single_object() is not None

    def files_in(self, folder: bytes) -> dict[bytes, int]:
        entries = self._api.entries_right_under(self._prefix + folder.decode())
        return {entry.key.removeprefix(self._prefix).encode(): entry.size for entry in entries}

    def read_range(self, location: Location, name: bytes, offset: int, size_bytes: int) -> bytes:
        prefix = location.path.removeprefix(f"s3://{self._session.bucket}/")
        return self._api.read_range(prefix + name.decode(), offset, size_bytes)

    def _find_single_object(self) -> Entry | None:
        """Return the object that the target names, if it is one and not a prefix."""
        return self._api.find(key) if (key := self._prefix[:-1]) else None

    def _prefix_has_data(self) -> bool:
        entries = self._entries(lambda count=1: None, 1)
        return any(_has_data(entry.key, entry.size, entry.archived) for entry in entries)

    def _has_key_of_its_name(self) -> bool:
        if not (key := self._prefix[:-1]):
            return False
        with suppress(Refused):  # as when the object needs a customer's key
            return self._api.find(key) is not None
        first = itertools.islice(self._api.entries(key, page_size=1), 1)
        return any(entry.key == key for entry in first)

    def _describe_key_and_prefix(self) -> Iterator[str]:
        with suppress(Refused):  # the keys may have rights only under the prefix
            if not (self._has_key_of_its_name() and self._api.has_any(self._prefix)):
                return
            yield f"{self.name} is both an object and a prefix. " + (
                "iobench takes the objects under the prefix, and leaves out the object itself."
                if self._prefix_has_data()
                else "iobench takes the object, since nothing under the prefix can be read."
            )

    def source_objects(self) -> SourceObjects:
        with self._session.progress.counting(f"listing {self.name}") as step:
            originals = self._source_objects_among(self._prefix, self._entries(step))
        if not originals and not self._prefix_has_data() and (alone := self._find_single_object()):
            originals = self._source_objects_among(_folder_of(alone.key), [alone])
        if not originals:
            raise IobenchError(
                f"there are no objects to copy in {self.name}",
                "Check the prefix, which is taken as a folder. Archived objects are not copied.",
            )
        return originals

    def _source_objects_among(self, prefix: str, entries: Iterable[Entry]) -> SourceObjects:
        folder = f"s3://{self._session.bucket}/{prefix}".removesuffix("/")
        originals = SourceObjects(folder, folder.encode())
        for entry in entries:
            if not _has_data(entry.key, entry.size, entry.archived):
                originals.skipped += 1
                continue
            name, modified_ns = entry.key[len(prefix) :].encode(), entry.modified_ns
            originals.add(name, entry.size, modified_ns, modified_ns, entry.etag)
            if not entry.etag and entry.age_seconds < 1 and not modified_ns % copies.SECOND_NS:
                originals.safe_to_copy_at = time.monotonic() + 1
        return originals

    def _overlaps(self, other: Target) -> bool:
        if not isinstance(other, BucketTarget) or self._session.bucket != other._session.bucket:
            return False
        if not (self._prefix.startswith(other._prefix) or other._prefix.startswith(self._prefix)):
            return False
        ours, theirs = (
            {(server.address, server.port) for server in each._session.access.servers}
            for each in (self, other)
        )
        return bool(ours & theirs) or self._shows_same_object(other)

    def _shows_same_object(self, other: "BucketTarget") -> bool:
        """Return whether both list the very same first object, and so are one system."""
        # One side's key does not show the other's mark, and no copy shares an encrypted ETag.
        has_key = self._session.customer_key or other._session.customer_key
        with suppress(Refused):
            ours, theirs = (
                [
                    (
                        entry.key,
                        entry.modified_ns,
                        entry.etag,
                        "" if has_key else api.header_of(entry.key, copies.MARK),
                    )
                    for entry in itertools.islice(api.entries(self._prefix, page_size=1), 1)
                ]
                for api in (self._api, other._api)
            )
            return bool(ours) and ours == theirs
        return False

    def copy_destination(self) -> CopyDestination:
        return BucketDestination(self._api, self._prefix, self.name)

    def location_of(self, names: Listing) -> Bucket:
        return self._session.location(self._prefix)

    def leftovers(self, *, remove: bool) -> Iterator[Leftover]:
        return partials.leftovers(self._api, self._prefix, remove=remove)

    def require_writable(self) -> None:
        """Check the prefix. Permissions show only when the manifest is written."""
        if {"", ".", ".."} & set(self._prefix.split("/")[:-1]):
            raise IobenchError(
                f"{self.name} has an empty, . or .. part, which servers read differently",
                "Write it like s3://bucket/a/b, with single slashes.",
            )

    def check_removal(self) -> str | None:
        if self._session.endpoint.express or self._session.missing:
            return None  # neither a directory bucket nor one that iobench makes has locks
        return removability.check_lock(self._api, self._connection, self.name)

    def keeps_old_versions(self) -> bool:
        if not (self._api.versioning or self._session.missing):
            self._api.detect_versioning()
        return self._api.versioning == "enabled"

    def bucket_facts(self) -> BucketFacts:
        return survey(self._api, self._prefix, self.name)

    def space(self) -> None:
        """Return None, since S3 does not report its free space."""

    def dataset_names(self) -> list[str]:
        folders = self._api.folders(self._prefix, FOLDER_PREFIX)
        return sorted(name.removeprefix(FOLDER_PREFIX) for name in folders)

    def _dataset(self, name: str) -> BucketDataset:
        return BucketDataset(
            self._session,
            self._prefix,
            name,
            self.dataset_path(name),
            allows_undeletable=self._connection.allow_undeletable,
        )

    def read_manifest(self, name: str) -> Manifest | None:
        return self._dataset(name).read_manifest()

    def create_dataset(self, manifest: Manifest) -> Dataset:
        self._session.create_bucket_if_missing()
        if manifest.temporary and not self._may_write_temporary:
            removability.try_removal(self._api, self._prefix, self.name)
            self._may_write_temporary = True
        dataset = self._dataset(manifest.name)
        dataset.create(manifest)
        return dataset

    def open_dataset(self, name: str, mode: OpenMode) -> Dataset:
        dataset = self._dataset(name)
        dataset.open(mode)
        return dataset
