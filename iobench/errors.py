"""How iobench fails: with a cause and a remedy."""

from __future__ import annotations

import errno
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from iobench.results.model import Result


class IobenchError(Exception):
    """Something was refused, or a run failed. `result` holds whatever was measured before."""

    is_failure = False  # if true, it is a failure and not a refusal, even with nothing measured

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
        self.result: Result | None = None

    def __str__(self) -> str:
        return f"{self.cause}\n  {self.remedy}" if self.remedy else self.cause

    def __reduce__(self) -> tuple[object, ...]:
        """Copy without calling __init__, since subclasses take other arguments."""
        return type(self).__new__, (type(self), *self.args), self.__dict__


class NodeLost(IobenchError):
    is_failure = True


class Stopped(IobenchError):
    """The work was ended by a signal, or because another node has failed."""


def internal_error(error: Exception) -> IobenchError:
    """Wrap a bug in iobench, for a node whose traceback nobody would see."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return NodeLost(
        printable(f"{error!r} at {os.path.basename(place.filename)}:{place.lineno}"),
        "This is a fault in iobench: please report it.",
    )


_NO_SPACE = "Free some space, or store less data."
_NO_RIGHTS = "Check the permissions, or choose another place."
_REMEDIES = {
    errno.ENOSPC: _NO_SPACE,
    errno.EDQUOT: _NO_SPACE,
    errno.EACCES: _NO_RIGHTS,
    errno.EPERM: _NO_RIGHTS,
    errno.EROFS: "Choose a writable folder, or read what is there with `iobench get --existing`.",
    errno.ENOENT: "Check the path, and that nothing else is removing files there.",
    errno.EFBIG: "Write smaller objects, or raise the limit on file size (ulimit -f).",
    errno.EMFILE: "Lower --concurrency, or raise the limit on open files (ulimit -n).",
    errno.ENOMEM: "Lower --concurrency or --request-size.",
    errno.EINVAL: "The filesystem may not support O_DIRECT at this request size; try 4MiB.",
    errno.EIO: "The storage reported a fault: see the kernel log (dmesg).",
}


def remedy_for(error_number: int | None) -> str:
    return _REMEDIES.get(error_number or 0, "Check the target, and see the kernel log (dmesg).")


@contextmanager
def explained(action: str, remedy: str = "") -> Iterator[None]:
    """Turn an OSError into an IobenchError that begins "cannot {action}"."""
    try:
        yield
    except OSError as error:
        cause = f"cannot {action}: {error.strerror or error}"
        raise IobenchError(cause, remedy or remedy_for(error.errno)) from error


def printable(text: str | bytes | os.PathLike[str]) -> str:
    """Return untrusted text, escaping whatever could break a line, a terminal or JSON."""
    # Not os.fsencode, which in an ASCII locale refuses text that was read from a result.
    raw = (
        name
        if isinstance(name := os.fspath(text), bytes)
        else name.encode(errors="surrogateescape")
    )
    decoded = raw.decode(errors="backslashreplace")
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in decoded)
