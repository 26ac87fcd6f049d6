"""`get`: writes a dataset unless the data exists, and measures reading it."""

from dataclasses import replace

from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import ClusterDataset, open_dataset
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.node.config import RunConfig
from iobench.results.model import Run
from iobench.spec.ops import GET, PUT
from iobench.spec.sizes import Size
from iobench.workloads.dataset_sweep import DatasetSweep
from iobench.workloads.existing import GetExisting, reads_existing
from iobench.workloads.sweep import Sweep


class Get(DatasetSweep):
    """Reads a dataset. It is written before the first run, and again if its writers change."""

    op = GET

    def run(self, runner: Runner) -> None:
        cluster, nodes = self.cluster, self.load.nodes[-1]
        with open_dataset(cluster, self.data.dataset, nodes, change=bool(self.to_write)) as dataset:
            stored: dict[Size | None, ShardedObjects] = {}
            written_for = None

            def read(config: RunConfig) -> Run:
                nonlocal stored, written_for
                # Every rank writes shared data; local data is divided among those that read it.
                writers = config.point.nodes if cluster.local else cluster.size
                if writers != written_for:
                    stored, written_for = self._write(runner, dataset, writers), writers
                return self._run(runner, config, stored[config.point.size])

            self._measure_all(read)

    def _write(
        self, runner: Runner, dataset: ClusterDataset, writers: int
    ) -> dict[Size | None, ShardedObjects]:
        for layout in self.to_write:
            nodes = min(writers, layout.stored)
            objects = self._begin(dataset, replace(layout, objects=layout.stored), nodes)
            if self.cluster.backend.stores_data:
                runner.run(self._once_through_config(PUT, "dataset", layout, nodes), objects)
            dataset.mark_complete(layout, nodes, flushed=not self.data.no_fsync)
        stored: dict[Size | None, ShardedObjects] = {
            size: dataset.open_for_reading(layout, min(writers, layout.stored))
            for size, layout in self.layouts.items()
        }
        for size in (size for size, each in self.layouts.items() if each not in self.to_write):
            stored[size].note_read_earlier(
                [r for r in self._finished.values() if r.object_size == size]
            )
        return stored


def make_workload(cluster: Cluster) -> Sweep:
    kind = GetExisting if reads_existing(cluster) else Get
    return kind(cluster, cluster.spec.load, cluster.spec.data)
