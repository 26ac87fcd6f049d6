"""Why the kernel refused io_uring, or a part of it."""

import errno
import os
import resource
from pathlib import Path

from iobench import units
from iobench.system.machine import raise_limit, read_or_empty, search_file

_RING_FLAGS = {7: "SUBMIT_ALL", 8: "COOP_TASKRUN", 12: "SINGLE_ISSUER", 13: "DEFER_TASKRUN"}
_ALLOW = (
    "Allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile, as "
    "deploy/kubernetes/seccomp/iobench.json in iobench's source does."
)


def ring_flag_names(flags: int) -> list[str]:
    return [name for bit, name in _RING_FLAGS.items() if flags >> bit & 1]


def refusal(error_number: int, root: Path = Path("/")) -> tuple[str, str]:
    """Return why io_uring was refused with this error, and the remedy."""
    disabled = read_or_empty(root / "proc/sys/kernel/io_uring_disabled")
    if error_number == errno.EPERM and disabled in ("1", "2"):
        return (
            f"the sysctl kernel.io_uring_disabled is {disabled}",
            "As root: `sysctl kernel.io_uring_disabled=0`.",
        )
    if error_number == errno.EPERM:
        return "a seccomp filter or security policy denies it, as most containers' do", _ALLOW
    # Podman's filter answers as a kernel without the call would. Only one with it has the sysctl.
    if error_number == errno.ENOSYS and search_file(root / "proc/self/status", r"^Seccomp:\s*(2)"):
        doubt = "" if disabled else ", or this kernel does not have it"
        return f"a seccomp filter hides it, as Podman's default does{doubt}", _ALLOW
    if error_number == errno.ENOMEM:
        return (
            os.strerror(error_number),
            "Raise the limit on locked memory (ulimit -l), which rings count against.",
        )
    cause = {
        errno.ENOSYS: "this kernel or sandbox does not have it",
        errno.EOPNOTSUPP: "this kernel's io_uring lacks features of Linux 5.12",
    }.get(error_number, os.strerror(error_number))
    return cause, "Use Linux 5.12 or later, built with io_uring, outside sandboxes such as gVisor."


def refusal_cause(error_number: int) -> str:
    return refusal(error_number)[0]


def pin_refusal_cause(error_number: int) -> str:
    limit = raise_limit(resource.RLIMIT_MEMLOCK)
    if error_number == errno.ENOMEM and limit != float("inf"):
        return f"this user may lock only {units.size(limit)} in all"
    return os.strerror(error_number)
