"""Refuses a run whose buffers do not fit in the machine's memory, or within a cgroup's limit."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from iobench import units
from iobench.errors import IobenchError
from iobench.node.config import RunConfig
from iobench.node.resources import Resources, resources_for
from iobench.results.model import TargetFacts
from iobench.system import cgroups, machine
from iobench.system.filesystems import IN_MEMORY
from iobench.targets.backend import ObjectStats

# How many client nodes share each cgroup that limits a node's memory, and under None its machine.
Sharers = Mapping[int | None, int]

_USABLE_SHARE = 0.8  # the rest is for sockets, page tables, threads and results
_TLS_RECORD_BYTES, _MOST_TLS_BODY_BYTES = 17 * units.KIB, 256 * units.KIB
_OPENSSL_BYTES = 48 * units.KIB  # of one connection


@dataclass(frozen=True)
class _Room:
    usable_bytes: int
    nodes: int = 1
    limit_bytes: int | None = None  # None for the machine's own memory


class MemoryCheck:
    def __init__(self, targets: Sequence[TargetFacts]) -> None:
        self._in_memory = any(target.filesystem in IN_MEMORY for target in targets)
        endpoints = [endpoint for target in targets for endpoint in target.endpoints]
        self._has_tls = any(endpoint.startswith("https:") for endpoint in endpoints)

    def _needed_bytes(self, resources: Resources) -> int:
        body_bytes = min(resources.buffers.slot_bytes + _TLS_RECORD_BYTES, _MOST_TLS_BODY_BYTES)
        tls_bytes = (body_bytes + _TLS_RECORD_BYTES + _OPENSSL_BYTES) * resources.concurrency
        return resources.buffers.total_bytes + (tls_bytes if self._has_tls else 0)

    def _rooms(self, config: RunConfig, sharers: Sharers) -> Iterator[_Room]:
        def room(available_bytes: int, group: int | None, limit_bytes: int | None) -> _Room:
            nodes = min(sharers.get(group, 1), config.point.nodes)
            return _Room(int(_USABLE_SHARE * available_bytes), nodes, limit_bytes)

        yield room(machine.available_memory_bytes(), None, None)
        for limit in cgroups.memory_limits():
            files = limit.for_files_bytes if self._in_memory and not config.data.existing else 0
            yield room(limit.available_bytes - files, limit.group, limit.limit_bytes)

    def _tightest(self, config: RunConfig, sharers: Sharers) -> _Room:
        return min(self._rooms(config, sharers), key=lambda room: room.usable_bytes / room.nodes)

    def _fits(self, config: RunConfig, stats: ObjectStats, room: _Room) -> bool:
        return self._needed_bytes(resources_for(config, stats)) * room.nodes <= room.usable_bytes

    def fits(self, config: RunConfig, stats: ObjectStats, sharers: Sharers) -> bool:
        return self._fits(config, stats, self._tightest(config, sharers))

    def require(self, config: RunConfig, stats: ObjectStats, sharers: Sharers) -> Resources:
        """Return the run's resources, if there is room for those of every node that shares it."""
        if not self._fits(config, stats, room := self._tightest(config, sharers)):
            raise self._refusal(config, stats, room)
        return resources_for(config, stats)

    def require_now(self, config: RunConfig, stats: ObjectStats) -> None:
        """Refuse what would be killed, because memory has been taken since the run was planned."""
        for limit in cgroups.memory_limits():
            room = _Room(limit.available_bytes, limit_bytes=limit.limit_bytes)
            if not self._fits(config, stats, room):
                usable_bytes = int(_USABLE_SHARE * room.usable_bytes)
                raise self._refusal(config, stats, replace(room, usable_bytes=usable_bytes))

    def _refusal(self, config: RunConfig, stats: ObjectStats, room: _Room) -> IobenchError:
        resources = resources_for(config, stats)
        depths = range(len(resources.path.gpus) or 1, config.concurrency)
        fitting = bisect_left(
            depths, True, key=lambda n: not self._fits(replace(config, concurrency=n), stats, room)
        )
        remedy = "Lower --request-size"
        if fitting:
            remedy = f"Lower --concurrency to {depths[fitting - 1]}, or lower --request-size"
        buffers = f"{units.size(self._needed_bytes(resources) * room.nodes)} of buffers"
        if room.nodes > 1:
            buffers += f" for {room.nodes:,} client nodes"
        where = "in memory"
        if room.limit_bytes is not None:
            where = f"within a cgroup's memory limit of {units.size(room.limit_bytes)}"
            remedy += ", or raise the limit (resources.limits.memory, docker --memory, srun --mem)"
        return IobenchError(
            f"{buffers} do not fit {where} ({units.size(room.usable_bytes)} can be spared)",
            f"{remedy}.",
        )
