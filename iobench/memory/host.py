"""How many slots of host memory a run gets, and how large they are."""

from dataclasses import dataclass

from iobench import units
from iobench.engine import _core
from iobench.errors import IobenchError
from iobench.system import machine

MAX_SLOT_BYTES = 4 * units.MIB
_LARGE_SLOT_BYTES = units.MIB
_MAX_DESTINATION_BYTES = 512 * units.MIB
_USABLE_SHARE = 0.8


@dataclass(frozen=True)
class Buffers:
    slot_bytes: int
    slots: int
    total_bytes: int

    @property
    def fit(self) -> bool:
        return self.total_bytes <= _USABLE_SHARE * machine.available_memory_bytes()

    def require_room(self) -> None:
        if not self.fit:
            raise IobenchError(
                f"{units.size(self.total_bytes)} of buffers do not fit in memory "
                f"({units.size(machine.available_memory_bytes())} available)",
                "Lower --concurrency or --request-size.",
            )


def size_buffers(
    request_bytes: int,
    alignment: int,
    concurrency: int,
    threads: int,
    *,
    write: bool,
    headroom_bytes: int,
) -> Buffers:
    slot_bytes = min(MAX_SLOT_BYTES, -(-max(1, request_bytes) // alignment) * alignment)
    slots = concurrency
    if slot_bytes >= _LARGE_SLOT_BYTES and not write:
        # A real batch does not stay in the CPU's caches, so neither may ours.
        destination_bytes = min(2 * machine.largest_cache_bytes(), _MAX_DESTINATION_BYTES)
        slots = max(slots, destination_bytes // slot_bytes)
    return Buffers(
        slot_bytes, slots, _core.buffer_bytes(threads, slots, slot_bytes + headroom_bytes)
    )
