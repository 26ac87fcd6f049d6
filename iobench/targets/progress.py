"""How a target reports slow work, such as a long listing, and learns that it should stop."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from iobench.errors import Stopped
from iobench.listener import Counted, CountEnded, Listener

QUIET_SECONDS = 2.0  # work that ends sooner is not reported
_POLL_SECONDS = 0.1


class Step(Protocol):
    def __call__(self, count: int = 1) -> None: ...


class Progress:
    """Reaches the Listener only from the thread that made it, since a Listener has no locks."""

    def __init__(self, listener: Listener | None = None) -> None:
        self.listener, self._thread = listener or Listener(), threading.get_ident()
        self._stop_requested = self._interrupted = False

    def poll(self) -> None:
        """Find out whether the command is stopping, so that other threads know it too."""
        if threading.get_ident() == self._thread:
            self._stop_requested = self.listener.stop_requested
            # Without a signal handler, Ctrl-C shows only as the exception that we tidy up after.
            self._interrupted = isinstance(sys.exc_info()[1], KeyboardInterrupt)

    @property
    def stopping(self) -> bool:
        self.poll()
        return self._stop_requested or self._interrupted

    def note(self, text: str) -> None:
        if threading.get_ident() == self._thread:
            self.listener.noted(text)

    @contextmanager
    def counting(
        self, title: str, total: int | None = None, *, stoppable: bool = True
    ) -> Iterator[Step]:
        """Yield a function to call for each object. It raises Stopped, if the work is `stoppable`.

        A removal is not, because it is how a stopped command tidies up.
        """
        start = next_poll = time.monotonic()
        objects, reported = 0, False

        def step(count: int = 1) -> None:
            nonlocal objects, next_poll, reported
            objects += count
            if (now := time.monotonic()) < next_poll:
                return
            next_poll = now + _POLL_SECONDS
            if stoppable and self.listener.stop_requested:
                raise Stopped(f"stopped while {title}")
            if now - start >= QUIET_SECONDS:
                reported = True
                self.listener.handle(Counted(title, objects, total, now - start))

        try:
            yield step
        finally:
            if reported:
                self.listener.handle(CountEnded())
