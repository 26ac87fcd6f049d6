"""Finds and kills what mpiexec has started here, which is not in its process group."""

import ctypes
import os
import signal
from collections import defaultdict
from contextlib import suppress

from iobench.system.machine import read_or_empty

_PR_SET_PDEATHSIG = 1
_PARENT, _STARTED = 1, 19  # among the fields of /proc/PID/stat that follow the name
_prctl = ctypes.CDLL(None).prctl

Process = tuple[int, str]  # the id and the start time, since ids are reused


def end_with_parent(how: signal.Signals) -> None:
    _prctl(_PR_SET_PDEATHSIG, int(how))


def _status(pid: int) -> list[str]:
    return read_or_empty(f"/proc/{pid}/stat").rpartition(")")[2].split()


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
