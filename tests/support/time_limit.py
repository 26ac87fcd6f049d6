"""A pytest plugin that fails a test whose set-up, body or teardown outlasts `time_limit`.

Raising in the test is not enough, which is all that pytest-timeout's signal does: `with Popen(...)`
would go on waiting for its child, and a thread that is stuck in C never sees the exception.
"""

import contextlib
import faulthandler
import os
import signal
import time
from pathlib import Path

import pytest

GRACE_SECONDS = 30
STDERR = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addini("time_limit", "seconds for each phase of a test, or 0 for no limit", default="0")


def pytest_configure(config):
    config.stash[STDERR] = os.dup(2)  # what is captured would be lost with the process
    config.add_cleanup(lambda: os.close(config.stash[STDERR]))


def _ticks_since_boot():
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))


def _kill_descendants(started_since):
    """Older ones belong to fixtures, which end them."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = stat.read_bytes().rpartition(b")")[2].split()
            parent, started = int(fields[1]), int(fields[19])
            if started >= started_since:
                children.setdefault(parent, []).append(int(stat.parent.name))
    doomed = children.pop(os.getpid(), [])
    while doomed:
        process = doomed.pop()
        doomed += children.pop(process, [])
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


@pytest.hookimpl(wrapper=True)
def _limited(item):
    seconds, start = float(item.config.getini("time_limit")), _ticks_since_boot()
    if not seconds:
        return (yield)

    def expire(*_):
        __tracebackhide__ = True
        _kill_descendants(start)
        pytest.fail(f"still running after the time limit of {seconds:g} s")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    # If that does not end the test, this prints every thread's stack and ends the process.
    faulthandler.dump_traceback_later(
        seconds + GRACE_SECONDS, exit=True, file=item.config.stash[STDERR]
    )
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = _limited
