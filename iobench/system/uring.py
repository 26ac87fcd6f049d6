"""Why the kernel refused io_uring, or a part of it."""

import errno
import os
import resource

from iobench import units
from iobench.system.machine import raise_limit, read_or_empty

_RING_FLAGS = {7: "SUBMIT_ALL", 8: "COOP_TASKRUN", 12: "SINGLE_ISSUER", 13: "DEFER_TASKRUN"}


def ring_flag_names(flags: int) -> list[str]:
    return [name for bit, name in _RING_FLAGS.items() if flags >> bit & 1]


def refusal_cause(error_number: int) -> str:
    disabled = read_or_empty("/proc/sys/kernel/io_uring_disabled")
    if error_number == errno.EPERM and disabled in ("1", "2"):
        return f"the sysctl kernel.io_uring_disabled is {disabled}"
    return {
        errno.EPERM: "a seccomp filter or security policy denies it, as Docker's default does",
        errno.ENOSYS: "this kernel or sandbox does not have it",
        errno.EOPNOTSUPP: "this kernel's io_uring lacks features of Linux 5.12",
    }.get(error_number, os.strerror(error_number))


def pin_refusal_cause(error_number: int) -> str:
    limit = raise_limit(resource.RLIMIT_MEMLOCK)
    if error_number == errno.ENOMEM and limit != float("inf"):
        return f"this user may lock only {units.size(limit)} in all"
    return os.strerror(error_number)
