"""`mixed`: reads of one dataset, beside writes to another, so that no read meets a write."""

import math
from dataclasses import replace

from iobench import units
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import hold
from iobench.coordinator.layout import DEFAULT_SIZE, Fill, Layout, Layouts
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.node.config import RunConfig
from iobench.node.node import Node
from iobench.results.model import Run
from iobench.spec.model import Spec
from iobench.targets.base import Place
from iobench.workloads.generated import Get


class Mixed(Get):
    def __init__(self, spec: Spec, cluster: Cluster, fill: Fill | None = None) -> None:
        self._fewest = cluster.fewest_objects(spec.nodes[-1])
        if spec.objects and spec.objects < 2 * self._fewest:
            raise IobenchError(
                f"{units.counted(spec.objects, 'object')} cannot be both read and written",
                f"Raise --objects to {2 * self._fewest:,} or more.",
            )
        # Time decides what a timed run transfers, so there each direction stores half.
        self._stored_share = 0.5 if spec.duration else spec.reads
        self._require_working_set(spec)
        super().__init__(spec, cluster, "mixed", fill)
        cluster.ask(Node.require_writable)
        self._written = {size: self._beside(read) for size, read in self.layouts.items()}

    def _require_working_set(self, spec: Spec) -> None:
        sizes = spec.size or (() if spec.dataset else (DEFAULT_SIZE,))
        each = max(sizes, default=0) * len(sizes) * self._fewest
        least = max(2 * each, math.ceil(each / self._stored_share / units.KIB) * units.KIB)
        if spec.working_set and spec.working_set < least:
            raise IobenchError(
                f"a working set of {units.size(spec.working_set)} is too small to both read and "
                f"write objects of {units.size(max(sizes))}",
                f"Give --working-set {units.exact_size(least)} or more, or lower --size.",
            )

    @property
    def stored_bytes(self) -> int:
        return super().stored_bytes + max(w.size * w.stored for w in self._written.values())

    def _spec_to_store(self) -> Spec:
        spec, share = self.spec, self._stored_share
        objects = spec.objects and min(
            max(round(spec.objects * share), self._fewest), spec.objects - self._fewest
        )
        return replace(
            spec, objects=objects, working_set=spec.working_set and round(spec.working_set * share)
        )

    def _room_left(self) -> list[Place]:
        places = self.cluster.places(self.spec.nodes[0], None)
        taken = sum(layout.size * layout.stored for layout in self.to_write) / len(places)
        pools = [place.space and place.space.pool for place in places]
        return [
            replace(
                place,
                space=space
                and replace(
                    space, free_bytes=int(space.free_bytes - taken * pools.count(space.pool))
                ),
            )
            for place in places
            for space in [place.space]
        ]

    def _beside(self, read: Layout) -> Layout:
        """The objects that are written while these are read."""
        spec, ratio = self.spec, 1 / self._stored_share - 1
        objects = spec.objects - read.objects if spec.objects else round(read.objects * ratio)
        stored = max(round(read.stored * ratio), self._fewest) * max(read.size, 1)
        of_writes = replace(
            spec,
            op="put",
            dataset=None,
            size=(read.size,),
            objects=max(objects, self._fewest),
            working_set=stored if read.stored < read.objects else None,
        )
        layouts = Layouts(of_writes, self.targets[0].protocol, self._room_left(), self._fewest)
        (written,) = layouts.choose()
        self.lines += [layouts.notice] if layouts.notice else []
        share = spec.reads if spec.duration else read.objects / (read.objects + written.objects)
        self.lines.append(
            f"Those reads are {share * 100:.3g}% of the requests. The others "
            f"{'cycle over' if written.stored < written.objects else 'write'} "
            f"{written.stored:,} x {units.size(written.size)} in a dataset that is never read."
        )
        return written

    def run(self, runner: Runner) -> None:
        with hold(self.cluster, None, self.spec.nodes[-1], change=True) as self._scratch:
            super().run(runner)

    def _read(self, runner: Runner, step: RunConfig, objects: ShardedObjects) -> Run:
        layout, nodes = self._written[step.point.size or 0], step.point.nodes
        run = runner.run(step, objects, self._scratch.begin(layout, nodes))
        self._scratch.discard(layout, nodes)
        return run
