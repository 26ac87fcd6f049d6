"""Plans a command and runs it, on the first node."""

from iobench import __version__
from iobench.cluster.rpc import Rpc
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.runner import Runner
from iobench.listener import Listener
from iobench.node.ceilings import measure_ceilings
from iobench.node.node import Node
from iobench.results.model import Result
from iobench.spec.model import Spec
from iobench.workloads import suite
from iobench.workloads.choose import plan_workload


def run_command(spec: Spec, rpc: Rpc[Node], listener: Listener) -> None:
    spec, about_devices = suite.with_devices(spec) if spec.op == "suite" else (spec, [])
    cluster = Cluster(rpc, spec, listener)
    workload, first = plan_workload(spec, cluster), cluster.nodes[0]
    ceilings, cuda = None, None
    if spec.op == "suite" and not spec.dry_run:
        # Where no GPU could be used, the result still says why.
        unchosen = "device" not in spec.given and spec.device == ("cpu",)
        ceilings, cuda = measure_ceilings(["cuda"] if unchosen else spec.device)
    listener.result_opened(
        Result(
            iobench=__version__,
            command=spec.command,
            label=spec.label,
            notes=dict(spec.note),
            system=first.system,
            clients=[node.system for node in cluster.nodes] if rpc.size > 1 else [],
            mpi=rpc.mpi,
            ceilings=ceilings,
            cuda=cuda,
            compare_gpus=spec.compare_gpus,
            plan=[*workload.lines, *workload.skipped, *about_devices, *cluster.lines, *first.lines],
        )
    )
    if not spec.dry_run:
        workload.run(Runner(cluster, listener.run_kept, listener.plan_extended))
