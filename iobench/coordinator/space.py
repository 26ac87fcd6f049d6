"""The free space of a command's targets, several of which may share one filesystem."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from iobench.targets.base import Space, TargetState

MAX_TOTAL_BYTES = 2**62
USABLE_SHARE = 0.99  # the rest is for the filesystem's own records, and for its other users


@dataclass(frozen=True)
class Pool:
    space: Space
    targets: list[int]  # those that draw on it


def pools_of(targets: Sequence[TargetState]) -> list[Pool]:
    """Return the pools of the targets that state their space, which a bucket does not."""
    pools: dict[Hashable, Pool] = {}
    for index, target in enumerate(targets):
        if target.space:
            pools.setdefault(target.space.pool, Pool(target.space, [])).targets.append(index)
    return list(pools.values())


def after_writing(
    targets: Sequence[TargetState], size_bytes: int, onto: Sequence[TargetState]
) -> list[TargetState]:
    """Return the targets as they will be once these bytes are spread evenly over `onto`."""
    pools = [each.space and each.space.pool for each in onto]

    def after(target: TargetState) -> TargetState:
        if not (space := target.space) or space.pool not in pools:
            return target
        free_bytes = int(space.free_bytes - size_bytes / len(onto) * pools.count(space.pool))
        return replace(target, space=replace(space, free_bytes=free_bytes))

    return list(map(after, targets))


def half_of_the_room(targets: Sequence[TargetState]) -> tuple[int, int]:
    """Return the bytes and the files that, spread evenly, take half of the tightest pool."""
    rooms = [
        (
            pool.space.free_bytes * among // 2,
            (pool.space.free_files or MAX_TOTAL_BYTES) * among // 2,
        )
        for pool in pools_of(targets)
        for among in [len(targets) / len(pool.targets)]
    ]
    return int(min(room[0] for room in rooms)), int(min(room[1] for room in rooms))


def roomy_bytes(targets: Sequence[TargetState]) -> int:
    """Return a power of two that takes at most half of the room, where that is known."""
    half = half_of_the_room(targets)[0] if pools_of(targets) else MAX_TOTAL_BYTES
    return 1 << max(0, half.bit_length() - 1)
