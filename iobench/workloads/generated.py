"""`get` and `put` on objects that iobench makes."""

from dataclasses import replace

from iobench import units
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import ClusterDataset, hold
from iobench.coordinator.layout import Fill, Layout, Layouts
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.memory.host import MAX_SLOT_BYTES
from iobench.memory.paths import Storage
from iobench.node.config import Op, RunConfig
from iobench.node.node import Node
from iobench.node.requests import ObjectStats
from iobench.results.model import Phase, Run
from iobench.spec.model import DEFAULT_CONCURRENCY, Spec
from iobench.workloads.describe import describe
from iobench.workloads.sweep import Sweep

_MOST_SERVING_BUFFER_BYTES = 256 * units.MIB


class OnDataset(Sweep):
    def __init__(self, spec: Spec, cluster: Cluster, op: Op, fill: Fill | None = None) -> None:
        super().__init__(spec, cluster, op)
        targets, counts = self.targets, spec.nodes if cluster.local else spec.nodes[:1]
        if spec.dataset and counts[1:]:
            raise IobenchError(
                "a dataset that is kept in local folders fits only one node count",
                "Give --nodes one count, or leave out --dataset.",
            )
        places = cluster.places(counts[0], spec.dataset)
        kept = [place.kept for place in places]
        if not all(kept) or spec.op == "put":
            cluster.ask(Node.require_writable)
        fewest = cluster.fewest_objects(spec.nodes[-1])
        layouts = Layouts(self._spec_to_store(), targets[0].protocol, places, fewest, fill)
        chosen = layouts.choose()
        for nodes in counts[1:]:
            Layouts(spec, targets[0].protocol, cluster.places(nodes, None), fewest).require_room(
                chosen
            )
        self.layouts = {layout.size: layout for layout in chosen}
        self.to_write = [layout for layout in chosen if not layouts.reusable(layout)]
        if self.to_write:
            cluster.ask(Node.require_writable)
        self._aligned: set[int] = set()
        self._no_direct_io = next(filter(None, (target.no_direct_io() for target in targets)), None)
        self._choose_paths(Storage(targets[0].protocol, self._no_direct_io))
        self.stocks: dict[int | None, ObjectStats] = {
            size: ObjectStats(
                targets[0].protocol,
                layout.stored,
                size,
                no_direct_io=self._no_direct_io,
                mean_bytes=size,
            )
            for size, layout in self.layouts.items()
        }
        self.lines += [layouts.notice] if layouts.notice else []
        self.lines += map(self._describe, chosen)
        for layout in chosen if spec.dataset else []:
            earlier = any(manifest and manifest.find(layout.size) for manifest in kept)
            fate = "replaced" if earlier else "written and kept"
            fate = fate if layout in self.to_write else "reused"
            self.lines.append(
                f"Dataset {spec.dataset}: its objects of {units.size(layout.size)} are {fate}."
            )

    @property
    def steps(self) -> list[RunConfig]:
        return [step for size in self.layouts for step in self._steps(size)]

    @property
    def runs(self) -> int:
        return len(self.steps) * self.spec.repeat

    @property
    def stored_bytes(self) -> int:
        return sum(layout.size * layout.stored for layout in self.layouts.values())

    def _spec_to_store(self) -> Spec:
        return self.spec

    def _describe(self, layout: Layout) -> str:
        shapes = self._shapes(layout.size, self.stocks[layout.size])
        objects = layout.stored if self.spec.duration else layout.objects
        what = f"{objects:,} x {units.size(layout.size)} ({units.size(objects * layout.size)}"
        if layout.stored < objects:
            what += f", cycling over {units.size(layout.stored * layout.size)}"
        requests = [objects * requests_in(layout.size, shape.request_bytes) for _, shape in shapes]
        return describe(f"{what})", self.where, requests, shapes)

    def _serving_step(self, op: Op, phase: Phase, layout: Layout, nodes: int) -> RunConfig:
        """Moves each stored object once, whole and unpaced, on behalf of the measured runs."""
        spec = replace(self.spec, duration=None, warmup=0.0, order="sequential", repeat=1)
        points = spec.points(layout.size)
        depth = max(point.concurrency_or(DEFAULT_CONCURRENCY) for point in points)
        depth = min(depth, _MOST_SERVING_BUFFER_BYTES // min(layout.size or 1, MAX_SLOT_BYTES))
        # The default path, unless only buffered ones were asked for: direct I/O may not work here.
        path = "pageable" if spec.memory_path == ("pageable",) or self._no_direct_io else None
        threads = max(spec.threads, key=lambda count: count or 0)
        point = replace(
            points[0],
            nodes=nodes,
            request_size=None,
            device="cpu",
            memory_path=path,
            concurrency=depth,
            threads=threads,
            rate=None,
        )
        return RunConfig(op, phase, spec, point, depth)

    def _begin(self, dataset: ClusterDataset, layout: Layout, nodes: int) -> ShardedObjects:
        objects = dataset.begin(layout, nodes)
        if layout.size not in self._aligned:  # the alignment is known only now
            self._aligned.add(layout.size)
            stock = self.cluster.rpc.own.stock_of(objects.hands(nodes)[0])
            self._shapes(layout.size, replace(stock, objects=layout.stored))
        return objects


class Get(OnDataset):
    """Also `train`, which reads its dataset in another way."""

    def run(self, runner: Runner) -> None:
        spec, cluster = self.spec, self.cluster
        with hold(cluster, spec.dataset, spec.nodes[-1], change=bool(self.to_write)) as dataset:
            stored: dict[int | None, ShardedObjects] = {}
            written_for = None

            def read(step: RunConfig) -> Run:
                nonlocal stored, written_for
                # Every rank writes shared data; local data is divided among those that read it.
                writers = step.point.nodes if cluster.local else cluster.rpc.size
                if writers != written_for:
                    stored, written_for = self._write(runner, dataset, writers), writers
                return self._read(runner, step, stored[step.point.size])

            self._measure_all(runner, self.stocks, read)

    def _read(self, runner: Runner, step: RunConfig, objects: ShardedObjects) -> Run:
        return runner.run(step, objects)

    def _write(
        self, runner: Runner, dataset: ClusterDataset, writers: int
    ) -> dict[int | None, ShardedObjects]:
        for layout in self.to_write:
            nodes = min(writers, layout.stored)
            objects = self._begin(dataset, replace(layout, objects=layout.stored), nodes)
            if self.targets[0].stores_data:
                runner.run(self._serving_step("put", "dataset", layout, nodes), objects)
            dataset.complete(layout, nodes, flushed=not self.spec.no_fsync)
        return {
            size: dataset.finished(layout, min(writers, layout.stored))
            for size, layout in self.layouts.items()
        }


class Put(OnDataset):
    def run(self, runner: Runner) -> None:
        with hold(self.cluster, self.spec.dataset, self.spec.nodes[-1], change=True) as dataset:
            self._measure_all(runner, self.stocks, lambda step: self._write(runner, dataset, step))

    def _read_back(self, step: RunConfig, layout: Layout) -> RunConfig | None:
        if not self.spec.verify:
            return None
        return self._serving_step("get", "read-back", layout, step.point.nodes)

    def _write(self, runner: Runner, dataset: ClusterDataset, step: RunConfig) -> Run:
        """Every run writes new files, since overwriting is different work."""
        spec, layout, nodes = self.spec, self.layouts[step.point.size or 0], step.point.nodes
        self.cluster.raise_if_stopped()
        objects = self._begin(dataset, layout, nodes)
        run = runner.run(step, objects)
        read_back = self._read_back(step, layout) if run.asked_for else None
        if read_back or (run.asked_for and spec.dataset):
            if not objects.all_written:
                raise IobenchError(
                    "time ran out before every object was written, so "
                    + ("--verify cannot check them" if spec.verify else "they cannot be kept"),
                    "Raise --duration, or lower --objects.",
                )
            dataset.complete(layout, nodes, flushed=not spec.no_fsync)
        if read_back:
            transfers = layout.objects if read_back.phase == "measure" else layout.stored
            runner.run(read_back, dataset.finished(replace(layout, objects=transfers), nodes))
        if not spec.dataset:
            dataset.discard(layout, nodes)
        return run
