"""`suite`: a whole qualification, as one workload after another on the same nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from iobench import units
from iobench.catalogue.workloads import find_workload
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import DEFAULT_SIZE, Fill, Layouts
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.memory import cuda
from iobench.memory.paths import require_kernels
from iobench.spec.commands import Command
from iobench.spec.model import Point, Spec
from iobench.spec.names import ALL, AUTO
from iobench.spec.rules import require_few_runs
from iobench.workloads.base import Workload
from iobench.workloads.checkpoint import SaveAndRestore
from iobench.workloads.forecast import forecast
from iobench.workloads.generated import Get, OnDataset, Put
from iobench.workloads.jobs import whole_pages
from iobench.workloads.mixed import Mixed
from iobench.workloads.train import plan_training, trusted_bytes

_KIB, _MIB, _GIB = units.KIB, units.MIB, units.GIB
_FEWEST_OBJECTS_PER_NODE = 4
_FRESH_BYTES_PER_NODE, _FRESH_OBJECTS_PER_NODE = 4 * _GIB, 500_000


@dataclass(frozen=True)
class _Depth:
    """How thorough it is. Amounts are for each node."""

    sizes: tuple[int, ...]
    seconds: float
    repeat: int
    loads: tuple[int, ...]  # further concurrencies at the smallest size, for latency against load
    workloads: tuple[str, ...]
    dataset_bytes: int | None  # None: more than a cache can hold, if there is room
    most_objects: int
    checkpoint_bytes: int


_FULL = _Depth(
    sizes=(4 * _KIB, 128 * _KIB, _MIB, 16 * _MIB, 64 * _MIB, _GIB),
    seconds=10.0,
    repeat=3,
    loads=(1, 8, 128),
    workloads=("unet3d", "resnet50"),
    dataset_bytes=None,
    most_objects=20_000,
    checkpoint_bytes=8 * _GIB,
)
_QUICK = _Depth(
    sizes=(4 * _KIB, _MIB, 64 * _MIB, 256 * _MIB),
    seconds=3.0,
    repeat=1,
    loads=(),
    workloads=("cosmoflow",),
    dataset_bytes=_GIB,
    most_objects=500,
    checkpoint_bytes=_GIB,
)


def with_devices(spec: Spec) -> tuple[Spec, list[str]]:
    """Adds this machine's GPUs, or a line that says why they cannot be used."""
    if "device" in spec.given or spec.sign_payload:
        return spec, []
    try:
        if not (gpus := len(cuda.visible_devices())):
            return spec, []
        # Each GPU needs a thread, a request and an object of its own.
        counts = [*spec.concurrency, *spec.threads, spec.objects]
        usable = min(count for count in [gpus, *counts] if isinstance(count, int))
        device = "cuda" if usable == gpus else f"cuda:0-{usable - 1}" if usable > 1 else "cuda:0"
        require_kernels(device)
    except IobenchError as error:
        return spec, [f"Skipping the paths to GPU memory: {error.cause}."]
    fewer = f"Using {usable} of the {gpus} GPUs: each needs a thread, a request and an object."
    return replace(spec, device=("cpu", device)), [fewer] if usable < gpus else []


class Suite(Workload):
    def __init__(self, spec: Spec, cluster: Cluster) -> None:
        super().__init__()
        self._depth = depth = _QUICK if spec.quick else _FULL
        self._asked, self._cluster, nodes = spec, cluster, spec.nodes[-1]
        self._gpus = max(len(cuda.devices_named(device)) or 1 for device in spec.device)
        self._fewest = cluster.fewest_objects(nodes)
        per_node = max(_FEWEST_OBJECTS_PER_NODE, self._gpus)
        places = cluster.places(spec.nodes[0], None)
        layouts = Layouts(spec, cluster.targets[0].protocol, places, self._fewest)
        self._room = spec.working_set or layouts.roomy_bytes()
        least = max(self._fewest, (self._gpus if spec.working_set else per_node) * nodes)
        smallest, *larger = depth.sizes
        sizes = spec.size or (
            smallest,
            *(
                size
                for size in larger
                if self._fits(f"objects of {units.size(size)}", size * least)
            ),
        )
        self._smallest = min(sizes)
        self._main = DEFAULT_SIZE if DEFAULT_SIZE in sizes else max(sizes)
        twice = [size for size in sizes if size <= self._main and 2 * size * least <= self._room]
        self._mixed_size = max(twice, default=self._smallest)
        # What every part shares. Each then varies one thing at the main size.
        self._base = replace(
            spec,
            duration=spec.duration or (None if spec.objects else depth.seconds),
            repeat=spec.repeat if "repeat" in spec.given else depth.repeat,
            nodes=(nodes,),
            device=spec.device[:1],
            memory_path=(None,) if ALL in spec.memory_path else spec.memory_path[:1],
            gpus=(1,),
            prefetch=(0,),
        )
        self._fill = Fill(
            depth.dataset_bytes * nodes if depth.dataset_bytes else trusted_bytes(spec, cluster),
            per_node * nodes,
            depth.most_objects * nodes,
        )
        # Overwriting is other work than creating, so a PUT gets more names than it has time for.
        fresh = replace(
            self._fill,
            wanted_bytes=max(self._fill.wanted_bytes, _FRESH_BYTES_PER_NODE * nodes),
            most_objects=_FRESH_OBJECTS_PER_NODE * nodes,
        )
        self._parts: list[OnDataset] = []
        for size in sizes:
            self._parts.append(Put(self._transfers("put", size), cluster, "put", fresh))
            self._parts.append(Get(self._transfers("get", size), cluster, "get", self._fill))
        self._parts += [self._mixed(), *self._training(), self._checkpoint()]
        require_few_runs(sum(part.runs for part in self._parts))
        self.lines = [*forecast(self._parts), *(line for p in self._parts for line in p.lines)]
        self.skipped += dict.fromkeys(line for part in self._parts for line in part.skipped)

    def _fits(self, what: str, size_bytes: int) -> bool:
        """Of its own choices, it leaves out those that have no room, and says so."""
        if size_bytes > self._room:
            room = "--working-set" if self._asked.working_set else "its share of the free space"
            self.skipped.append(
                f"Skipping {what}: that takes {units.size(size_bytes)}, and {room} is "
                f"{units.size(self._room)}."
            )
        return size_bytes <= self._room

    def _variations(self, op: Command, size: int) -> Iterator[Spec]:
        asked, base = self._asked, self._base
        tunable = "concurrency" not in asked.given and asked.rate == (None,)
        if size != self._main:
            yield base
        else:
            paths = asked.memory_path if "memory_path" in asked.given else (ALL,)
            # A quick suite compares the paths for reads alone, unless they were asked for.
            if op == "get" or not asked.quick or asked.given & {"memory_path", "device"}:
                yield replace(base, device=asked.device, memory_path=paths)
                # By its name, the default path is the run above, and is not measured twice.
                scaled = base.memory_path[0] or ("direct" if base.device == ("cpu",) else "bounce")
                yield replace(base, nodes=asked.nodes, memory_path=(scaled,))
            else:
                yield replace(base, nodes=asked.nodes)
            if tunable and (op == "get" or not asked.quick):
                yield replace(base, concurrency=(AUTO,))
        if size == self._smallest and op == "get" and tunable and self._depth.loads:
            gpus = len(cuda.devices_named(base.device[0]))
            loads = dict.fromkeys(max(load, gpus) for load in self._depth.loads)
            yield replace(base, concurrency=tuple(loads))

    def _transfers(self, op: Command, size: int) -> Spec:
        """All on one dataset, which is so written only once."""
        variations = list(self._variations(op, size))
        points: dict[Point, None] = {
            point: None for variation in variations for point in variation.points(size)
        }
        return replace(
            self._base,
            op=op,
            size=(size,),
            # A timed PUT leaves names unwritten. What the GETs read is checked instead.
            verify=self._base.verify and (op == "get" or not self._base.duration),
            chosen_points=tuple(points),
            nodes=tuple(sorted({point.nodes for point in points})),
            device=tuple(dict.fromkeys(point.device for point in points)),
            memory_path=tuple(dict.fromkeys(point.memory_path for point in points)),
        )

    def _mixed(self) -> Mixed:
        half = replace(self._fill, share=0.5)
        return Mixed(replace(self._base, op="mixed", size=(self._mixed_size,)), self._cluster, half)

    def _untuned(self, op: Command) -> Spec:
        """Sizes and counts that were given are for transfers: a workload has its own."""
        fixed = tuple(depth for depth in self._base.concurrency if depth != AUTO)
        return replace(
            self._base,
            op=op,
            given=self._base.given - {"objects", "size"},
            objects=None,
            size=(),
            request_size=(None,),
            concurrency=fixed or Spec.concurrency,
            order="sequential",
        )

    def _training(self) -> Iterator[OnDataset]:
        asked = self._asked
        for workload in (
            [asked.workload] if asked.workload else map(find_workload, self._depth.workloads)
        ):
            file_bytes = whole_pages(workload.sample_bytes) * workload.samples_per_file
            if not asked.workload and not self._fits(workload.name, file_bytes * self._fewest):
                continue
            spec = replace(
                self._untuned("train"),
                workload=workload,
                duration=self._base.duration or self._depth.seconds,
                gpus=asked.gpus if "gpus" in asked.given else (AUTO,),
                prefetch=asked.prefetch,
            )
            fill = Fill(self._fill.wanted_bytes)
            part = plan_training(spec, self._cluster, existing=False, fill=fill)
            assert isinstance(part, OnDataset)
            yield part

    def _checkpoint(self) -> SaveAndRestore:
        spec = replace(self._untuned("checkpoint"), duration=None, warmup=0.0, no_fsync=False)
        if not spec.model:
            total = self._depth.checkpoint_bytes * spec.nodes[-1]
            spec = replace(spec, size=(min(total, self._room),), working_set=None)
        return SaveAndRestore(spec, self._cluster)

    def run(self, runner: Runner) -> None:
        for part in self._parts:
            part.run(runner)
