"""Plans the checkpoints that `train` saves, and holds the temporary dataset that they go to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from iobench import units
from iobench.coordinator import space
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import open_dataset, remove_abandoned
from iobench.coordinator.layout import DatasetNeeds, Layout, LayoutPlanner
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import AddFigures, Runner
from iobench.errors import IobenchError
from iobench.node.config import RunConfig, SaveJob
from iobench.node.node import Node
from iobench.results.model import Run
from iobench.results.workloads import Checkpointing
from iobench.spec.model import Spec
from iobench.spec.options import DataSpec, LoadSpec, TrainingSpec
from iobench.spec.parse import parse_targets
from iobench.spec.s3 import names_bucket
from iobench.targets.backend import ObjectStats
from iobench.workloads.checkpoint import RANKS_PER_NODE

_MOST_SAVES = 1000


def _spec_of_saves(spec: Spec) -> Spec:
    place = spec.training.checkpoint_to
    targets = parse_targets([place]) if place else spec.targets
    connection = spec.connection
    if not any(map(names_bucket, targets)):
        connection = replace(connection, interfaces=())
    data = DataSpec(cache_size=spec.data.cache_size)
    return replace(spec, targets=targets, data=data, connection=connection)


def _layout(job: SaveJob) -> Layout:
    return Layout(job.shard_bytes, job.count * job.ranks, job.count * job.ranks)


class TrainingSaves:
    def __init__(self, cluster: Cluster, load: LoadSpec, *, existing: bool) -> None:
        self._asked: TrainingSpec = cluster.spec.training
        if existing and not self._asked.checkpoint_to:
            raise IobenchError(
                "iobench writes no checkpoints beside existing data unless it is told to",
                "Name a folder or a prefix for them with --checkpoint-to. They are temporary.",
            )
        self._load, self._cluster = load, cluster.for_saves(_spec_of_saves(cluster.spec))
        targets = self._cluster.targets
        if not targets[0].holds_datasets:
            raise IobenchError(
                f"{targets[0].name} is not a folder, and iobench never writes to a file or a "
                "device that it did not make",
                "Give --checkpoint-to a folder.",
            )
        self._cluster.ask(Node.require_writable)
        self._where = ", ".join(target.name for target in targets)
        self.notices = list(filter(None, (target.check_removal() for target in targets)))
        if self._asked.checkpoint_to:
            self.notices += [*self._cluster.lines, *targets[0].notices]
            if cluster.spec.results.resume:
                earlier = cluster.earlier_state.datasets
                remove_abandoned(self._cluster, earlier, mention_others=False)
        self._jobs: dict[tuple[int, SaveJob], None] = {}  # with their counts of nodes

    def job_for(self, config: RunConfig) -> SaveJob:
        asked, targets, point = self._asked, len(self._cluster.targets), config.point
        assert config.job and config.duration and asked.checkpoint_size and asked.checkpoint_every
        step_seconds = config.job.step_time(point.batch).seconds
        every_steps = max(1, round(asked.checkpoint_every / step_seconds))
        # Each target gets as many of a node's shards as any other.
        ranks = point.nodes * -(-RANKS_PER_NODE // targets) * targets
        every_seconds = max(asked.checkpoint_every, step_seconds)
        buffered = (point.device, point.memory_path) == ("cpu", "pageable")
        return SaveJob(
            ranks=ranks,
            shard_bytes=-(-asked.checkpoint_size // ranks),
            every_steps=every_steps,
            count=max(1, int(config.duration / every_seconds + 1e-9)),
            blocking=asked.checkpoint_mode == "sync",
            buffered=buffered or any(target.no_direct_io() for target in self._cluster.targets),
        )

    def check(self, config: RunConfig) -> None:
        """Refuse saves that could not be made, so that it does not come to light during a run."""
        job, nodes, cluster = config.saves, config.point.nodes, self._cluster
        assert job
        if job.count > _MOST_SAVES:
            raise IobenchError(
                f"that makes {job.count:,} saves in a run, and the limit is {_MOST_SAVES:,}",
                "Raise --checkpoint-every, or lower --duration.",
            )
        stats = ObjectStats(cluster.backend, job.ranks, job.shard_bytes)
        # The buffers of the next save are ready while one runs.
        saves = replace(config.of_saves(), concurrency=2 * config.concurrency)
        calls = [([saves], stats, sharers) for sharers in cluster.memory_sharers(nodes)]
        cluster.ask_each(Node.check_resources, calls)
        self._jobs[nodes, job] = None

    def require_room(self, data: Cluster, dataset_bytes: int) -> None:
        """Refuse saves that do not fit beside the dataset that is yet to be written."""
        needs = DatasetNeeds(sizes=(), objects=None, working_set=None)
        for nodes, job in self._jobs:
            of_data = data.target_states(nodes, None) if dataset_bytes else []
            states = space.after_writing(
                self._cluster.target_states(nodes, None), dataset_bytes, of_data
            )
            try:
                LayoutPlanner(self._cluster, self._load, needs, states).require_room([_layout(job)])
            except IobenchError as error:
                raise IobenchError(
                    f"a run keeps its {units.counted(job.count, 'checkpoint')}, and {error.cause}",
                    "Lower --checkpoint-size or --duration, raise --checkpoint-every, or name "
                    "another place with --checkpoint-to.",
                ) from None

    def describe(self) -> str:
        asked, jobs = self._asked, [job for _, job in self._jobs]
        assert asked.checkpoint_size

        def each(values: Sequence[int], noun: str) -> str:
            *others, last = dict.fromkeys(values)
            return "".join(f"{value:,} / " for value in others) + units.counted(last, noun)

        how = "Training waits for each" if jobs[0].blocking else "They go on in the background"
        return (
            f"Each run saves {each([job.count for job in jobs], 'checkpoint')} of "
            f"{units.size(asked.checkpoint_size)} in {each([job.ranks for job in jobs], 'shard')}, "
            f"one for every {each([job.every_steps for job in jobs], 'step')}, to a temporary "
            f"dataset in {self._where}. {how}, and the time that is lost lengthens the run."
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        nodes = self._load.nodes[-1]
        with open_dataset(self._cluster, None, nodes, change=True) as self._dataset:
            yield

    def run(
        self, runner: Runner, config: RunConfig, objects: ShardedObjects, add_figures: AddFigures
    ) -> Run:
        """Make a training run with its saves, and then remove those."""
        assert config.saves
        job, nodes, trained = config.saves, config.point.nodes, list[Run]()

        def with_figures(run: Run) -> Run:
            if not run.writes:
                trained.append(add_figures(run))
                return trained[0]
            return self._with_checkpoint(run, trained[0], job)

        written = self._dataset.begin(_layout(job), nodes)
        run = runner.run(
            config, objects, written, written_on=self._cluster, before_warnings=with_figures
        )
        self._dataset.discard(_layout(job), nodes)
        return run

    def _with_checkpoint(self, save: Run, train: Run, job: SaveJob) -> Run:
        saving, asked = train.training and train.training.saving, train.requested
        checkpoint = Checkpointing(
            model=None,
            ranks=job.ranks,
            total_bytes=job.ranks * job.shard_bytes,
            every_seconds=asked.checkpoint_every,
            training_lost=saving.training_lost if saving else None,
            longest_seconds=max(cost.seconds for cost in saving.saves) if saving else None,
        )
        # Saves beside other reads are another measurement.
        names = ["gpus", "batch", "prefetch", "step_time"]
        names += ["checkpoint_size", "checkpoint_every", "checkpoint_mode"]
        requested = replace(save.requested, **{name: getattr(asked, name) for name in names})
        sharing = save.sharing and ("local" if self._cluster.local else "shared")
        return replace(
            save, phase=train.phase, requested=requested, sharing=sharing, checkpoint=checkpoint
        )
