"""Live progress: a bar on a terminal, and plain lines elsewhere."""

import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from iobench import units
from iobench.listener import Activity, Advanced

_RATE_WINDOW_SECONDS = 2.0
_FIRST_LINE_SECONDS = 1.0
_LARGE_REQUEST_BYTES = 4 * units.MIB  # the engine reports a larger one piece by piece
LONGEST_SILENCE_SECONDS = 10.0


class Meter(ABC):
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._start = time.monotonic()
        self._samples = deque([(0.0, 0, 0)])

    def _share_done(self, progress: Advanced, elapsed: float) -> float:
        activity = self._activity
        if activity.seconds:
            return elapsed / activity.seconds
        if not activity.requests:
            return 0
        if activity.size_bytes and activity.size_bytes > activity.requests * _LARGE_REQUEST_BYTES:
            return progress.size_bytes / activity.size_bytes + progress.errors / activity.requests
        return (progress.requests + progress.errors) / activity.requests

    def update(self, progress: Advanced) -> None:
        size_bytes, requests = progress.size_bytes, progress.requests
        elapsed = time.monotonic() - self._start
        while len(self._samples) > 1 and elapsed - self._samples[1][0] > _RATE_WINDOW_SECONDS:
            self._samples.popleft()
        then, bytes_then, requests_then = self._samples[0]
        self._samples.append((elapsed, size_bytes, requests))
        done = min(1, self._share_done(progress, elapsed))
        left = divmod(round(elapsed * (1 - done) / done), 60) if done else None
        speed = f"{units.throughput(max(0, size_bytes - bytes_then) / (elapsed - then))}  "
        status = (
            f"{done:4.0%}  {'' if self._activity.size_bytes == 0 else speed}"
            f"{units.number((requests - requests_then) / (elapsed - then))} req/s  "
            + (f"{units.counted(progress.errors, 'error')}  " if progress.errors else "")
            + (f"{left[0]}:{left[1]:02} left" if left else "waiting")
        )
        self._draw(elapsed, done, status)

    @abstractmethod
    def _draw(self, elapsed: float, done: float, status: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Lines(Meter):
    def __init__(self, activity: Activity, say: Callable[[str], None]) -> None:
        super().__init__(activity)
        self._say, self._next_at = say, _FIRST_LINE_SECONDS

    def _draw(self, elapsed: float, done: float, status: str) -> None:
        if elapsed >= self._next_at:
            self._next_at = elapsed + min(elapsed, LONGEST_SILENCE_SECONDS)
            self._say(f"{self._activity.title}: {status}")

    def close(self) -> None:
        """Print nothing, since the closing table has the totals."""


class Bar(Meter):
    def __init__(self, activity: Activity) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        # No refresh thread: its CPU time would be counted as the load's.
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task(activity.title, total=1, status="")
        self._progress.start()
        super().__init__(activity)

    def _draw(self, elapsed: float, done: float, status: str) -> None:
        self._progress.update(self._task, completed=done, status=status, refresh=True)

    def close(self) -> None:
        self._progress.stop()


def on_terminal() -> bool:
    return os.isatty(2) and os.environ.get("TERM") != "dumb"


def open_meter(activity: Activity, say: Callable[[str], None]) -> Meter:
    if on_terminal():
        return Bar(activity)
    return Lines(activity, say)
