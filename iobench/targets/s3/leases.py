"""S3 has no locks, so a run takes a lease: an empty object that it keeps rewriting."""

import threading
from contextlib import suppress
from functools import partial

from iobench.errors import IobenchError
from iobench.targets.base import DatasetInUse
from iobench.targets.leases import STALE_SECONDS, Holder, new_name
from iobench.targets.s3.bucket_api import BucketApi, Entry
from iobench.targets.s3.errors import Refused
from iobench.targets.s3.retries import cancelled_by

HEARTBEAT_SECONDS = 10
ENDED = b"ended"  # a lease that is not empty holds nothing: a stored format
_FOLDER = "holds/"  # a stored format


def is_lease(dataset_prefix: str, key: str) -> bool:
    return bool(Holder.named(key.removeprefix(dataset_prefix + _FOLDER)))


def new_key(dataset_prefix: str, *, change: bool = True) -> str:
    return f"{dataset_prefix}{_FOLDER}{new_name(change=change)}"


class Lease:
    def __init__(self, api: BucketApi, dataset_prefix: str, where: str, *, change: bool) -> None:
        self._api, self._where, self._change = api, where, change
        self._dataset_prefix, self._prefix = dataset_prefix, dataset_prefix + _FOLDER
        self._key = new_key(dataset_prefix, change=change)
        self._ending = threading.Event()
        self._heartbeat: threading.Thread | None = None
        self._may_exist = False

    @property
    def is_held(self) -> bool:
        return self._heartbeat is not None

    def _conflicts(self, entry: Entry) -> bool:
        holder = Holder.named(entry.key.removeprefix(self._prefix))
        if entry.key == self._key or not holder or entry.size == len(ENDED):
            return False
        alive = entry.age_seconds < STALE_SECONDS and not holder.has_died()
        return alive and (self._change or holder.changes)

    @property
    def key(self) -> str:
        return self._key

    def require_free(self) -> None:
        if any(map(self._conflicts, self._api.entries(self._prefix))):
            raise DatasetInUse(self._where)

    def acquire(self) -> None:
        """Write first and then list, so that at least one of two racing runs sees the other."""
        self._may_exist = True  # even a write that fails may have taken effect
        try:
            self._api.write(self._key, b"")
        except Refused as refusal:
            self._may_exist = refusal.may_have_taken_effect
            # Reading needs neither the right to write nor room for it.
            if self._change or not (refusal.status == 403 or refusal.is_over_quota):
                raise
        else:
            self._heartbeat = threading.Thread(
                target=self._renew, name="iobench-lease", daemon=True
            )
            self._heartbeat.start()
        entries = list(self._api.entries(self._prefix))
        # All that keeps other data safe, and ours removable, rests on listing what was written.
        if self._heartbeat and not any(entry.key == self._key for entry in entries):
            raise IobenchError(
                f"the server does not list what iobench has just written to {self._where}",
                "Check that --endpoint is an S3 server, and that the prefix is one that it takes.",
            )
        if any(map(self._conflicts, entries)):
            raise DatasetInUse(self._where)

    def _renew(self) -> None:
        while not self._ending.wait(HEARTBEAT_SECONDS):
            with suppress(IobenchError), cancelled_by(self._ending):
                self._api.write(self._key, b"")

    def _stop(self) -> bool:
        """End the renewals, and return whether there may be a lease to delete."""
        heartbeat, self._heartbeat = self._heartbeat, None
        self._ending.set()
        if heartbeat:
            heartbeat.join()
        may_exist, self._may_exist = self._may_exist, False
        return may_exist

    def release(self, *, hide: bool = True) -> None:
        """End the lease. One that cannot be deleted stays in view for `clean`, unless `hide`."""
        if self._stop() and self._api.reachable:
            with suppress(IobenchError):  # it goes stale by itself
                self._api.withdraw(self._key, ENDED, hide=hide)

    def release_all(self) -> None:
        self._stop()
        list(self._api.delete_matching(self._prefix, partial(is_lease, self._dataset_prefix)))
