"""`get` and `put` on objects that iobench makes."""

from collections.abc import Sequence
from dataclasses import replace

from iobench import units
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.memory.host import MAX_SLOT_BYTES
from iobench.memory.paths import Storage
from iobench.results.model import Phase, Probe, Run
from iobench.spec.model import DEFAULT_CONCURRENCY, Op, Spec
from iobench.targets.base import Target
from iobench.workloads.bench import Bench, Objects
from iobench.workloads.describe import describe
from iobench.workloads.holdings import Holdings, hold
from iobench.workloads.layout import Layout, Layouts
from iobench.workloads.requests import Stock
from iobench.workloads.step import Step, stock_of
from iobench.workloads.sweep import Sweep

_MOST_SERVING_BUFFER_BYTES = 256 * units.MIB


class OnDataset(Sweep):
    def __init__(self, spec: Spec, targets: Sequence[Target]) -> None:
        super().__init__(spec, targets)
        kept = [target.read_manifest(spec.dataset) if spec.dataset else None for target in targets]
        if not all(kept) or spec.op == "put":
            self._require_writable()
        layouts = Layouts(spec, targets, kept)
        self.layouts = {layout.size: layout for layout in layouts.chosen}
        self.to_write = [layout for layout in layouts.chosen if not layouts.reusable(layout)]
        if self.to_write:
            self._require_writable()
        self._no_direct_io = next(filter(None, (target.no_direct_io() for target in targets)), None)
        self._choose_paths(Storage(targets[0].protocol == "file", self._no_direct_io))
        self.stocks: dict[int | None, Stock] = {
            size: Stock(targets[0].protocol, layout.stored, size, no_direct_io=self._no_direct_io)
            for size, layout in self.layouts.items()
        }
        self.lines += [layouts.notice] if layouts.notice else []
        self.lines += map(self._describe, layouts.chosen)
        for layout in layouts.chosen if spec.dataset else []:
            earlier = any(manifest and manifest.find(layout.size) for manifest in kept)
            fate = "replaced" if earlier else "written and kept"
            fate = fate if layout in self.to_write else "reused"
            self.lines.append(
                f"Dataset {spec.dataset}: its objects of {units.size(layout.size)} are {fate}."
            )

    def _require_writable(self) -> None:
        for target in self.targets:
            target.require_writable()

    def _describe(self, layout: Layout) -> str:
        shapes = self._shapes(layout.size, self.stocks[layout.size])
        objects = layout.stored if self.spec.duration else layout.objects
        what = f"{objects:,} x {units.size(layout.size)} ({units.size(objects * layout.size)}"
        if layout.stored < objects:
            what += f", cycling over {units.size(layout.stored * layout.size)}"
        requests = [objects * requests_in(layout.size, shape.request_bytes) for _, shape in shapes]
        return describe(f"{what})", self.where, requests, shapes)

    def _serving_step(self, op: Op, phase: Phase, layout: Layout) -> Step:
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
            request_size=None,
            device="cpu",
            memory_path=path,
            concurrency=depth,
            threads=threads,
            rate=None,
        )
        return Step(op, phase, spec, point, depth)

    def _begin(self, holdings: Holdings, layout: Layout) -> Objects:
        objects = holdings.begin(layout)
        self._shapes(layout.size, stock_of(objects.sets))  # the alignment is known only now
        return objects


class Get(OnDataset):
    def run(self, bench: Bench) -> None:
        spec = self.spec
        with hold(
            self.targets, spec.dataset, bench.watcher, change=bool(self.to_write)
        ) as holdings:
            for layout in self.to_write:
                objects = self._begin(holdings, replace(layout, objects=layout.stored))
                bench.run(self._serving_step("put", "dataset", layout), objects)
                holdings.complete(layout, flushed=not spec.no_fsync)
            stored: dict[int | None, Objects] = {
                size: holdings.finished(layout) for size, layout in self.layouts.items()
            }
            self._measure_all(
                bench,
                self.stocks,
                lambda step, search: bench.run(step, stored[step.point.size], search),
            )


class Put(OnDataset):
    def run(self, bench: Bench) -> None:
        with hold(self.targets, self.spec.dataset, bench.watcher, change=True) as holdings:
            self._measure_all(
                bench, self.stocks, lambda step, search: self._write(bench, holdings, step, search)
            )

    def _write(self, bench: Bench, holdings: Holdings, step: Step, search: Sequence[Probe]) -> Run:
        """Every run writes new files, since overwriting is different work."""
        spec, layout = self.spec, self.layouts[step.point.size or 0]
        bench.raise_if_stopped()
        objects = self._begin(holdings, layout)
        run = bench.run(step, objects, search)
        if run.asked_for and (spec.dataset or spec.verify):
            if not objects.all_written:
                raise IobenchError(
                    "time ran out before every object was written, so "
                    + ("--verify cannot check them" if spec.verify else "they cannot be kept"),
                    "Raise --duration, or lower --objects.",
                )
            holdings.complete(layout, flushed=not spec.no_fsync)
        if run.asked_for and spec.verify:
            written = holdings.finished(replace(layout, objects=layout.stored))
            bench.run(self._serving_step("get", "read-back", layout), written)
        if not spec.dataset:
            holdings.discard(layout)
        return run
