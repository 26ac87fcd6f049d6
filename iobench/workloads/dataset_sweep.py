"""Plans a sweep on objects that iobench itself writes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from iobench import units
from iobench.coordinator import space
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import ClusterDataset
from iobench.coordinator.layout import DatasetNeeds, Layout, LayoutPlanner, SizeGoal
from iobench.coordinator.objects import ShardedObjects
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.memory.host import MAX_SLOT_BYTES, share_of_limit
from iobench.node.config import Point, RunConfig
from iobench.node.node import Node
from iobench.results.model import Phase
from iobench.spec import sizes
from iobench.spec.ops import Op
from iobench.spec.options import DEFAULT_CONCURRENCY, DataSpec, LoadSpec
from iobench.spec.sizes import Size, SizeMix
from iobench.targets.backend import ObjectStats
from iobench.targets.base import TargetState
from iobench.workloads.describe import describe
from iobench.workloads.earlier_runs import EarlierRuns
from iobench.workloads.sweep import Sweep

_MOST_SUPPORT_BUFFER_BYTES = 256 * units.MIB


def _missing_sizes(layout: Layout) -> str | None:
    """Return a line for the plan if the objects are too few to have every size of their mix."""
    if not isinstance(mix := layout.size, SizeMix):
        return None
    classes = mix.class_cycle
    needed = max(map(classes.index, set(classes))) * layout.sets + 1
    if layout.stored >= needed:
        return None
    return (
        f"With only {units.counted(layout.stored, 'object')}, some sizes of {sizes.label(mix)} do "
        f"not occur. That takes {needed:,}."
    )


class DatasetSweep(Sweep):
    def __init__(
        self,
        cluster: Cluster,
        load: LoadSpec,
        data: DataSpec,
        goal: SizeGoal | None = None,
        points: Sequence[Point] = (),
    ) -> None:
        super().__init__(cluster, load, data, points)
        self._aligned: set[Size] = set()
        self._node_counts = node_counts = self._storing_node_counts()
        if data.dataset and node_counts[1:]:
            raise IobenchError(
                "a dataset that is kept in local folders fits only one node count",
                "Give --nodes one count, or leave out --dataset.",
            )
        states = cluster.target_states(node_counts[0], data.dataset)
        kept, needs = [state.kept for state in states], replace(self._needs(), goal=goal)
        self._kept_manifests = kept
        if not (all(kept) and needs.is_read):
            cluster.ask(Node.require_writable)
        planner = LayoutPlanner(cluster, load, needs, states)
        chosen = planner.choose()
        for nodes in node_counts[1:]:
            on_more_nodes = cluster.target_states(nodes, None)
            LayoutPlanner(cluster, load, needs, on_more_nodes).require_room(chosen)
        self.layouts = {layout.size: layout for layout in chosen}
        self.to_write = [layout for layout in chosen if not planner.reusable(layout)]
        if self.to_write:
            cluster.ask(Node.require_writable)
        self._no_direct_io = next(filter(None, (t.no_direct_io() for t in cluster.targets)), None)
        alignment = max(cluster.ask(Node.new_alignment))
        self.stats = {
            size: ObjectStats(
                cluster.backend,
                each.stored,
                sizes.largest(size),
                alignment=alignment,
                no_direct_io=self._no_direct_io,
                mean_bytes=sizes.mean(size),
            )
            for size, each in self.layouts.items()
        }
        self._choose_paths(self.stats[chosen[0].size].path_obstacles)
        self.lines += [planner.notice] if planner.notice else []
        self.lines += map(self._describe, chosen)
        self.lines += filter(None, map(_missing_sizes, chosen))
        for layout in chosen if data.dataset else []:
            if layout not in self.to_write:
                fate = "reused"
            elif any(manifest and manifest.find(layout.size) for manifest in kept):
                fate = "replaced"
            else:
                fate = "written and kept"
            self.lines.append(
                f"Dataset {data.dataset}: its objects of {sizes.label(layout.size)} are {fate}."
            )
        if not data.dataset or self._replaces_kept_objects():
            self._check_removal()
        if not self.op.reads:
            self._describe_growth(chosen)

    def _storing_node_counts(self) -> tuple[int, ...]:
        """Return each count of nodes for which the objects are laid out anew."""
        return self.load.nodes if self.cluster.local else self.load.nodes[:1]

    def _overwrites(self, layout: Layout) -> bool:
        return bool(self.load.duration or self.load.warmup or layout.stored < layout.objects)

    def _replaces_kept_objects(self) -> bool:
        """Return whether objects of the kept dataset are written that are not the first."""
        kept = filter(None, self._kept_manifests)
        return any(manifest.find(layout.size) for manifest in kept for layout in self.to_write)

    def _check_removal(self) -> None:
        self.notices += filter(None, (target.check_removal() for target in self.cluster.targets))

    def _describe_markers(self) -> None:
        self.notices += [
            f"{target.name} keeps old versions, so a delete only adds a marker. iobench removes "
            "the versions and the markers afterwards."
            for target in self.cluster.targets
            if target.keeps_old_versions()
        ]

    def _describe_growth(self, written: Iterable[Layout]) -> None:
        if not any(map(self._overwrites, written)):
            return
        removal = (
            "To stay near --working-set they are removed during the run, which adds to its load."
            if self.data.working_set
            else "They are removed after each run, or with --working-set during it."
        )
        self.notices += [
            f"{target.name} keeps old versions, so the space grows with each overwrite. {removal}"
            for target in self.cluster.targets
            if target.keeps_old_versions()
        ]

    @property
    def configs(self) -> list[RunConfig]:
        return [config for size in self.layouts for config in self._configs(size)]

    def unfinished_configs(self) -> list[RunConfig]:
        """Return one for each measurement that is still to be made, in the order of the runs."""
        by_nodes = sorted(self.configs, key=lambda config: config.point.nodes)
        repeats = product(range(1, self.load.repeat + 1), by_nodes)
        return [each for n, each in repeats if (each.setting_id, n) not in self._finished]

    @property
    def runs(self) -> int:
        return len(self.configs) * self.load.repeat

    @property
    def stored_bytes(self) -> int:
        return sum(layout.stored_bytes for layout in self.layouts.values())

    def resume(self, earlier: EarlierRuns) -> None:
        super().resume(earlier)
        self.layouts = {size: each for size, each in self.layouts.items() if size in self.stats}
        self.to_write = [layout for layout in self.to_write if layout.size in self.stats]

    def require_room(self) -> None:
        for nodes in self._node_counts:
            states = self.cluster.target_states(nodes, self.data.dataset)
            planner = LayoutPlanner(self.cluster, self.load, self._needs(), states)
            planner.require_room(list(self.layouts.values()))

    def _room_left(self) -> list[TargetState]:
        """Return the targets as they will be once the objects to read are written."""
        states = self.cluster.target_states(self.load.nodes[0], None)
        taken = sum(layout.stored_bytes for layout in self.to_write)
        return space.after_writing(states, taken, states)

    def _require_room_beside(self, layouts: Iterable[Layout]) -> None:
        """Refuse temporary objects that do not fit beside those to read."""
        needs = DatasetNeeds(
            sizes=(), objects=None, working_set=None, remedies=self._needs().remedies
        )
        LayoutPlanner(self.cluster, self.load, needs, self._room_left()).require_room(list(layouts))

    def _needs(self) -> DatasetNeeds:
        return DatasetNeeds(
            sizes=self.load.size,
            objects=self.load.objects,
            working_set=self.data.working_set,
            kept_name=self.data.dataset,
            is_read=self.op.reads,
        )

    def _describe(self, layout: Layout) -> str:
        planned = self._check_all(layout.size, self.stats[layout.size])
        objects = layout.stored if self.load.duration else layout.objects
        what = f"{objects:,} x {sizes.label(layout.size)} ({units.size(layout.total(objects))}"
        if layout.stored < objects:
            what += f", cycling over {units.size(layout.stored_bytes)}"
        requests = [
            layout.total(objects, partial(requests_in, request_bytes=each.request_bytes))
            for _, each in planned
        ]
        what += f"; data that {layout.ratios}" if layout.ratios else ""
        return describe(f"{what}) in {self.where}", requests, planned)

    def _support_buffer_bytes(self, nodes: int) -> int:
        within_limits = [
            share_of_limit(limit) // max(sharers[group] for group in node.memory_groups)
            for node, sharers in zip(
                self.cluster.nodes, self.cluster.memory_sharers(nodes), strict=False
            )
            if node.memory_groups and (limit := node.system.memory_limit_bytes)
        ]
        return min([_MOST_SUPPORT_BUFFER_BYTES, *within_limits])

    def _once_through_config(self, op: Op, phase: Phase, layout: Layout, nodes: int) -> RunConfig:
        """Return a run that writes or checks each stored object once, for the measured runs."""
        points = list(self._points(layout.size))
        depth = max(point.concurrency_or(DEFAULT_CONCURRENCY) for point in points)
        slot_bytes = min(sizes.largest(layout.size) or 1, MAX_SLOT_BYTES)
        depth = max(1, min(depth, self._support_buffer_bytes(nodes) // slot_bytes))
        # The default path, unless only buffered ones were asked for: direct I/O may not work here.
        buffered = self.load.memory_path == ("pageable",) or self._no_direct_io
        point = Point(
            layout.size,
            nodes,
            concurrency=depth,
            threads=max(self.load.threads, key=lambda count: count or 0),
            memory_path="pageable" if buffered else None,
            engine=points[0].engine,
        )
        objects, data = self.load.objects, self.data
        return RunConfig(
            op=op, phase=phase, point=point, concurrency=depth, objects=objects, data=data
        )

    def _begin(self, dataset: ClusterDataset, layout: Layout, nodes: int) -> ShardedObjects:
        objects = dataset.begin(layout, nodes)
        if layout.size not in self._aligned:  # only a real file shows the alignment for certain
            self._aligned.add(layout.size)
            stats = self.cluster.first.stats_of(objects.shards(nodes)[0])
            self._check_all(layout.size, replace(stats, objects=layout.stored))
        return objects
