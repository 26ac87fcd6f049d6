"""Decides whether a failed call of the control plane is made again, and waits before it is."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from botocore import exceptions

from iobench import units
from iobench.errors import Stopped, printable
from iobench.spec.options import ConnectionSpec
from iobench.targets.progress import Progress
from iobench.targets.s3.errors import is_throttling

Trouble = Literal["throttled", "failed", "unanswered"]

FIRST_BACK_OFF_SECONDS = {"throttled": 0.05, "failed": 0.25, "unanswered": 0.25}
LONGEST_BACK_OFF_SECONDS = 2.0
HURRIED_SECONDS = 2.0  # enough to tidy up through a brief blip, after Ctrl-C or a failure
POLL_SECONDS = 0.05
_NOTE_AFTER_SECONDS = 3.0
_UNANSWERED_RETRIES = 2  # each may take a whole timeout
_PASSING_CODES = ("InternalError", "RequestTimeout")

_background = threading.local()
_jitter = random.SystemRandom()  # the caller may have seeded `random` alike on every node


def trouble_in(status: int, code: str) -> Trouble | None:
    """Return the kind of an error reply, or None if trying again cannot help."""
    if is_throttling(status, code):
        return "throttled"
    return "failed" if status in (408, 500, 502, 504) or code in _PASSING_CODES else None


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Make this thread's calls raise Stopped, in place of waiting, once `event` is set."""
    _background.cancelled = event
    try:
        yield
    finally:
        del _background.cancelled


@dataclass
class Attempts:
    """The failures of one call so far."""

    first_failed_at: float = field(default_factory=time.monotonic)
    failures: int = 0
    counted: int = 0  # those that count against --retries
    noted: bool = False


class RetryPolicy:
    """Without --retries, throttling is waited out for --timeout. All else is counted."""

    def __init__(self, connection: ConnectionSpec, progress: Progress) -> None:
        self._connection, self.progress = connection, progress
        self._gave_up = False  # on throttling, and no call has got through since

    @property
    def is_timed(self) -> bool:
        return self._connection.retries is None

    def _most_retries(self, trouble: Trouble, *, first_contact: bool) -> int:
        most = self._connection.most_retries
        if trouble != "unanswered":
            return most
        if first_contact:  # the endpoint is most likely wrong
            return min(most, 1)
        return _UNANSWERED_RETRIES if self.is_timed else most

    def wait(
        self,
        attempts: Attempts,
        trouble: Trouble,
        answer: str,
        *,
        retry_after: float = 0.0,
        first_contact: bool = False,
    ) -> bool:
        """Back off and return True, or return False if the call has had its last attempt."""
        waited = time.monotonic() - attempts.first_failed_at
        ceiling = FIRST_BACK_OFF_SECONDS[trouble] * 2 ** min(attempts.failures, 16)
        seconds = min(max(ceiling, retry_after), LONGEST_BACK_OFF_SECONDS) * _jitter.uniform(0.5, 1)
        attempts.failures += 1
        if trouble == "throttled" and self.is_timed:
            # Each step of tidying up would otherwise wait for as long again.
            limit = min(
                self._connection.timeout, HURRIED_SECONDS if self._gave_up else float("inf")
            )
            if waited >= limit:
                self._gave_up = True
                return False
            seconds = min(seconds, limit - waited)
            if waited >= _NOTE_AFTER_SECONDS and not attempts.noted:
                attempts.noted = True
                self.progress.note(
                    f"the server is throttling ({answer}); trying for up to {units.seconds(limit)}"
                )
        else:
            attempts.counted += 1
            if attempts.counted > self._most_retries(trouble, first_contact=first_contact):
                return False
        self._sleep(seconds, attempts, answer)
        return True

    def _sleep(self, seconds: float, attempts: Attempts, answer: str) -> None:
        cancelled = getattr(_background, "cancelled", None) or threading.Event()
        start = time.monotonic()
        end, stopped = start + seconds, Stopped(f"stopped while the server answered {answer}")
        while (now := time.monotonic()) < end:
            if self.progress.stopping:
                last_chance = attempts.first_failed_at + HURRIED_SECONDS
                if self._gave_up or start >= last_chance:
                    self._gave_up = True
                    raise stopped
                end = min(end, last_chance)
            if cancelled.wait(min(POLL_SECONDS, end - now)):
                raise stopped

    def on_attempt(
        self,
        response: Any,
        caught_exception: Exception | None,
        request_dict: dict[str, Any],
        *,
        first_contact: bool,
        **_: object,
    ) -> int | None:
        """Answer boto3's `needs-retry`. The wait is made here, since its own cannot be ended."""
        trouble: Trouble | None = None
        answer, retry_after = "nothing", ""
        if isinstance(caught_exception, exceptions.ConnectionError | exceptions.HTTPClientError):
            trouble = "unanswered"
        elif response:
            reply, code = response[0], str(response[1].get("Error", {}).get("Code") or "")
            status, retry_after = reply.status_code, reply.headers.get("retry-after", "")
            answer = printable(f"{status} {code.removeprefix(str(status))[:64]}".strip())
            if not (trouble := trouble_in(status, code)):
                self._gave_up &= bool(response[1].get("Errors"))  # those of single keys
        if not trouble:
            return None
        again = self.wait(
            request_dict["context"].setdefault("iobench_attempts", Attempts()),
            trouble,
            answer,
            retry_after=float(retry_after) if retry_after.isdecimal() else 0.0,
            first_contact=first_contact,
        )
        return 0 if again else None
