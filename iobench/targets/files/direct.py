"""Finds the alignment that O_DIRECT needs on a file. It is 0 where O_DIRECT does not work."""

import errno
import fcntl
import mmap
import os
import stat
import struct
from contextlib import suppress

from iobench.engine import _core
from iobench.errors import explained
from iobench.system.filesystems import Filesystem, filesystem_of
from iobench.units import SECTOR_BYTES

_BLKSSZGET = 0x1268
USUAL_ALIGNMENT = 4096  # assumed where a filesystem states none


def _unstated_alignment(fd: int) -> int:
    """Lustre needs whole pages, which are 64 KiB on some machines, unless it takes any offset."""
    if mmap.PAGESIZE <= USUAL_ALIGNMENT or filesystem_of(fd).kind != "lustre":
        return USUAL_ALIGNMENT
    with suppress(PermissionError):
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_DIRECT | os.O_NOATIME)
    with suppress(OSError), mmap.mmap(-1, mmap.PAGESIZE) as page:
        if os.preadv(fd, [page], SECTOR_BYTES):
            return USUAL_ALIGNMENT
    return mmap.PAGESIZE


def _alignment_of(fd: int, *, is_new: bool = False) -> int:
    """Return the file's alignment, and close the descriptor."""
    try:
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_DIRECT)
        alignment = _core.direct_alignment(fd)
        if alignment is None and stat.S_ISBLK(os.fstat(fd).st_mode):
            (alignment,) = struct.unpack("i", fcntl.ioctl(fd, _BLKSSZGET, bytes(4)))
        if alignment is None:
            return USUAL_ALIGNMENT if is_new else _unstated_alignment(fd)
        return alignment
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return 0
    finally:
        os.close(fd)


def direct_alignment(folder_fd: int, name: str | bytes, where: str) -> int:
    with explained(f"open {where}"):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        return _alignment_of(os.open(name, flags, dir_fd=folder_fd))


def new_file_alignment(folder_fd: int) -> int | None:
    """Probe a file with no name, which leaves no trace. Return None where none can be made."""
    try:
        fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=folder_fd)
        return _alignment_of(fd, is_new=True)
    except OSError:
        return None


def why_no_direct_io(alignment: int | None, where: str, filesystem: Filesystem) -> str | None:
    if alignment != 0:
        return None
    return f"{where} is on a filesystem ({filesystem.kind}) that does not do O_DIRECT"
