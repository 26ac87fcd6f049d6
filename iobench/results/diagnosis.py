"""What `iobench doctor` finds."""

from dataclasses import dataclass, field

from iobench.results.model import FORMAT, System


@dataclass(frozen=True, kw_only=True)
class CopyRate:
    """A plain copy in host memory. Each byte counts once, though it is both read and written."""

    threads: int
    buffer_bytes: int  # sources and destinations together
    bytes_per_second: float | None  # None: no room for buffers larger than the caches


@dataclass(frozen=True, kw_only=True)
class GpuCopyRate:
    """From host memory to a GPU."""

    device: str
    pinned_bytes_per_second: float
    pageable_bytes_per_second: float


@dataclass(frozen=True, kw_only=True)
class CudaFacts:
    refusal: str | None  # why CUDA cannot be used
    cufile_refusal: str | None


@dataclass(frozen=True, kw_only=True)
class Ceilings:
    memory_copy: list[CopyRate]
    gpu_copy: list[GpuCopyRate] = field(default_factory=list)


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
