"""Gives a deadline to calls on a filesystem, which the kernel would let wait for ever."""

import functools
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from iobench.errors import IobenchError

T = TypeVar("T")
P = ParamSpec("P")

LEAST_SECONDS = 3.0  # a busy drive may take this long, however short --timeout is
_RECENT_SECONDS = 10.0
_POLL_SECONDS = 0.1

_stalled_at = -math.inf


class Stalled(IobenchError):
    is_failure = True


def note_stall() -> None:
    """Hurry the calls that follow, on any path: they may wait for the same server."""
    global _stalled_at
    _stalled_at = time.monotonic()


def _thread(function: Callable[[], object]) -> threading.Thread:
    return threading.Thread(target=function, name="iobench-files", daemon=True)


class Watchdog:
    """Makes each call in a thread, and leaves it behind if it stops making progress.

    All later calls then fail at once. The one that was left ends at its next `tick`.
    `hurried` says whether the command is ending. A filesystem that answers nothing at all then gets
    only a few seconds.
    """

    def __init__(
        self, path: Path, name: str, timeout: float, hurried: Callable[[], bool] = lambda: False
    ) -> None:
        self._path, self._name, self._hurried = path, name, hurried
        self._timeout = max(timeout, LEAST_SECONDS)
        self._thread: threading.Thread | None = None
        self._interruption: BaseException | None = None
        self._silent_seconds = 0.0
        self.lock = threading.Lock()  # a call holds it to act in the place of its caller
        self.cause = ""  # why it has given up
        self.is_unreported = False  # no error has told the user of that
        self.advice = ""  # what would be left behind, and how to remove it

    def tick(self) -> None:
        """Note, from within a call, that the filesystem has answered."""
        self._silent_seconds = 0.0
        self._raise_if_stalled()
        if interruption := self._interruption:
            self._interruption = None
            raise interruption

    def call(self, function: Callable[[], T], *, may_be_slow: bool = False) -> T:
        """A call that `may_be_slow` is awaited for as long as the filesystem answers others."""
        if threading.current_thread() is self._thread:
            self._silent_seconds = 0.0
            return function()
        self._raise_if_stalled()
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

        self._thread = thread = _thread(run)
        self._silent_seconds, self._interruption = 0.0, None
        try:
            thread.start()
            self._await(outcome, may_be_slow, self._hurried)
        except BaseException as interruption:  # from a signal: the call must first undo its work
            self._interruption = interruption
            try:
                self._await(outcome, may_be_slow, lambda: True)
            finally:
                if not outcome.done():
                    self.cause = self.cause or f"a call on {self._name} has not returned"
                    self.is_unreported = True
            raise
        self._raise_if_stalled()
        return outcome.result()

    def close(self, function: Callable[[], object]) -> None:
        """Release something. After a stall, that waits for the call that may still be using it."""
        if threading.current_thread() is self._thread:
            function()
            return
        if not self.cause:
            with suppress(Stalled):
                self.call(function)
            self.is_unreported = bool(self.cause)
            return
        earlier = self._thread

        def run_later() -> None:
            if earlier and earlier.is_alive():
                earlier.join()
            with suppress(OSError, IobenchError):
                function()

        self._thread = _thread(run_later)
        self._thread.start()

    def recover(self) -> None:
        """Allow calls again, if the one that was left behind has ended."""
        if self._thread and not self._thread.is_alive():
            self.cause = ""

    def _raise_if_stalled(self) -> None:
        if self.cause:
            self.is_unreported &= threading.current_thread() is self._thread
            remedy = "Check its server and the kernel log (dmesg), or raise --timeout."
            raise Stalled(self.cause, f"{remedy}\n  {self.advice}" if self.advice else remedy)

    def _probe(self) -> None:
        """Ask for the free space, which network filesystems do not answer from a cache."""
        for path in (self._path, *self._path.parents):
            with suppress(OSError):
                os.statvfs(path)
                return

    def _await(self, outcome: Future[T], may_be_slow: bool, hurried: Callable[[], bool]) -> None:
        probe, probe_seconds = None, 0.0
        while True:
            start = time.monotonic()
            with suppress(futures.TimeoutError):
                outcome.exception(_POLL_SECONDS)
                return
            with self.lock:
                is_hurried = hurried() or start - _stalled_at < _RECENT_SECONDS
                # Time for which this process was stopped is not the filesystem's silence.
                waited = min(time.monotonic() - start, 2 * _POLL_SECONDS)
                self._silent_seconds += waited
                probe_seconds = probe_seconds + waited if probe and probe.is_alive() else 0.0
                if not probe_seconds and (is_hurried or may_be_slow):
                    (probe := _thread(self._probe)).start()
                probe_limit = LEAST_SECONDS if is_hurried else self._timeout
                silent = self._silent_seconds
                is_overdue = silent > (math.inf if may_be_slow else self._timeout)
                if is_overdue or min(silent, probe_seconds) > probe_limit:
                    self.cause = f"{self._name} has not answered for {silent:.0f} s"
                    note_stall()
                    return


class _Watched(Protocol):
    @property
    def watchdog(self) -> Watchdog: ...


W = TypeVar("W", bound=_Watched)


def watched(method: Callable[Concatenate[W, P], T]) -> Callable[Concatenate[W, P], T]:
    """Make a method's calls through its object's `watchdog`."""

    @functools.wraps(method)
    def call(self: W, /, *arguments: P.args, **options: P.kwargs) -> T:
        return self.watchdog.call(lambda: method(self, *arguments, **options))

    return call
