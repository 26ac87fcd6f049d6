"""Plans a command and runs it, on the first node."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace

from iobench import __version__
from iobench.coordinator.cluster import Cluster, NodeRpc
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.listener import Listener
from iobench.results.model import Result
from iobench.spec.model import Spec
from iobench.workloads import (
    checkpoint,
    coldstart,
    get,
    kvcache,
    metadata,
    operation_mix,
    put,
    resuming,
    stage,
    suite,
    train,
)
from iobench.workloads.base import Workload

_WORKLOADS: dict[str, Callable[[Cluster], Workload]] = {
    "get": get.make_workload,
    "put": put.make_workload,
    "mixed": operation_mix.make_workload,
    "metadata": metadata.make_workload,
    "train": train.make_workload,
    "checkpoint": checkpoint.make_workload,
    "coldstart": coldstart.make_workload,
    "kvcache": kvcache.make_workload,
    "stage": stage.Stage,
    "suite": suite.Suite,
}


@dataclass(frozen=True)
class Task:
    spec: Spec
    earlier: Result | None = None  # the result that it resumes


def _require_folders(cluster: Cluster) -> None:
    for target in cluster.targets:
        if not target.holds_datasets:
            raise IobenchError(
                f"{target.name} is not a folder, and iobench never writes to a file or a device "
                "that it did not make",
                "Name a folder on that storage.",
            )


def run_command(task: Task, rpc: NodeRpc, listener: Listener) -> None:
    spec, earlier = task.spec, task.earlier
    is_suite, dry_run = spec.command.name == "suite", spec.results.dry_run
    devices, about_devices = suite.choose_devices(spec) if is_suite else (spec.load.device, [])
    cluster = Cluster(rpc, spec, devices, listener)
    if "existing" in spec.command.refuses and not spec.command.copies:
        _require_folders(cluster)
    if spec.results.resume:
        resuming.prepare(cluster, earlier)
        if earlier and earlier.complete:
            listener.result_opened(replace(earlier, runs=[]) if dry_run else earlier)
            listener.noted("The result is already complete, so nothing is measured.")
            return
    workload, first = _WORKLOADS[spec.command.name](cluster), cluster.nodes[0]
    ceilings, cuda = suite.ceilings(cluster) if is_suite and not dry_run else (None, None)
    result = Result(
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
        plan=[
            *workload.lines,
            *workload.skipped,
            *dict.fromkeys(workload.notices),
            *about_devices,
            *cluster.lines,
            *first.lines,
        ],
    )
    if earlier:
        result = resuming.carry_on(cluster, workload, earlier, result)
    runner = Runner(cluster, result.runs)
    listener.result_opened(replace(result, resume_state=deepcopy(cluster.state)))
    if not dry_run and not workload.is_finished:
        workload.run(runner)
