"""Measures steps one after another, on the nodes that each is for, and collects their runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from iobench import units
from iobench.analysis import scaling, training, warnings
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.merge import merge_nodes
from iobench.coordinator.objects import ShardedObjects
from iobench.engine.locations import PendingUploads
from iobench.errors import IobenchError
from iobench.listener import Activity
from iobench.memory.cufile import CufileRefusal
from iobench.node.config import RunConfig
from iobench.node.dataset import NodeDataset
from iobench.node.node import Node, NodeResult
from iobench.node.shards import Shard
from iobench.results.model import Failure, Run
from iobench.results.workloads import Checkpointing
from iobench.targets.manifest import SetRecord


def _title(step: RunConfig, several_nodes: bool) -> str:
    size = "" if step.point.size is None else f" {units.size(step.point.size)}"
    tried = (
        units.counted(step.gpus, "GPU") if step.op == "train" else f"concurrency {step.concurrency}"
    )
    detail = {
        "measure": f" #{step.repeat}" if step.spec.repeat > 1 else "",
        "search": f" (trying {tried})",
    }.get(step.phase, f" ({step.phase})")
    path = (
        f" {step.point.memory_path}" if step.point.memory_path and step.phase != "dataset" else ""
    )
    detail += f" ({step.tier})" if step.tier else ""
    nodes = f" on {units.counted(step.point.nodes, 'node')}" if several_nodes else ""
    return f"{step.op}{size}{path}{nodes}{detail}"


def _concluded(run: Run, step: RunConfig) -> Run:
    """With the figures that its workload draws from all the nodes together."""
    spec = step.spec
    if run.training:
        run = training.with_figures(run, spec.gpu_model)
        if step.on_trial and run.status == "ok" and not training.keeps_gpus_busy(run):
            return replace(run, phase="search")
    if step.op in ("save", "restore"):
        assert spec.objects and step.point.size
        stalled = step.op == "save" and run.status == "ok"
        checkpoint = Checkpointing(
            model=run.requested.model,
            ranks=spec.objects,
            total_bytes=spec.objects * step.point.size,
            every_seconds=spec.every,
            training_lost=run.seconds / (spec.every + run.seconds)
            if stalled and spec.every
            else None,
        )
        return replace(run, checkpoint=checkpoint)
    return run


class Runner:
    def __init__(
        self, cluster: Cluster, keep: Callable[[Run], None], add_to_plan: Callable[[str], None]
    ) -> None:
        self.cluster, self.add_to_plan, self._keep = cluster, add_to_plan, keep
        self._kept: list[Run] = []

    def run(
        self,
        step: RunConfig,
        objects: ShardedObjects,
        written: ShardedObjects | None = None,
        conclude: Callable[[Run], Run] = lambda run: run,
    ) -> Run:
        """Warm-ups and searches are kept only when they end the command.

        A mix reads `objects` and writes `written`. It keeps a run of each, and returns the first.
        `conclude` adds to a run what only its workload knows.
        """
        sides, hands = [objects], objects.hands(step.point.nodes)
        if written:
            sides.append(written)
            for hand, parts in zip(hands, written.hands(step.point.nodes), strict=True):
                hand += [replace(part, write=True) for part in parts]
        answers = self._load(step, hands)
        accounts = {rank: a for rank, a in enumerate(answers) if not isinstance(a, IobenchError)}
        errors = [(rank, a) for rank, a in enumerate(answers) if isinstance(a, IobenchError)]
        if step.writes and step.op != "stage":
            self._hand_over_pending_uploads(hands[0][-1], answers)
        if not accounts:
            raise self.cluster.rpc.attributed(errors)
        runs = [
            self._merge(step, side, {rank: own[index] for rank, own in accounts.items()}, errors)
            for index, side in enumerate(sides)
        ]
        runs = list(map(conclude, runs))
        failures = [failure for run in runs for failure in run.failures]
        if step.optional and {failure.cause for failure in failures} == {"cufile"}:
            raise CufileRefusal(failures[0].message, failures[0].remedy)
        for run in runs:
            if run.status != "ok" or run.phase not in ("warm-up", "search"):
                self._kept.append(run)
                self._keep(run)
        if errors:
            raise self.cluster.rpc.attributed(errors)
        if runs[0].status != "ok":
            self.cluster.raise_if_stopped()
        if failures:
            others = sum(run.errors for run in runs) - 1
            more = f" (and {units.counted(others, 'more error')})" if others else ""
            raise IobenchError(failures[0].message + more, failures[0].remedy)
        if runs[0].status == "interrupted":
            raise KeyboardInterrupt
        return runs[0]

    def _load(
        self, step: RunConfig, hands: list[list[Shard]]
    ) -> list[list[NodeResult] | IobenchError]:
        cluster, rpc, duration = self.cluster, self.cluster.rpc, step.spec.duration
        cluster.raise_if_stopped()
        requests = sum(rpc.ask(Node.prepare, [(step, hand) for hand in hands]))
        cluster.raise_if_stopped()
        title = _title(step, rpc.size > 1)
        cluster.listener.began(Activity(title, None if duration else requests, duration))
        try:
            cluster.ask(Node.echo, nodes=len(hands))
            return rpc.gather(
                Node.run,
                [()] * len(hands),
                failed=lambda accounts: accounts[0].run.status != "ok",
                meanwhile=cluster.keep_watch,
            )
        finally:
            cluster.listener.ended()

    def _hand_over_pending_uploads(
        self, written: Shard, answers: Sequence[list[NodeResult] | IobenchError]
    ) -> None:
        """To the first node, which holds the dataset."""
        record, targets = written.source, self.cluster.targets
        unknown = [PendingUploads(used_multipart=True, unanswered_writes=True)] * len(targets)
        assert isinstance(record, SetRecord) and written.dataset
        for answer in answers if targets[0].protocol == "s3" else ():
            ends = unknown if isinstance(answer, IobenchError) else answer[-1].pending_uploads
            self.cluster.rpc.own.on_custody(written.dataset, NodeDataset.adopt, record.size, ends)

    def _merge(
        self,
        step: RunConfig,
        objects: ShardedObjects,
        accounts: dict[int, NodeResult],
        errors: Sequence[tuple[int, IobenchError]],
    ) -> Run:
        cluster, times_read = self.cluster, None
        if next(iter(accounts.values())).run.writes:
            objects.note_written(list(accounts.values()))
        else:
            times_read = objects.note_read(list(accounts.values()))
        by_label = {cluster.rpc.label(rank): account.run for rank, account in accounts.items()}
        run = merge_nodes(by_label, [cluster.nodes[rank].machine for rank in accounts])
        evidence = replace(run.evidence, times_read=times_read)
        if step.spec.cache_size is not None:
            evidence = replace(evidence, cache_size=step.spec.cache_size)
        run = replace(run, evidence=evidence, nodes=step.point.nodes)
        if cluster.rpc.size > 1:
            run = replace(run, sharing="local" if cluster.local else "shared")
        if errors:
            lost = [_as_failure(cluster.rpc.attributed([error])) for error in errors]
            run = replace(
                run, status="failed", errors=run.errors + len(lost), failures=lost + run.failures
            )
        run = _concluded(run, step)
        if run.requests or not run.staging:  # with nothing to copy, no figure is in doubt
            run = replace(run, warnings=warnings.warnings_for(run, by_label))
        return replace(run, scaling_efficiency=scaling.efficiency_of(run, self._kept))


def _as_failure(error: IobenchError) -> Failure:
    return Failure(cause="node", object=None, offset=None, message=error.cause, remedy=error.remedy)
