"""Prints results on standard output, and everything else on standard error."""

import errno
import io
import os
import shutil
import sys
from contextlib import suppress
from typing import TextIO

import msgspec

from iobench.cli import garbage
from iobench.cli.counts import CountLine
from iobench.cli.progress import Meter, Overall, open_meter
from iobench.errors import IobenchError
from iobench.listener import (
    Activity,
    ActivityEnded,
    Advanced,
    Counted,
    Event,
    Listener,
    Noted,
    ResultOpened,
    SuiteProgress,
)
from iobench.reporting import terminal
from iobench.reporting.output import saved_files
from iobench.results import files
from iobench.results.model import Result
from iobench.spec.s3 import names_bucket

_WIDEST_PROSE = 100


def _write(stream: TextIO | None, text: str) -> OSError | None:
    """Print `text`, and return any error: a closed pipe must not stop us saving and tidying."""
    if stream is None:
        return None
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return error
    return None


def say(text: str) -> None:
    """Print a message on standard error."""
    _write(sys.stderr, text)


def show(text: str) -> None:
    """Print a result on standard output."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as JSON must be, whatever the locale
    error = _write(sys.stdout, text)
    if error and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        raise IobenchError(
            f"cannot write to standard output: {error.strerror}", "Send it to a place with room."
        )


def show_json(value: object) -> None:
    show(msgspec.json.format(msgspec.json.encode(value), indent=1).decode())


def prose_width() -> int:
    return min(shutil.get_terminal_size((_WIDEST_PROSE, 0)).columns, _WIDEST_PROSE)


class Display(Listener):
    always_saves = True
    stop_requested = False  # a signal sets it

    def __init__(self, *, as_json: bool, dry_run: bool, command: str = "") -> None:
        self._as_json, self._dry_run, self._command = as_json, dry_run, command
        self._meter: Meter | None = None
        self._overall = Overall()
        self._count_line = CountLine(say)
        self.has_plan = False

    def handle(self, event: Event) -> None:
        if not isinstance(event, Counted):
            self._count_line.clear()
        match event:
            case Counted(title, objects, total, seconds):
                title += " (Ctrl-C again stops at once)" if self.stop_requested else ""
                self._count_line.update(Counted(title, objects, total, seconds))
            case ResultOpened(result):
                self.has_plan = True
                garbage.resume_collection()
                if not any(names_bucket(target.target) for target in result.system.targets):
                    self._overall.request_unit = "IOPS"
                (show if self._dry_run and not self._as_json else say)("\n".join(result.plan))
            case SuiteProgress():
                if line := self._overall.update(event):
                    say(line)
            case Noted(text):
                say(text)
            case _:
                with suppress(OSError):
                    self._show_progress(event)

    def _show_progress(self, event: Event) -> None:
        match event:
            case Activity():
                self._meter = open_meter(event, self._overall, say)
            case Advanced() if self._meter:
                self._meter.update(event)
            case ActivityEnded() if meter := self._meter:
                self._meter = None
                meter.close()

    def concluded(self, result: Result, folder: str | None) -> None:
        width = prose_width()
        if self._as_json and (result.runs or self._dry_run):
            show(files.to_json(result).decode().rstrip())
        elif result.runs:
            say("")
            show(terminal.summary(result, width))
        if warnings := terminal.warnings(result, width):
            say(f"\n{warnings}")
        if folder:
            *others, last = saved_files(self._command)
            say(f"\nsaved {', '.join(others)} and {last} in {folder}")
            if not result.complete:
                say("It is incomplete. To measure the rest, add --resume, with that --output.")
