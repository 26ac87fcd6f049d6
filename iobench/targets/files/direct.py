"""Whether O_DIRECT works on a file, and in what multiples."""

import errno
import fcntl
import os
import stat
import struct

from iobench.engine import _core
from iobench.errors import IobenchError, explained
from iobench.system.filesystems import filesystem_of

_BLKSSZGET = 0x1268
_SAFE_ALIGNMENT = 4096


def direct_alignment(folder_fd: int, name: str | bytes, where: str) -> int:
    with explained(f"open {where}"):
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder_fd)
    try:
        alignment = _core.direct_alignment(fd) if _accepts_direct(fd) else 0
        if alignment == 0:
            raise IobenchError(
                f"{where} is on a filesystem ({filesystem_of(fd).kind}) that does not do O_DIRECT, "
                "so iobench would measure the page cache",
                "Choose a filesystem with direct I/O, such as ext4 or XFS with default options.",
            )
        if alignment is None and stat.S_ISBLK(os.fstat(fd).st_mode):
            (alignment,) = struct.unpack("i", fcntl.ioctl(fd, _BLKSSZGET, bytes(4)))
        return alignment or _SAFE_ALIGNMENT
    finally:
        os.close(fd)


def _accepts_direct(fd: int) -> bool:
    try:
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_DIRECT)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return False
    return True
