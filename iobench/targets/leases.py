"""The names of leases, a stored format, and what a name tells of the process that holds it."""

import hashlib
import os
import re
import secrets
import select
from contextlib import suppress
from dataclasses import dataclass

from iobench.system.machine import read_or_empty

STALE_SECONDS = 60  # a lease that has not been renewed for this long holds nothing
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_NAME = re.compile(r"(read|change)-([0-9a-f]{12})-(\d{1,9})-[0-9a-f]{8}")


def kernel_digest(what: str) -> str:
    """Return a digest that is equal only under one running kernel, and for the same `what`."""
    boot = read_or_empty(_BOOT_ID) or secrets.token_hex()
    return hashlib.sha256(f"{boot} {what}".encode()).hexdigest()[:12]


def _pid_namespace() -> str:
    """Return a digest that is equal for processes that see the same process ids."""
    return kernel_digest(os.readlink("/proc/self/ns/pid"))


def new_name(*, change: bool) -> str:
    mode = "change" if change else "read"
    return f"{mode}-{_pid_namespace()}-{os.getpid()}-{secrets.token_hex(4)}"


@dataclass(frozen=True)
class Holder:
    changes: bool
    namespace: str
    pid: int

    @classmethod
    def named(cls, name: str) -> "Holder | None":
        """Return the holder of a lease, or None if this is not the name of one."""
        found = _NAME.fullmatch(name)
        return cls(found[1] == "change", found[2], int(found[3])) if found else None

    @property
    def is_visible(self) -> bool:
        """Whether its process id means the same here."""
        return self.namespace == _pid_namespace()

    def has_died(self) -> bool:
        """Return whether it is certain that the process has ended."""
        if not self.is_visible:
            return False
        try:
            os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        # An id outlives its process until the parent asks, which in a container may be never.
        with suppress(OSError, AttributeError), open(os.pidfd_open(self.pid), "rb", 0) as process:
            ended = select.poll()
            ended.register(process, select.POLLIN)
            return bool(ended.poll(0))
        return False
