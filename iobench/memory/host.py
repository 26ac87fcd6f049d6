"""How many slots of host memory a run gets, and how large they are."""

from dataclasses import dataclass

from iobench import units
from iobench.engine import _core
from iobench.errors import IobenchError
from iobench.memory.cuda import GPU_PAGE_BYTES
from iobench.memory.paths import MemoryPath
from iobench.system import machine

MAX_SLOT_BYTES = 4 * units.MIB
_LARGE_SLOT_BYTES = units.MIB
_MAX_DESTINATION_BYTES = 512 * units.MIB
_USABLE_SHARE = 0.8


@dataclass(frozen=True)
class Buffers:
    slot_bytes: int
    slots: int
    destination_slots: int  # 0 unless the path has a destination apart from its slots
    destination_slot_bytes: int
    total_bytes: int  # of host memory

    def fit(self, nodes: int = 1) -> bool:
        """Return whether this machine has the memory for the buffers of `nodes` nodes."""
        return self.total_bytes * nodes <= _USABLE_SHARE * machine.available_memory_bytes()

    def require_room(self, nodes: int = 1) -> None:
        if not self.fit(nodes):
            raise IobenchError(
                f"{units.size(self.total_bytes * nodes)} of buffers do not fit in memory "
                f"({units.size(machine.available_memory_bytes())} available)",
                "Lower --concurrency or --request-size.",
            )


def size_buffers(
    path: MemoryPath,
    request_bytes: int,
    alignment: int,
    concurrency: int,
    threads: int,
    *,
    read: bool,
    headroom_bytes: int,
) -> Buffers:
    slot_bytes = min(MAX_SLOT_BYTES, -(-max(1, request_bytes) // alignment) * alignment)
    final_slots = concurrency  # those in which the bytes end up
    if slot_bytes >= _LARGE_SLOT_BYTES and read:
        # A real batch does not stay in the CPU's caches, so neither may ours.
        destination_bytes = min(2 * machine.largest_cache_bytes(), _MAX_DESTINATION_BYTES)
        final_slots = max(final_slots, destination_bytes // slot_bytes)
    slots = concurrency if path.has_destination else final_slots
    destination_slots = final_slots if path.has_destination else 0
    slots_bytes = _core.buffer_bytes(threads, slots, slot_bytes + headroom_bytes)
    # nvidia-fs refuses a request that starts inside a GPU page and runs past its end.
    destination_slot_bytes = slot_bytes + (-slot_bytes % GPU_PAGE_BYTES if path.gpus else 0)
    total_bytes = slots_bytes + (0 if path.gpus else destination_slots * destination_slot_bytes)
    return Buffers(slot_bytes, slots, destination_slots, destination_slot_bytes, total_bytes)
