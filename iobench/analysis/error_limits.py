"""Whether the failed requests of a run are more than --max-errors allows."""

from dataclasses import dataclass

from iobench.spec.error_limit import ErrorLimit

_FEWEST_ERRORS_OF_DEAD_STORAGE = 10


@dataclass(frozen=True)
class SoFar:
    """A run that is under way, over all its nodes."""

    errors: int
    requests: int  # that have succeeded
    planned_requests: int | None  # None in a timed run
    idle_seconds: float  # since the storage last moved data


def is_past(limit: ErrorLimit, errors: int, requests: int) -> bool:
    """Judge a run that has ended. `requests` are those that succeeded."""
    if limit.share:
        return errors > round(limit.share * (errors + requests), 6)
    return errors > limit.count


def must_stop(limit: ErrorLimit, run: SoFar, timeout_seconds: float) -> bool:
    """Judge a run that is under way.

    Later requests can bring a share down again. So it stops a run only if all of those could not,
    or if the storage has given nothing but errors for a whole timeout.
    """
    if not is_past(limit, run.errors, run.requests):
        return False
    if not limit.share:
        return True
    if run.planned_requests is not None and is_past(limit, run.errors, run.planned_requests):
        return True
    return run.errors >= _FEWEST_ERRORS_OF_DEAD_STORAGE and run.idle_seconds > timeout_seconds
