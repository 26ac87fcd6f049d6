"""`checkpoint`: each rank saves its shard durably, and then a different node restores it."""

from dataclasses import replace

from iobench import units
from iobench.catalogue.models import all_checkpoints, model_named
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import DatasetNeeds, Layout, Remedies
from iobench.errors import IobenchError
from iobench.node.config import Point, RunConfig
from iobench.results.model import Run
from iobench.results.workloads import Checkpointing
from iobench.spec.ops import RESTORE, SAVE
from iobench.spec.options import DataSpec, LoadSpec
from iobench.workloads.put import Put

RANKS_PER_NODE = 8


def _load_of_shards(cluster: Cluster, load: LoadSpec) -> LoadSpec:
    """Turn the size of the whole checkpoint into a number of objects and their size."""
    model, nodes = model_named(cluster.spec.checkpoint.model, all_checkpoints()), load.nodes[-1]
    if bool(model) == bool(load.size):
        names = ", ".join(each.name for each in all_checkpoints())
        raise IobenchError(
            f"checkpoint {'takes only' if model else 'needs'} one of --model and --size",
            f"Give --model ({names}), or the size of the whole checkpoint.",
        )
    fewest = cluster.fewest_objects(nodes)
    default = model.ranks if model else max(RANKS_PER_NODE * nodes, fewest)
    if (ranks := cluster.spec.checkpoint.ranks or default) < fewest:
        raise IobenchError(
            f"{units.counted(ranks, 'rank')} cannot load every client node and target",
            f"Give --ranks {fewest:,} or more.",
        )
    totals = [model.total_bytes] if model else [s for s in load.size if isinstance(s, int)]
    if len(totals) < len(load.size):
        raise IobenchError(
            "a checkpoint has one size, and not a mix of sizes", "Give --size as in 100GiB."
        )
    if min(totals) < ranks:
        raise IobenchError(
            f"{units.size(min(totals))} cannot be shared among {ranks:,} ranks", "Raise --size."
        )
    shard_sizes = tuple(dict.fromkeys(-(-total // ranks) for total in totals))
    return replace(load, objects=ranks, size=shard_sizes)


class SaveAndRestore(Put):
    op = SAVE

    def __init__(
        self, cluster: Cluster, load: LoadSpec, data: DataSpec, smaller: str = Remedies.less_data
    ) -> None:
        """`smaller` ends a remedy for a checkpoint that is too large, unless it is a model's."""
        self._asked, self._smaller = cluster.spec.checkpoint, smaller
        super().__init__(cluster, _load_of_shards(cluster, load), data)
        self.lines.append("Each checkpoint is then restored, and removed.")

    def _needs(self) -> DatasetNeeds:
        smaller = shards = self._smaller
        if self._asked.model:
            smaller, shards = ", or choose a smaller --model", ", or raise --ranks"
        return replace(super()._needs(), remedies=Remedies(smaller, shards, smaller))

    def _config(self, point: Point) -> RunConfig:
        return replace(super()._config(point), model=self._asked.model)

    def _read_back(self, config: RunConfig, layout: Layout) -> RunConfig:
        return replace(config, op=RESTORE, concurrency_search=())

    def _add_figures(self, config: RunConfig, run: Run) -> Run:
        assert config.objects and isinstance(config.point.size, int)
        every, stalled = self._asked.every, run.writes and run.status == "ok"
        checkpoint = Checkpointing(
            model=config.model,
            ranks=config.objects,
            total_bytes=config.objects * config.point.size,
            every_seconds=every,
            training_lost=run.seconds / (every + run.seconds) if stalled and every else None,
        )
        return replace(run, checkpoint=checkpoint)


def make_workload(cluster: Cluster) -> SaveAndRestore:
    return SaveAndRestore(cluster, cluster.spec.load, cluster.spec.data)
