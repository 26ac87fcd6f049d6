"""`stage`: copies what the destination lacks, and on request reads both tiers."""

import heapq
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from iobench import units
from iobench.analysis import staging
from iobench.coordinator.cluster import Cluster, stop_as_interrupt
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.coordinator.space import USABLE_SHARE
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.node.config import RunConfig, Tier
from iobench.node.node import Node
from iobench.node.resources import Resources
from iobench.node.shards import Shard, select
from iobench.node.stager import Stager
from iobench.results.model import Failure, Run
from iobench.results.staging import Staging
from iobench.spec.ops import GET, STAGE
from iobench.spec.rules import currency_of
from iobench.targets.backend import ObjectStats
from iobench.targets.base import Space
from iobench.targets.copies import MOST_NAMED_CONFLICTS, DestinationDiff
from iobench.targets.links import duplicates_among
from iobench.workloads.base import Workload
from iobench.workloads.describe import describe, describe_links
from iobench.workloads.earlier_runs import EarlierRuns
from iobench.workloads.sweep import points_of

T = TypeVar("T")

_CONFLICTS_IN_PLAN = 10
_OBJECT_COST_BYTES = 256 * units.KIB  # making an object takes about as long as moving this


@dataclass(frozen=True)
class _Copy:
    """One destination, and the nodes that share it. The first of them prepares it."""

    ranks: list[int]
    diff: DestinationDiff
    space: Space | None
    no_direct_io: str | None
    alignment: int


class Stage(Workload):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        spec = cluster.spec
        start, self._spec, self._cluster = time.monotonic(), spec, cluster
        self._source, self._destination = cluster.targets
        self._nodes = spec.load.nodes[-1]
        with stop_as_interrupt():
            self._source.require_apart(self._destination)
            groups = self._groups()
            self._originals = originals = self._source.source_objects()
        self._duplicates = duplicates_among([(originals.linked, len(originals))])
        self._source_stats = self._ask(Stager.find_source, [()] * self._nodes)[0]
        point = points_of(spec.load, None)[0]
        self._fill = RunConfig(
            op=STAGE,
            point=point,
            concurrency=point.concurrency_or(1),
            data=spec.data,
            setting_id="copy",
        )
        owners = {ranks[0] for ranks in groups}
        calls = [(originals if rank in owners else None, self._fill) for rank in range(self._nodes)]
        answers = self._ask(Stager.diff, calls)
        self._copies = [_Copy(ranks, *answers[ranks[0]]) for ranks in groups]
        for copy in self._copies:
            self._require_room(copy)
        self._staging = self._summarise()
        self._finished: dict[Tier | None, Run] = {}  # by the tier that it read. None is the copy
        self._describe()
        self._overhead_seconds = time.monotonic() - start

    def _ask(self, method: Callable[..., T], arguments: Sequence[tuple[object, ...]]) -> list[T]:
        calls = [(method, *own) for own in arguments]
        return self._cluster.ask_each(Node.on_stager, calls, brief=False)

    def _groups(self) -> list[list[int]]:
        cluster = self._cluster
        if len(cluster.nodes_sharing(0, self._nodes)) > 1:
            raise IobenchError(
                f"{self._source.name} is a different folder on each client node",
                "Name a source that all the nodes share, or stage on each node by itself.",
            )
        groups = cluster.nodes_sharing(1, self._nodes)
        cluster.local = len(groups) > 1
        return groups

    def _require_room(self, copy: _Copy) -> None:
        if not (space := copy.space) or not (diff := copy.diff).missing:
            return
        sizes, block = self._originals.listing.sizes, space.block_bytes
        blocks = sum(-(-sizes[index] // block) for index in diff.missing) + diff.new_folders
        free, files = space.free_bytes + diff.leftover_bytes, len(diff.missing)
        where = self._destination.name
        if blocks * block > USABLE_SHARE * free:
            cause = (
                f"the {units.size(blocks * block)} to copy do not fit in {where} "
                f"({space.describe(free)})"
            )
        elif space.free_files is not None and files + diff.new_folders > space.free_files:
            cause = f"{files:,} files do not fit in {where} (it has room for {space.free_files:,})"
        else:
            return
        error = IobenchError(cause, f"{space.remedy}, or stage a part of the source.")
        raise self._cluster.name_nodes_in([(copy.ranks[0], error)])

    def _summarise(self) -> Staging:
        originals, diffs = self._originals, [copy.diff for copy in self._copies]
        return Staging(
            source=self._source.name,
            destination=self._destination.name,
            objects=len(originals),
            total_bytes=originals.listing.total_bytes,
            linked_bytes=self._duplicates.bytes,
            skipped=originals.skipped,
            copies=len(diffs),
            present_objects=sum(diff.present for diff in diffs),
            present_bytes=sum(diff.present_bytes for diff in diffs),
            conflicts=sum(diff.conflicts for diff in diffs),
        )

    def _shard(self, indexes: Sequence[int]) -> Shard:
        by_mtime = self._destination.backend.marks_copies_by_mtime
        all_marks = self._originals.marks if by_mtime else self._originals.digests
        marks = array("q", (all_marks[index] for index in indexes))
        listing = select(self._originals.listing, indexes)
        return Shard(listing, len(indexes), len(indexes), marks=marks)

    def _split_missing(self, nodes: int) -> list[list[Shard]]:
        """Give the largest objects first, each to the node with least, so that all end together."""
        shards: list[list[int]] = [[] for _ in range(nodes)]
        sizes = self._originals.listing.sizes
        for copy in self._copies:
            loads = [(0, rank) for rank in copy.ranks]
            # By magnitude, so that objects of like size keep the order of their names.
            for index in sorted(copy.diff.missing, key=lambda index: -sizes[index].bit_length()):
                load, rank = loads[0]
                shards[rank].append(index)
                heapq.heapreplace(loads, (load + sizes[index] + _OBJECT_COST_BYTES, rank))
        return [[self._shard(own)] for own in shards]

    def _split_epoch(self, nodes: int) -> list[list[Shard]]:
        return [[self._shard(range(node, len(self._originals), nodes))] for node in range(nodes)]

    def _stats(self, tier: Tier | None) -> ObjectStats:
        """Describe all the objects as one tier holds them, or with None those to be copied."""
        source, listing = self._source_stats, self._originals.listing
        stats = replace(source, objects=len(listing.sizes), largest_bytes=listing.largest_bytes)
        if tier == "source":
            return stats
        no_direct_io = next(filter(None, (copy.no_direct_io for copy in self._copies)), None)
        alignment = max(copy.alignment for copy in self._copies)
        backend = self._destination.backend
        stats = replace(stats, backend=backend, no_direct_io=no_direct_io, alignment=alignment)
        if tier == "destination":
            return stats
        sizes = [listing.sizes[index] for copy in self._copies for index in copy.diff.missing]
        return replace(
            stats,
            source_backend=source.backend,
            no_direct_io=no_direct_io or source.no_direct_io,
            alignment=max(alignment, source.alignment),
            objects=len(sizes),
            largest_bytes=max(sizes, default=0),
        )

    def _reading(self, tier: Tier) -> RunConfig:
        """Return a run that reads a tier. It is unpaced, since --rate is for the copy alone."""
        data = replace(self._fill.data, existing=True)
        path = "pageable" if self._stats(tier).no_direct_io else None
        point = replace(
            self._fill.point, rate=None, memory_path=path, request_size=self._read_request_size()
        )
        return replace(self._fill, op=GET, data=data, point=point, tier=tier, setting_id=tier)

    def _read_request_size(self) -> int | None:
        """Return one size for both tiers: left alone, S3 reads whole objects and files do not."""
        asked, largest = self._fill.point.request_size, self._originals.listing.largest_bytes
        sizes = {
            target.backend.request_bytes(asked, largest, write=False)
            for target in (self._source, self._destination)
        }
        return min(sizes) if len(sizes) > 1 else asked

    def _describe_reads(self, resources: Resources) -> None:
        self.lines.append(
            "Then all of it is read once from each tier, in the same order: requests of up to "
            f"{units.size(resources.request_bytes)}, {resources.concurrency:,} in flight on "
            f"{units.counted(resources.threads, 'thread')}."
        )
        reasons = [self._stats(tier).no_direct_io for tier in ("source", "destination")]
        if reasons.count(None) == 1:
            self.lines.append(
                "The tiers cannot be read alike, so there will be no verdict: "
                f"{reasons[0] or reasons[1]}."
            )

    def _describe(self) -> None:
        cluster, summary, stats = self._cluster, self._staging, self._stats(None)
        source, destination, sizes = self._source, self._destination, self._originals.listing.sizes
        sharers = cluster.memory_sharers(self._nodes)
        configs = [(self._fill, stats)]
        if self._spec.stage.compare_tiers:
            configs += [
                (self._reading(tier), self._stats(tier)) for tier in ("source", "destination")
            ]
        resources, *of_reads = [
            cluster.ask_each(Node.check_resources, [([config], own, each) for each in sharers])[0][
                0
            ]
            for config, own in configs
        ]
        self._request_bytes = max(1, resources.request_bytes)
        missing = [sizes[index] for copy in self._copies for index in copy.diff.missing]
        if missing:
            amount = f"{units.counted(len(missing), 'object')} ({units.size(sum(missing))})"
            requests = sum(requests_in(size, self._request_bytes) for size in missing)
            what = f"{amount} from {source.name} to {destination.name}"
            self.lines.append(describe(what, [requests], [(self._fill, resources)]))
        else:
            self.lines.append(f"stage from {source.name} to {destination.name}: nothing to copy")
        if summary.copies > 1:
            self.lines.append(
                f"{destination.name} is local: each of its {summary.copies:,} folders gets a whole "
                "copy, and the counts are over all of them."
            )
        if summary.present_objects:
            self.lines.append(
                f"Copied before, and unchanged: {units.counted(summary.present_objects, 'object')} "
                f"({units.size(summary.present_bytes)})."
            )
        if by_time := sum(copy.diff.present_by_time for copy in self._copies):
            self.lines.append(
                f"An earlier iobench made {by_time:,} of those, whose marks go by time alone: they "
                "would not show an original that was swapped for an older one of the same size."
            )
        if summary.skipped:
            self.lines.append(
                f"{source.backend.not_copied} and iobench's temporary data are not copied: "
                f"{summary.skipped:,} of them."
            )
        if self._duplicates.objects:
            found = describe_links(summary.objects, summary.total_bytes, self._duplicates)
            self.lines.append(f"{found} Each name gets a copy of its own.")
        if stats.no_direct_io and missing:
            self.lines.append(f"The page cache takes part: {stats.no_direct_io}.")
        named = self._conflicts()[:_CONFLICTS_IN_PLAN]
        self.lines += [f"Conflict: {failure.message}." for failure in named]
        if more := summary.conflicts - len(named):
            self.lines.append(f"And {units.counted(more, 'more conflict')}.")
        if self._spec.stage.compare_tiers and not summary.conflicts:
            self._describe_reads(of_reads[0])

    def _conflicts(self) -> list[Failure]:
        label = self._cluster.label
        return [
            Failure(
                cause="conflict",
                object=conflict.path,
                offset=None,
                message=f"{f'{label(copy.ranks[0])}: ' if self._cluster.local else ''}"
                f"{conflict.path} {conflict.kind.reason}",
                remedy=conflict.kind.remedy,
            )
            for copy in self._copies
            for conflict in copy.diff.named_conflicts
        ][:MOST_NAMED_CONFLICTS]

    def _open(self) -> None:
        version, listing = self._originals.version, self._originals.listing
        missing = {c.ranks[0]: select(listing, c.diff.missing) for c in self._copies}
        ranks, owners = range(self._nodes), {r: c.ranks[0] for c in self._copies for r in c.ranks}
        opened = self._ask(
            Stager.open, [(version, missing.get(r), self._request_bytes) for r in ranks]
        )
        self._ask(
            Stager.join, [(version, None if r in missing else opened[owners[r]]) for r in ranks]
        )
        lacking = {kind: None for each in opened if each for kind in each.if_none_match.lacking}
        self._staging = replace(self._staging, unconditional_writes=list(lacking))
        if caveat := staging.overwrite_caveat(self._staging):
            self._cluster.listener.noted(caveat)

    def _conclude_fill(self, run: Run) -> Run:
        of_nodes = run.staging or self._staging
        if run.status == "ok" and not of_nodes.unreadable:
            self._cluster.first.on_stager(Stager.note_all_copied)
        self._staging = summary = replace(
            self._staging,
            copied_objects=run.objects,
            copied_bytes=of_nodes.copied_bytes,
            unreadable=of_nodes.unreadable,
            # Each node has given the time that it took to flush.
            fill_seconds=self._overhead_seconds + run.seconds + of_nodes.fill_seconds,
        )
        if summary.unreadable > 1:  # the closing error names only one
            for message in dict.fromkeys(failure.message for failure in run.failures):
                self._cluster.listener.noted(message)
        incomplete = summary.conflicts or summary.unreadable
        conflicts = {"conflict": summary.conflicts + run.errors_by_cause.get("conflict", 0)}
        return replace(
            run,
            targets=[summary.source, summary.destination],
            staging=summary,
            status="failed" if incomplete and run.status == "ok" else run.status,
            errors=run.errors + summary.conflicts,
            errors_by_cause=run.errors_by_cause | (conflicts if summary.conflicts else {}),
            failures=run.failures + self._conflicts(),
        )

    def resume(self, earlier: EarlierRuns) -> None:
        """Keep the runs up to the first unfinished one, unless there is more to copy by now."""
        tiers: tuple[Tier, ...] = ("source", "destination")
        configs = [self._fill, *map(self._reading, tiers if self._spec.stage.compare_tiers else ())]
        again = any(copy.diff.missing or copy.diff.conflicts for copy in self._copies)
        for config in configs:
            if runs := earlier.claim(config, again=again):
                self._finished[config.tier] = runs[0]
            again = not runs
        if (copied := self._finished.get(None)) and copied.staging:
            self._staging = copied.staging
        self.is_finished = not again

    def run(self, runner: Runner) -> None:
        if None not in self._finished:
            self._copy(runner)
        if self._spec.stage.compare_tiers:
            self._compare_tiers(runner)

    def _copy(self, runner: Runner) -> None:
        start, missing = time.monotonic(), ShardedObjects(self._split_missing)
        self._open()
        missing.shards(self._nodes)
        self._overhead_seconds += time.monotonic() - start
        if any(copy.diff.missing for copy in self._copies):
            time.sleep(max(0.0, self._originals.safe_to_copy_at - time.monotonic()))
        runner.run(self._fill, missing, after_warnings=self._conclude_fill)

    def _compare_tiers(self, runner: Runner) -> None:
        spec, summary = self._spec, self._staging
        lake = ShardedObjects(self._split_epoch, lambda _: self._duplicates)
        lake.note_read_elsewhere(summary.copied_bytes)
        first = self._finished.get("source") or runner.run(self._reading("source"), lake)
        source, destination, gpu = (
            None if price is None else price.amount
            for price in (spec.stage.source_price, spec.stage.dest_price, spec.training.gpu_price)
        )
        prices = staging.Prices(
            currency=currency_of(spec), source=source, destination=destination, gpu=gpu
        )

        def conclude(run: Run) -> Run:
            if run.status != "ok":
                return run
            gpus = int(spec.training.gpus[0]) * self._nodes
            payoff = staging.compare_tiers(summary, first, run, gpus, prices)
            return replace(run, staging=replace(summary, payoff=payoff))

        runner.run(
            self._reading("destination"), ShardedObjects(self._split_epoch), after_warnings=conclude
        )
