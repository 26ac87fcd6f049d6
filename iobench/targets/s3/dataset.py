"""A dataset under a prefix."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

from iobench import units
from iobench.engine.locations import Bucket, PendingUploads
from iobench.errors import IobenchError
from iobench.targets import manifest as manifests
from iobench.targets.base import Access, Dataset, DatasetInUse, Removed
from iobench.targets.manifest import MANIFEST_NAME, Manifest, NotADataset, SetRecord
from iobench.targets.s3.holds import Hold, is_hold
from iobench.targets.s3.link import Link
from iobench.targets.s3.store import Entry, Store

_FEW_KEYS = 10


def _total(entries: Iterable[Entry]) -> Removed:
    return sum((Removed(1, entry.size) for entry in entries), Removed())


class BucketDataset(Dataset):
    def __init__(self, link: Link, prefix: str, name: str, where: str) -> None:
        self._link, self._store = link, Store(link)
        self._prefix, self._name, self.where = (
            f"{prefix}{manifests.FOLDER_PREFIX}{name}/",
            name,
            where,
        )
        self._locations: dict[str, Bucket] = {}
        self._hold: Hold | None = None

    def _has_more_than_holds(self) -> bool:
        keys = (entry.key for entry in self._store.entries(self._prefix, page_size=_FEW_KEYS))
        return not all(is_hold(self._prefix, key) for key in keys)

    def read_manifest(self) -> Manifest | None:
        # Listed first: without the right to list everything, a missing key is a 403, not a 404.
        if not self._store.has_any(self._prefix):
            return None
        content = self._store.read(self._prefix + MANIFEST_NAME, manifests.MAX_MANIFEST_BYTES)
        if content is not None:
            return manifests.decode(content, self._name, self.where)
        if self._has_more_than_holds():
            raise NotADataset(self.where, f"it has no {MANIFEST_NAME}")
        # Its run is just before the manifest or just after it, or was killed there.
        return Manifest.new(self._name, temporary=manifests.is_temporary_name(self._name))

    def create(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._store.notice_versioning()
        with ExitStack() as undo:
            undo.callback(self.close)
            # Held first, or of two runs that come at once, one would replace the other's manifest.
            self._hold = Hold(self._store, self._prefix, self.where, change=True)
            self._hold.take()
            if self._has_more_than_holds():
                raise DatasetInUse(self.where)
            undo.callback(self._undo_creation)
            self._save_manifest()
            self._link.require_everywhere(self._prefix)
            undo.pop_all()

    def _undo_creation(self) -> None:
        with suppress(IobenchError):
            self._store.delete(self._prefix + MANIFEST_NAME)

    def open(self, access: Access) -> None:
        if access == "visit":
            self._link.note_bucket_exists()
            # Objects sent to a separate system would be beyond the manifest, and never removed.
            if not self.read_manifest():
                raise IobenchError(
                    f"this node does not see {self.where}, which the first node made",
                    "Give every node the same --endpoint and AWS profile.",
                )
            return
        with ExitStack() as undo:
            undo.callback(self.close)
            self._hold = Hold(self._store, self._prefix, self.where, change=access != "read")
            self._hold.require_free()  # or merely looking would turn others away
            if access != "inspect":
                self._store.notice_versioning()
                self._hold.take()
            if not (manifest := self.read_manifest()):
                raise DatasetInUse(self.where)  # removed while we were opening it
            self.manifest = manifest
            undo.pop_all()

    def _set_prefix(self, record: SetRecord) -> str:
        return f"{self._prefix}{record.folder}/"

    def _is_of(self, record: SetRecord) -> Callable[[str], bool]:
        prefix = self._set_prefix(record)
        return lambda key: key.startswith(prefix) and record.gives(key.removeprefix(prefix))

    def location(self, record: SetRecord) -> Bucket:
        location = self._link.location(self._set_prefix(record))
        return self._locations.setdefault(record.seed, location)

    def adopt_uploads(self, record: SetRecord, pending: PendingUploads) -> None:
        ours = self.location(record).pending_uploads
        ours.used_multipart |= pending.used_multipart
        ours.unanswered_writes |= pending.unanswered_writes
        ours.open_uploads += pending.open_uploads

    def count_objects(self, record: SetRecord) -> Removed:
        ours = self._is_of(record)
        return _total(e for e in self._store.entries(self._set_prefix(record)) if ours(e.key))

    def close(self) -> None:
        if self._hold:
            self._hold.release()

    def _folders_for(self, objects: int) -> int:
        return manifests.MAX_FOLDERS  # servers partition, and throttle, by prefix

    def _require_unused(self, record: SetRecord) -> None:
        if self._store.has_any(self._set_prefix(record)):
            raise IobenchError(
                f"{self.where}/{record.folder}/ holds objects that iobench did not write",
                "Move them away, or choose another --dataset name.",
            )

    def _prepare(self, record: SetRecord) -> None:
        """Prefixes need no making."""

    def _save_manifest(self) -> None:
        self._store.write(self._prefix + MANIFEST_NAME, self.manifest.encode())

    def _abort_uploads(self, record: SetRecord) -> None:
        prefix, location = self._set_prefix(record), self._locations.get(record.seed)
        # Of a set that another process wrote, only the size tells whether there may be any.
        if not (
            location.pending_uploads.used_multipart
            if location
            else record.size > units.SMALLEST_S3_PART_BYTES
        ):
            return
        while location and location.pending_uploads.open_uploads:
            name, upload_id = location.pending_uploads.open_uploads.pop()
            self._store.abort(prefix + name.decode(), upload_id)
        prefixes: Iterable[str] = [prefix]
        # MinIO takes a prefix for one whole key, and lists a bucket's uploads only from a cache.
        if "minio" in (self._link.software or "").lower():
            names = map(record.generated.name, range(0 if location else record.objects))
            prefixes = itertools.chain([""], (prefix + name.decode() for name in names))
        self._store.abort_matching(prefixes, self._is_of(record))

    def _settle(self, record: SetRecord, *, flushed: bool) -> None:
        self._abort_uploads(record)

    def _delete_objects(self, record: SetRecord, *, was_complete: bool) -> Removed:
        # The objects go first, since they are most of the bill if the rest is refused.
        removed = _total(self._store.delete_matching(self._set_prefix(record), self._is_of(record)))
        if not was_complete:
            self._abort_uploads(record)
        location = self._locations.get(record.seed)
        if location and location.pending_uploads.unanswered_writes:
            raise IobenchError(f"writes to {self.where} got no answer and may yet take effect")
        return removed

    def _delete_manifest(self) -> bool:
        self._store.delete(self._prefix + MANIFEST_NAME)
        others_remain = self._has_more_than_holds()
        if self._hold:
            self._hold.release_all()
        return others_remain
