"""Shows how far a long listing or removal is: on one line of a terminal, or in lines of a log."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from iobench import units
from iobench.cli.progress import LONGEST_SILENCE_SECONDS, on_terminal
from iobench.listener import Counted

_CLEAR_LINE = "\r\x1b[K"
_DEFAULT_COLUMNS = 80


def _status(count: Counted) -> str:
    has_total = count.total and count.objects <= count.total
    amount = f"{count.objects:,} of {count.total:,}" if has_total else f"{count.objects:,} so far"
    return f"{amount}, {units.number(units.per(count.objects, count.seconds))} a second"


def _fit(title: str, status: str) -> str:
    """Shorten the title in its middle, since a line that wraps cannot be drawn over."""
    columns = os.get_terminal_size(2).columns or _DEFAULT_COLUMNS
    room = max(columns - len(status) - 3, 0)
    if len(title) > room:
        half = max(room - 3, 0) // 2
        title = f"{title[:half]}...{title[len(title) - half :]}"
    return f"{title}: {status}"[: columns - 1]


class CountLine:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._next_at, self._drawn = say, 0.0, False

    def update(self, count: Counted) -> None:
        if on_terminal():
            self._drawn = True
            with suppress(OSError):
                self._draw(_fit(count.title, _status(count)))
        elif (now := time.monotonic()) >= self._next_at:
            self._next_at = now + min(count.seconds, LONGEST_SILENCE_SECONDS)
            self._say(f"{count.title}: {_status(count)}")

    def _draw(self, line: str) -> None:
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Make room for other output."""
        self._next_at = 0.0
        if self._drawn:
            self._drawn = False
            with suppress(OSError):
                self._draw("")
