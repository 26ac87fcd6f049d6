"""The stores that one process has read from through a Reader, and what is kept for each."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

from iobench.engine import _core
from iobench.loading.failures import failed_read
from iobench.loading.pool import LoaderPool
from iobench.spec.model import Spec
from iobench.targets.s3.backend import split_url
from iobench.targets.s3.remedies import region_to_try
from iobench.targets.s3.settings import AwsSettings

if TYPE_CHECKING:
    from iobench.targets.s3.session import BucketSession

_MOST_BUCKETS = 16


class Stores:
    """Keeps a pool of Loaders for each store and device, and a session with each bucket."""

    def __init__(self, spec: Spec) -> None:
        self.pid, self._spec = os.getpid(), spec
        self._lock = threading.RLock()  # for changes; a signal handler may read too
        self._pools: dict[tuple[str | None, int | None], LoaderPool] = {}
        self._sessions: dict[str, BucketSession] = {}
        self._regions: dict[str, str] = {}  # those that servers have named
        self._settings: AwsSettings | None = None
        self._closed = False

    def read(
        self, bucket: str | None, gpu: int | None, batch: _core.Batch, counts: list[int]
    ) -> None:
        if bucket is not None and self._settings and self._settings.have_changed():
            self._regions.clear()
            self._forget(*self._sessions)
        pool = self._pools.get((bucket, gpu)) or self._open(bucket, gpu)
        fault = pool.read(batch, counts)
        if fault and bucket is not None and pool.plan.bucket:
            if region := region_to_try(fault.status, fault.detail, pool.plan.bucket.route.region):
                self._regions[bucket] = region
                self._forget(bucket)
                pool = self._open(bucket, gpu)
                fault = pool.read(batch, counts)
            if fault and fault.cause not in ("fit", "changed") and fault.status != 404:
                self._forget(bucket)  # the caller may now mend the keys, the CA file or DNS
        if fault:
            raise failed_read(fault, batch.item(fault.object), pool.plan)

    def _open(self, bucket: str | None, gpu: int | None) -> LoaderPool:
        with self._lock:
            if not (pool := self._pools.get((bucket, gpu))):
                location = None if bucket is None else self._session(bucket).location("")
                pool = self._pools[bucket, gpu] = LoaderPool(self._spec, location, gpu)
            if self._closed:
                self.close()
            return pool

    def _session(self, bucket: str) -> BucketSession:
        from iobench.targets.s3.session import BucketSession  # boto3 is slow to import

        if bucket not in self._sessions:
            split_url(f"s3://{bucket}")  # refuses a name that no bucket can have
            if not self._sessions:
                self._settings = AwsSettings()
            if len(self._sessions) == _MOST_BUCKETS:
                self._forget(next(iter(self._sessions)))
            self._sessions[bucket] = BucketSession(
                self._spec.connection, bucket, self._regions.get(bucket)
            )
        return self._sessions[bucket]

    def _forget(self, *buckets: str | None) -> None:
        with self._lock:
            for key in [key for key in self._pools if key[0] in buckets]:
                self._pools.pop(key).close()
            for bucket in [bucket for bucket in self._sessions if bucket in buckets]:
                self._sessions.pop(bucket).close()

    def close(self) -> None:
        if self.pid == os.getpid():  # a child may have inherited the lock in its locked state
            self._closed = True
            self._forget(None, *self._sessions)
