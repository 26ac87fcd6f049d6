"""What `iobench doctor` finds."""

from dataclasses import dataclass, field
from typing import Literal

from iobench.results.hardware import Ceilings, CudaFacts
from iobench.results.model import FORMAT, System

Support = Literal["yes", "no", "denied", "unknown"]  # "denied": these keys may not find out


@dataclass(frozen=True, kw_only=True)
class BucketFacts:
    """What an object store honours, as far as reading shows it."""

    target: str
    versioning: Literal["enabled", "suspended", "off", "unknown"]
    object_lock: Support
    default_retention: str | None
    lists_versions: Support
    lists_uploads: Support
    continues_listings: Support
    ranges: Support
    if_match: Support


@dataclass(frozen=True, kw_only=True)
class Lack:
    code: str
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    format: int = FORMAT
    iobench: str
    system: System
    ceilings: Ceilings
    cuda: CudaFacts | None = None
    lacks: list[Lack]
    buckets: list[BucketFacts] = field(default_factory=list)
