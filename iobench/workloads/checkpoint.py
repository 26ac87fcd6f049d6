"""`checkpoint`: each rank saves its shard durably, and then a different node restores it."""

from dataclasses import replace

from iobench import units
from iobench.catalogue.workloads import all_checkpoints
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.layout import Layout
from iobench.errors import IobenchError
from iobench.node.config import RunConfig
from iobench.spec.model import Spec
from iobench.workloads.generated import Put

_RANKS_PER_NODE = 8


def _as_shards(spec: Spec, cluster: Cluster) -> Spec:
    if bool(spec.model) == bool(spec.size):
        names = ", ".join(model.name for model in all_checkpoints())
        raise IobenchError(
            f"checkpoint {'takes only' if spec.model else 'needs'} one of --model and --size",
            f"Give --model ({names}), or the size of the whole checkpoint.",
        )
    fewest = cluster.fewest_objects(spec.nodes[-1])
    default = spec.model.ranks if spec.model else max(_RANKS_PER_NODE * spec.nodes[-1], fewest)
    if (ranks := spec.ranks or default) < fewest:
        raise IobenchError(
            f"{units.counted(ranks, 'rank')} cannot load every client node and target",
            f"Give --ranks {fewest:,} or more.",
        )
    totals = (spec.model.total_bytes,) if spec.model else spec.size
    if min(totals) < ranks:
        raise IobenchError(
            f"{units.size(min(totals))} cannot be shared among {ranks:,} ranks", "Raise --size."
        )
    shards = tuple(dict.fromkeys(-(-total // ranks) for total in totals))
    return replace(spec, objects=ranks, size=shards)


class SaveAndRestore(Put):
    def __init__(self, spec: Spec, cluster: Cluster) -> None:
        super().__init__(_as_shards(spec, cluster), cluster, "save")
        self.lines.append("Each checkpoint is then restored, and removed.")

    def _read_back(self, step: RunConfig, layout: Layout) -> RunConfig:
        return replace(step, op="restore", concurrency_search=())
