"""The one place that says which runs are in doubt, and so may not support a conclusion."""

from collections.abc import Sequence

from iobench.analysis import steps
from iobench.results.model import Run

# Which doubts count depends on the question. Each list has the gravest first.
ABOUT_STORAGE = (
    "failed",
    "interrupted",
    "no storage",
    "cached",
    "blank",
    "unverified",
    "too few steps",
)
ABOUT_MEMORY_PATH = ("unverified", "unpinned", "blank")
ABOUT_REGRESSION = ("failed", "interrupted", "cached", "blank", "empty")
ABOUT_SCALING = ("failed", "interrupted", "cached", "blank")
ABOUT_EPOCH = ("failed", "interrupted", "cached", "blank", "partly read")
ABOUT_COMPLETION = ("failed", "interrupted")


def is_cached(run: Run) -> bool:
    return run.warns("cached")


def doubts_of(run: Run, about: Sequence[str] = ABOUT_STORAGE) -> list[str]:
    applies = {
        "failed": run.status == "failed",
        "interrupted": run.status == "interrupted",
        "no storage": run.has_no_storage,
        "cached": is_cached(run),
        "blank": run.warns("blank"),
        "unverified": run.warns("unverified-direct"),
        "unpinned": bool(run.evidence.cuda_pin_refusal),
        "too few steps": steps.are_too_few(run),
        "empty": not run.requests,
        "partly read": bool(run.errors),
    }
    return [doubt for doubt in about if applies[doubt]]


def doubt_of(*runs: Run, about: Sequence[str] = ABOUT_STORAGE) -> str | None:
    """Return the gravest doubt of the first run that has any, or None if all can be trusted."""
    return next((doubt for run in runs for doubt in doubts_of(run, about)), None)
