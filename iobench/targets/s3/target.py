"""s3://bucket/prefix as a target."""

import itertools
import re
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from iobench.engine.locations import Bucket
from iobench.engine.plan import Listing, ObjectSet
from iobench.errors import IobenchError, printable
from iobench.results.model import TargetFacts
from iobench.spec.options import ConnectionSpec
from iobench.targets.base import Access, Dataset, Target
from iobench.targets.copies import (
    MARK,
    PARTIAL_PREFIX,
    SECOND_NS,
    Leftover,
    Originals,
    Receiver,
    is_partial,
)
from iobench.targets.manifest import FOLDER_PREFIX, Manifest
from iobench.targets.s3 import partials
from iobench.targets.s3.backend import S3Backend
from iobench.targets.s3.dataset import BucketDataset
from iobench.targets.s3.errors import Refused
from iobench.targets.s3.link import Link
from iobench.targets.s3.receiver import BucketReceiver
from iobench.targets.s3.store import Entry, Store

_LONGEST_PREFIX_BYTES = 1024
_PAGE, _SMALLEST_PAGE = 1000, 16


def split_url(url: str) -> tuple[str, str]:
    bucket, _, path = url.partition("://")[2].partition("/")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,254}", bucket, re.ASCII):
        raise IobenchError(
            "an S3 target is s3://bucket or s3://bucket/prefix, and this one has no bucket's name",
            "The server goes in --endpoint, and keys in the environment or an AWS profile.",
        )
    if not path.isprintable() or len(path.encode()) > _LONGEST_PREFIX_BYTES:
        raise IobenchError(
            f"the prefix in bucket {bucket} is too long or is not text", "Retype it."
        )
    return bucket, path.removesuffix("/")


def _has_data(entry: Entry) -> bool:
    return not (entry.archived or (entry.key.endswith("/") and not entry.size))


class BucketTarget(Target):
    backend = S3Backend()
    holds_datasets = True
    filesystem = None

    def __init__(self, url: str, connection: ConnectionSpec, *, only_read: bool) -> None:
        bucket, path = split_url(url)
        self.name = self.identity = f"s3://{bucket}" + (f"/{path}" if path else "")
        self._prefix, self._connection = f"{path}/" if path else "", connection
        self._link = Link(connection, bucket, self._prefix, only_read=only_read)
        self._store = Store(self._link)
        self.notices = self._link.notices

    def close(self) -> None:
        self._link.close()

    def facts(self) -> TargetFacts:
        link = self._link
        return TargetFacts(
            target=self.name,
            endpoints=[destination.endpoint for destination in link.destinations],
            addresses=sorted({server.address for server in link.access.servers}),
            region=link.destination.region,
            server=link.software and printable(link.software[:100]),
        )

    def clean_words(self) -> str:
        connection, words = self._connection, [self.name]
        # One that came from the environment is spelled out: another shell may not have it.
        first = self._link.destination
        endpoint = ",".join(connection.endpoint) or (
            "" if ".amazonaws.com" in first.name else first.endpoint
        )
        for flag, value in [
            ("--endpoint", endpoint),
            ("--region", connection.region),
            ("--profile", connection.profile),
            ("--ca-bundle", connection.ca_bundle),
        ]:
            words += [flag, printable(value)] if value else []
        words += ["--insecure"] * connection.insecure + ["--anonymous"] * connection.anonymous
        return shlex.join(words)

    def contains(self, other: Target) -> bool:
        return other.name.startswith(f"{self.name}/")

    def _entries(self, wanted: int | None = None) -> Iterator[Entry]:
        """Without what a stage keeps there while it runs."""
        page_size = min(max(wanted or _PAGE, _SMALLEST_PAGE), _PAGE)
        for entry in self._store.entries(self._prefix, page_size=page_size):
            folders = entry.key[len(self._prefix) :].split("/")[:-1]
            if PARTIAL_PREFIX not in entry.key or not any(map(is_partial, folders)):
                yield entry

    def existing(self, limit: int | None) -> tuple[ObjectSet, int]:
        prefix, listing, skipped = self._prefix, Listing(), 0
        for entry in itertools.takewhile(
            lambda _: len(listing.sizes) != limit, self._entries(limit)
        ):
            if not _has_data(entry):
                skipped += 1
            else:
                listing.add(entry.key.removeprefix(prefix).encode(), entry.size)
        if not listing.sizes and (alone := self._find_key()):
            return alone, skipped
        if not (count := len(listing.sizes)):
            raise IobenchError(
                f"iobench finds no objects to read in {self.name}",
                "Check the prefix, which is taken as a folder, or leave out --existing.",
            )
        return ObjectSet(self._link.location(prefix), listing, count, count), skipped

    def _find_key(self) -> ObjectSet | None:
        key = self._prefix[:-1]
        if not key or not (entry := self._store.find(key)):
            return None
        (folder, slash, name), listing = key.rpartition("/"), Listing()
        listing.add(name.encode(), entry.size)
        return ObjectSet(self._link.location(folder + slash), listing, 1, 1)

    def originals(self, check_stop: Callable[[], None]) -> Originals:
        originals = self._originals_among(self._prefix, self._entries(), check_stop)
        if not originals and self._prefix and (alone := self._store.find(self._prefix[:-1])):
            folder = "".join(alone.key.rpartition("/")[:2])
            originals = self._originals_among(folder, [alone], check_stop)
        if not originals:
            raise IobenchError(
                f"there are no objects to copy in {self.name}",
                "Check the prefix, which is taken as a folder. Archived objects are not copied.",
            )
        return originals

    def _originals_among(
        self, prefix: str, entries: Iterable[Entry], check_stop: Callable[[], None]
    ) -> Originals:
        folder = f"s3://{self._link.bucket}/{prefix}".removesuffix("/")
        originals = Originals(folder, folder.encode())
        for entry in entries:
            check_stop()
            if not _has_data(entry):
                originals.skipped += 1
                continue
            name, modified_ns = entry.key[len(prefix) :].encode(), entry.modified_ns
            originals.add(name, entry.size, modified_ns, modified_ns, entry.etag)
            if entry.age_seconds < 1 and not modified_ns % SECOND_NS:
                originals.settled_at = time.monotonic() + 1
        return originals

    def _overlaps(self, other: Target) -> bool:
        if not isinstance(other, BucketTarget) or self._link.bucket != other._link.bucket:
            return False
        if not (self._prefix.startswith(other._prefix) or other._prefix.startswith(self._prefix)):
            return False
        ours, theirs = (
            {(server.address, server.port) for server in each._link.access.servers}
            for each in (self, other)
        )
        return bool(ours & theirs) or self._seen_through(other)

    def _seen_through(self, other: "BucketTarget") -> bool:
        """Whether other addresses lead to the same system: they show the very same object."""
        with suppress(Refused):
            ours, theirs = (
                [
                    (entry.key, entry.modified_ns, entry.etag, store.header_of(entry.key, MARK))
                    for entry in itertools.islice(store.entries(self._prefix, page_size=1), 1)
                ]
                for store in (self._store, other._store)
            )
            return bool(ours) and ours == theirs
        return False

    def receiver(self, check_stop: Callable[[], None]) -> Receiver:
        return BucketReceiver(self._link, self._store, self._prefix, self.name, check_stop)

    def location_of(self, names: Listing) -> Bucket:
        return self._link.location(self._prefix)

    def leftovers(self, *, remove: bool) -> Iterator[Leftover]:
        return partials.sweep(self._link, self._store, self._prefix, remove=remove)

    def require_writable(self) -> None:
        """Of permissions, only writing the manifest can tell."""
        if {"", ".", ".."} & set(self._prefix.split("/")[:-1]):
            raise IobenchError(
                f"{self.name} has an empty, . or .. part, which servers read differently",
                "Write it like s3://bucket/a/b, with single slashes.",
            )

    def space(self) -> None:
        """S3 does not say."""

    def dataset_names(self) -> list[str]:
        start = self._prefix + FOLDER_PREFIX
        # Directory buckets list only prefixes that end in a slash.
        folders = self._store.folders(self._prefix if self._link.destination.express else start)
        return sorted(name[len(start) : -1] for name in folders if name.startswith(start))

    def _dataset(self, name: str) -> BucketDataset:
        return BucketDataset(self._link, self._prefix, name, self.dataset_path(name))

    def read_manifest(self, name: str) -> Manifest | None:
        return self._dataset(name).read_manifest()

    def create_dataset(self, manifest: Manifest) -> Dataset:
        if self._link.missing:
            self._link.create_bucket()
        dataset = self._dataset(manifest.name)
        dataset.create(manifest)
        return dataset

    def open_dataset(self, name: str, access: Access) -> Dataset:
        dataset = self._dataset(name)
        dataset.open(access)
        return dataset
