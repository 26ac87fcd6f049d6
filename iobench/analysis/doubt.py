"""Why the figures of a run cannot be taken at face value."""

from collections.abc import Sequence

from iobench.results.model import Run

# Which doubts count depends on the question. Each list has the gravest first.
ABOUT_STORAGE = ("failed", "interrupted", "no storage", "cached", "unverified")
ABOUT_MEMORY_PATH = ("unverified", "unpinned")
ABOUT_REGRESSION = ("failed", "interrupted", "cached", "empty")


def doubts_of(run: Run, about: Sequence[str] = ABOUT_STORAGE) -> list[str]:
    applies = {
        "failed": run.status == "failed",
        "interrupted": run.status == "interrupted",
        "no storage": run.has_no_storage,
        "cached": run.warns("cached"),
        "unverified": run.warns("unverified-direct"),
        "unpinned": bool(run.evidence.cuda_pin_refusal),
        "empty": not run.requests,
    }
    return [doubt for doubt in about if applies[doubt]]


def doubt_of(*runs: Run, about: Sequence[str] = ABOUT_STORAGE) -> str | None:
    """Return the gravest doubt of the first run that has any, or None if all can be trusted."""
    return next((doubt for run in runs for doubt in doubts_of(run, about)), None)
