"""`train`: shuffled reads that feed emulated GPUs, of a dataset or of data that exists."""

from iobench.analysis.warnings import TRUSTED_DATASET
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import FEWEST_DEFAULT_OBJECTS, Fill
from iobench.errors import IobenchError
from iobench.spec.model import Spec
from iobench.workloads import jobs
from iobench.workloads.existing import ReadExisting
from iobench.workloads.generated import Get
from iobench.workloads.sweep import Sweep


def trusted_bytes(spec: Spec, cluster: Cluster) -> int:
    """A dataset so large that no cache can serve much of it."""
    memory = {node.machine: node.system.memory_bytes for node in cluster.nodes[: spec.nodes[-1]]}
    return TRUSTED_DATASET * (sum(memory.values()) if spec.cache_size is None else spec.cache_size)


def _fill(spec: Spec, cluster: Cluster) -> Fill:
    if spec.workload:
        return Fill(trusted_bytes(spec, cluster))
    gpus = max(count if isinstance(count, int) else 1 for count in spec.gpus)
    ahead = gpus * max(batch or 1 for batch in spec.batch) * (max(spec.prefetch) + 1)
    objects = max(FEWEST_DEFAULT_OBJECTS, 2 * spec.nodes[-1] * ahead)
    return Fill(objects * max(spec.size, default=0), most_objects=objects)


def plan_training(
    spec: Spec, cluster: Cluster, *, existing: bool, fill: Fill | None = None
) -> Sweep:
    spec = jobs.settle(spec, cluster.nodes[0].system, existing=existing)
    sweep = (
        ReadExisting(spec, cluster, "train")
        if existing
        else Get(spec, cluster, "train", fill or _fill(spec, cluster))
    )
    if isinstance(sweep, Get) and sweep.to_write and not spec.size:
        raise IobenchError(
            f"dataset {spec.dataset} has to be written, and the size of its samples is not given",
            "Check its name, or give --size or --workload.",
        )
    sweep.lines += jobs.describe(spec)
    return sweep
