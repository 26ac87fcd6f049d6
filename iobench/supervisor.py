"""Lets a command end although a filesystem that hangs keeps its process from exiting.

A process cannot exit while the kernel waits to close one of its files. So a child does the work,
and the process that the user started only waits for its exit status.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_SI_KERNEL = 0x80
_POLL_SECONDS = 0.1
_EXIT_SECONDS = 2.0

_to_parent: int | None = None


def supervise(paths: Iterable[str]) -> None:
    """Go on in a child, unless all these paths are local. Call it before any thread starts."""
    global _to_parent
    from iobench.cluster import processes  # --help does without these
    from iobench.system.filesystems import leads_off_machine

    if not any(map(leads_off_machine, paths)):
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the child's status is lost
    awaited, parent = _ENDING_SIGNALS | {signal.SIGCHLD}, os.getpid()
    from_child, to_parent = os.pipe()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        if child := os.fork():
            _exit_as(_await(child, from_child, awaited))
        _to_parent = to_parent
        processes.end_with_parent(signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, _: exit_at_once(-number))
    except BlockingIOError:
        pass  # no more processes are allowed, which the engine will explain
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _await(child: int, from_child: int, awaited: set[signal.Signals]) -> int:
    announced, deadline = 0, None
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if deadline and time.monotonic() > deadline:
            return announced
        if not deadline and select.select([from_child], [], [], 0)[0]:
            announced, deadline = int(os.read(from_child, 4)), time.monotonic() + _EXIT_SECONDS
        caught = signal.sigtimedwait(awaited, _POLL_SECONDS)
        # A terminal sends Ctrl-C to the child as well.
        is_keypress = caught and (caught.si_signo, caught.si_code) == (signal.SIGINT, _SI_KERNEL)
        if caught and caught.si_signo in _ENDING_SIGNALS and not is_keypress:
            os.kill(child, caught.si_signo)
    return os.waitstatus_to_exitcode(ended[1])


def _exit_as(status: int) -> NoReturn:
    """Exit with a status, or if it is negative, die of that signal."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def announce(status: int) -> None:
    """Tell the parent how this process is about to exit, and let go of the user's pipes."""
    if _to_parent is None:
        return
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, RuntimeError):  # a signal may have interrupted a write
            stream.flush()
    with suppress(OSError):
        os.write(_to_parent, b"%4d" % status)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)


def exit_at_once(status: int) -> NoReturn:
    announce(status)
    _exit_as(status)
