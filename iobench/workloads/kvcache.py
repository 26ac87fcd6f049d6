"""`kvcache`: sessions restore contexts from one dataset, and store new ones in another."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import product

from iobench import units
from iobench.analysis import session_search
from iobench.catalogue.models import KvGeometry, all_served_models, model_named
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import ClusterDataset, open_dataset
from iobench.coordinator.layout import (
    LARGEST_CHOSEN_WORKING_SET,
    DatasetNeeds,
    Layout,
    LayoutPlanner,
    Remedies,
)
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.coordinator.space import roomy_bytes
from iobench.errors import IobenchError
from iobench.node.config import KvCacheJob, Point, RunConfig
from iobench.node.node import Node
from iobench.results.inference import SessionProbe
from iobench.results.model import Run
from iobench.spec import orders
from iobench.spec.names import AUTO
from iobench.spec.ops import KVCACHE, PUT
from iobench.spec.options import DataSpec, InferenceSpec, LoadSpec
from iobench.spec.sizes import MAX_SIZE, Size
from iobench.workloads.describe import describe
from iobench.workloads.get import Get
from iobench.workloads.sweep import Measure

_DEFAULT_SECONDS = 30.0
_DEFAULT_CONTEXTS = 32  # of the longest, for each node
_SHARE_FOR_MISSES = 0.25  # of the working set
_TRIAL_SECONDS = 1.0
_LESS_DATA = ", or lower --working-set or --context"
_REMEDIES = Remedies(less_data=_LESS_DATA, smaller_objects=_LESS_DATA, can_cycle=False)


def job_for(asked: InferenceSpec, name: str | None, *, looks_up: bool) -> KvCacheJob:
    model = model_named(name, all_served_models())
    geometry: KvGeometry | None = model.kv if model else asked.model_config
    if not geometry or (model and asked.model_config):
        names = ", ".join(each.name for each in all_served_models())
        raise IobenchError(
            f"kvcache {'takes only' if geometry else 'needs'} one of --model and --model-config",
            f"Give --model ({names}), or the config.json of any other model.",
        )
    geometry = replace(geometry, value_bytes=asked.kv_cache_dtype or geometry.value_bytes)
    job = KvCacheJob(
        name, geometry, asked.chunk_tokens, asked.hit_rate, looks_up, asked.prefill_rate
    )
    if job.chunk_bytes > MAX_SIZE:
        raise IobenchError(
            f"a chunk of this model would take {units.size(job.chunk_bytes)}",
            "Check the model's config.json, or lower --chunk-tokens.",
        )
    return job


def _chunks_for(job: KvCacheJob, tokens: int, targets: int, nodes: int) -> int:
    """Return the chunks of one context on every node, with equally many on each target."""
    return math.ceil(tokens // job.chunk_tokens / targets) * targets * nodes


def _datasets(job: KvCacheJob) -> int:
    return 2 if 0 < job.hit_share < 1 else 1


def least_bytes(job: KvCacheJob, tokens: int, targets: int, nodes: int) -> int:
    """Return the smallest working set for contexts of this length."""
    return _datasets(job) * _chunks_for(job, tokens, targets, nodes) * job.chunk_bytes


def _describe_job(job: KvCacheJob, contexts: Sequence[int]) -> Iterable[str]:
    geometry = job.geometry
    yield (
        f"A token takes {geometry.bytes_per_token:,} bytes of KV cache: "
        f"{units.counted(geometry.layers, 'layer')} x {geometry.values_per_layer:,} values x "
        f"{8 * geometry.value_bytes} bits."
    )
    for tokens in (tokens for tokens in contexts if tokens % job.chunk_tokens):
        yield (
            f"Only whole chunks are kept, so a context of {tokens:,} tokens has "
            f"{tokens - tokens % job.chunk_tokens:,} restored."
        )


class KvCacheSweep(Get):
    op = KVCACHE

    def __init__(
        self,
        cluster: Cluster,
        load: LoadSpec,
        data: DataSpec,
        asked: InferenceSpec,
        job: KvCacheJob,
    ) -> None:
        self._asked, self._job = asked, job
        self._session_searches: dict[Point, RunConfig] = {}
        self._stored_chunks, written_chunks = self._divide_room(cluster, load, data)
        load = replace(
            load,
            size=(job.chunk_bytes,),
            duration=load.duration or _DEFAULT_SECONDS,
            order=load.order if load.order != orders.SEQUENTIAL else orders.zipf(orders.ZIPF),
        )
        super().__init__(cluster, load, data)
        self.lines += _describe_job(job, asked.context)
        self._for_misses = None
        if 0 < job.hit_share < 1:
            cluster.ask(Node.require_writable)
            self._check_removal()
            self._for_misses = self._planner(written_chunks).choose()[0]
        elif not job.hit_share:
            self._for_misses = self.layouts[job.chunk_bytes]
        if self._for_misses:
            self._describe_growth([self._for_misses])
            self.lines.append(
                f"Misses are {100 * (1 - job.hit_share):.4g}% of the contexts. They write "
                f"{units.size(self._for_misses.stored_bytes)} of other chunks, and then overwrite "
                "the oldest."
            )

    def _divide_room(self, cluster: Cluster, load: LoadSpec, data: DataSpec) -> tuple[int, int]:
        """Return the chunks of the first dataset, and those of a second one for the misses."""
        job, nodes, targets = self._job, load.nodes[-1], len(cluster.targets)
        longest = max(self._asked.context)
        unit = _chunks_for(job, longest, targets, nodes)
        unit_bytes, least = unit * job.chunk_bytes, _datasets(job)
        if data.working_set and data.working_set < least * unit_bytes:
            raise IobenchError(
                f"a working set of {units.size(data.working_set)} is too small for contexts of "
                f"{longest:,} tokens: each node needs room for "
                f"{'one to read and one to write' if least > 1 else 'one'}",
                f"Give --working-set {units.exact_size(least * unit_bytes)} or more, or lower "
                "--context.",
            )
        room = data.working_set or cluster.earlier_state.room_bytes
        if not room:
            room = roomy_bytes(cluster.target_states(load.nodes[0], None))
            room = room if cluster.spec.targets else min(room, LARGEST_CHOSEN_WORKING_SET * nodes)
            room = cluster.state.room_bytes = min(room, _DEFAULT_CONTEXTS * unit_bytes)
        count = max(least, room // unit_bytes)
        for_misses = max(1, int(count * _SHARE_FOR_MISSES)) if least > 1 else 0
        return (count - for_misses) * unit, for_misses * unit

    def _needs_of(self, chunks: int) -> DatasetNeeds:
        size = self._job.chunk_bytes
        return DatasetNeeds(
            sizes=(size,), objects=chunks, working_set=chunks * size, remedies=_REMEDIES
        )

    def _needs(self) -> DatasetNeeds:
        needs = self._needs_of(self._stored_chunks)
        return replace(needs, kept_name=self.data.dataset, is_read=True)

    def _planner(self, chunks: int) -> LayoutPlanner:
        needs = replace(self._needs_of(chunks), ratios=self.layouts[self._job.chunk_bytes].ratios)
        if taken := sum(layout.stored_bytes for layout in self.to_write):
            why = f". That room is for misses, after the {units.size(taken)} that hits will read"
            needs = replace(needs, remedies=replace(_REMEDIES, less_data=_LESS_DATA + why))
        return LayoutPlanner(self.cluster, self.load, needs, self._room_left())

    def require_room(self) -> None:
        super().require_room()
        if self._for_misses and self._job.hit_share and self.layouts:
            self._planner(self._for_misses.stored).require_room([self._for_misses])

    @property
    def stored_bytes(self) -> int:
        has_both = self._for_misses and self._job.hit_share
        return super().stored_bytes + (
            self._for_misses.stored_bytes if self._for_misses and has_both else 0
        )

    def _points(self, size: Size | None) -> Iterable[Point]:
        lists = super()._points(size), self._asked.context, self._asked.sessions
        for point, context, sessions in product(*lists):
            yield replace(point, context=context, sessions=sessions)

    def _config(self, point: Point) -> RunConfig:
        return replace(
            super()._config(point),
            kv_cache=self._job,
            model=self._job.model,
            sessions=point.sessions if isinstance(point.sessions, int) else 1,
            fresh_passes=True,
        )

    def _describe(self, layout: Layout) -> str:
        contexts = " / ".join(f"{tokens:,}" for tokens in self._asked.context)
        sessions = " / ".join(map(str, self._asked.sessions)).replace(AUTO, "the most possible")
        what = (
            f"{sessions} session{'s' * (sessions != '1')} on each node with contexts of {contexts} "
            f"tokens, in chunks of {units.size(self._job.chunk_bytes)} "
            f"({units.size(layout.stored_bytes)} stored) in {self.where}"
        )
        return describe(what, [], self._check_all(layout.size, self.stats[layout.size]))

    def _measure_as_asked(self, config: RunConfig, measure: Measure) -> None:
        if config.point.sessions != AUTO:
            measure(config)
        elif found := self._session_searches.get(config.point):
            measure(replace(found, repeat=config.repeat))
        else:
            self._search_sessions(config, measure)

    def _probe(self, run: Run) -> SessionProbe:
        return session_search.probe_of(run, self.cluster.spec.results.require)

    def _search_sessions(self, config: RunConfig, measure: Measure) -> None:
        assert config.duration
        limit = session_search.longest_limit_seconds(self.cluster.spec.results.require)
        seconds = min(config.duration, max(_TRIAL_SECONDS, 2 * limit))

        def trial(sessions: int) -> SessionProbe:
            tried = replace(config, sessions=sessions)
            return self._probe(measure(tried.lasting(seconds, "search")))

        def full_run(
            sessions: int, trials: Sequence[SessionProbe], may_retry: bool
        ) -> SessionProbe:
            found = replace(config, sessions=sessions, session_search=tuple(trials))
            self._session_searches[config.point] = found
            return self._probe(measure(replace(found, on_trial=may_retry)))

        session_search.search(trial, full_run)

    def _recall_searches(self, config: RunConfig, run: Run) -> None:
        if config.point.sessions == AUTO and (cache := run.kvcache):
            trials = tuple(cache.session_search)
            found = replace(config, sessions=cache.sessions, session_search=trials)
            self._session_searches[config.point] = found

    def _add_figures(self, config: RunConfig, run: Run) -> Run:
        assert run.kvcache
        per_context = units.per(run.kvcache.context_tokens, run.seconds)
        cache = replace(
            run.kvcache,
            tokens_per_second=run.kvcache.hits * per_context,
            stored_tokens_per_second=run.kvcache.misses * per_context,
        )
        if config.point.sessions == AUTO and cache.hits:
            cache = replace(cache, share_of_limit=self._probe(run).share_of_limit)
        missed = config.on_trial and run.status == "ok" and (cache.share_of_limit or 0) > 1
        return replace(run, kvcache=cache, phase="search" if missed else run.phase)

    def run(self, runner: Runner) -> None:
        scratch = open_dataset(self.cluster, None, self.load.nodes[-1], change=True)
        with scratch if self._for_misses else nullcontext() as self._scratch:
            if self._job.hit_share:
                super().run(runner)
            else:
                self._measure_all(lambda config: self._run_sessions(runner, config, None))

    def _run(self, runner: Runner, config: RunConfig, objects: ShardedObjects) -> Run:
        return self._run_sessions(runner, config, objects)

    def _run_sessions(
        self, runner: Runner, config: RunConfig, stored: ShardedObjects | None
    ) -> Run:
        scratch: ClusterDataset | None = self._scratch
        nodes, layout = config.point.nodes, self._for_misses
        sides = [stored for op in config.shares if stored and op != PUT]
        sides += [scratch.begin(layout, nodes)] if scratch and layout else []
        run = runner.run(config, *sides, before_warnings=lambda run: self._add_figures(config, run))
        if scratch and layout:
            scratch.discard(layout, nodes)
        return run


def make_workload(cluster: Cluster) -> KvCacheSweep:
    spec = cluster.spec
    job = job_for(spec.inference, spec.checkpoint.model, looks_up=cluster.backend.stores_data)
    return KvCacheSweep(cluster, spec.load, spec.data, spec.inference, job)
