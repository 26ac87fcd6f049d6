"""What the kernel allows this process: io_uring, locked memory and huge pages."""

from pathlib import Path

from iobench.results.hardware import IoUring, Memlock
from iobench.system import uring
from iobench.system.machine import read_or_empty, search_file

_CAP_IPC_LOCK = 14
_INITIAL_UID_MAP = ["0", "0", "4294967295"]


def io_uring(root: Path, error_number: int) -> IoUring:
    if not error_number:
        return IoUring(works=True, refusal=None, remedy=None)
    cause, remedy = uring.refusal(error_number, root)
    return IoUring(works=False, refusal=cause, remedy=remedy)


def _may_lock_any_amount(root: Path) -> bool | None:
    if not (effective := search_file(root / "proc/self/status", r"^CapEff:\s*([0-9a-f]+)")):
        return None
    # The root of a rootless container has the capability, but it does not count there.
    users = read_or_empty(root / "proc/self/uid_map").split()
    return bool(int(effective, 16) >> _CAP_IPC_LOCK & 1) and users in ([], _INITIAL_UID_MAP)


def memlock(root: Path) -> Memlock | None:
    hard = search_file(root / "proc/self/limits", r"^Max locked memory +\w+ +(\d+|unlimited)")
    if not hard:
        return None
    limit_bytes = int(hard) if hard.isdigit() else None
    return Memlock(limit_bytes=limit_bytes, exempt=_may_lock_any_amount(root))


def transparent_huge_pages(root: Path) -> str | None:
    return search_file(root / "sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)\]")
