"""Looks at other processes here, and kills those of mpiexec, which leave its process group."""

import ctypes
import os
import signal
from collections import defaultdict
from contextlib import suppress

from iobench.system.machine import read_or_empty

_PR_SET_PDEATHSIG = 1
# Among the fields of /proc/PID/stat that follow the name.
_PARENT, _GROUP, _TERMINAL, _STARTED = 1, 2, 4, 19
_prctl = ctypes.CDLL(None).prctl

Process = tuple[int, str]  # the id and the start time, since ids are reused


def end_with_parent(how: signal.Signals) -> None:
    _prctl(_PR_SET_PDEATHSIG, int(how))


def _status(pid: int) -> list[str]:
    return read_or_empty(f"/proc/{pid}/stat").rpartition(")")[2].split()


def terminal_group(pid: int) -> int | None:
    """Return the process group of a process that has a terminal."""
    status = _status(pid)
    return int(status[_GROUP]) if status and int(status[_TERMINAL]) else None


def environment(pid: int) -> dict[str, str]:
    """Return the variables that a process was started with."""
    entries = read_or_empty(f"/proc/{pid}/environ").split("\0")
    return dict(entry.partition("=")[::2] for entry in entries)


def descendants(ancestor: int) -> set[Process]:
    children = defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if status := _status(pid):
            children[int(status[_PARENT])].append((pid, status[_STARTED]))
    found = list(children[ancestor])
    for pid, _ in found:
        found += children[pid]
    return set(found)


def kill(processes: set[Process]) -> None:
    for pid, started in processes:
        if _status(pid)[_STARTED : _STARTED + 1] == [started]:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
