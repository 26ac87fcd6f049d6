"""The fixed words that options choose from, and that results record."""

from typing import Final

AUTO: Final = "auto"
ALL = "all"
PATHS_IN_ALL = ("direct", "bounce", "pageable", "mapped")
PATH_NAMES = (*PATHS_IN_ALL, "compat")
NULL_TARGET = "null:"
REPORTS_FOLDER = "reports"  # where results go without --output
TEMPORARY_PREFIX = "tmp-"  # of the datasets that are removed when their command ends
WARNING_CODES = (
    "cached",
    "blank",
    "reread",
    "just-written",
    "small-dataset",
    "client-bound",
    "underfilled",
    "shared-host",
    "straggler",
    "short-run",
    "too-few-steps",
    "few-contexts",
    "unsteady",
    "slow-tail",
    "no-knee",
    "fallback-engine",
    "unpinned",
    "unverified-direct",
    "retries",
    "errors",
    "client-stall",
    "few-keys",
    "old-versions",
    "other-interface",
)
