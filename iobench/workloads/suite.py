"""`suite`: a whole qualification, as one workload after another on the same nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from iobench import units
from iobench.catalogue.models import all_served_models, model_named
from iobench.catalogue.workloads import find_workload
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import DEFAULT_SIZE, SizeGoal
from iobench.coordinator.runner import Runner
from iobench.coordinator.space import roomy_bytes
from iobench.errors import IobenchError
from iobench.memory import cuda
from iobench.memory.paths import require_kernels
from iobench.node.ceilings import measure_ceilings
from iobench.results.hardware import Ceilings, CudaFacts
from iobench.spec import orders
from iobench.spec.model import Spec
from iobench.spec.names import ALL, AUTO
from iobench.spec.ops import DELETE, METADATA_OPS
from iobench.spec.options import InferenceSpec, LoadSpec, TimeOrAuto
from iobench.spec.rules import require_few_runs
from iobench.spec.sizes import Size, SizeMix, as_option, largest, mean
from iobench.workloads.base import Workload
from iobench.workloads.checkpoint import SaveAndRestore
from iobench.workloads.coldstart import GeneratedColdStart
from iobench.workloads.dataset_sweep import DatasetSweep
from iobench.workloads.earlier_runs import EarlierRuns
from iobench.workloads.forecast import plan_lines
from iobench.workloads.get import Get
from iobench.workloads.kvcache import KvCacheSweep, job_for, least_bytes
from iobench.workloads.metadata import DEFAULT_SIZE as METADATA_SIZE
from iobench.workloads.metadata import Metadata
from iobench.workloads.mixed import Mixed
from iobench.workloads.parts import run_parts
from iobench.workloads.put import Put
from iobench.workloads.sweep import points_of
from iobench.workloads.train import Train, trusted_bytes
from iobench.workloads.training_job import whole_pages

_KIB, _MIB, _GIB = units.KIB, units.MIB, units.GIB
_FEWEST_OBJECTS_PER_NODE = 4
_FRESH_BYTES_PER_NODE, _FRESH_OBJECTS_PER_NODE = 4 * _GIB, 500_000
_SERVED_MODEL, _KV_CACHE_BYTES_PER_NODE = "8b", 8 * _GIB
_KV_CACHE = InferenceSpec(context=(1024, 8192), sessions=(1, 8))


@dataclass(frozen=True)
class _Preset:
    """The choices of a full or a quick suite. Amounts are for each node."""

    sizes: tuple[int, ...]
    seconds: float
    repeat: int
    loads: tuple[int, ...]  # further concurrencies at the smallest size, for latency against load
    workloads: tuple[str, ...]
    dataset_bytes: int | None  # None: more than a cache can hold, if there is room
    most_objects: int
    checkpoint_bytes: int
    metadata_objects: int
    metadata_seconds: float
    serves: bool  # a model, with a cold start and a KV cache


_FULL = _Preset(
    sizes=(4 * _KIB, 128 * _KIB, _MIB, 16 * _MIB, 64 * _MIB, _GIB),
    seconds=10.0,
    repeat=3,
    loads=(1, 8, 128),
    workloads=("unet3d", "resnet50"),
    dataset_bytes=None,
    most_objects=20_000,
    checkpoint_bytes=8 * _GIB,
    metadata_objects=20_000,
    metadata_seconds=10.0,
    serves=True,
)
_QUICK = _Preset(
    sizes=(4 * _KIB, _MIB, 64 * _MIB, 256 * _MIB),
    seconds=3.0,
    repeat=1,
    loads=(),
    workloads=("cosmoflow",),
    dataset_bytes=_GIB,
    most_objects=500,
    checkpoint_bytes=_GIB,
    metadata_objects=1000,
    metadata_seconds=1.0,
    serves=False,
)


def choose_devices(spec: Spec) -> tuple[tuple[str, ...], list[str]]:
    """Return the devices with this machine's GPUs added, and lines on any that are left out."""
    load = spec.load
    if "device" in spec.given or spec.connection.sign_payload:
        return load.device, []
    try:
        if not (gpus := len(cuda.visible_devices())):
            return load.device, []
        # Each GPU needs a thread, a request and an object of its own.
        counts = [*load.concurrency, *load.threads, load.objects]
        usable = min(count for count in [gpus, *counts] if isinstance(count, int))
        device = "cuda" if usable == gpus else f"cuda:0-{usable - 1}" if usable > 1 else "cuda:0"
        require_kernels(device)
    except IobenchError as error:
        return load.device, [f"Skipping the paths to GPU memory: {error.cause}."]
    fewer = f"Using {usable} of the {gpus} GPUs: each needs a thread, a request and an object."
    return ("cpu", device), [fewer] if usable < gpus else []


def ceilings(cluster: Cluster) -> tuple[Ceilings, CudaFacts | None]:
    # Where no GPU could be used, the result still says why.
    found_none = "device" not in cluster.spec.given and cluster.devices == ("cpu",)
    return measure_ceilings(["cuda"] if found_none else cluster.devices)


class Suite(Workload):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster, self._spec = cluster, cluster.spec
        load, data, nodes = self._spec.load, self._spec.data, self._spec.load.nodes[-1]
        self._preset = preset = _QUICK if self._spec.suite.quick else _FULL
        gpus = max(len(cuda.devices_named(device)) or 1 for device in cluster.devices)
        self._fewest, per_node = cluster.fewest_objects(nodes), max(_FEWEST_OBJECTS_PER_NODE, gpus)
        room = data.working_set or cluster.earlier_state.room_bytes
        self._room = room or roomy_bytes(cluster.target_states(load.nodes[0], None))
        cluster.state.room_bytes = self._room
        least = max(self._fewest, (gpus if data.working_set else per_node) * nodes)
        sizes = load.size or (
            preset.sizes[0],
            *(s for s in preset.sizes[1:] if self._fits(f"objects of {units.size(s)}", s * least)),
        )
        self._smallest = min(sizes, key=mean)
        self._main = DEFAULT_SIZE if DEFAULT_SIZE in sizes else max(sizes, key=mean)
        twice = [
            size
            for size in sizes
            if mean(size) <= mean(self._main) and 2 * largest(size) * least <= self._room
        ]
        # What every part shares. Each then varies one thing at the main size.
        self._base = replace(
            load,
            duration=load.duration or (None if load.objects else preset.seconds),
            repeat=load.repeat if "repeat" in self._spec.given else preset.repeat,
            nodes=(nodes,),
            device=cluster.devices[:1],
            memory_path=(None,) if ALL in load.memory_path else load.memory_path[:1],
        )
        wanted = preset.dataset_bytes * nodes if preset.dataset_bytes else trusted_bytes(cluster)
        goal = SizeGoal(wanted, per_node * nodes, preset.most_objects * nodes)
        # Overwriting is other work than creating, so a PUT gets more names than it has time for.
        fresh = replace(
            goal,
            wanted_bytes=max(wanted, _FRESH_BYTES_PER_NODE * nodes),
            most_objects=_FRESH_OBJECTS_PER_NODE * nodes,
        )
        parts: list[DatasetSweep] = []
        for size in sizes:
            parts += self._transfers(Put, size, fresh), self._transfers(Get, size, goal)
        if not load.size and self._main != self._smallest:
            varied = SizeMix(f"{as_option(self._smallest)}..{as_option(self._main)}")
            parts += [] if self._spec.suite.quick else [self._transfers(Put, varied, fresh)]
            parts.append(self._transfers(Get, varied, goal))
        of_mix = replace(self._base, size=(max(twice, key=mean, default=self._smallest),))
        parts.append(Mixed(cluster, of_mix, data, replace(goal, share=0.5)))
        self._parts = parts = [*parts, *self._training(SizeGoal(wanted)), self._checkpoint()]
        parts += self._metadata()
        if preset.serves:
            parts += [self._cold_start(), *self._kv_cache()]
        require_few_runs(sum(part.runs for part in parts))
        self.lines = [*plan_lines(parts), *(line for part in parts for line in part.lines)]
        self.notices = [line for part in parts for line in part.notices]
        self.skipped += dict.fromkeys(line for part in parts for line in part.skipped)

    def _fits(self, what: str, size_bytes: int) -> bool:
        """Return whether one of the suite's own choices has room, and say so in the plan if not."""
        if size_bytes > self._room:
            room = "--working-set" if self._spec.data.working_set else "its share of the free space"
            self.skipped.append(
                f"Skipping {what}: that takes {units.size(size_bytes)}, and {room} is "
                f"{units.size(self._room)}."
            )
        return size_bytes <= self._room

    def _variations(self, size: Size, *, reads: bool) -> Iterator[LoadSpec]:
        asked, given, base = self._spec.load, self._spec.given, self._base
        tunable = "concurrency" not in given and asked.rate == (None,)
        in_full = reads or not self._spec.suite.quick  # a quick suite varies only its reads
        if size != self._main:
            yield base
        else:
            if in_full or given & {"memory_path", "device"}:
                paths = asked.memory_path if "memory_path" in given else (ALL,)
                yield replace(base, device=self._cluster.devices, memory_path=paths)
                # By its name, the default path is the run above, and is not measured twice.
                scaled = base.memory_path[0] or ("direct" if base.device == ("cpu",) else "bounce")
                yield replace(base, nodes=asked.nodes, memory_path=(scaled,))
            else:
                yield replace(base, nodes=asked.nodes)
            if tunable and in_full:
                yield replace(base, concurrency=(AUTO,))
        if size == self._smallest and reads and tunable and self._preset.loads:
            gpus = len(cuda.devices_named(base.device[0]))
            loads = dict.fromkeys(max(load, gpus) for load in self._preset.loads)
            yield replace(base, concurrency=tuple(loads))

    def _transfers(self, kind: type[Get | Put], size: Size, goal: SizeGoal) -> DatasetSweep:
        """Return all the variations as one sweep, so that their dataset is written only once."""
        variations = self._variations(size, reads=kind.op.reads)
        points = list(dict.fromkeys(p for load in variations for p in points_of(load, size)))
        load = replace(
            self._base,
            size=(size,),
            nodes=tuple(sorted({point.nodes for point in points})),
            device=tuple(dict.fromkeys(point.device for point in points)),
            memory_path=tuple(dict.fromkeys(point.memory_path for point in points)),
        )
        if kind.op.writes and orders.zipf_exponent(load.order):  # which is for reads
            load = replace(load, order=orders.SEQUENTIAL)
        data = self._spec.data
        if kind.op.writes and load.duration:  # it leaves names unwritten, so only GETs are checked
            data = replace(data, verify=False)
        return kind(self._cluster, load, data, goal, points)

    def _untuned(self, duration: TimeOrAuto | None) -> LoadSpec:
        """Return the base load less the sizes and counts that were given for the transfers."""
        fixed = tuple(depth for depth in self._base.concurrency if depth != AUTO)
        return replace(
            self._base,
            objects=None,
            size=(),
            duration=duration,
            request_size=(None,),
            concurrency=fixed or LoadSpec.concurrency,
            order="sequential",
        )

    def _training(self, goal: SizeGoal) -> Iterator[Train]:
        spec, named = self._spec, self._spec.training.workload
        load = self._untuned(self._base.duration or self._preset.seconds)
        gpus = spec.training.gpus if "gpus" in spec.given else (AUTO,)
        for workload in [named] if named else map(find_workload, self._preset.workloads):
            file_bytes = whole_pages(workload.sample_bytes) * workload.samples_per_file
            if named or self._fits(workload.name, file_bytes * self._fewest):
                job = replace(spec.training, workload=workload, gpus=gpus)
                yield Train(self._cluster, load, spec.data, job, goal)

    def _checkpoint(self) -> SaveAndRestore:
        load = replace(self._untuned(None), warmup=0.0)
        data = replace(self._spec.data, no_fsync=False)
        if not self._spec.checkpoint.model:
            total = min(self._preset.checkpoint_bytes * load.nodes[-1], self._room)
            load, data = replace(load, size=(total,)), replace(data, working_set=None)
        return SaveAndRestore(self._cluster, load, data, smaller="")

    def _metadata(self) -> Iterator[Metadata]:
        spec, nodes = self._spec, self._base.nodes[-1]
        if not self._cluster.backend.stores_data:
            return
        if not self._fits("metadata", METADATA_SIZE * self._fewest):
            return
        ops = METADATA_OPS
        if spec.connection.allow_undeletable:
            ops = tuple(op for op in ops if op != DELETE)
            self.skipped.append("Skipping delete: with --allow-undeletable it may be refused.")
        load = replace(
            self._untuned(
                self._base.duration and (spec.load.duration or self._preset.metadata_seconds)
            ),
            device=("cpu",),
            memory_path=(None,),
            rate=tuple(rate for rate in spec.load.rate if rate and not rate.of_bytes) or (None,),
        )
        goal = SizeGoal(_GIB * nodes, most_objects=self._preset.metadata_objects * nodes)
        yield Metadata(self._cluster, load, replace(spec.data, verify=False), ops, goal)

    def _cold_start(self) -> GeneratedColdStart:
        """Return the start of the model or, where that does not fit, of a smaller one."""
        load = replace(self._untuned(None), warmup=0.0, nodes=self._spec.load.nodes)
        data, copies = (
            replace(self._spec.data, working_set=None),
            self._cluster.owners(load.nodes[-1]),
        )
        model = model_named(_SERVED_MODEL, all_served_models())
        if model and sum(model.shard_bytes) * copies <= self._room:
            return GeneratedColdStart(self._cluster, load, data, model.name)
        load = replace(load, size=(max(1, self._room // copies),))
        return GeneratedColdStart(self._cluster, load, data, None)

    def _kv_cache(self) -> Iterator[KvCacheSweep]:
        cluster, nodes = self._cluster, self._base.nodes[-1]
        job = job_for(_KV_CACHE, _SERVED_MODEL, looks_up=cluster.backend.stores_data)
        contexts = tuple(
            tokens
            for tokens in _KV_CACHE.context
            if self._fits(
                f"KV-cache contexts of {tokens:,} tokens",
                least_bytes(job, tokens, len(cluster.targets), nodes),
            )
        )
        if contexts:
            load = self._untuned(self._base.duration or self._preset.seconds)
            least = least_bytes(job, max(contexts), len(cluster.targets), nodes)
            room = max(least, min(_KV_CACHE_BYTES_PER_NODE * nodes, self._room))
            data, asked = (
                replace(self._spec.data, working_set=room),
                replace(_KV_CACHE, context=contexts),
            )
            yield KvCacheSweep(cluster, load, data, asked, job)

    def resume(self, earlier: EarlierRuns) -> None:
        for part in self._parts:
            part.resume(earlier)
        self._parts = [part for part in self._parts if not part.is_finished]
        self.is_finished = not self._parts

    def require_room(self) -> None:
        for part in self._parts:
            part.require_room()

    def run(self, runner: Runner) -> None:
        run_parts(self._cluster, self._parts, runner)
