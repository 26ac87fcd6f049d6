"""s3://bucket/prefix as a target."""

import itertools
import re
import shlex

from iobench.engine.plan import Listing, ObjectSet
from iobench.errors import IobenchError, printable
from iobench.results.model import TargetFacts
from iobench.spec.model import Spec
from iobench.targets.base import Access, Dataset, Target
from iobench.targets.manifest import FOLDER_PREFIX, Manifest
from iobench.targets.s3.dataset import BucketDataset
from iobench.targets.s3.link import Link
from iobench.targets.s3.store import Store

_LONGEST_PREFIX_BYTES = 1024


def _split(url: str) -> tuple[str, str]:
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


class BucketTarget(Target):
    protocol = "s3"
    holds_datasets = True
    filesystem = None

    def __init__(self, url: str, spec: Spec) -> None:
        bucket, path = _split(url)
        self.name = self.identity = f"s3://{bucket}" + (f"/{path}" if path else "")
        self._prefix, self._spec = f"{path}/" if path else "", spec
        self._link = Link(spec, bucket, self._prefix)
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
        spec, words = self._spec, [self.name]
        # One that came from the environment is spelled out: another shell may not have it.
        first = self._link.destination
        endpoint = ",".join(spec.endpoint) or (
            "" if ".amazonaws.com" in first.name else first.endpoint
        )
        for flag, value in [
            ("--endpoint", endpoint),
            ("--region", spec.region),
            ("--profile", spec.profile),
            ("--ca-bundle", spec.ca_bundle),
        ]:
            words += [flag, printable(value)] if value else []
        words += ["--insecure"] * spec.insecure + ["--anonymous"] * spec.anonymous
        return shlex.join(words)

    def contains(self, other: Target) -> bool:
        return other.name.startswith(f"{self.name}/")

    def existing(self, limit: int | None) -> tuple[ObjectSet, int]:
        prefix, listing, skipped = self._prefix, Listing(), 0
        for entry in itertools.takewhile(
            lambda _: len(listing.sizes) != limit, self._store.entries(prefix)
        ):
            if entry.archived or (entry.key.endswith("/") and not entry.size):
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
        if not key or (size := self._store.size_of(key)) is None:
            return None
        (folder, slash, name), listing = key.rpartition("/"), Listing()
        listing.add(name.encode(), size)
        return ObjectSet(self._link.location(folder + slash), listing, 1, 1)

    def one_object(self) -> ObjectSet:
        if not (found := self._find_key()):
            raise IobenchError(f"there is no object {self.name}", "Name one as s3://bucket/key.")
        return found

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
