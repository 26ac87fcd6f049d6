"""What a stage keeps in its destination while it runs: a lease, and the names of its uploads.

S3 does not say whose an unfinished upload is. One is taken for a stage's own only if that stage
announced its name, and it began while that stage lived.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from iobench.engine.plan import IfNoneMatch
from iobench.errors import IobenchError, printable
from iobench.targets.base import DatasetInUse, Undeletable
from iobench.targets.copies import PARTIAL_PREFIX, SECOND_NS, AlreadyStaging, Leftover, is_partial
from iobench.targets.leases import STALE_SECONDS
from iobench.targets.s3 import conditional
from iobench.targets.s3.bucket_api import BucketApi, Entry
from iobench.targets.s3.leases import ENDED, Lease, is_lease

_UPLOADS_NAME = "uploads"


class PartialPrefix:
    def __init__(self, api: BucketApi, prefix: str, name: str) -> None:
        self._api, self._destination = api, prefix
        self.prefix = f"{prefix}{name}/"
        self._where = printable(f"s3://{api.session.bucket}/{prefix}").removesuffix("/")
        self._lease = Lease(api, self.prefix, self._where, change=True)
        self._uploads_key, self._announced = self.prefix + _UPLOADS_NAME, False
        self._undated: set[str] = set()  # uploads that may be this stage's, or another client's

    def acquire(self, uploads: Sequence[bytes]) -> None:
        try:
            self._lease.require_free()
            self._lease.acquire()
        except DatasetInUse:
            raise AlreadyStaging(self._where) from None
        self._api.session.require_everywhere(self.prefix)
        if uploads:
            self._announced = True
            self._api.write(self._uploads_key, b"\0".join(uploads))

    def try_if_none_match(self, uploads: Sequence[bytes], *, whole: bool) -> IfNoneMatch:
        """Try the kinds of write that the copy needs, on the objects that `acquire` has made."""
        api, record = self._api, b"\0".join(uploads)
        return IfNoneMatch(
            conditional.try_whole(api, self._lease.key, b"") if whole else "honoured",
            conditional.try_multipart(api, self._uploads_key, record) if uploads else "honoured",
        )

    def release(self, *, whole: bool) -> None:
        with suppress(IobenchError):  # then it is a leftover
            if self._announced and self._api.reachable:
                if not whole:
                    self._abort_uploads(self._entries(), own=True)
                self._api.withdraw(self._uploads_key, b"")
        self._lease.release()

    def _entries(self) -> list[Entry]:
        return [
            entry
            for entry in self._api.entries(self.prefix)
            if entry.key == self._uploads_key or is_lease(self.prefix, entry.key)
        ]

    def _uploads(self, entries: Sequence[Entry], *, own: bool) -> list[tuple[str, str]]:
        if not (
            record := next((e for e in entries if e.key == self._uploads_key and e.size), None)
        ):
            return []
        names = (self._api.read(record.key, record.size) or b"").decode(errors="replace")
        keys = {self._destination + name for name in names.split("\0")}
        first_ns = record.modified_ns - SECOND_NS
        last_ns = max(entry.modified_ns for entry in entries) + STALE_SECONDS * SECOND_NS
        asked = () if own else sorted({*keys, record.key})  # If-None-Match is tried on the record
        listed = list(self._api.uploads(self._destination, asked))
        announced = [self._api.dated(upload) for upload in listed if upload.key in keys]
        self._undated = {upload.id for upload in announced if not upload.began_ns}
        ours = [upload for upload in announced if first_ns <= upload.began_ns <= last_ns]
        ours += [upload for upload in listed if upload.key == record.key]
        return sorted({(upload.key, upload.id) for upload in ours})

    def _abort_uploads(self, entries: Sequence[Entry], *, own: bool) -> int:
        for key, upload_id in (uploads := self._uploads(entries, own=own)):
            self._api.abort(key, upload_id)
        return len(uploads)

    def leftover(self, *, remove: bool) -> Leftover:
        path, entries = f"s3://{self._api.session.bucket}/{self.prefix[:-1]}", self._entries()
        try:
            self._lease.require_free()
        except DatasetInUse:
            return Leftover(path, in_use=True)
        if not remove:
            return Leftover(path, objects=len(self._uploads(entries, own=False)))
        aborted = self._abort_uploads(entries, own=False)
        self._api.detect_versioning()
        problem = ""
        for entry in entries:
            try:
                self._api.delete(entry.key)
            except Undeletable as refusal:
                problem = problem or refusal.cause
                ended = b"" if entry.key == self._uploads_key else ENDED
                if self._api.versioned or entry.size != len(ended):
                    with suppress(IobenchError):
                        self._api.withdraw(entry.key, ended)
        return Leftover(path, objects=aborted, problem=problem, undated_uploads=len(self._undated))


def leftovers(api: BucketApi, prefix: str, *, remove: bool) -> Iterator[Leftover]:
    for name in filter(is_partial, api.folders(prefix, PARTIAL_PREFIX)):
        yield PartialPrefix(api, prefix, name).leftover(remove=remove)
