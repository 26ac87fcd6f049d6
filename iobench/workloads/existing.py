"""`get` or `train` on data that is already there, which is only ever read."""

from dataclasses import replace
from itertools import permutations

from iobench import units
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.objects import ShardedObjects
from iobench.coordinator.runner import Runner
from iobench.engine.plan import Listing
from iobench.errors import IobenchError
from iobench.node.config import Op
from iobench.node.node import Inventory, Node
from iobench.node.shards import Shard, deal_listed, own_portions
from iobench.spec.model import Spec
from iobench.workloads.describe import describe
from iobench.workloads.sweep import Sweep

_NOT_READ = {"file": "Links, mounts and special files", "s3": "Folder markers and archived objects"}


class ReadExisting(Sweep):
    def __init__(self, spec: Spec, cluster: Cluster, op: Op = "get") -> None:
        super().__init__(replace(spec, existing=True), cluster, op)
        self._check_options()
        self._inventories = self._list()
        found, most_nodes = self._inventories[0], spec.nodes[-1]
        self._stock = replace(found.stock, objects=sum(i.stock.objects for i in self._inventories))
        if self._stock.objects < most_nodes:
            raise IobenchError(
                f"{self.where} has {units.counted(self._stock.objects, 'object')}, and "
                f"{most_nodes:,} client nodes need one each",
                "Name a place with more objects, or lower --nodes.",
            )
        self._objects = ShardedObjects(self._deal)
        self._choose_paths(self._stock.storage)
        shapes, sets = self._shapes(None, self._stock), cluster.rpc.own.listed
        sizes = dict.fromkeys(max(1, shape.request_bytes) for _, shape in shapes)
        requests = [sum(objects.requests(size) for objects in sets) for size in sizes]
        total = units.size(sum(objects.stored_bytes for objects in sets))
        whose = ", on the first node" if cluster.local else ""
        what = f"{units.counted(found.stock.objects, 'existing object')} ({total}{whose})"
        self.lines.append(describe(what, self.where, requests, shapes))
        if skipped := sum(inventory.skipped for inventory in self._inventories):
            self.lines.append(
                f"{_NOT_READ[self._stock.protocol]} are not read: {skipped:,} of them."
            )
        if spec.verify:
            self.lines.append("--verify cannot know existing data, and checks only its length.")

    def _wanted(self, owner: int, nodes: int) -> list[int] | None:
        """Of each target."""
        total, owners = self.spec.objects, self.cluster.owners(nodes)
        return own_portions(total, owner, owners, len(self.targets)) if total else None

    def _list(self) -> list[Inventory]:
        counts, rpc, unlimited = self.spec.nodes, self.cluster.rpc, [None] * len(self.targets)
        owners = self.cluster.owners(counts[-1])
        # An owner has the most to read among the fewest nodes that include it.
        wanted = [self._wanted(o, next(n for n in counts if n > o)) for o in range(owners)]
        limits = [(own or unlimited,) for own in wanted]
        # The other nodes are dealt their objects, and only need to find the place.
        limits += [([1] * len(self.targets),)] * (counts[-1] - owners)
        inventories = rpc.ask(Node.list_existing, limits, brief=False)[:owners]
        for rank, (inventory, own) in enumerate(zip(inventories, wanted, strict=True)):
            for target, count, least in zip(
                self.targets, inventory.counts, own or (), strict=False
            ):
                if count < least:
                    error = IobenchError(
                        f"{target.name} has {units.counted(count, 'object')}, not {least:,}",
                        "Leave out --objects to read them all, or cycle over them with --duration.",
                    )
                    raise rpc.attributed([(rank, error)])
        return inventories

    def _deal(self, nodes: int) -> list[list[Shard]]:
        if nodes > 1 and not self.cluster.local:
            listings = [objects.objects for objects in self.cluster.rpc.own.listed]
            return deal_listed([each for each in listings if isinstance(each, Listing)], nodes)
        return [
            [Shard(None, count, count) for count in self._wanted(node, nodes) or inventory.counts]
            for node, inventory in enumerate(self._inventories[:nodes])
        ]

    def _check_options(self) -> None:
        spec = self.spec
        for flag, given, remedy in [
            ("--size", spec.size, "For the size of each read, use --request-size."),
            ("--working-set", spec.working_set, "To read less, use --objects or --duration."),
            ("--dataset", spec.dataset, "To reuse a kept dataset, name its folder's parent alone."),
            ("--no-fsync", spec.no_fsync, "Leave it out: nothing is written."),
        ]:
            if given:
                raise IobenchError(f"{flag} does not apply to data that already exists", remedy)
        if spec.objects and spec.objects < len(self.targets) * self.cluster.owners(spec.nodes[-1]):
            raise IobenchError("--objects is less than the number of targets", "Raise it.")
        for outer, inner in permutations(self.targets, 2):
            if outer.contains(inner):
                raise IobenchError(
                    f"{inner.name} is inside {outer.name}, so it would be read twice",
                    "Name only one of them.",
                )

    def run(self, runner: Runner) -> None:
        self._measure_all(runner, {None: self._stock}, lambda step: runner.run(step, self._objects))
