"""Holds one run to --max-errors. Each engine knows only the errors of its own node."""

import time
from collections.abc import Sequence

from iobench.analysis import error_limits
from iobench.listener import Advanced
from iobench.results.model import Run
from iobench.spec.options import ConnectionSpec


class ErrorWatch:
    def __init__(self, connection: ConnectionSpec) -> None:
        self._limit, self._timeout = connection.max_errors, connection.timeout
        self.stopped_the_run = False
        self.begin(None)

    def begin(self, planned_requests: int | None) -> None:
        self._planned_requests = planned_requests
        self._last, self._moved_at = Advanced(0, 0), time.monotonic()

    def note(self, progress: Advanced) -> None:
        """Take the progress of all the nodes."""
        last, now = self._last, time.monotonic()
        if progress.size_bytes > last.size_bytes or progress.requests > last.requests:
            self._moved_at = now
        self._last = progress
        so_far = error_limits.SoFar(
            progress.errors, progress.requests, self._planned_requests, now - self._moved_at
        )
        if self._limit and error_limits.must_stop(self._limit, so_far, self._timeout):
            self.stopped_the_run = True

    def is_past_limit(self, runs: Sequence[Run]) -> bool:
        """Judge the merged run, or those of a mix, which share the limit."""
        if not self._limit or self.stopped_the_run:
            return self.stopped_the_run
        if self._limit.share and any(run.status != "ok" for run in runs):
            return False  # the share of a run that was cut short shows nothing
        unreadable = sum(run.staging.unreadable for run in runs if run.staging)
        errors = sum(run.errors for run in runs) - unreadable
        return error_limits.is_past(self._limit, errors, sum(run.requests for run in runs))
