"""Reads data that is already there, and is never changed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import permutations

from iobench import units
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.engine.plan import Listing
from iobench.errors import IobenchError
from iobench.node.node import ListingSummary, Node
from iobench.node.shards import Shard, own_portions, split_listed
from iobench.spec.ops import GET
from iobench.spec.options import DataSpec, LoadSpec
from iobench.spec.s3 import names_bucket
from iobench.targets.backend import ObjectStats
from iobench.targets.base import Wanted
from iobench.targets.links import Duplicates, LinkedFiles, duplicates_among
from iobench.workloads.describe import Planned, describe, describe_links
from iobench.workloads.sweep import Sweep


def reads_existing(cluster: Cluster) -> bool:
    """Return whether --existing was given, or is implied since the targets are single files."""
    single = [target for target in cluster.targets if not target.holds_datasets]
    if single and not cluster.spec.data.existing and len(single) < len(cluster.targets):
        raise IobenchError(
            f"{single[0].name} can only be read, but the folders named with it would get a dataset",
            "Add --existing to read what is in the folders, or measure them apart.",
        )
    return cluster.spec.data.existing or bool(single)


class GetExisting(Sweep):
    op = GET

    def __init__(self, cluster: Cluster, load: LoadSpec, data: DataSpec) -> None:
        super().__init__(cluster, load, replace(data, existing=True))
        self._check_options()
        self._listings = listings = self._list()
        first = listings[0].stats
        self._stats = replace(first, objects=sum(each.stats.objects for each in listings))
        self.stats = {None: self._stats}
        self._require_objects_for(load.nodes[-1])
        self._fit_to_data(self._stats)
        self._choose_paths(self._stats.path_obstacles)
        planned, sets = self._check_all(None, self._stats), cluster.first.listed
        total = units.size(sum(objects.stored_bytes for objects in sets))
        whose = ", on the first node" if cluster.local else ""
        what = f"{units.counted(first.objects, 'existing object')} ({total}{whose})"
        self.lines += self._describe(f"{what} in {self.where}", planned)
        if skipped := sum(listing.skipped for listing in listings):
            self.lines.append(f"{cluster.backend.not_read} are not read: {skipped:,} of them.")
        self._describe_links()
        if data.verify:
            self.lines.append("--verify cannot know existing data, and checks only its length.")

    def _require_objects_for(self, nodes: int) -> None:
        if self._stats.objects < nodes:
            raise IobenchError(
                f"{self.where} has {units.counted(self._stats.objects, 'object')}, and "
                f"{nodes:,} client nodes need one each",
                "Name a place with more objects, or lower --nodes.",
            )

    def _describe(self, what: str, planned: Planned) -> list[str]:
        sets = self.cluster.first.listed
        sizes = dict.fromkeys(max(1, resources.request_bytes) for _, resources in planned)
        requests = [sum(objects.requests(size) for objects in sets) for size in sizes]
        return [describe(what, requests, planned)]

    def _fit_to_data(self, stats: ObjectStats) -> None:
        """Change the load to suit the data, once that has been listed."""

    def _wanted(self, owner: int, nodes: int) -> list[int] | None:
        """Return a node's share of --objects on each target, or None to read all."""
        total, owners = self.load.objects, self.cluster.owners(nodes)
        return own_portions(total, owner, owners, len(self.cluster.targets)) if total else None

    def _list(self, only: Wanted | None = None) -> list[ListingSummary]:
        cluster, counts, targets = self.cluster, self.load.nodes, self.cluster.targets
        owners = cluster.owners(counts[-1])
        # An owner has the most to read among the fewest nodes that include it.
        wanted = [self._wanted(o, next(n for n in counts if n > o)) for o in range(owners)]
        unlimited = [None] * len(targets)
        limits = [(own or unlimited, only) for own in wanted]
        # The other nodes are sent their objects' names, and only need to find the place.
        limits += [([1] * len(targets), only)] * (counts[-1] - owners)
        listings = cluster.ask_each(Node.list_existing, limits, brief=False)[:owners]
        for rank, (listing, own) in enumerate(zip(listings, wanted, strict=True)):
            for target, count, least in zip(targets, listing.counts, own or (), strict=False):
                if count < least:
                    error = IobenchError(
                        f"{target.name} has {units.counted(count, 'object')}, not {least:,}",
                        "Leave out --objects to read them all, or cycle over them with --duration.",
                    )
                    raise cluster.name_nodes_in([(rank, error)])
        return listings

    def _split(self, nodes: int) -> list[list[Shard]]:
        if nodes > 1 and not self.cluster.local:
            listings = [objects.objects for objects in self.cluster.first.listed]
            return split_listed([each for each in listings if isinstance(each, Listing)], nodes)
        return [
            [Shard(None, count, count) for count in self._wanted(node, nodes) or listing.counts]
            for node, listing in enumerate(self._listings[:nodes])
        ]

    def _duplicates_in(self, counts: Sequence[Sequence[int]]) -> Duplicates:
        """Count the further links among the first objects of each owner, on each target."""
        by_machine: defaultdict[str, list[tuple[LinkedFiles, int]]] = defaultdict(list)
        for node, listing, own in zip(self.cluster.nodes, self._listings, counts, strict=False):
            by_machine[node.machine] += zip(listing.linked, own, strict=True)
        return sum(map(duplicates_among, by_machine.values()), Duplicates())

    def _duplicates_read_by(self, nodes: int) -> Duplicates:
        listings = enumerate(self._listings[:nodes])
        return self._duplicates_in([self._wanted(n, nodes) or each.counts for n, each in listings])

    def _describe_links(self) -> None:
        listings = self._listings
        if (duplicates := self._duplicates_in([each.counts for each in listings])).objects:
            total_bytes = sum(
                round(each.stats.mean_bytes * each.stats.objects) for each in listings
            )
            self.lines.append(
                f"{describe_links(self._stats.objects, total_bytes, duplicates)} Every name is "
                "read, and each file counts once in the working set."
            )

    def _check_options(self) -> None:
        cluster, load, data = self.cluster, self.load, self.data
        checksum, saves_to = cluster.spec.connection.checksum, cluster.spec.training.checkpoint_to
        unwritten = "Leave it out: " + (
            "it does not change the saves either." if saves_to else "nothing is written."
        )
        for_size = "For the size of each read, use --request-size."
        for flag, given, remedy in [
            ("--size", load.size, unwritten if self.op.metadata else for_size),
            ("--working-set", data.working_set, "To read less, use --objects or --duration."),
            ("--dataset", data.dataset, "To reuse a kept dataset, name its folder's parent alone."),
            ("--compress-ratio", data.compress_ratio, unwritten),
            ("--dedupe-ratio", data.dedupe_ratio, unwritten),
            ("--checksum", checksum and not names_bucket(saves_to or ""), unwritten),
            ("--no-fsync", data.no_fsync, unwritten),
        ]:
            if given:
                raise IobenchError(f"{flag} does not apply to data that already exists", remedy)
        if load.objects and load.objects < len(cluster.targets) * cluster.owners(load.nodes[-1]):
            raise IobenchError("--objects is less than the number of targets", "Raise it.")
        for outer, inner in permutations(cluster.targets, 2):
            if outer.contains(inner):
                raise IobenchError(
                    f"{inner.name} is inside {outer.name}, so it would be read twice",
                    "Name only one of them.",
                )

    def run(self, runner: Runner) -> None:
        objects = ShardedObjects(self._split, cache(self._duplicates_read_by))
        objects.note_read_earlier(list(self._finished.values()))
        self._measure_all(lambda config: self._run(runner, config, objects))
