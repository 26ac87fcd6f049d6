"""`mixed`: reads of one dataset, beside writes to another, so that no read meets a write."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from iobench import units
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import open_dataset
from iobench.coordinator.layout import DEFAULT_SIZE, DatasetNeeds, Layout, LayoutPlanner, SizeGoal
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.node.config import Point, RunConfig
from iobench.node.node import Node
from iobench.results.model import Run
from iobench.spec import sizes
from iobench.spec.ops import MIXED
from iobench.spec.options import DataSpec, LoadSpec
from iobench.spec.sizes import Size
from iobench.workloads.get import Get


class Mixed(Get):
    op = MIXED
    _runs_per_measurement = 2

    def __init__(
        self, cluster: Cluster, load: LoadSpec, data: DataSpec, goal: SizeGoal | None = None
    ) -> None:
        self._fewest = cluster.fewest_objects(load.nodes[-1])
        # A --mix may have no reads, or only reads. Its one dataset then has all the objects.
        self._has_both = 0 < load.reads < 1
        if self._has_both and load.objects and load.objects < 2 * self._fewest:
            raise IobenchError(
                f"{units.counted(load.objects, 'object')} cannot be both read and written",
                f"Raise --objects to {2 * self._fewest:,} or more.",
            )
        # Time decides what a timed run transfers, so there each direction stores half.
        self._stored_share = (0.5 if load.duration else load.reads) if self._has_both else 1
        if self._has_both:
            self._require_working_set(load, data)
        super().__init__(cluster, load, data, goal)
        self._written: dict[Size, Layout] = {}
        if load.reads == 1:
            return
        cluster.ask(Node.require_writable)
        for size, layout in self.layouts.items():
            self._written[size] = self._plan_writes(layout) if self._has_both else layout
        if data.dataset:  # what it writes is temporary all the same
            self._check_removal()
        self._describe_growth(self._written.values())

    def _require_working_set(self, load: LoadSpec, data: DataSpec) -> None:
        wanted = load.size or (() if data.dataset else (DEFAULT_SIZE,))
        largest = max(wanted, key=sizes.largest, default=0)
        each = sizes.largest(largest) * len(wanted) * self._fewest
        least = max(2 * each, math.ceil(each / self._stored_share / units.KIB) * units.KIB)
        if data.working_set and data.working_set < least:
            raise IobenchError(
                f"a working set of {units.size(data.working_set)} is too small to both read and "
                f"write objects of {sizes.label(largest)}",
                f"Give --working-set {units.exact_size(least)} or more, or lower --size.",
            )

    @property
    def stored_bytes(self) -> int:
        return super().stored_bytes + max(w.stored_bytes for w in self._written.values())

    def _needs(self) -> DatasetNeeds:
        needs, share = super()._needs(), self._stored_share
        if not self._has_both:
            return needs
        objects = needs.objects and min(
            max(round(needs.objects * share), self._fewest), needs.objects - self._fewest
        )
        working_set = needs.working_set and round(needs.working_set * share)
        return replace(needs, objects=objects, working_set=working_set)

    def require_room(self) -> None:
        super().require_room()
        if self._has_both:
            self._require_room_beside(self._written[size] for size in self.layouts)

    def _plan_writes(self, read: Layout) -> Layout:
        """Return the objects that are written while these are read."""
        load, ratio = self.load, 1 / self._stored_share - 1
        objects = load.objects - read.objects if load.objects else round(read.objects * ratio)
        count = max(round(read.stored * ratio), self._fewest)
        stored = replace(read, stored=count).stored_bytes or count
        needs = DatasetNeeds(
            sizes=(read.size,),
            ratios=read.ratios,
            objects=max(objects, self._fewest),
            working_set=stored if read.stored < read.objects else None,
        )
        planner = LayoutPlanner(self.cluster, load, needs, self._room_left())
        (written,) = planner.choose()
        self.lines += [planner.notice] if planner.notice else []
        self.lines.append(self._describe_writes(read, written))
        return written

    def _describe_writes(self, read: Layout, written: Layout) -> str:
        load = self.load
        share = load.reads if load.duration else read.objects / (read.objects + written.objects)
        return (
            f"Those reads are {share * 100:.3g}% of the requests. The others "
            f"{'cycle over' if written.stored < written.objects else 'write'} "
            f"{written.stored:,} x {sizes.label(written.size)} in a dataset that is never read."
        )

    def _config(self, point: Point) -> RunConfig:
        return replace(super()._config(point), read_share=self.load.reads, fresh_passes=True)

    @contextmanager
    def _open_scratch(self) -> Iterator[None]:
        with open_dataset(self.cluster, None, self.load.nodes[-1], change=True) as self._scratch:
            yield

    def run(self, runner: Runner) -> None:
        with self._open_scratch() if self._written else nullcontext():
            super().run(runner)

    def _run(self, runner: Runner, config: RunConfig, objects: ShardedObjects) -> Run:
        layout, nodes = self._written[config.point.size or 0], config.point.nodes
        run = runner.run(config, objects, self._scratch.begin(layout, nodes))
        self._scratch.discard(layout, nodes)
        return run
