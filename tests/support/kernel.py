"""Mounts and restrictions for tests. They hold only in the test process and its children."""

import contextlib
import ctypes
import errno
import os
import resource
import signal
import struct
import subprocess
from pathlib import Path

from support import needs

libc = ctypes.CDLL(None, use_errno=True)
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REC, MS_PRIVATE, MNT_DETACH = 1, 0x4000, 0x40000, 2
PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 22, 24, 38
SYS_IO_URING_SETUP = 425

has_own_mounts = False


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _unshare_mounts():
    uid, gid = os.getuid(), os.getgid()
    with contextlib.suppress(OSError):
        _check(libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)))
        if uid:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
            Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
        _check(libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None))
        return True
    return False


def enter_mount_namespace():
    """Must come before the process has a second thread."""
    global has_own_mounts
    # A child tries first. Ubuntu lets a user into a namespace, then refuses all that it is for.
    if not (child := os.fork()):
        os._exit(0 if _unshare_mounts() else 1)
    has_own_mounts = os.waitpid(child, 0)[1] == 0 and _unshare_mounts()


def restore_signals():
    """A shell's background job ignores SIGINT, and so would every program that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def require_engine(name):
    from iobench.engine import _core  # not before the namespace is entered: it may start threads

    needs.require(name != "io_uring" or not _core.uring_error(), needs.IO_URING)


@contextlib.contextmanager
def mounted(folder, kind, options="", source="test", flags=0):
    needs.require(has_own_mounts, needs.NAMESPACES)
    folder.mkdir()
    _check(libc.mount(source.encode(), bytes(folder), kind.encode(), flags, options.encode()))
    try:
        yield folder
    finally:
        libc.umount2(bytes(folder), MNT_DETACH)


@contextlib.contextmanager
def loop_device(image):
    needs.require(os.access("/dev/loop-control", os.W_OK), needs.ROOT_USER)
    needs.require_programs("losetup", package="mount")
    device = subprocess.check_output(["losetup", "--find", "--show", image], text=True).strip()
    try:
        yield device
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)


def ordinary_user(memlock_bytes=8 << 20, open_files=None):
    """For preexec_fn: the program gets none of root's powers, and an ordinary user's limits."""

    def restrict():
        for capability in range(64):
            libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)
        hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        limit = memlock_bytes if hard == resource.RLIM_INFINITY else min(memlock_bytes, hard)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
        if open_files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))

    return restrict


def without_io_uring(error_number=errno.EPERM):
    """For preexec_fn: a seccomp filter like Docker's."""
    instructions = [
        (0x20, 0, 0, 0),  # load the number of the system call
        (0x15, 0, 1, SYS_IO_URING_SETUP),
        (0x06, 0, 0, 0x50000 | error_number),
        (0x06, 0, 0, 0x7FFF0000),  # allow
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))

    def restrict():
        program = struct.pack("HP", len(instructions), ctypes.addressof(code))
        _check(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        _check(libc.prctl(PR_SET_SECCOMP, 2, program, 0, 0))

    return restrict


def process_io():
    lines = Path("/proc/self/io").read_text().splitlines()
    return {name: int(count) for name, count in (line.split(": ") for line in lines)}
