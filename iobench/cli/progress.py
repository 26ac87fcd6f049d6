"""Live progress: a bar on a terminal, and plain lines elsewhere."""

import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from iobench import units
from iobench.listener import Activity, Advanced, SuiteProgress
from iobench.reporting.phrases import bandwidth

_RATE_WINDOW_SECONDS = 2.0
_FIRST_LINE_SECONDS = 1.0
_LARGE_REQUEST_BYTES = 4 * units.MIB  # the engine reports a larger one piece by piece
LONGEST_SILENCE_SECONDS = 10.0


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


class Overall:
    """What a meter shows of the command as a whole."""

    def __init__(self) -> None:
        self.request_unit = "req/s"
        self._suite: SuiteProgress | None = None
        self._ends_at = 0.0

    def update(self, progress: SuiteProgress) -> str | None:
        """Take a new forecast, and return a line to print if a part has begun."""
        is_new = not self._suite or self._suite.number != progress.number
        self._suite, self._ends_at = progress, time.monotonic() + progress.seconds_left
        part = f"Part {progress.number} of {progress.parts}: {progress.name}"
        return f"{part}. About {_clock(progress.seconds_left)} left." if is_new else None

    def time_left(self, of_activity: float | None) -> str:
        """Return the time that is left of a suite, or else of the activity."""
        if not self._suite:
            return "waiting" if of_activity is None else f"{_clock(of_activity)} left"
        seconds = max(self._ends_at - time.monotonic(), of_activity or 0, 1)
        return f"part {self._suite.number}/{self._suite.parts}, {_clock(seconds)} left"


class Meter(ABC):
    def __init__(self, activity: Activity, overall: Overall) -> None:
        self._activity, self._overall = activity, overall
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
        left = elapsed * (1 - done) / done if done else None
        speed = f"{bandwidth(max(0, size_bytes - bytes_then) / (elapsed - then))}  "
        rate = units.number((requests - requests_then) / (elapsed - then))
        status = (
            f"{done:4.0%}  {'' if self._activity.size_bytes == 0 else speed}"
            f"{rate} {self._overall.request_unit}  "
            + (f"{units.counted(progress.errors, 'error')}  " if progress.errors else "")
            + self._overall.time_left(left)
        )
        self._draw(elapsed, done, status)

    @abstractmethod
    def _draw(self, elapsed: float, done: float, status: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Lines(Meter):
    def __init__(self, activity: Activity, overall: Overall, say: Callable[[str], None]) -> None:
        super().__init__(activity, overall)
        self._say, self._next_at = say, _FIRST_LINE_SECONDS

    def _draw(self, elapsed: float, done: float, status: str) -> None:
        if elapsed >= self._next_at:
            self._next_at = elapsed + min(elapsed, LONGEST_SILENCE_SECONDS)
            self._say(f"{self._activity.title}: {status}")

    def close(self) -> None:
        """Print nothing, since the closing table has the totals."""


class Bar(Meter):
    def __init__(self, activity: Activity, overall: Overall) -> None:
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
        super().__init__(activity, overall)

    def _draw(self, elapsed: float, done: float, status: str) -> None:
        self._progress.update(self._task, completed=done, status=status, refresh=True)

    def close(self) -> None:
        self._progress.stop()


def on_terminal() -> bool:
    return os.isatty(2) and os.environ.get("TERM") != "dumb"


def open_meter(activity: Activity, overall: Overall, say: Callable[[str], None]) -> Meter:
    if on_terminal():
        return Bar(activity, overall)
    return Lines(activity, overall, say)
