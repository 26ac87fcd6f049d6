"""Lists, reads, writes and deletes through boto3, in the ways that different servers need."""

import itertools
import threading
from collections.abc import Callable, Container, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypeVar

from iobench import units
from iobench.errors import IobenchError, Stopped, printable
from iobench.targets.base import ObjectCount, Undeletable
from iobench.targets.s3 import paging, remedies
from iobench.targets.s3.clients import parse_time
from iobench.targets.s3.deletion import Deletion, KeyRefusal
from iobench.targets.s3.errors import Refused, Throttled, explained_s3
from iobench.targets.s3.listings import OBJECTS, ListedObjects, objects_in
from iobench.targets.s3.retries import POLL_SECONDS, Attempts, cancelled_by, trouble_in
from iobench.targets.s3.target_session import TargetSession

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 8
_BATCH = 1000
NOT_IMPLEMENTED = (405, 501)
# These refuse the caller or the bucket, so trying the other keys is of no use.
_ABOUT_NO_KEY = (
    *("ExpiredToken", "InvalidToken", "InvalidAccessKeyId", "SignatureDoesNotMatch"),
    *("RequestTimeTooSkewed", "NoSuchBucket"),
)


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    age_seconds: float  # by the server's clock
    archived: bool = False
    version: str | None = None
    modified_ns: int = 0
    etag: str = ""
    is_latest: bool = True
    is_delete_marker: bool = False


@dataclass(frozen=True)
class Upload:
    key: str
    id: str
    began_ns: int


def _nanoseconds(moment: datetime | None) -> int:
    return round(moment.timestamp() * 1000) * 10**6 if moment else 0


def entries_in(page: paging.Page) -> Iterator[Entry]:
    date = page["ResponseMetadata"]["HTTPHeaders"].get("date")
    now = parsedate_to_datetime(date) if date else None

    def age_of(modified: datetime | None) -> float:
        return (now - modified).total_seconds() if now and modified else 0

    for key, size, archived, time, etag in zip(*objects_in(page), strict=True):
        modified = parse_time(time) if time else None
        yield Entry(
            key, size, age_of(modified), archived, None, _nanoseconds(modified), etag.strip('"')
        )
    for kind in ("Versions", "DeleteMarkers"):
        for item in page.get(kind, ()):
            modified = item.get("LastModified")
            yield Entry(
                item["Key"],
                item.get("Size", 0),
                age_of(modified),
                version=item.get("VersionId"),
                modified_ns=_nanoseconds(modified),
                etag=item.get("ETag", "").strip('"'),
                is_latest=item.get("IsLatest", True),
                is_delete_marker=kind == "DeleteMarkers",
            )


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


class BucketApi:
    def __init__(self, session: TargetSession) -> None:
        self.session = session
        self.reachable = True
        self.versioning: Literal["enabled", "suspended", "off"] | None = None  # as the bucket says
        self._gives_version_ids, self._lists_versions = False, True
        self._unaborted: set[str] = set()  # keys whose uploads an abort has yet to end

    @property
    def versioned(self) -> bool:
        """Return whether deleting a key only hides it, so that it goes on being billed."""
        said_so = self.versioning in ("enabled", "suspended")
        return said_so or (self._gives_version_ids and self._lists_versions)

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

    def pages(self, operation: str, prefix: str, **arguments: Any) -> Iterator[paging.Page]:
        if self.session.missing:
            return iter(())
        what = {
            "list_multipart_uploads": "the unfinished uploads in ",
            "list_object_versions": "the versions in ",
        }.get(operation, "")
        action = f"list {what}{self._url(prefix)}"

        def fetch(start: dict[str, Any]) -> Any:
            return self._call(action, operation, Prefix=prefix, **arguments, **start)

        return paging.pages(fetch, operation, action, is_sorted=not self.session.endpoint.express)

    def entries(
        self, prefix: str, *, versions: bool = False, page_size: int = _BATCH
    ) -> Iterator[Entry]:
        operation = "list_object_versions" if versions else "list_objects_v2"
        for page in self.pages(operation, prefix, MaxKeys=page_size):
            yield from entries_in(page)

    def entries_right_under(self, prefix: str) -> Iterator[Entry]:
        for page in self.pages("list_objects_v2", prefix, Delimiter="/"):
            yield from entries_in(page)

    def pages_to_read(self, prefix: str, page_size: int) -> Iterator[paging.Page]:
        """Yield the pages, in which an object that has been restored does not count as archived."""
        # AWS says so in a listing. Others may refuse that question, and are asked of each object.
        is_aws = self.session.software == "AmazonS3" and not self.session.endpoint.express
        ask = {"OptionalObjectAttributes": ["RestoreStatus"]} if is_aws else {}
        for page in self.pages("list_objects_v2", prefix, MaxKeys=page_size, **ask):
            if is_aws or not any((objects := objects_in(page)).archived):
                yield page
            else:
                yield from (page | {OBJECTS: one} for one in self._asked_in_turn(objects))

    def _asked_in_turn(self, objects: ListedObjects) -> Iterator[ListedObjects]:
        """Yield each object as soon as it is known if it is restored, so that a caller can stop."""
        unsure = itertools.compress(objects.keys, objects.archived)
        with closing(self.in_parallel(self._is_restored, unsure)) as answers:
            for index, archived in enumerate(objects.archived):
                yield objects.one(index)._replace(archived=[archived and not next(answers)])

    def _is_restored(self, key: str) -> bool:
        with suppress(Refused):
            return 'ongoing-request="false"' in self.header_of(key, "x-amz-restore")
        return False

    def has_any(self, prefix: str) -> bool:
        return any(self.entries(prefix, page_size=1))

    def folders(self, prefix: str, beginning: str) -> list[str]:
        """Return the names of the folders right under `prefix` that begin as given."""
        start = prefix + beginning
        # Directory buckets list only prefixes that end in a slash.
        listed = prefix if self.session.endpoint.express else start
        pages = self.pages("list_objects_v2", listed, Delimiter="/")
        found = (item["Prefix"] for page in pages for item in page.get("CommonPrefixes", ()))
        return [folder[len(prefix) : -1] for folder in sorted(found) if folder.startswith(start)]

    def read(self, key: str, most_bytes: int) -> bytes | None:
        action = f"read {self._url(key)}"
        if not (reply := self._call(action, "get_object", none_on=[404], Key=key)):
            return None
        self._gives_version_ids |= "VersionId" in reply
        with explained_s3(action), reply["Body"] as body:
            return bytes(body.read(most_bytes))

    def read_range(self, key: str, offset: int, size_bytes: int) -> bytes:
        action, span = f"read {self._url(key)}", f"{offset}-{offset + size_bytes - 1}"
        asked: dict[str, Any] = {"Range": f"bytes={span}", **self.session.customer_key}
        reply = self._call(action, "get_object", Key=key, **asked)
        with explained_s3(action), closing(reply["Body"]) as body:
            is_whole = not offset and reply.get("ContentLength") == size_bytes
            if not is_whole and not reply.get("ContentRange", "").startswith(f"bytes {span}/"):
                raise IobenchError(
                    f"cannot {action}: the server did not return the range that was asked for",
                    "Give --sample-size, and a --request-size as large as the objects.",
                )
            return bytes(body.read())

    def find(self, key: str) -> Entry | None:
        action, customer_key = f"find {self._url(key)}", self.session.customer_key
        try:
            reply = self._call(action, "head_object", none_on=[404], Key=key, **customer_key)
        except Refused as refusal:
            if refusal.status == 400:  # the answer to a HEAD has no words to go by
                refusal.remedy = remedies.CUSTOMER_KEY_REMEDY
            raise
        if not reply:
            return None
        modified_ns, etag = _nanoseconds(reply.get("LastModified")), reply.get("ETag", "")
        return Entry(key, reply["ContentLength"], 0, modified_ns=modified_ns, etag=etag.strip('"'))

    def header_of(self, key: str, name: str) -> str:
        """Return a header, or "" if the object lacks it, is gone, or has another customer key."""
        action, customer_key = f"look at {self._url(key)}", self.session.customer_key
        reply = self._call(action, "head_object", none_on=[400, 404], Key=key, **customer_key)
        return str(reply["ResponseMetadata"]["HTTPHeaders"].get(name, "")) if reply else ""

    def status_of_read(self, key: str, **arguments: Any) -> int:
        """Return the status of a GET, 412 included, and leave its body unread."""
        action = f"read {self._url(key)}"
        if not (reply := self._call(action, "get_object", none_on=[412], Key=key, **arguments)):
            return 412
        reply["Body"].close()
        return int(reply["ResponseMetadata"]["HTTPStatusCode"])

    def has_version(self, key: str, version: str) -> bool:
        with suppress(Refused):
            self._call(f"find {self._url(key)}", "head_object", Key=key, VersionId=version)
            return True
        return False

    def write(self, key: str, content: bytes) -> str | None:
        """Return the version that the server gave the object, if it gave one."""
        reply = self._call(f"write {self._url(key)}", "put_object", Key=key, Body=content)
        version: str | None = reply.get("VersionId")
        self._gives_version_ids |= version is not None
        return version

    def detect_versioning(self) -> None:
        """Ask the bucket: suspended versioning shows in no reply, but deletions leave markers."""
        with suppress(Refused):  # asking takes a right that nothing else needs
            status = self._call("ask about versioning", "get_bucket_versioning").get("Status")
            if status in ("Enabled", "Suspended"):
                self.versioning = "enabled" if status == "Enabled" else "suspended"
            else:
                self.versioning = "off"

    def object_lock(self) -> tuple[bool, str | None]:
        """Return whether the bucket has Object Lock, and its default retention in words."""
        reply = self._call("ask about Object Lock", "get_object_lock_configuration", none_on=[404])
        lock = (reply or {}).get("ObjectLockConfiguration", {})
        rule = lock.get("Rule", {}).get("DefaultRetention", {})
        unit = "Years" if rule.get("Years") else "Days"
        if not rule.get(unit):
            return lock.get("ObjectLockEnabled") == "Enabled", None
        mode = printable(rule.get("Mode", "unknown")[:20].lower())
        return True, f"{units.counted(rule[unit], unit[:-1].lower())}, in {mode} mode"

    def delete_entry(self, entry: Entry) -> None:
        version: dict[str, Any] = {"VersionId": entry.version} if entry.version else {}
        action = f"delete {self._url(entry.key)}"
        self._call(action, "delete_object", none_on=[404], Key=entry.key, **version)

    def _refusal_to_delete(self, entry: Entry) -> KeyRefusal | None:
        try:
            self.delete_entry(entry)
        except Refused as refusal:
            if refusal.status >= 500 or refusal.code in _ABOUT_NO_KEY:
                raise
            return KeyRefusal(refusal.code or str(refusal.status), refusal.server_message)
        return None

    def _try_to_delete(self, batch: list[Entry]) -> dict[Entry, KeyRefusal]:
        """Return the refusal of each entry that stays. These come inside a reply of 200."""
        objects = [{"Key": e.key} | ({"VersionId": e.version} if e.version else {}) for e in batch]
        reply = self._call(
            f"delete {self._url(batch[0].key)} and others",
            "delete_objects",
            none_on=[400, 403, 404, 411, 413, *NOT_IMPLEMENTED],
            Delete={"Objects": objects, "Quiet": True},
        )
        if reply is None:  # this server cannot delete in batches, or refuses one for a single key
            refusals = list(self.in_parallel(self._refusal_to_delete, batch))
        else:
            errors = {
                (error.get("Key"), error.get("VersionId") or None): KeyRefusal(
                    error.get("Code") or "no reason", error.get("Message") or ""
                )
                for error in reply.get("Errors", ())
                if error.get("Code") not in ("NoSuchKey", "NoSuchVersion")
            }
            by_key = {key: refusal for (key, _), refusal in errors.items()}
            refusals = [
                errors.get((e.key, e.version), errors.get((e.key, None)))
                if e.version
                else by_key.get(e.key)
                for e in batch
            ]
            if errors and not any(refusals):  # nothing says which are meant
                refusals = [next(iter(errors.values()))] * len(batch)
        return {entry: found for entry, found in zip(batch, refusals, strict=True) if found}

    def _delete_batch(self, batch: list[Entry]) -> dict[Entry, KeyRefusal]:
        """Return the server's answer for each entry that it will not delete."""
        retries, attempts = self.session.retries, None
        refused: dict[Entry, KeyRefusal] = {}
        while errors := self._try_to_delete(batch):
            left = [entry for entry, error in errors.items() if trouble_in(0, error.code)]
            refused |= {e: error for e, error in errors.items() if not trouble_in(0, error.code)}
            if not left:
                break
            if not attempts or (retries.is_timed and len(left) < len(batch)):
                attempts = Attempts()  # a server that deletes some each time is only slow
            batch, code = left, errors[left[0]].code
            action, answer = f"delete {self._url(left[0].key)}", printable(code[:64])
            trouble = trouble_in(0, code)
            assert trouble
            with explained_s3(action):
                if retries.wait(attempts, trouble, answer):
                    continue
            if trouble == "throttled":
                raise Throttled(f"cannot {action}: {answer}")
            return refused | errors
        return refused

    def _deletion(self) -> Deletion:
        return Deletion(self._delete_batch, self._url(""))

    def _all_versions(self, prefix: str) -> Iterator[Entry]:
        """Yield the versions, or the objects on a store that gives version ids and keeps none."""
        if self.versioned:
            versions = self.entries(prefix, versions=True)
            try:
                first = list(itertools.islice(versions, 1))
            except Refused as refusal:
                lacks = refusal.status in NOT_IMPLEMENTED
                if not (lacks if self.versioning is None else self.versioning == "off"):
                    raise
                self._lists_versions = False
            else:
                yield from itertools.chain(first, versions)
                return
        yield from self.entries(prefix)

    def lists_versions(self, prefix: str) -> bool:
        """Return whether the bucket keeps versions and shows them, by listing a small prefix."""
        with suppress(Refused):
            return self.versioned and any(self._all_versions(prefix)) and self.versioned
        return False

    def delete_matching(self, prefix: str, chosen: Callable[[str], bool]) -> Iterator[Entry]:
        """Delete the chosen keys with all their versions, and yield each once it is deleted.

        Those that the server refuses are passed over, and raise Undeletable at the end.
        """
        earlier = self._deletion()
        while True:
            this = self._deletion()
            for entry in this.run(e for e in self._all_versions(prefix) if chosen(e.key)):
                if (entry.key, entry.version) in earlier.first_deleted:
                    this.note_refusal(
                        entry, KeyRefusal("the server lists it again after deleting it")
                    )
                    this.require_complete()
                yield entry
            # A listing of versions can lose its place when the version that marks it is deleted.
            if not (this.first_deleted and (this.cut_short or self.versioned)):
                return this.require_complete()
            earlier = this

    def delete_old_versions(
        self, prefix: str, chosen: Callable[[str], bool], ending: threading.Event | None = None
    ) -> Iterator[Entry]:
        """Delete the versions of the chosen keys that a newer one has replaced, until `ending`."""

        def old() -> Iterator[Entry]:
            current = None
            for entry in self._all_versions(prefix) if self.versioned else ():
                if not self.versioned or (ending and ending.is_set()):
                    return
                if entry.is_delete_marker or not chosen(entry.key):
                    continue
                if entry.key == current and entry.version and not entry.is_latest:
                    yield entry
                elif entry.is_latest:
                    current = entry.key

        deletion = self._deletion()
        yield from deletion.run(old())
        deletion.require_complete()

    def delete(self, key: str) -> None:
        if self.versioned:
            list(self.delete_matching(key, key.__eq__))
        elif answer := self._refusal_to_delete(Entry(key, 0, 0)):
            raise Undeletable(ObjectCount(1), self._url(key), str(answer))

    def withdraw(self, key: str, ended: bytes, *, hide: bool = True) -> None:
        """Delete a lease or a record. If it must stay, hide it, or else write `ended` over it."""
        with suppress(Undeletable, Refused):
            return self.delete(key)
        if not (hide and self.versioned) or self._refusal_to_delete(Entry(key, 0, 0)):
            self.write(key, ended)

    def write_if_absent(self, key: str, content: bytes) -> None:
        self._call(f"write {self._url(key)}", "put_object", Key=key, Body=content, IfNoneMatch="*")

    def begin_upload(self, key: str) -> str:
        action = f"begin an upload of {self._url(key)}"
        self._unaborted.add(key)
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
        self._unaborted.add(key)
        self._call(action, "abort_multipart_upload", none_on=[404], Key=key, UploadId=upload_id)
        self._unaborted.discard(key)

    def dated(self, upload: Upload) -> Upload:
        """Return the upload with the time of its earliest part, if the listing gave it none."""
        if upload.began_ns:
            return upload
        action = f"list the parts of {self._url(upload.key)}"
        unlisted = [403, 404, 405, 501]  # then it stays undated, and the rest is still cleaned
        which = {"Key": upload.key, "UploadId": upload.id}
        reply = self._call(action, "list_parts", none_on=unlisted, **which)
        times = [_nanoseconds(part.get("LastModified")) for part in (reply or {}).get("Parts", ())]
        return replace(upload, began_ns=min(times, default=0))

    def _uploads_under(self, prefix: str) -> list[Upload]:
        try:
            pages = list(self.pages("list_multipart_uploads", prefix))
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
        it is asked for the whole bucket, and then for each of `keys` and of those known here.
        """
        is_minio = "minio" in (self.session.software or "").lower()
        prefixes = itertools.chain(["", *self._unaborted], keys) if is_minio else [prefix]
        title = f"looking for unfinished uploads in {self._url(prefix)}"
        with (
            self.session.progress.counting(title, stoppable=False) as step,
            closing(self.in_parallel(self._uploads_under, prefixes)) as answers,
        ):
            for uploads in answers:
                step()
                yield from uploads
