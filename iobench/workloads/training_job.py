"""Works out the training job that `train`'s options describe, with the catalogue's help."""

import math
from contextlib import suppress
from dataclasses import replace

from iobench import units
from iobench.catalogue import estimates
from iobench.catalogue.estimates import StepTime
from iobench.catalogue.gpus import GpuModel, find_gpu
from iobench.catalogue.workloads import TrainingWorkload, all_workloads
from iobench.engine.plan import ObjectSet, requests_in
from iobench.errors import IobenchError
from iobench.node.config import RunConfig, TrainingJob
from iobench.node.plan import steps_ahead, streams_of
from iobench.node.resources import Resources
from iobench.results.model import System
from iobench.spec.names import AUTO
from iobench.spec.options import LoadSpec, TrainingSpec
from iobench.spec.sizes import SizeMix
from iobench.targets.backend import Backend, ObjectStats
from iobench.units import PAGE_BYTES

DEFAULT_SECONDS = 30.0
_DEFAULT_THRESHOLD = 0.9
_DEFAULT_GPU = "H100"
_IMAGE_SUFFIXES = (b".jpg", b".jpeg", b".png", b".webp", b".tif", b".tiff", b".bmp")
_NAMES_LOOKED_AT = 100
_FEWEST_PACKED_SAMPLES = 16  # in a file of the mean size
_MOST_STEPS_AHEAD = 500_000  # the engine keeps a record of each
_FEWEST_STEPS = 2  # utilisation leaves out the first


def check_options(
    asked: TrainingSpec, load: LoadSpec, dataset: str | None, *, existing: bool
) -> None:
    has_sizes = load.size or asked.sample_size
    if not asked.workload and not (asked.step_time and (has_sizes or existing or dataset)):
        names = ", ".join(workload.name for workload in all_workloads())
        own = "--batch and --step-time" if existing else "--size, --batch and --step-time"
        raise IobenchError(
            "train needs a workload", f"Give --workload ({names}), or your own {own}."
        )
    if asked.size_spread and (existing or load.size or not asked.workload):
        raise IobenchError(
            "--size-spread varies the samples that iobench writes for a --workload",
            "Leave it out: existing data has its own sizes."
            if existing
            else "Give --workload and no --size, or your own spread as in --size 1MiB+-200KiB.",
        )
    if asked.size_spread and asked.sample_size:
        raise IobenchError(
            "--size-spread varies objects of one sample, and --sample-size makes them shards",
            "Leave one out. To vary the shards, give a mix, as in --size 64MiB..256MiB.",
        )
    if AUTO in load.concurrency:
        raise IobenchError(
            "--concurrency auto seeks the highest throughput, which the GPUs' demand would cap",
            "Give a list, as in --concurrency 8,32,128.",
        )
    if AUTO in asked.gpus and asked.gpus[1:]:
        raise IobenchError("--gpus takes auto or counts, not both", "Measure them apart.")
    if asked.compare_gpus and not (asked.workload or asked.gpu_model):
        raise IobenchError(
            "--compare-gpus needs to know which GPU this --step-time is for", "Give --gpu-model."
        )


def _default_gpu(workload: TrainingWorkload | None, system: System) -> GpuModel | None:
    for real in system.cuda_gpus[:1]:
        with suppress(ValueError):
            return find_gpu(real.name)
    if not workload:
        return None
    published = workload.step_seconds
    return find_gpu(_DEFAULT_GPU if _DEFAULT_GPU in published else next(iter(published)))


def whole_pages(size_bytes: int) -> int:
    return -(-size_bytes // PAGE_BYTES) * PAGE_BYTES


def choose(asked: TrainingSpec, system: System) -> TrainingJob:
    workload, gpu = asked.workload, asked.gpu_model or _default_gpu(asked.workload, system)
    if asked.step_time:
        step, step_batch = StepTime.known(asked.step_time), None
    else:
        assert workload and gpu
        step, step_batch = estimates.step_time(workload, gpu), workload.batch
    packed = bool(workload and workload.samples_per_file > 1 and not asked.sample_size)
    threshold = workload.threshold if workload else _DEFAULT_THRESHOLD
    return TrainingJob(asked, gpu, step, step_batch, packed, threshold, asked.sample_size)


def batches(asked: TrainingSpec) -> list[int]:
    return [batch or (asked.workload.batch if asked.workload else 1) for batch in asked.batch]


def packed_request_sizes(workload: TrainingWorkload, load: LoadSpec) -> tuple[int]:
    if load.size or load.request_size != (None,):
        raise IobenchError(
            f"{workload.name} packs {workload.samples_per_file:,} samples into a file and "
            "reads one in each request, so --size and --request-size do not apply",
            "Leave them out, give --sample-size to read shards in order, or describe your own "
            "workload in place of --workload.",
        )
    return (whole_pages(workload.sample_bytes),)  # for direct I/O


def load_for_shards(load: LoadSpec, backend: Backend) -> LoadSpec:
    request_sizes = tuple(size or backend.shard_request_bytes for size in load.request_size)
    return replace(load, request_size=request_sizes, order="sequential")


def load_for(asked: TrainingSpec, load: LoadSpec, *, existing: bool) -> LoadSpec:
    """Return the load that reads the job's samples: shuffled, and in requests of their size."""
    workload, sizes, request_sizes = asked.workload, load.size, load.request_size
    if asked.sample_size or existing:  # which may turn out to be shards
        pass
    elif workload and workload.samples_per_file > 1:
        request_sizes = packed_request_sizes(workload, load)
        sizes = (request_sizes[0] * workload.samples_per_file,)
    elif workload:
        mean, deviation = workload.sample_bytes, workload.sample_deviation_bytes
        sizes = sizes or (
            SizeMix.around(mean, deviation) if asked.size_spread and deviation else mean,
        )
    one_epoch = load.objects and AUTO not in asked.gpus and not asked.checkpoint_every
    default_seconds = max(DEFAULT_SECONDS, asked.checkpoint_every or 0)
    duration = load.duration or (None if one_epoch else default_seconds)
    return replace(load, size=sizes, request_size=request_sizes, order="random", duration=duration)


def are_samples(objects: ObjectSet, stats: ObjectStats, workload: TrainingWorkload) -> bool:
    """Return whether existing objects hold one sample each, although the workload packs them."""
    names = [objects.name(index).lower() for index in range(min(objects.count, _NAMES_LOOKED_AT))]
    are_images = 2 * sum(name.endswith(_IMAGE_SUFFIXES) for name in names) > len(names)
    return are_images or stats.mean_bytes < _FEWEST_PACKED_SAMPLES * workload.sample_bytes


def _require_fitting_shards(config: RunConfig, resources: Resources, stats: ObjectStats) -> None:
    assert config.job
    given = config.job.asked.sample_size
    if given and given > stats.largest_bytes:
        raise IobenchError(
            f"samples of {units.size(given)} do not fit in shards of at most "
            f"{units.size(stats.largest_bytes)}",
            f"Lower --sample-size{'' if config.data.existing else ', or raise --size'}.",
        )
    if steps_ahead(config, streams_of(config, resources, stats.objects)) > _MOST_STEPS_AHEAD:
        raise IobenchError(
            f"the requests of {units.size(resources.request_bytes)} that are in flight would hold "
            f"the samples of over {_MOST_STEPS_AHEAD:,} steps",
            "Lower --request-size, or raise --batch.",
        )


def require_steps(config: RunConfig, resources: Resources, stats: ObjectStats) -> None:
    """Refuse a batch that the GPU cannot hold, and an epoch too short to show utilisation."""
    assert config.job
    gpu, batch, nodes = config.job.gpu_model, config.point.batch, config.point.nodes
    per_object: float = 1
    if config.job.sample_bytes:
        _require_fitting_shards(config, resources, stats)
        per_object = stats.mean_bytes / config.job.sample_bytes
    if config.job.packed:
        per_object = requests_in(int(stats.mean_bytes), resources.request_bytes)
    sample_bytes = stats.mean_bytes / per_object
    if gpu and batch * sample_bytes > gpu.memory_bytes:
        raise IobenchError(
            f"a batch of {batch:,} samples of {units.size(sample_bytes)} takes "
            f"{units.size(batch * sample_bytes)}, and one {gpu.name} has "
            f"{units.size(gpu.memory_bytes)}",
            "Lower --batch, or choose another --gpu-model.",
        )
    objects, least = config.objects, _FEWEST_STEPS * config.gpus * batch
    if objects and not config.duration and objects // nodes * per_object < least:
        raise IobenchError(
            f"{units.counted(objects, 'object')} cannot fill {_FEWEST_STEPS} steps of "
            f"{units.counted(nodes * config.gpus * batch, 'sample')}",
            f"Raise --objects to {nodes * math.ceil(least / per_object):,} or more, or cycle over "
            "them with --duration.",
        )


def describe(job: TrainingJob) -> str:
    asked, time = job.asked, job.step
    gpus = f"{job.gpu_model.name} GPUs" if job.gpu_model else "GPUs"
    if AUTO in asked.gpus:
        gpus = f"as many {gpus} per node as stay busy"
    else:
        gpus += f" ({' / '.join(f'{count:,}' for count in asked.gpus)} per node)"
    step = f"steps of {units.seconds(time.seconds)}"
    if time.estimated:
        step += f" (an estimate, from {units.seconds(time.low)} to {units.seconds(time.high)})"
    if job.step_batch and batches(asked) != [job.step_batch]:
        step += f" for a batch of {job.step_batch:,}, estimated in proportion for others"
    no_spread = ""
    if asked.size_spread and asked.workload and not asked.workload.sample_deviation_bytes:
        no_spread = " Its published samples all have one size, so --size-spread changes nothing."
    return (
        f"Emulating {asked.workload.name if asked.workload else 'your workload'} on "
        f"{gpus}: batches of "
        f"{' / '.join(f'{batch:,}' for batch in batches(asked))}, {step}, "
        f"{' / '.join(map(str, asked.prefetch))} "
        f"{'batch' if list(asked.prefetch) == [1] else 'batches'} read ahead.{no_spread}"
    )
