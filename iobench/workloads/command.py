"""Plans a command and runs it, on the first node."""

from collections.abc import Callable

from iobench import __version__
from iobench.coordinator.cluster import Cluster, NodeRpc
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.listener import Listener
from iobench.results.model import Result
from iobench.spec.model import Spec
from iobench.workloads import checkpoint, get, mixed, put, stage, suite, train
from iobench.workloads.base import Workload

_WORKLOADS: dict[str, Callable[[Cluster], Workload]] = {
    "get": get.make_workload,
    "put": put.make_workload,
    "mixed": mixed.make_workload,
    "train": train.make_workload,
    "checkpoint": checkpoint.make_workload,
    "stage": stage.Stage,
    "suite": suite.Suite,
}


def _require_folders(cluster: Cluster) -> None:
    for target in cluster.targets:
        if not target.holds_datasets:
            raise IobenchError(
                f"{target.name} is not a folder, and iobench never writes to a file or a device "
                "that it did not make",
                "Name a folder on that storage.",
            )


def run_command(spec: Spec, rpc: NodeRpc, listener: Listener) -> None:
    is_suite, dry_run = spec.command.name == "suite", spec.results.dry_run
    devices, about_devices = suite.choose_devices(spec) if is_suite else (spec.load.device, [])
    cluster = Cluster(rpc, spec, devices, listener)
    if "existing" in spec.command.refuses and not spec.command.copies:
        _require_folders(cluster)
    workload, first = _WORKLOADS[spec.command.name](cluster), cluster.nodes[0]
    ceilings, cuda = suite.ceilings(cluster) if is_suite and not dry_run else (None, None)
    listener.result_opened(
        Result(
            iobench=__version__,
            command=spec.command_line,
            label=spec.results.label,
            notes=dict(spec.results.note),
            system=first.system,
            clients=[node.system for node in cluster.nodes] if cluster.size > 1 else [],
            mpi=rpc.mpi,
            ceilings=ceilings,
            cuda=cuda,
            compare_gpus=spec.training.compare_gpus,
            plan=[*workload.lines, *workload.skipped, *about_devices, *cluster.lines, *first.lines],
        )
    )
    if not dry_run:
        workload.run(Runner(cluster))
