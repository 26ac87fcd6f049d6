"""A prefix as the destination of copies."""

import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from iobench.engine.plan import Listing, OpenUpload, Sink
from iobench.errors import IobenchError
from iobench.targets import copies
from iobench.targets.copies import (
    CheckLoad,
    CopyDestination,
    DestinationDiff,
    SourceObjects,
    SourceVersion,
)
from iobench.targets.s3 import heads, partials
from iobench.targets.s3.bucket_api import BucketApi

_LONGEST_KEY_BYTES = 1024
_MARK_OF_FORMAT_1 = re.compile(r"1-([0-9a-f]{16})-(\d{1,19})")


def _start_of_mark(source: str) -> str:
    """Return what comes before the digest of each object's version."""
    return f"2-{source}-"


class BucketDestination(CopyDestination):
    def __init__(self, api: BucketApi, prefix: str, where: str) -> None:
        self._api, self._prefix, self._where = api, prefix, where
        self._progress = api.session.progress
        self._partial: partials.PartialPrefix | None = None
        self._whole = False

    def _name_conflict(self, name: bytes) -> copies.ConflictKind | None:
        if copies.is_unsafe(name):
            return copies.UNSAFE
        if len(self._prefix.encode() + name) > _LONGEST_KEY_BYTES:
            return copies.TOO_LONG
        is_text = name.decode(errors="replace").encode() == name
        return None if is_text else copies.NOT_TEXT

    def diff(self, originals: SourceObjects, load: CheckLoad) -> DestinationDiff:
        diff, sizes, same_size = DestinationDiff(), {}, []
        with self._progress.counting(f"listing {self._where}") as step:
            for entry in self._api.entries(self._prefix):
                step()
                sizes[entry.key.removeprefix(self._prefix).encode()] = entry.size
        # On some servers an object hides those that have its name as a folder.
        others = sizes.keys() - originals.names()
        folders = {folder for name in others for folder in copies.folders_of(name)}
        for index, name in enumerate(originals.names()):
            if not (kind := self._name_conflict(name)):
                if sizes.get(name) == originals.listing.sizes[index]:
                    same_size.append(index)
                elif name in sizes:
                    kind = copies.FOREIGN
                elif name in folders:
                    kind = copies.NOT_A_FILE
                elif not others.isdisjoint(copies.folders_of(name)):
                    kind = copies.BLOCKED
                else:
                    diff.missing.append(index)
            if kind:
                diff.note_conflict(originals, index, self._where, kind)
        self._check_marks(originals, same_size, diff, load)
        return diff

    def _check_marks(
        self, originals: SourceObjects, same_size: list[int], diff: DestinationDiff, load: CheckLoad
    ) -> None:
        session, source = self._api.session, originals.version.source
        location, names = session.location(self._prefix), map(originals.listing.name, same_size)
        with self._progress.counting(f"checking {self._where}", len(same_size)) as step:
            marks = heads.headers_of(location, names, copies.MARK, session.connection, load, step)
            for index, text in zip(same_size, marks, strict=True):
                if text is None:
                    diff.note_conflict(originals, index, self._where, copies.UNCHECKED)
                    continue
                if text == f"{_start_of_mark(source)}{originals.digests[index] % 2**64:016x}":
                    diff.note_present(originals.listing.sizes[index])
                    continue
                old = _MARK_OF_FORMAT_1.fullmatch(text)
                if old and old[1] == source and originals.changed_ns[index] <= int(old[2]):
                    diff.note_present(originals.listing.sizes[index])
                    diff.present_by_time += 1
                else:
                    diff.note_conflict(originals, index, self._where, copies.FOREIGN)

    def open(self, version: SourceVersion, missing: Listing, request_bytes: int) -> str:
        api, self._version = self._api, version
        api.session.create_bucket_if_missing()
        for earlier in partials.leftovers(api, self._prefix, remove=True):
            if remains := earlier.problem or earlier.spared:
                api.session.progress.note(f"after an earlier stage to {self._where}: {remains}")
        if not missing.sizes:
            return ""
        name = copies.partial_name(version, unique=False)
        self._partial = partials.PartialPrefix(api, self._prefix, name)
        api.detect_versioning()
        uploads = [missing.name(i) for i, size in enumerate(missing.sizes) if size > request_bytes]
        self._partial.acquire(uploads)
        self.if_none_match = self._partial.try_if_none_match(
            uploads, whole=len(uploads) < len(missing.sizes)
        )
        return self._partial.prefix

    def join(self, version: SourceVersion, token: str) -> None:
        self._version = version
        self._api.session.note_bucket_exists()
        if token and not self._api.has_any(token):
            raise copies.NotShared(self._where)

    def sink(self, marks: "array[int]") -> Sink:
        location = self._api.session.location(self._prefix)
        mark = copies.MARK, _start_of_mark(self._version.source)
        route = replace(location.route, headers_creating=(*location.route.headers_creating, mark))
        return Sink(replace(location, route=route), marks=marks, if_none_match=self.if_none_match)

    def finish(self, names: Listing, open_uploads: Iterable[OpenUpload], *, whole: bool) -> None:
        with suppress(IobenchError):  # the run has failed already, and closing tries again
            for upload in open_uploads:
                self._api.abort(self._prefix + names.name(upload.object).decode(), upload.id)

    def note_all_copied(self) -> None:
        self._whole = True

    def close(self) -> None:
        if self._partial:
            self._partial.release(whole=self._whole)
