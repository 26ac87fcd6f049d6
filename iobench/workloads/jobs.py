"""The training job that `train`'s options describe."""

from contextlib import suppress
from dataclasses import replace

from iobench import units
from iobench.catalogue import estimates
from iobench.catalogue.estimates import StepTime
from iobench.catalogue.gpus import GpuModel, find_gpu
from iobench.catalogue.workloads import TrainingWorkload, all_workloads
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.node.config import RunConfig
from iobench.node.requests import ObjectStats
from iobench.node.resources import Resources
from iobench.results.model import System
from iobench.spec.model import Job, Spec
from iobench.spec.names import AUTO
from iobench.units import PAGE_BYTES

DEFAULT_SECONDS = 30.0
_DEFAULT_THRESHOLD = 0.9
_DEFAULT_GPU = "H100"
_FEWEST_STEPS = 2  # utilisation leaves out the first


def _check_options(spec: Spec, *, existing: bool) -> None:
    if not spec.workload and not (spec.step_time and (spec.size or existing or spec.dataset)):
        names = ", ".join(workload.name for workload in all_workloads())
        own = "--batch and --step-time" if existing else "--size, --batch and --step-time"
        raise IobenchError(
            "train needs a workload", f"Give --workload ({names}), or your own {own}."
        )
    if AUTO in spec.concurrency:
        raise IobenchError(
            "--concurrency auto seeks the highest throughput, which the GPUs' demand would cap",
            "Give a list, as in --concurrency 8,32,128.",
        )
    if AUTO in spec.gpus and spec.gpus[1:]:
        raise IobenchError("--gpus takes auto or counts, not both", "Measure them apart.")
    if spec.compare_gpus and not (spec.workload or spec.gpu_model):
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


def _with_samples_of(workload: TrainingWorkload, spec: Spec, *, existing: bool) -> Spec:
    if workload.samples_per_file == 1:
        return spec if existing else replace(spec, size=spec.size or (workload.sample_bytes,))
    if spec.size or spec.request_size != (None,):
        raise IobenchError(
            f"{workload.name} packs {workload.samples_per_file:,} samples into a file and reads "
            "one in each request, so --size and --request-size do not apply",
            "Leave them out, or describe your own workload in place of --workload.",
        )
    sample_bytes = whole_pages(workload.sample_bytes)  # for direct I/O
    sizes = () if existing else (sample_bytes * workload.samples_per_file,)
    return replace(spec, size=sizes, request_size=(sample_bytes,))


def settle(spec: Spec, system: System, *, existing: bool) -> Spec:
    """Fills in, from the catalogue, what was not given."""
    _check_options(spec, existing=existing)
    workload, gpu = spec.workload, spec.gpu_model or _default_gpu(spec.workload, system)
    if spec.step_time:
        step, step_batch = StepTime.known(spec.step_time), None
    else:
        assert workload and gpu
        step, step_batch = estimates.step_time(workload, gpu), workload.batch
    packed = bool(workload and workload.samples_per_file > 1)
    one_epoch = spec.objects and AUTO not in spec.gpus
    return replace(
        _with_samples_of(workload, spec, existing=existing) if workload else spec,
        job=Job(step, step_batch, packed, workload.threshold if workload else _DEFAULT_THRESHOLD),
        gpu_model=gpu,
        batch=tuple(batch or (workload.batch if workload else 1) for batch in spec.batch),
        order="random",
        duration=spec.duration or (None if one_epoch else DEFAULT_SECONDS),
    )


def _samples_per_object(step: RunConfig, shape: Resources, stock: ObjectStats) -> float:
    assert step.spec.job
    return requests_in(int(stock.mean_bytes), shape.request_bytes) if step.spec.job.packed else 1


def require_steps(step: RunConfig, shape: Resources, stock: ObjectStats) -> None:
    per_object, gpu = _samples_per_object(step, shape, stock), step.spec.gpu_model
    sample_bytes = stock.mean_bytes / per_object
    if gpu and step.batch * sample_bytes > gpu.memory_bytes:
        raise IobenchError(
            f"a batch of {step.batch:,} samples of {units.size(sample_bytes)} takes "
            f"{units.size(step.batch * sample_bytes)}, and one {gpu.name} has "
            f"{units.size(gpu.memory_bytes)}",
            "Lower --batch, or choose another --gpu-model.",
        )
    if step.spec.duration or not (objects := step.spec.objects):
        return
    nodes, least = step.point.nodes, _FEWEST_STEPS * step.gpus * step.batch
    if objects // nodes * per_object < least:
        raise IobenchError(
            f"{units.counted(objects, 'object')} cannot fill {_FEWEST_STEPS} steps of "
            f"{units.counted(nodes * step.gpus * step.batch, 'sample')}",
            f"Raise --objects to {nodes * -(-least // int(per_object)):,} or more, or cycle over "
            "them with --duration.",
        )


def describe(spec: Spec) -> list[str]:
    job = spec.job
    assert job
    gpus = " / ".join("as many as stay busy" if n == AUTO else f"{n:,}" for n in spec.gpus)
    batches = " / ".join(f"{batch:,}" for batch in spec.batch)
    step = f"steps of {units.seconds(job.step.seconds)}"
    if job.step.estimated:
        step += (
            f" (an estimate, from {units.seconds(job.step.low)} to {units.seconds(job.step.high)})"
        )
    if job.step_batch and spec.batch != (job.step_batch,):
        step += f" for a batch of {job.step_batch:,}, estimated in proportion for others"
    return [
        f"Emulating {spec.workload.name if spec.workload else 'your workload'} on "
        f"{spec.gpu_model.name + ' ' if spec.gpu_model else ''}GPUs ({gpus} per node): batches of "
        f"{batches}, {step}, {' / '.join(map(str, spec.prefetch))} batches read ahead."
    ]
