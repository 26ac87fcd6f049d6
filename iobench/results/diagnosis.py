"""What `iobench doctor` finds."""

from dataclasses import dataclass

from iobench.results.model import FORMAT, System


@dataclass(frozen=True, kw_only=True)
class CopyRate:
    """A plain copy in host memory. Each byte counts once, though it is both read and written."""

    threads: int
    buffer_bytes: int  # sources and destinations together
    bytes_per_second: float | None  # None: no room for buffers larger than the caches


@dataclass(frozen=True, kw_only=True)
class Ceilings:
    memory_copy: list[CopyRate]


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
    lacks: list[Lack]
