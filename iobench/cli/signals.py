"""Handles Ctrl-C, SIGTERM and SIGHUP. The first signal stops a run cleanly, the next at once."""

import os
import signal
import time
from contextlib import suppress
from types import FrameType

from iobench.cli.display import Display

_SAME_KEYPRESS_SECONDS = 1.0  # make, timeout and others pass on a signal that we got as well


def stop_on_signals(display: Display) -> None:
    first_at = 0.0

    def handle(_number: int, _frame: FrameType | None) -> None:
        nonlocal first_at
        if not display.has_plan:
            raise KeyboardInterrupt  # there is nothing to save or to remove yet
        if not display.stop_requested:
            display.stop_requested, first_at = True, time.monotonic()
        elif time.monotonic() - first_at > _SAME_KEYPRESS_SECONDS:
            with suppress(OSError):
                cursor = b"\x1b[?25h" if os.isatty(2) else b""
                os.write(2, cursor + b"\nstopped at once: `iobench clean` removes what is left\n")
            os._exit(130)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, handle)
