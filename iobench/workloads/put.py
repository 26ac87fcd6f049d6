"""`put`: measures writing. Every run writes new objects, since overwriting is different work."""

from dataclasses import replace

from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import ClusterDataset, open_dataset
from iobench.coordinator.layout import Layout
from iobench.coordinator.runner import Runner
from iobench.errors import IobenchError
from iobench.node.config import Point, RunConfig
from iobench.results.model import Run
from iobench.spec.ops import GET, PUT
from iobench.workloads.dataset_sweep import DatasetSweep
from iobench.workloads.earlier_runs import EarlierRuns


class Put(DatasetSweep):
    op = PUT

    def _config(self, point: Point) -> RunConfig:
        is_read_later = self.data.dataset or self.data.verify or self.op.checkpoint
        return replace(super()._config(point), fresh_passes=not is_read_later)

    def resume(self, earlier: EarlierRuns) -> None:
        self._runs_per_measurement = 2 if self.data.verify or self.op.checkpoint else 1
        super().resume(earlier)

    def _must_measure_again(self, config: RunConfig) -> bool:
        """Return whether this is the last write of objects that are to be kept, and are not."""
        size = config.point.size or 0
        if not self.data.dataset or config.repeat < self.load.repeat:
            return False
        last = max(reversed(self._configs(size)), key=lambda each: each.point.nodes)
        are_kept = all(manifest and manifest.usable(size, 1) for manifest in self._kept_manifests)
        return config.point == last.point and not are_kept

    def run(self, runner: Runner) -> None:
        nodes = self.load.nodes[-1]
        with open_dataset(self.cluster, self.data.dataset, nodes, change=True) as dataset:
            self._measure_all(lambda config: self._write(runner, dataset, config))

    def _read_back(self, config: RunConfig, layout: Layout) -> RunConfig | None:
        if not self.data.verify:
            return None
        read_back = self._once_through_config(GET, "read-back", layout, config.point.nodes)
        return replace(read_back, setting_id=config.setting_id, repeat=config.repeat)

    def _write(self, runner: Runner, dataset: ClusterDataset, config: RunConfig) -> Run:
        data, layout, nodes = self.data, self.layouts[config.point.size or 0], config.point.nodes
        self.cluster.raise_if_stopped()
        objects = self._begin(dataset, layout, nodes)
        run = self._run(runner, config, objects)
        read_back = self._read_back(config, layout) if run.asked_for else None
        if read_back or (run.asked_for and data.dataset):
            if not objects.all_written:
                raise IobenchError(
                    "time ran out before every object was written, so "
                    + ("--verify cannot check them" if data.verify else "they cannot be kept"),
                    "Raise --duration, or lower --objects.",
                )
            dataset.mark_complete(layout, nodes, flushed=not data.no_fsync)
        if read_back:
            transfers = layout.objects if read_back.phase == "measure" else layout.stored
            written = dataset.open_for_reading(replace(layout, objects=transfers), nodes)
            self._run(runner, read_back, written)
        if not data.dataset:
            dataset.discard(layout, nodes)
        return run


def make_workload(cluster: Cluster) -> Put:
    return Put(cluster, cluster.spec.load, cluster.spec.data)
