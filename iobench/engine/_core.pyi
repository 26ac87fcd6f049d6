from collections.abc import Callable
from typing import Any

from typing_extensions import Buffer

from iobench.engine.loading import ArrayMemory, Item, LoaderPlan
from iobench.engine.plan import (
    Action,
    Counts,
    Fault,
    Generated,
    LatencyCounts,
    ObjectStat,
    Plan,
    StepClock,
    ThreadFacts,
)

S3_SLOT_HEADROOM_BYTES: int
CUDA_ERROR_BASE: int
CUFILE_ERROR_BASE: int

class Load:
    """The threads that carry out a Plan. They are ready, with their buffers, once it is made."""

    def __init__(self, plan: Plan) -> None: ...
    def __enter__(self) -> Load: ...
    def __exit__(self, *exception: object) -> None: ...
    def start(self) -> None: ...
    def wait(self, seconds: float) -> bool:
        """Whether every thread has finished."""

    def halt(self) -> None: ...
    def halted(self) -> bool: ...
    def progress(self) -> tuple[int, int]:
        """Bytes and requests so far."""

    def counts_so_far(self, action: Action) -> tuple[dict[str, int], LatencyCounts, LatencyCounts]:
        """Return an action's counts by name, its latencies and its times to the first byte.

        Unlike `counts`, it may be called while the load runs. A figure may then lag the others.
        """

    def errors(self) -> int:
        """Return the errors so far that count against the plan's max_errors."""

    def oldest_tick_ns(self) -> int: ...
    def elapsed_ns(self) -> int: ...
    def step_clock(self) -> StepClock: ...
    def resume_steps(self, resumed_ns: int, next_pause: int) -> None:
        """End the step clock's pause. It pauses again at `next_pause` steps, if that is not 0."""
    def stalled_ns(self) -> int:
        """Return the time for which the process did not run. Call it once the load is over."""

    def threads(self) -> list[ThreadFacts]: ...
    def stats(self, target: int) -> list[ObjectStat | None]:
        """Return the answers to a set's HEADs, with None for an object that was not found."""

    def counts(self, action: Action | None = None) -> Counts:
        """With `action`, of those sets alone, numbered as in `Plan.only`. CPU time
        is always the whole load's. Without it, a copy gives what its sinks have taken, with the
        faults and retries of both sides."""

def uring_error() -> int:
    """The errno with which io_uring fails here, or 0."""

def has_crc_instructions() -> bool: ...
def buffer_bytes(threads: int, slots: int, slot_bytes: int) -> int: ...
def direct_alignment(fd: int) -> int | None:
    """The multiple that direct I/O needs: 0 if there is none, None if the kernel does not say."""

def sync_filesystem(fd: int) -> None: ...
def make_data(into: Buffer, objects: Generated, index: int, offset: int) -> None: ...
def first_wrong_byte(data: Buffer, objects: Generated, index: int, offset: int) -> int | None: ...

class Batch:
    """Reads from one bucket, or from files, into host memory or into one GPU's."""

    @property
    def streams(self) -> set[tuple[int, int | None]]:
        """The `streams` of all its arrays."""

    def item(self, number: int) -> Item: ...

def batches_of(
    reads: list[Any],
    memory_of: Callable[[object, Any], ArrayMemory],
    bucket_and_name_of: Callable[[Any], tuple[str | None, bytes]],
) -> dict[tuple[str | None, int | None], Batch]:
    """Check a caller's reads, and group them by bucket and GPU.

    The two functions are called only for arrays and sources that are not of the plainest kind.
    """

class LoaderError(OSError):
    """A thread could not be set up, or its engine failed."""

class Loader:
    """Threads, slots and connections that last from batch to batch, for one caller at a time."""

    def __init__(self, plan: LoaderPlan) -> None: ...
    @property
    def device_pin_error(self) -> int:
        """The CUDA error with which pinning the last batch's slots failed, or 0."""

    def read(self, batch: Batch, counts: list[int]) -> Fault | None:
        """Put each item's count at its position in `counts`, or return the first fault.

        However this ends, nothing is written to the arrays afterwards.
        """

    def close(self) -> None: ...

def split_listing(
    xml: bytes,
) -> tuple[bytes, tuple[list[str], list[int], list[bool], list[str], list[str]]] | None:
    """Return a page's XML without its objects, and their columns, or None if it is damaged."""

def snapshot_of(prefixes: tuple[bytes, ...], paths: tuple[bytes, ...]) -> list[object]:
    """Return the environment's NAME=VALUE entries that start so, and a version for each file."""
