"""`mixed --mix`: shares of get, stat, put and delete.

get and stat go to a dataset that the run never changes. put and delete share a temporary one, in
which the engine deletes only what has been written whole.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from iobench import units
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import Layout
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.node.config import Point, RunConfig
from iobench.node.shards import Shard
from iobench.results.model import Run
from iobench.spec.names import AUTO
from iobench.spec.ops import DELETE, GET, PUT, STAT, Op
from iobench.spec.sizes import Size, label
from iobench.workloads.describe import describe
from iobench.workloads.mixed import Mixed

Shards = list[list[Shard]]  # by node, and then by target


def _divided(shards: Shards, share: float) -> tuple[Shards, Shards]:
    """Divide the transfers in two, of which the first has this share. The totals round once."""
    first: Shards = [[] for _ in shards]
    second: Shards = [[] for _ in shards]
    total = 0
    for node, own in enumerate(shards):
        for shard in own:
            part = round((total + shard.transfers) * share) - round(total * share)
            total += shard.transfers
            first[node].append(replace(shard, transfers=part))
            second[node].append(replace(shard, transfers=shard.transfers - part))
    return first, second


def _own_objects(shard: Shard, *, at_end: bool) -> Shard:
    """Narrow a shard to as many objects as it has transfers, at its start or at its end."""
    count, total = min(shard.transfers, shard.count), shard.total or shard.count
    first = (shard.first + (shard.count - count) * at_end) % (total or 1)
    return replace(shard, count=count, first=first, total=total)


def _objects_of(shards: Shards) -> ShardedObjects:
    return ShardedObjects(lambda _: shards)


class OperationMix(Mixed):
    def __init__(self, cluster: Cluster) -> None:
        load = cluster.spec.load
        self._shares = shares = dict(load.mix)
        self._runs_per_measurement = len(shares)
        read_share = sum(shares.get(op, 0) for op in (GET, STAT))
        read_share = read_share if shares.keys() & {PUT, DELETE} else 1
        self._read_objects: dict[tuple[ShardedObjects, int, bool], list[ShardedObjects]] = {}
        super().__init__(cluster, replace(load, reads=read_share), cluster.spec.data)
        cycles = any(each.stored < each.objects for each in self._written.values())
        is_timed = load.duration or load.warmup or AUTO in load.concurrency
        if shares.get(DELETE, 0) > shares.get(PUT, 0) and (cycles or is_timed):
            raise IobenchError(
                "this mix deletes more than it puts, so it would run out of objects",
                "Raise the share of put, or give --objects without --duration, --warmup, "
                "--working-set and --concurrency auto.",
            )
        if DELETE in shares:
            self._describe_markers()
        if not load.duration:
            for size in self.layouts:
                self._require_every_operation(size)

    def _require_every_operation(self, size: Size) -> None:
        """Refuse a fixed amount of work in which some operation's share rounds to no request."""
        reads = self.layouts[size].objects if self.load.reads else 0
        changes = self._written[size].objects if self._written else 0
        for total, first, second in (reads, GET, STAT), (changes, PUT, DELETE):
            part = round(total * self._share_of_first(first, second)) if total else 0
            for op, requests in (first, part), (second, total - part):
                if op in self._shares and not requests:
                    least = math.ceil(round(1 / min(self._shares.values()), 6))
                    raise IobenchError(
                        f"{units.counted(reads + changes, 'request')} in these shares would "
                        f"include no {op.name}",
                        f"Give --objects {least} or more, or a --duration.",
                    )

    def _config(self, point: Point) -> RunConfig:
        return replace(super()._config(point), read_share=None, mix=self.load.mix)

    def _describe(self, layout: Layout) -> str:
        planned = self._check_all(layout.size, self.stats[layout.size])
        mix = ", ".join(f"{share * 100:.3g}% {op.name}" for op, share in self._shares.items())
        facts = [] if self._has_both else [f"{units.size(layout.stored_bytes)} stored"]
        facts += [f"data that {layout.ratios}"] if layout.ratios else []
        in_brackets = f" ({'; '.join(facts)})" if facts else ""
        what = f"{mix} of whole objects of {label(layout.size)}{in_brackets} in {self.where}"
        total = self.load.objects or round(layout.objects / self._stored_share)
        return describe(what, [total], planned)

    def _describe_writes(self, read: Layout, written: Layout) -> str:
        reading, changing = (
            " and ".join(op.name for op in pair if op in self._shares)
            for pair in ((GET, STAT), (PUT, DELETE))
        )
        return (
            f"The mix has {units.counted(read.stored, 'object')} ({units.size(read.stored_bytes)}) "
            f"for {reading}, which the run never changes, and "
            f"{units.counted(written.stored, 'temporary object')} "
            f"({units.size(written.stored_bytes)}) for {changing}."
        )

    def _share_of_first(self, first: Op, second: Op) -> float:
        own = self._shares.get(first, 0)
        return own / (own + self._shares.get(second, 0))

    def _to_read(self, config: RunConfig, objects: ShardedObjects) -> Sequence[ShardedObjects]:
        """Return the objects of get and of stat. They remember how far earlier runs have come."""
        nodes = config.point.nodes
        if (key := (objects, nodes, bool(config.duration))) not in self._read_objects:
            parts = _divided(objects.shards(nodes), self._share_of_first(GET, STAT))
            if not config.duration:  # a stat would warm the server's cache for the get
                narrowed = (
                    [[_own_objects(shard, at_end=at_end) for shard in own] for own in part]
                    for at_end, part in zip((False, True), parts, strict=True)
                )
                parts = next(narrowed), next(narrowed)
            self._read_objects[key] = list(map(objects.part, parts))
        return self._read_objects[key]

    def _to_change(
        self, runner: Runner, config: RunConfig, layout: Layout
    ) -> Sequence[ShardedObjects]:
        """Return the objects of put and of delete, having written those that are deleted first."""
        nodes = config.point.nodes
        names = self._scratch.begin(layout, nodes).shards(nodes)
        puts, deletes = _divided(names, self._share_of_first(PUT, DELETE))
        if DELETE not in self._shares:
            return _objects_of(puts), _objects_of(deletes)

        def stocked(shard: Shard) -> Shard:
            goes_round = config.duration or layout.stored < layout.objects
            return replace(shard, stocked=-(-shard.count // 2) if goes_round else shard.transfers)

        deletes = [list(map(stocked, own)) for own in deletes]
        first = [
            [_own_objects(replace(s, transfers=s.stocked, stocked=0), at_end=False) for s in own]
            for own in deletes
        ]
        if any(shard.count for own in first for shard in own):
            runner.run(self._once_through_config(PUT, "dataset", layout, nodes), _objects_of(first))
        return _objects_of(puts), _objects_of(deletes)

    def _run(self, runner: Runner, config: RunConfig, objects: ShardedObjects | None) -> Run:
        sides: dict[Op, ShardedObjects] = {}
        if objects:
            sides |= zip((GET, STAT), self._to_read(config, objects), strict=True)
        if layout := self._written.get(config.point.size or 0):
            sides |= zip((PUT, DELETE), self._to_change(runner, config, layout), strict=True)
        run = runner.run(config, *(sides[op] for op in self._shares))
        if layout:
            self._scratch.discard(layout, config.point.nodes)
        return run

    def run(self, runner: Runner) -> None:
        if self.load.reads:
            super().run(runner)
            return
        with self._open_scratch():
            self._measure_all(partial(self._run, runner, objects=None))


def make_workload(cluster: Cluster) -> Mixed:
    spec = cluster.spec
    return OperationMix(cluster) if spec.load.mix else Mixed(cluster, spec.load, spec.data)
