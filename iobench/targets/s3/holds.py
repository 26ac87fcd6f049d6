"""S3 has no locks. A run shows that it is alive by an empty object that it keeps rewriting."""

import hashlib
import os
import re
import secrets
import threading
from contextlib import suppress
from functools import partial

from iobench.errors import IobenchError
from iobench.system.machine import read_or_empty
from iobench.targets.base import DatasetInUse
from iobench.targets.s3.errors import Refused
from iobench.targets.s3.store import Entry, Store

HEARTBEAT_SECONDS = 10
STALE_SECONDS = 60
_FOLDER = "holds/"
_NAME = re.compile(r"(read|change)-([0-9a-f]{12})-(\d{1,9})-[0-9a-f]{8}")


def _process_space() -> str:
    """Equal for processes that see the same process ids."""
    boot = read_or_empty("/proc/sys/kernel/random/boot_id") or secrets.token_hex()
    namespace = os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(f"{boot} {namespace}".encode()).hexdigest()[:12]


def _has_died(space: str, pid: int) -> bool:
    if space != _process_space():
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def is_hold(dataset_prefix: str, key: str) -> bool:
    return bool(_NAME.fullmatch(key.removeprefix(dataset_prefix + _FOLDER)))


class Hold:
    def __init__(self, store: Store, dataset_prefix: str, where: str, *, change: bool) -> None:
        self._store, self._where, self._change = store, where, change
        self._dataset_prefix, self._prefix = dataset_prefix, dataset_prefix + _FOLDER
        mode = "change" if change else "read"
        self._key = f"{self._prefix}{mode}-{_process_space()}-{os.getpid()}-{secrets.token_hex(4)}"
        self._ending = threading.Event()
        self._heart: threading.Thread | None = None

    def _conflicts(self, entry: Entry) -> bool:
        if entry.key == self._key or not (
            name := _NAME.fullmatch(entry.key.removeprefix(self._prefix))
        ):
            return False
        alive = entry.age_seconds < STALE_SECONDS and not _has_died(name[2], int(name[3]))
        return alive and (self._change or name[1] == "change")

    def require_free(self) -> None:
        if any(map(self._conflicts, self._store.entries(self._prefix))):
            raise DatasetInUse(self._where)

    def take(self) -> None:
        """Writes before it looks, so that of two who come at once at least one sees the other."""
        try:
            self._store.write(self._key, b"")
        except Refused as refusal:
            if self._change or refusal.status != 403:  # reading needs no right to write
                raise
        else:
            self._heart = threading.Thread(target=self._beat, name="iobench-hold", daemon=True)
            self._heart.start()
        entries = list(self._store.entries(self._prefix))
        # All that keeps other data safe, and ours removable, rests on listing what was written.
        if self._heart and not any(entry.key == self._key for entry in entries):
            raise IobenchError(
                f"the server does not list what iobench has just written to {self._where}",
                "Check that --endpoint is an S3 server, and that the prefix is one that it takes.",
            )
        if any(map(self._conflicts, entries)):
            raise DatasetInUse(self._where)

    def _beat(self) -> None:
        while not self._ending.wait(HEARTBEAT_SECONDS):
            with suppress(IobenchError):
                self._store.write(self._key, b"")

    def _stop(self) -> bool:
        heart, self._heart = self._heart, None
        self._ending.set()
        if heart:
            heart.join()
        return heart is not None

    def release(self) -> None:
        if self._stop() and self._store.reachable:
            with suppress(IobenchError):  # it goes stale by itself
                self._store.delete(self._key)

    def release_all(self) -> None:
        self._stop()
        list(self._store.delete_matching(self._prefix, partial(is_hold, self._dataset_prefix)))
