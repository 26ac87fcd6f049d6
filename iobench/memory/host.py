"""How many slots of host memory a run gets, and how large they are."""

from dataclasses import dataclass

from iobench import units
from iobench.engine import _core
from iobench.memory.cuda import GPU_PAGE_BYTES
from iobench.memory.paths import MemoryPath
from iobench.system import cgroups, machine

MAX_SLOT_BYTES = 4 * units.MIB
_LARGE_SLOT_BYTES = units.MIB
_MAX_DESTINATION_BYTES = 512 * units.MIB


@dataclass(frozen=True)
class Buffers:
    slot_bytes: int
    slots: int
    destination_slots: int  # 0 unless the path has a destination apart from its slots
    destination_slot_bytes: int
    total_bytes: int  # of host memory


def share_of_limit(limit_bytes: int) -> int:
    """Return the most that buffers of iobench's own choosing take of a cgroup's memory limit."""
    return limit_bytes // 4


def rotation_bytes() -> tuple[int, int]:
    """Return the memory that large reads should rotate through, and what a cgroup allows of it."""
    # A real batch does not stay in the CPU's caches, so neither may ours.
    wanted = min(2 * machine.largest_cache_bytes(), _MAX_DESTINATION_BYTES)
    limit_bytes = cgroups.memory_limit_bytes()
    return wanted, wanted if limit_bytes is None else min(wanted, share_of_limit(limit_bytes))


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
        final_slots = max(final_slots, rotation_bytes()[1] // slot_bytes)
    slots = concurrency if path.has_destination else final_slots
    destination_slots = final_slots if path.has_destination else 0
    slots_bytes = _core.buffer_bytes(threads, slots, slot_bytes + headroom_bytes)
    # nvidia-fs refuses a request that starts inside a GPU page and runs past its end.
    destination_slot_bytes = slot_bytes + (-slot_bytes % GPU_PAGE_BYTES if path.gpus else 0)
    total_bytes = slots_bytes + (0 if path.gpus else destination_slots * destination_slot_bytes)
    return Buffers(slot_bytes, slots, destination_slots, destination_slot_bytes, total_bytes)
