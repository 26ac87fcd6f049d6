"""A dataset under a prefix."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial

from iobench import units
from iobench.engine.locations import Bucket, PendingUploads
from iobench.errors import IobenchError
from iobench.targets import manifest as manifests
from iobench.targets.base import (
    Dataset,
    DatasetInUse,
    ObjectCount,
    OldVersions,
    OpenMode,
    Undeletable,
)
from iobench.targets.manifest import MANIFEST_NAME, Manifest, NotADataset, SetRecord
from iobench.targets.progress import Step
from iobench.targets.s3 import old_versions
from iobench.targets.s3.bucket_api import BucketApi, Entry
from iobench.targets.s3.errors import Refused
from iobench.targets.s3.leases import Lease, is_lease
from iobench.targets.s3.paging import IncompleteListing
from iobench.targets.s3.retries import trouble_in
from iobench.targets.s3.target_session import TargetSession

_FEW_KEYS = 10
_DELETIONS_BETWEEN_WRITES = 1000


def _count(entries: Iterable[Entry], step: Step) -> ObjectCount:
    count = ObjectCount()
    for entry in entries:
        count += ObjectCount(1, entry.size)
        step()
    return count


class BucketDataset(Dataset):
    def __init__(
        self,
        session: TargetSession,
        prefix: str,
        name: str,
        where: str,
        *,
        allows_undeletable: bool = False,
    ) -> None:
        self.allows_undeletable = allows_undeletable
        self._session, self._api = session, BucketApi(session)
        self._name, self.where = name, where
        self._prefix = f"{prefix}{manifests.FOLDER_PREFIX}{name}/"
        self._locations: dict[str, Bucket] = {}
        self._lease: Lease | None = None
        self._saved = b""  # the manifest as the bucket has it
        self._lacks_lease = self._is_unsaved = False  # a removal goes on when writes are refused

    def _has_more_than_leases(self) -> bool:
        keys = (entry.key for entry in self._api.entries(self._prefix, page_size=_FEW_KEYS))
        return not all(is_lease(self._prefix, key) for key in keys)

    def read_manifest(self) -> Manifest | None:
        # List first: without the right to list everything, a missing key is a 403, not a 404.
        if not self._api.has_any(self._prefix):
            return None
        content = self._api.read(self._prefix + MANIFEST_NAME, manifests.MAX_MANIFEST_BYTES)
        if content is not None:
            return manifests.decode(content, self._name, self.where)
        if self._has_more_than_leases():
            raise NotADataset(self.where, f"it has no {MANIFEST_NAME}")
        # Without the right to ask, only the reply to a read shows that the bucket keeps versions.
        if lease := next(iter(self._api.entries(self._prefix, page_size=1)), None):
            self._api.read(lease.key, manifests.MAX_MANIFEST_BYTES)
        # Its run is just before the manifest or just after it, or was killed there.
        return Manifest.new(self._name, temporary=manifests.is_temporary_name(self._name))

    def create(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._api.detect_versioning()
        with ExitStack() as undo:
            undo.callback(self.close)
            # The lease comes first, or two runs at once could replace each other's manifest.
            self._lease = Lease(self._api, self._prefix, self.where, change=True)
            self._lease.acquire()
            if self._has_more_than_leases():
                raise DatasetInUse(self.where)
            undo.callback(self._undo_creation)
            self._save_manifest()
            self._session.require_everywhere(self._prefix)
            undo.pop_all()

    def _undo_creation(self) -> None:
        with suppress(IobenchError):
            self._api.delete(self._prefix + MANIFEST_NAME)

    def open(self, mode: OpenMode) -> None:
        if mode == "join":
            self._session.note_bucket_exists()
            # Objects sent to a separate system would be beyond the manifest, and never removed.
            if not self.read_manifest():
                raise IobenchError(
                    f"this node does not see {self.where}, which the first node made",
                    "Give every node the same --endpoint and AWS profile.",
                )
            return
        with ExitStack() as undo:
            undo.callback(self.close)
            self._lease = Lease(self._api, self._prefix, self.where, change=mode != "read")
            self._lease.require_free()  # first, since even a brief lease turns others away
            if mode != "inspect":
                self._api.detect_versioning()
            if mode == "remove":
                # No run opens another's temporary dataset, so removing one needs no write at all.
                self._lacks_lease = not manifests.is_temporary_name(self._name)
                self._retry_lease()
            elif mode != "inspect":
                self._lease.acquire()
            if not (manifest := self.read_manifest()):
                raise DatasetInUse(self.where)  # removed while we were opening it
            self.manifest, self._saved = manifest, manifest.encode()
            undo.pop_all()

    def _retry_lease(self) -> None:
        if self._lease and self._lacks_lease:
            self._lease.require_free()
            try:
                self._lease.acquire()
            except Refused:
                if self._lease.is_held:  # it was the listing that was refused
                    raise
            self._lacks_lease = not self._lease.is_held

    def _catch_up(self) -> None:
        """Make the writes that were refused: what has been deleted may have made room for them."""
        if self._lacks_lease:
            self._retry_lease()
            now = self.read_manifest()
            if now and now.sets and now.encode() != self._saved:
                raise DatasetInUse(self.where)
        if self._is_unsaved and not self._lacks_lease:
            with suppress(Refused):
                self._save_manifest()

    def _save_removal(self) -> None:
        if not self.manifest.temporary:  # nobody will read a temporary one again
            self._is_unsaved = True
            self._catch_up()

    def _set_prefix(self, record: SetRecord) -> str:
        return f"{self._prefix}{record.folder}/"

    def _key_filter(self, record: SetRecord) -> Callable[[str], bool]:
        prefix = self._set_prefix(record)
        return lambda key: key.startswith(prefix) and record.owns(key.removeprefix(prefix))

    def location(self, record: SetRecord) -> Bucket:
        location = self._session.location(self._set_prefix(record))
        return self._locations.setdefault(record.seed, location)

    def adopt_uploads(self, record: SetRecord, pending: PendingUploads) -> None:
        ours = self.location(record).pending_uploads
        ours.used_multipart |= pending.used_multipart
        ours.unanswered_writes |= pending.unanswered_writes
        ours.open_uploads += pending.open_uploads

    def count_objects(self, record: SetRecord) -> ObjectCount:
        ours, entries = self._key_filter(record), self._api.entries(self._set_prefix(record))
        with self._session.progress.counting(f"listing {self.where}", record.known_objects) as step:
            return _count((entry for entry in entries if ours(entry.key)), step)

    def close(self) -> None:
        if self._lease:
            self._lease.release(hide=not manifests.is_temporary_name(self._name))

    def _folders_for(self, objects: int) -> int:
        return manifests.MAX_FOLDERS  # servers partition, and throttle, by prefix

    def _foreign_objects_in(self, record: SetRecord) -> IobenchError:
        return IobenchError(
            f"{self.where}/{record.folder}/ holds objects that iobench did not write",
            "Move them away, or choose another --dataset name.",
        )

    def _require_unused(self, record: SetRecord) -> None:
        if self._api.has_any(self._set_prefix(record)):
            raise self._foreign_objects_in(record)

    def _require_only(self, record: SetRecord) -> None:
        keys = (entry.key for entry in self._api.entries(self._set_prefix(record)))
        if not all(map(self._key_filter(record), keys)):
            raise self._foreign_objects_in(record)

    def _save_manifest(self) -> None:
        self._api.write(self._prefix + MANIFEST_NAME, content := self.manifest.encode())
        self._saved, self._is_unsaved = content, False

    def remove_old_versions(self, record: SetRecord) -> None:
        deleted = self._api.delete_old_versions(self._set_prefix(record), self._key_filter(record))
        title, progress = f"removing old versions in {self.where}", self._session.progress
        try:
            with progress.counting(title, stoppable=False) as step:
                _count(deleted, step)
        except (Undeletable, Refused, IncompleteListing) as refusal:  # the dataset itself is whole
            progress.note(f"old versions stay in {self.where}: {refusal.cause}")

    def removing_old_versions(
        self, record: SetRecord, tally: OldVersions
    ) -> AbstractContextManager[None]:
        is_suspended = self._api.versioning == "suspended"  # a write then replaces its version
        if is_suspended or not self._api.lists_versions(self._prefix + MANIFEST_NAME):
            return nullcontext()
        ours = self._set_prefix(record), self._key_filter(record)
        return old_versions.removing(partial(self._api.delete_old_versions, *ours), tally)

    def _abort_uploads(self, record: SetRecord) -> None:
        prefix, location = self._set_prefix(record), self._locations.get(record.seed)
        if location:
            pending = location.pending_uploads
            if not pending.used_multipart:
                return
            while pending.open_uploads:
                name, upload_id = pending.open_uploads.pop()
                self._api.abort(prefix + name.decode(), upload_id)
        elif record.generated.largest_bytes <= units.SMALLEST_S3_PART_BYTES:
            return  # another process wrote the set, so only the size tells whether it had parts
        names = map(record.generated.name, range(0 if location else record.objects))
        ours = self._key_filter(record)
        for upload in self._api.uploads(prefix, (prefix + name.decode() for name in names)):
            if ours(upload.key):
                self._api.abort(upload.key, upload.id)

    def _finish_writing(self, record: SetRecord, *, flushed: bool) -> None:
        self._abort_uploads(record)

    def _require_listed_versions(self, record: SetRecord) -> None:
        # The listing comes first, as it may find that the store keeps no versions after all.
        if not self._api.lists_versions(self._prefix + MANIFEST_NAME) and self._api.versioned:
            where = f"{self.where}/{record.folder}/"
            raise Undeletable(self.count_objects(record), where, "versions cannot be listed")

    def _delete_objects(self, record: SetRecord, *, was_complete: bool) -> ObjectCount:
        is_untouched = True

        def deleted() -> Iterator[Entry]:
            nonlocal is_untouched
            if self.allows_undeletable:
                self._require_listed_versions(record)
            entries = self._api.delete_matching(self._set_prefix(record), self._key_filter(record))
            for count, entry in enumerate(entries):
                is_untouched = False
                if not count % _DELETIONS_BETWEEN_WRITES:
                    self._catch_up()
                yield entry

        # The objects go first, since they are most of the bill if the rest is refused.
        title, progress = f"removing {self.where}", self._session.progress
        total = record.objects if was_complete else None
        try:
            with progress.counting(title, total, stoppable=False) as step:
                removed = _count(deleted(), step)
        except Undeletable as refusal:
            if not was_complete:
                with suppress(Refused):
                    self._abort_uploads(record)
            elif is_untouched and not trouble_in(0, refusal.code):
                record.complete = True  # it is as fit to read as before
                self._save_removal()
            raise
        if not was_complete:
            self._abort_uploads(record)
        location = self._locations.get(record.seed)
        if location and location.pending_uploads.unanswered_writes:
            raise IobenchError(f"writes to {self.where} got no answer and may yet take effect")
        self._require_gone(record)
        return removed

    def _require_gone(self, record: SetRecord) -> None:
        """Keep the manifest for as long as the server lists any of the set, whatever it said."""
        ours, entries = self._key_filter(record), self._api.entries(self._set_prefix(record))
        left = (entry for entry in entries if ours(entry.key))
        if first := next(left, None):
            count = ObjectCount.of(entry.size for entry in itertools.chain([first], left))
            example = f"{self.where}/{first.key.removeprefix(self._prefix)}"
            raise Undeletable(count, example, "the server still lists it after the removal")

    def _delete_manifest(self) -> bool:
        try:
            self._api.delete(self._prefix + MANIFEST_NAME)
        except Undeletable:
            # Keys that may not delete are refused even where there is no manifest.
            if self._api.versioned or self._has_more_than_leases():
                raise
        others_remain = self._has_more_than_leases()
        if self._lease:
            self._lease.release_all()
        return others_remain
