"""What a Loader is told, and what it answers. The fields are described in csrc/core/batch.h."""

from dataclasses import dataclass
from typing import NamedTuple

from iobench.engine.locations import Bucket


class ArrayMemory(NamedTuple):
    """The memory of a caller's array."""

    address: int
    size_bytes: int
    owner: object  # keeps the memory alive
    gpu: int | None = None
    # Where work on it may be pending: a GPU and a stream, or None for all of that GPU's streams.
    streams: tuple[tuple[int, int | None], ...] = ()


@dataclass(frozen=True)
class LoaderPlan:
    bucket: Bucket | None  # None for files; its feed also has a `refresh` method, which may block
    gpu: int | None
    engine: str
    threads: int
    concurrency: int
    slot_bytes: int
    timeout_ns: int
    retries: int
    outwaits_throttling: bool = False


@dataclass(frozen=True)
class Item:
    name: bytes
    capacity_bytes: int
    offset: int
    size_bytes: int | None
    source_bytes: int
