"""Plans a command and runs it, on the first node."""

from abc import ABC, abstractmethod

from iobench import __version__
from iobench.cluster.crew import Crew
from iobench.results.model import Result, Run
from iobench.spec.model import Spec
from iobench.workloads import suite
from iobench.workloads.across_nodes.bench import Bench
from iobench.workloads.across_nodes.fleet import Fleet
from iobench.workloads.ceilings import measure_ceilings
from iobench.workloads.choose import plan_workload
from iobench.workloads.on_node.node import Node
from iobench.workloads.watcher import Watcher


class Ledger(ABC):
    """Where a result goes, piece by piece."""

    @abstractmethod
    def open(self, result: Result) -> None:
        """With its plan, and no runs yet."""

    @abstractmethod
    def add_to_plan(self, line: str) -> None: ...

    @abstractmethod
    def keep(self, run: Run) -> None: ...


def conduct(spec: Spec, crew: Crew[Node], watcher: Watcher, ledger: Ledger) -> None:
    spec, about_devices = suite.with_devices(spec) if spec.op == "suite" else (spec, [])
    fleet = Fleet(crew, spec, watcher)
    workload, first = plan_workload(spec, fleet), fleet.nodes[0]
    ceilings, cuda = None, None
    if spec.op == "suite" and not spec.dry_run:
        # Where no GPU could be used, the result still says why.
        unchosen = "device" not in spec.given and spec.device == ("cpu",)
        ceilings, cuda = measure_ceilings(["cuda"] if unchosen else spec.device)
    ledger.open(
        Result(
            iobench=__version__,
            command=spec.command,
            label=spec.label,
            notes=dict(spec.note),
            system=first.system,
            clients=[node.system for node in fleet.nodes] if crew.size > 1 else [],
            mpi=crew.mpi,
            ceilings=ceilings,
            cuda=cuda,
            compare_gpus=spec.compare_gpus,
            plan=[*workload.lines, *workload.skipped, *about_devices, *fleet.lines, *first.lines],
        )
    )
    if not spec.dry_run:
        workload.run(Bench(fleet, ledger.keep, ledger.add_to_plan))
