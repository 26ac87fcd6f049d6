"""Runs one configuration on its nodes, merges their runs into one, and keeps that."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain

from iobench import units
from iobench.analysis import steadiness
from iobench.analysis.scaling import efficiency_of
from iobench.analysis.warnings import warnings_for
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.error_watch import ErrorWatch
from iobench.coordinator.merge import merge_nodes, merge_sessions
from iobench.coordinator.objects import ShardedObjects
from iobench.engine.locations import PendingUploads
from iobench.errors import IobenchError
from iobench.memory.cufile import CufileRefusal
from iobench.node.config import RunConfig
from iobench.node.dataset import NodeDataset
from iobench.node.node import NodeResult
from iobench.node.shards import Shard
from iobench.results.model import Failure, Run
from iobench.spec import sizes
from iobench.spec.ops import DELETE, PUT
from iobench.targets.base import OldVersions
from iobench.targets.manifest import SetRecord

AddFigures = Callable[[Run], Run]


def _title(config: RunConfig, several_nodes: bool) -> str:
    point, phase = config.point, config.phase
    size = "" if point.size is None else f" {sizes.label(point.size)}"
    tried = units.counted(config.gpus, "GPU") if config.job else f"concurrency {config.concurrency}"
    if config.kv_cache:
        size, tried = f" {point.context:,} tokens", units.counted(config.sessions, "session")
    detail = {
        "measure": f" #{config.repeat}" if config.repeats > 1 else "",
        "search": f" (trying {tried})",
    }.get(phase, f" ({phase})")
    detail += f" ({config.tier})" if config.tier else ""
    path = f" {point.memory_path}" if point.memory_path and phase != "dataset" else ""
    nodes = f" on {units.counted(point.nodes, 'node')}" if several_nodes else ""
    return f"{config.op.name}{size}{path}{nodes}{detail}"


class Runner:
    def __init__(self, cluster: Cluster, earlier: Sequence[Run] = ()) -> None:
        self._cluster = cluster
        self._kept = list(earlier)
        self.after_run: Callable[[Run], None] = lambda run: None  # trials and warm-ups included

    def run(
        self,
        config: RunConfig,
        *sides: ShardedObjects,
        written_on: Cluster | None = None,
        before_warnings: AddFigures = lambda run: run,
        after_warnings: AddFigures = lambda run: run,
    ) -> Run:
        """Make one run, and raise if it failed or was interrupted.

        The run joins the result, unless it is a warm-up or a trial that ended well.
        A mix has objects for each of its operations. It keeps a run of each, and returns the first.
        So does training with its saves, whose targets are those of `written_on`.
        A KV cache has objects for each operation too, but they make one run.
        The two functions add to a run what only its workload knows.
        """
        cluster, by_op = self._cluster, [side.shards(config.point.nodes) for side in sides]
        shards = [list(chain(*own)) for own in zip(*by_op, strict=True)]
        title, watch = _title(config, cluster.size > 1), ErrorWatch(cluster.spec.connection)
        tallies: list[OldVersions] = []
        with self._keeping_to_working_set(config, shards[0][-1], tallies):
            answers = cluster.run(config, shards, title, watch)
        removed = [tally.removed for tally in tallies if tally.removed is not None]
        results = {rank: a for rank, a in enumerate(answers) if not isinstance(a, IobenchError)}
        errors = [(rank, a) for rank, a in enumerate(answers) if isinstance(a, IobenchError)]
        if config.saves or any(op.writes or op == DELETE for op in config.shares):
            self._hand_over_pending_uploads(written_on or cluster, shards[0][-1], answers)
        if not results:
            raise cluster.name_nodes_in(errors)
        if config.kv_cache:
            sides, results = sides[:1], {rank: [_as_one(own)] for rank, own in results.items()}
        by_side = [{rank: own[i] for rank, own in results.items()} for i in range(len(sides))]
        merged = [self._merge(config, *each, errors) for each in zip(sides, by_side, strict=True)]
        past_limit, runs = watch.is_past_limit(merged), []
        for run, by_rank in zip(merged, by_side, strict=True):
            run = before_warnings(replace(run, status="failed") if past_limit else run)
            if removed:
                evidence = replace(run.evidence, old_versions_removed=sum(removed))
                run = replace(run, evidence=evidence)
            if run.requests or not run.staging:  # with nothing to copy, no figure is in doubt
                run = replace(run, warnings=warnings_for(run, self._by_label(by_rank)))
            run = replace(run, scaling_efficiency=efficiency_of(run, self._kept))
            runs.append(after_warnings(run))
        if config.may_lengthen and (length := runs[0].auto_duration) and not length.steady:
            runs = [replace(run, phase="warm-up") if run.status == "ok" else run for run in runs]
        self._keep(config, runs, title)
        self.after_run(runs[0])
        if errors:
            raise cluster.name_nodes_in(errors)
        self._raise_unless_ok(runs, past_limit=past_limit)
        return runs[0]

    def _keeping_to_working_set(
        self, config: RunConfig, written: Shard, tallies: list[OldVersions]
    ) -> AbstractContextManager[None]:
        """Remove old versions during a run that overwrites, if its space is to be bounded."""
        writes = any(op.writes for op in config.shares)
        overwrites = writes and (config.duration or written.transfers > written.count)
        record, name = written.source, written.dataset
        if not (overwrites and config.data.working_set and name and isinstance(record, SetRecord)):
            return nullcontext()
        remove = NodeDataset.removing_old_versions
        return self._cluster.first.on_dataset(name, remove, record.size, tallies)

    def _keep(self, config: RunConfig, runs: Sequence[Run], title: str) -> None:
        failures = [failure for run in runs for failure in run.failures]
        if config.optional and {failure.cause for failure in failures} == {"cufile"}:
            raise CufileRefusal(failures[0].message, failures[0].remedy)
        for run in runs:
            if run.status != "ok" or run.phase not in ("warm-up", "search"):
                self._kept.append(run)
                self._cluster.listener.run_kept(run)
            elif run.errors:
                failed = f"{title}: {units.counted(run.errors, 'request')} failed."
                self._cluster.listener.plan_extended(failed)
                self._cluster.listener.noted(failed)

    def _raise_unless_ok(self, runs: Sequence[Run], *, past_limit: bool) -> None:
        if runs[0].status != "ok":
            self._cluster.raise_if_stopped()
        failures = [failure for run in runs for failure in run.failures]
        if runs[0].status == "failed":
            first = min(failures, key=lambda failure: failure.tolerated)
            others = sum(run.errors for run in runs) - 1
            more = f" (and {units.counted(others, 'more error')})" if others else ""
            more += f", which is past --max-errors {runs[0].max_errors}" if past_limit else ""
            raise IobenchError(first.message + more, first.remedy)
        if runs[0].status == "interrupted":
            raise KeyboardInterrupt

    def _hand_over_pending_uploads(
        self, cluster: Cluster, written: Shard, answers: Sequence[list[NodeResult] | IobenchError]
    ) -> None:
        """Tell the first node, which holds the dataset, what each node has left unfinished."""
        if not isinstance(record := written.source, SetRecord) or not written.dataset:
            return
        unknown = PendingUploads(used_multipart=True, unanswered_writes=True)
        for answer in answers:
            lost = [[unknown] * len(cluster.targets)]
            by_op = (
                lost if isinstance(answer, IobenchError) else [r.pending_uploads for r in answer]
            )
            for pending in filter(None, by_op):
                cluster.first.on_dataset(
                    written.dataset, NodeDataset.adopt_uploads, record.size, pending
                )

    def _by_label(self, results: dict[int, NodeResult]) -> dict[str, Run]:
        return {self._cluster.label(rank): result.run for rank, result in results.items()}

    def _merge(
        self,
        config: RunConfig,
        objects: ShardedObjects,
        results: dict[int, NodeResult],
        errors: Sequence[tuple[int, IobenchError]],
    ) -> Run:
        cluster, times_read = self._cluster, None
        nodes = [cluster.nodes[rank] for rank in results]
        machines, cpu_pools = [node.machine for node in nodes], [node.cpu_pool for node in nodes]
        run = merge_nodes(self._by_label(results), machines, cpu_pools)
        run = steadiness.with_figures(run, [result.run for result in results.values()])
        if run.writes or list(config.shares) == [PUT]:
            objects.note_written(list(results.values()))
        else:
            times_read = objects.note_read(list(results.values()), is_training=bool(config.job))
        evidence = replace(run.evidence, times_read=None if run.is_metadata else times_read)
        if config.data.cache_size is not None:
            evidence = replace(evidence, cache_size=config.data.cache_size)
        run = replace(
            run, evidence=evidence, nodes=config.point.nodes, setting_id=config.setting_id
        )
        run = run if run.is_metadata else objects.count_files_once(run)
        if cluster.size > 1:
            run = replace(run, sharing="local" if cluster.local else "shared")
        if not errors:
            return run
        lost = [_as_failure(cluster.name_nodes_in([error])) for error in errors]
        return replace(
            run,
            status="failed",
            errors=run.errors + len(lost),
            errors_by_cause=run.errors_by_cause | {"node": len(lost)},
            failures=lost + run.failures,
        )


def _as_one(of_sessions: Sequence[NodeResult]) -> NodeResult:
    return replace(of_sessions[0], run=merge_sessions([each.run for each in of_sessions]))


def _as_failure(error: IobenchError) -> Failure:
    return Failure(cause="node", object=None, offset=None, message=error.cause, remedy=error.remedy)
