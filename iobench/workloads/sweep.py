"""Measures every combination of a Spec's lists."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

from iobench import units
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.memory.cuda import devices_named
from iobench.memory.cufile import CufileRefusal
from iobench.memory.paths import Storage, skipping, working_paths
from iobench.node.config import Op, RunConfig
from iobench.node.node import Node
from iobench.node.requests import ObjectStats
from iobench.node.resources import Resources
from iobench.results.model import Probe, Run
from iobench.spec.model import Point, Spec
from iobench.spec.names import ALL, AUTO
from iobench.workloads import gpu_search, knee
from iobench.workloads.base import Workload
from iobench.workloads.jobs import require_steps

Measure = Callable[[RunConfig], Run]


class Sweep(Workload):
    def __init__(self, spec: Spec, cluster: Cluster, op: Op) -> None:
        super().__init__()
        self._op = op
        self.spec, self.cluster, self.targets = spec, cluster, cluster.targets
        self.where = ", ".join(
            target.name + ("" if target.stores_data else " (no storage)") for target in self.targets
        )
        self._searches: dict[Point, list[Probe]] = {}
        self._gpu_searches: dict[Point, RunConfig] = {}
        self._paths: dict[str, list[str]] = {}  # what `all` stands for, by device
        self._compared: dict[str, frozenset[str]] = {}  # stays, should a path be given up

    def _choose_paths(self, storage: Storage) -> None:
        for device in self.spec.device:
            working: list[str] = []
            if ALL in self.spec.memory_path:
                working, skipped = working_paths(device, storage)
                self.skipped += skipped
            self._paths[device] = working
            self._compared[device] = frozenset(filter(None, [*working, *self.spec.memory_path]))

    def _steps(self, size: int | None) -> list[RunConfig]:
        optional: dict[Point, bool] = {}
        for point in self.spec.points(size):
            working = self._paths[point.device]
            for name in working if point.memory_path == ALL else [point.memory_path]:
                named = replace(point, memory_path=name, compared=self._compared[point.device])
                optional[named] = optional.get(named, True) and point.memory_path == ALL
        return [
            RunConfig(
                self._op,
                "measure",
                self.spec,
                point,
                point.concurrency_or(len(devices_named(point.device)) or 1),
                optional=optional[point],
                gpus=point.gpus if isinstance(point.gpus, int) else 1,
            )
            for point in optional
        ]

    def _shapes(self, size: int | None, stock: ObjectStats) -> list[tuple[RunConfig, Resources]]:
        """Refuses what could not run, so that it does not come to light after hours."""
        steps = self._steps(size)
        calls = [
            ([step for step in steps if step.point.nodes > rank], stock, neighbours)
            for rank, neighbours in enumerate(self.cluster.neighbours(self.spec.nodes[-1]))
        ]
        shapes = list(zip(steps, self.cluster.rpc.ask(Node.shapes, calls)[0], strict=True))
        for step, shape in shapes:
            _require_a_request(step, shape)
            if step.op == "train":
                require_steps(step, shape, stock)
        return shapes

    def _measure_all(
        self, runner: Runner, stocks: dict[int | None, ObjectStats], measure: Measure
    ) -> None:
        """Repeats are interleaved, so that drift falls on every combination alike."""
        for repeat, nodes in product(range(1, self.spec.repeat + 1), self.spec.nodes):
            for size, stock in stocks.items():
                for step in (step for step in self._steps(size) if step.point.nodes == nodes):
                    try:
                        self._measure_one(replace(step, repeat=repeat), stock, measure)
                    except CufileRefusal as refusal:
                        if not step.optional:
                            raise
                        self._give_up_direct(runner, step.point.device, refusal.cause)

    def _measure_one(self, step: RunConfig, stock: ObjectStats, measure: Measure) -> None:
        if step.point.concurrency == AUTO:
            if step.point not in self._searches:
                self._searches[step.point] = _search(step, stock, measure, self.cluster)
            probes = tuple(self._searches[step.point])
            step = replace(step, concurrency=knee.knee_of(probes), concurrency_search=probes)
        if self.spec.warmup:
            measure(step.lasting(self.spec.warmup, "warm-up"))
        if step.point.gpus != AUTO:
            measure(step)
        elif found := self._gpu_searches.get(step.point):
            measure(replace(found, repeat=step.repeat))
        else:
            self._gpu_searches[step.point] = gpu_search.measure_most(step, measure)

    def _give_up_direct(self, runner: Runner, device: str, cause: str) -> None:
        """Only trying it shows whether cuFile serves this GPU and this filesystem."""
        if "direct" in self._paths[device]:
            self._paths[device].remove("direct")
            runner.add_to_plan(line := skipping("direct", device, cause))
            self.cluster.listener.noted(line)


def _require_a_request(step: RunConfig, shape: Resources) -> None:
    rate, duration = step.point.rate, step.spec.duration
    if rate and rate.of_bytes and not shape.request_bytes:
        raise IobenchError("empty objects have no bytes to pace", "Give --rate as in 50k/s.")
    if rate and duration and rate.requests(duration, shape.request_bytes) < 1:
        raise IobenchError(
            f"at {rate}, not one request falls due in {units.seconds(duration)}",
            "Raise --rate or --duration, or lower --request-size.",
        )


def _search(step: RunConfig, stock: ObjectStats, measure: Measure, cluster: Cluster) -> list[Probe]:
    stock, neighbours = stock.per_node(step.point.nodes), max(cluster.neighbours(step.point.nodes))

    def probe(concurrency: int) -> Probe:
        trial = replace(step, concurrency=concurrency).lasting(knee.PROBE_SECONDS, "search")
        run = measure(trial)
        return Probe(
            concurrency=concurrency,
            bytes_per_second=run.bytes_per_second,
            requests_per_second=run.requests_per_second,
        )

    return knee.search(
        step.concurrency,
        probe,
        lambda depth: replace(step, concurrency=depth).shape(stock).buffers.fit(neighbours),
    )
