"""Which workload a command means on these targets."""

from iobench.coordinator.cluster import Cluster
from iobench.errors import IobenchError
from iobench.spec.model import Spec
from iobench.workloads.base import Workload
from iobench.workloads.checkpoint import SaveAndRestore
from iobench.workloads.existing import ReadExisting
from iobench.workloads.generated import Get, Put
from iobench.workloads.mixed import Mixed
from iobench.workloads.stage import Stage
from iobench.workloads.suite import Suite
from iobench.workloads.train import plan_training


def _only_reads(spec: Spec, cluster: Cluster) -> bool:
    single = [target for target in cluster.targets if not target.holds_datasets]
    if single and spec.op not in ("get", "train"):
        raise IobenchError(
            f"{single[0].name} is not a folder, and iobench never writes to a file or a device "
            "that it did not make",
            "Name a folder on that storage.",
        )
    if single and not spec.existing and len(single) < len(cluster.targets):
        raise IobenchError(
            f"{single[0].name} can only be read, but the folders named with it would get a dataset",
            "Add --existing to read what is in the folders, or measure them apart.",
        )
    return spec.existing or bool(single)


def plan_workload(spec: Spec, cluster: Cluster) -> Workload:
    if spec.op == "stage":
        return Stage(spec, cluster)
    existing = _only_reads(spec, cluster)
    match spec.op:
        case "get":
            return ReadExisting(spec, cluster) if existing else Get(spec, cluster, "get")
        case "put":
            return Put(spec, cluster, "put")
        case "mixed":
            return Mixed(spec, cluster)
        case "train":
            return plan_training(spec, cluster, existing=existing)
        case "checkpoint":
            return SaveAndRestore(spec, cluster)
        case "suite":
            return Suite(spec, cluster)
