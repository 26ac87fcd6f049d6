"""Measures every combination of the options that take lists."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from iobench import units
from iobench.analysis import knee, steadiness
from iobench.analysis.neighbours import queued_in_network
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.memory.cuda import devices_named
from iobench.memory.cufile import CufileRefusal
from iobench.memory.paths import PathObstacles, skip_note, working_paths
from iobench.node.config import Point, RunConfig
from iobench.node.node import Node
from iobench.node.resources import MOST_SEARCHED_CONCURRENCY, Resources
from iobench.results.model import Probe, Run
from iobench.spec.names import ALL, AUTO
from iobench.spec.ops import Op
from iobench.spec.options import DataSpec, LoadSpec
from iobench.spec.sizes import Size
from iobench.targets.backend import ObjectStats
from iobench.workloads import auto_duration
from iobench.workloads.base import Workload
from iobench.workloads.earlier_runs import EarlierRuns, setting_id

Measure = Callable[[RunConfig], Run]


def points_of(load: LoadSpec, size: Size | None) -> list[Point]:
    """Return every combination of the load's lists, for objects of this size."""
    combinations = product(
        load.nodes,
        load.request_size,
        load.concurrency,
        load.threads,
        load.rate,
        load.device,
        load.memory_path,
        load.engine,
    )
    return [Point(size, *values) for values in combinations]


class Sweep(Workload):
    """A workload that repeats one operation. `points` takes the place of every combination."""

    op: Op
    stats: dict[Size | None, ObjectStats]  # of the objects that are measured, by size
    _runs_per_measurement = 1

    def __init__(
        self, cluster: Cluster, load: LoadSpec, data: DataSpec, points: Sequence[Point] = ()
    ) -> None:
        super().__init__()
        self.cluster, self.load, self.data, self._chosen_points = cluster, load, data, points
        self.where = ", ".join(target.name for target in cluster.targets)
        self.where += "" if cluster.backend.stores_data else " (no storage)"
        self.request_bytes: dict[Point, int] = {}  # as planned, on the first node
        self._searches: dict[Point, list[Probe]] = {}
        self._finished: dict[tuple[str | None, int], Run] = {}  # by setting and repeat
        self._paths: dict[str, list[str]] = {}  # what `all` stands for, by device
        # The paths that are compared on each device. Giving one up leaves the others' work alone.
        self._compared: dict[str, frozenset[str]] = {}

    def _points(self, size: Size | None) -> Iterable[Point]:
        return self._chosen_points or points_of(self.load, size)

    def _config(self, point: Point) -> RunConfig:
        load = self.load
        return RunConfig(
            op=self.op,
            point=point,
            concurrency=point.concurrency_or(len(devices_named(point.device)) or 1),
            data=self.data,
            objects=load.objects,
            duration=auto_duration.seconds_of(load.duration),
            auto_duration=auto_duration.FIRST if load.duration == AUTO else None,
            warmup=load.warmup,
            order=load.order,
            repeats=load.repeat,
        )

    def _check(self, config: RunConfig, resources: Resources, stats: ObjectStats) -> None:
        rate, duration = config.point.rate, config.duration
        if rate and rate.of_bytes and not resources.request_bytes:
            raise IobenchError("empty objects have no bytes to pace", "Give --rate as in 50k/s.")
        if rate and duration and rate.requests(duration, resources.request_bytes) < 1:
            raise IobenchError(
                f"at {rate}, not one request falls due in {units.seconds(duration)}",
                "Raise --rate or --duration, or lower --request-size.",
            )

    def _run(self, runner: Runner, config: RunConfig, objects: ShardedObjects) -> Run:
        return runner.run(config, objects, before_warnings=partial(self._add_figures, config))

    def _add_figures(self, config: RunConfig, run: Run) -> Run:
        """Return the run with the figures that this workload draws from all the nodes together."""
        return run

    def _measure_as_asked(self, config: RunConfig, measure: Measure) -> None:
        measure(config)

    def _choose_paths(self, obstacles: PathObstacles) -> None:
        for device in self.load.device:
            working: list[str] = []
            if ALL in self.load.memory_path:
                working, skipped = working_paths(device, obstacles)
                self.skipped += skipped
            self._paths[device] = working
            self._compared[device] = frozenset(filter(None, [*working, *self.load.memory_path]))

    def _configs(self, size: Size | None) -> list[RunConfig]:
        optional: dict[Point, bool] = {}
        for point in self._points(size):
            working = self._paths[point.device]
            for name in working if point.memory_path == ALL else [point.memory_path]:
                named = replace(point, memory_path=name, compared=self._compared[point.device])
                optional[named] = optional.get(named, True) and point.memory_path == ALL
        configs = (replace(self._config(point), optional=optional[point]) for point in optional)
        return [replace(each, setting_id=setting_id(each, self.stats[size])) for each in configs]

    def resume(self, earlier: EarlierRuns) -> None:
        unfinished = set()
        for repeat, size in product(range(1, self.load.repeat + 1), self.stats):
            for config in (replace(each, repeat=repeat) for each in self._configs(size)):
                again = self._must_measure_again(config)
                if runs := earlier.claim(config, self._runs_per_measurement, again=again):
                    self._finished[config.setting_id, repeat] = runs[0]
                    self._recall_searches(config, runs[0])
                else:
                    unfinished.add(size)
        self.stats = {size: stats for size, stats in self.stats.items() if size in unfinished}
        self.is_finished = not unfinished

    def _must_measure_again(self, config: RunConfig) -> bool:
        """Return whether a measurement lacks an effect that it should have had on the storage."""
        return False

    def _recall_searches(self, config: RunConfig, run: Run) -> None:
        """Keep what an earlier run's search found, for the later repeats."""
        if run.concurrency_search:
            self._searches[config.point] = run.concurrency_search

    def _check_all(
        self, size: Size | None, stats: ObjectStats
    ) -> list[tuple[RunConfig, Resources]]:
        """Refuse what could not run on some node, so that it does not come to light after hours."""
        configs = self._configs(size)
        calls = [
            ([config for config in configs if config.point.nodes > rank], stats, sharers)
            for rank, sharers in enumerate(self.cluster.memory_sharers(self.load.nodes[-1]))
        ]
        of_first_node = self.cluster.ask_each(Node.check_resources, calls)[0]
        planned = list(zip(configs, of_first_node, strict=True))
        for config, resources in planned:
            self._check(config, resources, stats)
            self.request_bytes[config.point] = resources.request_bytes
        return planned

    def _measure_all(self, measure: Measure) -> None:
        """Interleave the repeats, so that drift falls on every combination alike."""
        by_size = self.stats
        for repeat, nodes, size in product(range(self.load.repeat), self.load.nodes, by_size):
            for config in (each for each in self._configs(size) if each.point.nodes == nodes):
                if (config.setting_id, repeat + 1) in self._finished:
                    continue
                try:
                    self._measure_one(replace(config, repeat=repeat + 1), by_size[size], measure)
                except CufileRefusal as refusal:
                    if not config.optional:
                        raise
                    self._give_up_direct(config.point.device, refusal.cause)

    def _measure_one(self, config: RunConfig, stats: ObjectStats, measure: Measure) -> None:
        if config.point.concurrency == AUTO:
            if config.point not in self._searches:
                self._searches[config.point] = self._search_knee(config, stats, measure)
            probes = tuple(self._searches[config.point])
            config = replace(config, concurrency=knee.knee_of(probes), concurrency_search=probes)
        if config.warmup:
            measure(config.lasting(config.warmup, "warm-up"))
        until_steady = partial(auto_duration.until_steady, measure, self.cluster.listener.noted)
        self._measure_as_asked(config, until_steady)

    def _search_knee(self, config: RunConfig, stats: ObjectStats, measure: Measure) -> list[Probe]:
        nodes, queued = config.point.nodes, set()

        def trial(depth: int) -> tuple[float, float]:
            run = measure(replace(config, concurrency=depth).lasting(knee.TRIAL_SECONDS, "search"))
            if queued_in_network(run):
                queued.add(depth)
            # One slow request at the end must not count against this concurrency.
            gain = 1 / (1 - (steadiness.lost_to_tail(run) or 0))
            return gain * run.bytes_per_second, gain * run.requests_per_second

        def fits(depth: int) -> bool:
            if depth > MOST_SEARCHED_CONCURRENCY:
                return False
            deeper = replace(config, concurrency=depth)
            calls = [(deeper, stats, sharers) for sharers in self.cluster.memory_sharers(nodes)]
            return all(self.cluster.ask_each(Node.has_memory_for, calls))

        probes = knee.search(config.concurrency, trial, fits)
        return [replace(probe, queued_in_network=probe.concurrency in queued) for probe in probes]

    def _give_up_direct(self, device: str, cause: str) -> None:
        """Drop the direct path from `all`. Only trying it shows whether cuFile serves it here."""
        if "direct" in self._paths[device]:
            self._paths[device].remove("direct")
            self.cluster.listener.plan_extended(line := skip_note("direct", device, cause))
            self.cluster.listener.noted(line)
