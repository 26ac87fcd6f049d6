"""Lists, reads, writes and deletes through boto3, in the ways that different servers need."""

import itertools
import threading
from collections.abc import Callable, Container, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from iobench.errors import IobenchError, Stopped, printable
from iobench.targets.s3.errors import Refused, Throttled, explained_s3
from iobench.targets.s3.remedies import explain_refusal
from iobench.targets.s3.retries import POLL_SECONDS, Attempts, cancelled_by, trouble_in
from iobench.targets.s3.target_session import TargetSession

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 8
_BATCH = 1000


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    age_seconds: float  # by the server's clock
    archived: bool = False
    version: str | None = None
    modified_ns: int = 0
    etag: str = ""


@dataclass(frozen=True)
class Upload:
    key: str
    id: str
    began_ns: int


def _nanoseconds(moment: datetime | None) -> int:
    return round(moment.timestamp() * 1000) * 10**6 if moment else 0


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


class BucketApi:
    def __init__(self, session: TargetSession) -> None:
        self.session = session
        self.reachable = True
        self.versioned = False  # deleting a key then only hides it, and it goes on being billed

    def _url(self, key: str) -> str:
        return printable(f"s3://{self.session.bucket}/{key}")

    def _attempt(self, action: str, call: Callable[[Any], Any]) -> Any:
        """Make a call through the first endpoint that answers."""
        while True:
            client = self.session.client
            try:
                with explained_s3(action):
                    return call(client)
            except (Refused, Throttled, Stopped):
                raise
            except IobenchError:
                if not self.session.fail_over(client):
                    self.reachable = False
                    raise

    def _call(
        self, action: str, operation: str, *, none_on: Container[int] = (), **arguments: Any
    ) -> Any:
        """Return the reply, or None if the server refuses with a status in `none_on`."""
        arguments["Bucket"] = self.session.bucket
        try:
            return self._attempt(action, lambda client: getattr(client, operation)(**arguments))
        except Refused as refusal:
            if refusal.status in none_on:
                return None
            raise

    def in_parallel(self, call: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
        """Yield the results in order. Closing this ends the calls that are waiting to try again."""
        cancelled, pool = threading.Event(), ThreadPoolExecutor(_THREADS)

        def call_unless_cancelled(item: T) -> R:
            with cancelled_by(cancelled):
                return call(item)

        try:
            for batch in batched(items, _BATCH):
                for future in [pool.submit(call_unless_cancelled, item) for item in batch]:
                    while not wait([future], POLL_SECONDS).done:
                        self.session.progress.poll()
                    yield future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)

    def _pages(self, operation: Any, prefix: str, **arguments: Any) -> Iterator[Any]:
        if self.session.missing:
            return
        what = "the unfinished uploads in " if operation == "list_multipart_uploads" else ""
        action = f"list {what}{self._url(prefix)}"

        def begin(client: Any) -> Iterator[Any]:
            paginator = client.get_paginator(operation)
            pages = iter(paginator.paginate(Bucket=self.session.bucket, Prefix=prefix, **arguments))
            return itertools.chain([next(pages)], pages)

        pages = self._attempt(action, begin)
        with explained_s3(action):
            yield from pages

    def entries(
        self, prefix: str, *, versions: bool = False, page_size: int = _BATCH
    ) -> Iterator[Entry]:
        operation = "list_object_versions" if versions else "list_objects_v2"
        for page in self._pages(operation, prefix, MaxKeys=page_size):
            date = page["ResponseMetadata"]["HTTPHeaders"].get("date")
            now = parsedate_to_datetime(date) if date else None
            for item in itertools.chain(
                *(page.get(k, ()) for k in ("Contents", "Versions", "DeleteMarkers"))
            ):
                modified = item.get("LastModified")
                yield Entry(
                    item["Key"],
                    item.get("Size", 0),
                    (now - modified).total_seconds() if now and modified else 0,
                    item.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE"),
                    item.get("VersionId"),
                    _nanoseconds(modified),
                    item.get("ETag", "").strip('"'),
                )

    def has_any(self, prefix: str) -> bool:
        return any(self.entries(prefix, page_size=1))

    def folders(self, prefix: str, beginning: str) -> list[str]:
        """Return the names of the folders right under `prefix` that begin as given."""
        start = prefix + beginning
        # Directory buckets list only prefixes that end in a slash.
        listed = prefix if self.session.endpoint.express else start
        pages = self._pages("list_objects_v2", listed, Delimiter="/")
        found = (item["Prefix"] for page in pages for item in page.get("CommonPrefixes", ()))
        return [folder[len(prefix) : -1] for folder in sorted(found) if folder.startswith(start)]

    def read(self, key: str, most_bytes: int) -> bytes | None:
        action = f"read {self._url(key)}"
        if not (reply := self._call(action, "get_object", none_on=[404], Key=key)):
            return None
        self.versioned |= "VersionId" in reply
        with explained_s3(action), reply["Body"] as body:
            return bytes(body.read(most_bytes))

    def find(self, key: str) -> Entry | None:
        action, customer_key = f"find {self._url(key)}", self.session.customer_key
        reply = self._call(action, "head_object", none_on=[404], Key=key, **customer_key)
        if not reply:
            return None
        modified_ns, etag = _nanoseconds(reply.get("LastModified")), reply.get("ETag", "")
        return Entry(key, reply["ContentLength"], 0, modified_ns=modified_ns, etag=etag.strip('"'))

    def header_of(self, key: str, name: str) -> str:
        """Return a header, or "" if the object lacks it, is gone, or has another customer key."""
        action, customer_key = f"look at {self._url(key)}", self.session.customer_key
        reply = self._call(action, "head_object", none_on=[400, 404], Key=key, **customer_key)
        return str(reply["ResponseMetadata"]["HTTPHeaders"].get(name, "")) if reply else ""

    def write(self, key: str, content: bytes) -> None:
        reply = self._call(f"write {self._url(key)}", "put_object", Key=key, Body=content)
        self.versioned |= "VersionId" in reply

    def detect_versioning(self) -> None:
        """Ask the bucket: suspended versioning shows in no reply, but deletions leave markers."""
        with suppress(Refused):  # asking takes a right that nothing else needs
            self.versioned |= "Status" in self._call(
                "ask about versioning", "get_bucket_versioning"
            )

    def _delete_one(self, entry: Entry) -> None:
        version: dict[str, Any] = {"VersionId": entry.version} if entry.version else {}
        self._call(f"delete {self._url(entry.key)}", "delete_object", Key=entry.key, **version)

    def _try_to_delete(self, batch: list[Entry]) -> list[dict[str, str]]:
        """Return the errors of single keys, which come inside a reply of 200."""
        objects = [{"Key": e.key} | ({"VersionId": e.version} if e.version else {}) for e in batch]
        reply = self._call(
            f"delete {self._url(batch[0].key)} and others",
            "delete_objects",
            none_on=[400, 405, 501],
            Delete={"Objects": objects, "Quiet": True},
        )
        if reply is None:  # this server cannot delete in batches
            list(self.in_parallel(self._delete_one, batch))
            return []
        return [error for error in reply.get("Errors", ()) if error.get("Code") != "NoSuchKey"]

    def _delete_batch(self, batch: list[Entry]) -> None:
        retries, attempts = self.session.retries, None
        while errors := self._try_to_delete(batch):
            failed = {error.get("Key") for error in errors}
            left = [entry for entry in batch if entry.key in failed] or batch
            if not attempts or (retries.is_timed and len(left) < len(batch)):
                attempts = Attempts()  # a server that deletes some each time is only slow
            batch = left
            # An error that will not pass decides, if there is one.
            error = min(errors, key=lambda each: bool(trouble_in(0, each.get("Code", ""))))
            action, code = f"delete {self._url(error.get('Key', ''))}", error.get("Code", "")
            trouble, answer = trouble_in(0, code), printable(code[:64])
            with explained_s3(action):
                if trouble and retries.wait(attempts, trouble, answer):
                    continue
            if trouble == "throttled":
                raise Throttled(f"cannot {action}: {answer}")
            raise IobenchError(f"cannot {action}: {answer}", explain_refusal(403, code, "", "")[1])

    def delete_matching(self, prefix: str, chosen: Callable[[str], bool]) -> Iterator[Entry]:
        """Delete the chosen keys with all their versions, and yield each once it is deleted."""
        entries = (e for e in self.entries(prefix, versions=self.versioned) if chosen(e.key))
        for batch in batched(entries, _BATCH):
            self._delete_batch(batch)
            yield from batch

    def delete(self, key: str) -> None:
        if self.versioned:
            list(self.delete_matching(key, key.__eq__))
        else:
            self._delete_one(Entry(key, 0, 0))

    def write_if_absent(self, key: str, content: bytes) -> None:
        self._call(f"write {self._url(key)}", "put_object", Key=key, Body=content, IfNoneMatch="*")

    def begin_upload(self, key: str) -> str:
        action = f"begin an upload of {self._url(key)}"
        return str(self._call(action, "create_multipart_upload", Key=key)["UploadId"])

    def write_part(self, key: str, upload_id: str, content: bytes) -> str:
        """Write the only part of an upload, and return its ETag."""
        part: dict[str, Any] = {"UploadId": upload_id, "PartNumber": 1, "Body": content}
        return str(self._call(f"write {self._url(key)}", "upload_part", Key=key, **part)["ETag"])

    def complete_if_absent(self, key: str, upload_id: str, etag: str) -> None:
        self._call(
            f"complete the upload of {self._url(key)}",
            "complete_multipart_upload",
            Key=key,
            UploadId=upload_id,
            MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": etag}]},
            IfNoneMatch="*",
        )

    def abort(self, key: str, upload_id: str) -> None:
        action = f"abort the upload of {self._url(key)}"
        self._call(action, "abort_multipart_upload", none_on=[404], Key=key, UploadId=upload_id)

    def _uploads_under(self, prefix: str) -> list[Upload]:
        try:
            pages = list(self._pages("list_multipart_uploads", prefix))
        except Refused as refusal:
            if prefix or refusal.status >= 500:  # the whole bucket need not be ours to list
                raise
            return []
        return [
            Upload(upload["Key"], upload["UploadId"], _nanoseconds(upload.get("Initiated")))
            for page in pages
            for upload in page.get("Uploads", ())
        ]

    def uploads(self, prefix: str, keys: Iterable[str]) -> Iterator[Upload]:
        """Yield the unfinished uploads under a prefix, and perhaps others: the caller must choose.

        MinIO takes a prefix for one whole key, and lists a bucket's uploads only from a cache. So
        it is asked for the whole bucket, and then for each of `keys`.
        """
        is_minio = "minio" in (self.session.software or "").lower()
        prefixes = itertools.chain([""], keys) if is_minio else [prefix]
        title = f"looking for unfinished uploads in {self._url(prefix)}"
        with (
            self.session.progress.counting(title, stoppable=False) as step,
            closing(self.in_parallel(self._uploads_under, prefixes)) as answers,
        ):
            for uploads in answers:
                step()
                yield from uploads
