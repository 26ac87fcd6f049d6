"""Decides how many objects of each size are stored, given the room on the targets."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

from iobench import units
from iobench.coordinator import space
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.space import MAX_TOTAL_BYTES, USABLE_SHARE, Pool
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.node.resources import MOST_SEARCHED_CONCURRENCY
from iobench.node.shards import portion
from iobench.results.resuming import ChosenLayout
from iobench.spec import sizes
from iobench.spec.names import AUTO
from iobench.spec.options import MAX_OBJECTS, LoadSpec
from iobench.spec.reduction import PLAIN, Ratios, reached
from iobench.spec.sizes import Size
from iobench.targets.base import TargetState

DEFAULT_SIZE = 64 * units.MIB
FEWEST_DEFAULT_OBJECTS = 64
LARGEST_CHOSEN_WORKING_SET = 4 * units.GIB
_RATIO_TOLERANCE = 0.05


@dataclass(frozen=True)
class Layout:
    """The objects of one size or mix of sizes: `objects` transfers, cycling over `stored`."""

    size: Size
    objects: int
    stored: int
    sets: int = 1  # among which they are divided: one for each target, or each node's own folder
    ratios: Ratios = PLAIN

    @property
    def stored_bytes(self) -> int:
        return sizes.total(self.size, self.stored, self.sets)

    def total(self, transfers: int, each: Callable[[int], int] = int) -> int:
        """Sum the sizes, or `each` of them, over this many transfers."""
        passes, rest = divmod(transfers, self.stored)
        of_pass, of_rest = (sizes.total(self.size, n, self.sets, each) for n in (self.stored, rest))
        return passes * of_pass + of_rest


@dataclass(frozen=True)
class SizeGoal:
    """Replaces the default count by as many objects as make these bytes, if there is room."""

    wanted_bytes: int
    least_objects: int = 1
    most_objects: int = MAX_OBJECTS
    share: float = 1.0  # of those bytes and of the room, where other objects lie beside these


@dataclass(frozen=True)
class Remedies:
    """The endings of the advice for data that does not fit, which differ by workload."""

    less_data: str = ", or lower --size"
    smaller_objects: str = ", or lower --size"
    fewer_objects: str = ", or lower --objects"
    can_cycle: bool = True  # over a smaller --working-set


@dataclass(frozen=True, kw_only=True)
class DatasetNeeds:
    sizes: tuple[Size, ...]  # empty: those of the kept dataset, or else the default
    objects: int | None
    working_set: int | None
    default_size: int = DEFAULT_SIZE
    kept_name: str | None = None
    ratios: Ratios | None = None  # in place of those that the options give
    is_read: bool = False  # so a kept dataset is reused, and all its sizes are stored at once
    grows: bool = False  # a kept dataset that is smaller than the working set is written anew
    whole_on_each: bool = False  # each target has one cycle of sizes, which nodes do not divide
    goal: SizeGoal | None = None
    remedies: Remedies = Remedies()


class LayoutPlanner:
    def __init__(
        self, cluster: Cluster, load: LoadSpec, needs: DatasetNeeds, targets: Sequence[TargetState]
    ) -> None:
        self._needs, self._targets, self._remedies = needs, targets, needs.remedies
        self._backend, self._targets_named = cluster.backend, bool(cluster.spec.targets)
        self._concurrency, self._nodes = load.concurrency, load.nodes[-1]
        self._fewest = len(targets) if needs.whole_on_each else cluster.fewest_objects(self._nodes)
        self._kept, self._pools = [target.kept for target in targets], space.pools_of(targets)
        # A get reads the sizes in turn, again and again; a put is done with each before the next.
        self._side_by_side = needs.is_read or needs.kept_name is not None
        self._chosen, self._chosen_earlier = cluster.state.layouts, cluster.earlier_state.layouts
        self._data = cluster.spec.data
        self.notice: str | None = None

    def reusable(self, layout: Layout) -> bool:
        return self._needs.is_read and all(
            manifest and manifest.usable(layout.size, self._stored_on(layout, index))
            for index, manifest in enumerate(self._kept)
        )

    def _stored_on(self, layout: Layout, index: int) -> int:
        return portion(layout.stored, index, len(self._targets))

    def _kept_objects(self) -> dict[Size, int]:
        """Count, by size, the kept objects that are complete and spread evenly over the targets."""
        counts = defaultdict(list)
        for manifest in self._kept if self._needs.is_read else []:
            for record in manifest.sets if manifest else []:
                if record.complete:
                    counts[record.size].append(record.objects)
        among = len(self._targets)
        return {
            size: min(count * among + index for index, count in enumerate(found))
            for size, found in counts.items()
            if len(found) == among
        }

    def _default_objects(self, size: int) -> int:
        parts = requests_in(size, self._backend.request_bytes(None, size, write=False))
        # A search can go deep on small objects, without storing terabytes of large ones.
        searched = min(
            MOST_SEARCHED_CONCURRENCY // parts, LARGEST_CHOSEN_WORKING_SET // (size or 1)
        )
        depths = [searched if depth == AUTO else int(depth) for depth in self._concurrency]
        return max(FEWEST_DEFAULT_OBJECTS, 2 * self._nodes * max(depths), self._fewest)

    def _count_for_goal(self, goal: SizeGoal, size: Size, layouts: int) -> int:
        # Nobody chose the current folder as a place to fill, and a bucket does not tell its room.
        room, files = LARGEST_CHOSEN_WORKING_SET * self._nodes, goal.most_objects
        if self._pools:
            half, files = space.half_of_the_room(self._targets)
            room = half if self._targets_named else min(room, half // 2)
        wanted = self._needs.working_set or int(min(goal.wanted_bytes, room) * goal.share)
        block_bytes = max((pool.space.block_bytes for pool in self._pools), default=1)
        count = min(self._room_for(each, wanted, layouts) for each in (size, block_bytes))
        is_short = sizes.total(size, count, len(self._targets)) < wanted
        if goal.wanted_bytes == wanted <= room - sizes.largest(size) and is_short:
            count += 1  # rounding down would fall just short of it
        return max(
            min(count, int(files * goal.share) // layouts, goal.most_objects),
            goal.least_objects,
            self._fewest,
        )

    def _objects(self, size: Size, layouts: int) -> int:
        if self._needs.whole_on_each:
            return len(sizes.cycle_of(size)) * len(self._targets)
        if self._needs.goal:
            return self._count_for_goal(self._needs.goal, size, layouts)
        filling = self._room_for(size, self._needs.working_set or 0, layouts) if size else 0
        return max(self._default_objects(sizes.mean(size)), filling)

    def choose(self) -> list[Layout]:
        """Return the layouts. A resumed command takes its earlier ones, whatever is free now."""
        if earlier := self._chosen_earlier[len(self._chosen) :]:
            layouts = [
                self._layout(sizes.from_stored(each.size), each.objects, each.stored)
                for each in earlier[0]
            ]
            for layout in layouts:
                self._refuse_to_shrink(layout)
        else:
            layouts = self._choose_anew()
        self._chosen.append(
            [
                ChosenLayout(
                    size=sizes.to_stored(each.size), objects=each.objects, stored=each.stored
                )
                for each in layouts
            ]
        )
        return layouts

    def _layout(self, size: Size, objects: int, stored: int) -> Layout:
        return Layout(size, objects, stored, len(self._targets), self._ratios(size))

    def _ratios(self, size: Size) -> Ratios:
        """Return the ratios that were given. For the others, kept objects to read have theirs."""
        if self._needs.ratios is not None:
            return self._needs.ratios
        given = {"compress": self._data.compress_ratio, "dedupe": self._data.dedupe_ratio}
        records = [each.usable(size, 1) for each in self._kept if each and self._needs.is_read]
        kept = [record.ratios for record in records if record]
        ratios = replace(kept[0] if kept else PLAIN, **{n: r for n, r in given.items() if r})
        if other := [each for each in kept if each != ratios]:
            raise IobenchError(
                f"dataset {self._needs.kept_name} has objects of {sizes.label(size)} whose data "
                f"{other[0]}, and this command needs data that {ratios}",
                "Leave out the ratios, choose another --dataset name, or write it anew with put.",
            )
        return ratios

    def _require_ratios(self, layout: Layout) -> None:
        if not layout.ratios or self.reusable(layout):
            return
        found = reached(layout.ratios, layout.size, objects := layout.stored // layout.sets)
        for name, asked in asdict(layout.ratios).items():
            if abs((ratio := getattr(found, name)) / asked - 1) > _RATIO_TOLERANCE:
                raise IobenchError(
                    f"{objects:,} x {sizes.label(layout.size)} on a target would {name} "
                    f"{ratio:.3g} to 1, and not {asked:g} to 1",
                    f"Lower --{name}-ratio, or store more or larger objects. Data is reduced in "
                    "blocks of 4 KiB, and an object's last, short block is never repeated.",
                )

    def _choose_anew(self) -> list[Layout]:
        needs, kept = self._needs, self._kept_objects()
        wanted = needs.sizes or tuple(kept) or (needs.default_size,)
        layouts = []
        for size in wanted:
            objects = needs.objects or kept.get(size) or self._objects(size, len(wanted))
            if needs.grows and needs.working_set and not needs.objects:
                objects = max(objects, self._objects(size, len(wanted)))
            self._check_count(size, objects)
            layouts.append(self._layout(size, objects, objects))
        if needs.working_set:
            layouts = self._within(needs.working_set, layouts)
            if not needs.objects and any(
                kept.get(each.size) == each.stored
                and each.stored < self._room_for(each.size, needs.working_set, len(layouts))
                for each in layouts
                if each.size
            ):
                self.notice = (
                    f"Dataset {needs.kept_name} is read as it is, and does not fill --working-set. "
                    "To store more, choose another --dataset name."
                )
        elif not self._targets_named and not needs.whole_on_each:
            layouts = self._fit_to_current_folder(layouts)
        for layout in layouts:
            self._refuse_to_shrink(layout)
            self._require_ratios(layout)
        self.require_room(layouts)
        return layouts

    def require_room(self, layouts: list[Layout]) -> None:
        for pool in self._pools:
            self._require_room(layouts, pool)

    def _refuse_to_shrink(self, layout: Layout) -> None:
        for index, manifest in enumerate(self._kept):
            larger = manifest and manifest.usable(layout.size, self._stored_on(layout, index) + 1)
            if larger and self._needs.is_read and not self.reusable(layout):
                raise IobenchError(
                    f"dataset {self._needs.kept_name} would have to be written anew, and "
                    f"{self._targets[index].name} would lose some of its objects",
                    "Name the targets that it was written on, or choose another --dataset name.",
                )

    def _check_count(self, size: Size, objects: int) -> None:
        if objects < self._fewest:
            nodes = self._nodes
            what = f"{self._fewest} targets" if nodes == 1 else f"every target and {nodes:,} nodes"
            raise IobenchError(
                f"{units.counted(objects, 'object')} cannot load {what}",
                f"Raise --objects to {self._fewest:,} or more.",
            )
        if objects > MAX_OBJECTS:
            raise IobenchError(
                f"that working set holds {objects:,} objects, and the limit is {MAX_OBJECTS:,}",
                "Lower --working-set, or raise --size.",
            )
        if sizes.largest(size) * objects > MAX_TOTAL_BYTES:
            raise IobenchError(
                f"{objects:,} objects of {sizes.label(size)} are more than the "
                f"{units.size(MAX_TOTAL_BYTES)} that one run can count",
                "Lower --objects or --size.",
            )

    def _room_for(self, size: Size, working_set: int, layouts: int) -> int:
        own_bytes = working_set // (layouts if self._side_by_side else 1)
        return sizes.most_within(size, own_bytes, len(self._targets))

    def _within(self, working_set: int, layouts: list[Layout]) -> list[Layout]:
        rooms = [self._room_for(layout.size, working_set, len(layouts)) for layout in layouts]
        if min(rooms) < self._fewest:
            fewest = (replace(layout, stored=self._fewest) for layout in layouts)
            largest = max(fewest, key=lambda layout: layout.stored_bytes)
            least = largest.stored_bytes * (len(layouts) if self._side_by_side else 1)
            raise IobenchError(
                f"a working set of {units.size(working_set)} is too small for objects of "
                f"{sizes.label(largest.size)}",
                f"Give --working-set {units.exact_size(least)} or more"
                f"{self._remedies.smaller_objects}.",
            )
        return [
            replace(layout, stored=min(layout.objects, room))
            for layout, room in zip(layouts, rooms, strict=True)
        ]

    def _fit_to_current_folder(self, layouts: list[Layout]) -> list[Layout]:
        """Shrink what is stored in the current folder, which nobody chose as a place to fill."""
        for pool in self._pools:
            needed, free_bytes = self._to_add(layouts, pool)[0], pool.space.free_bytes
            if needed > free_bytes // 2:
                working_set = min(LARGEST_CHOSEN_WORKING_SET, free_bytes // 4)
                if max(sizes.mean(layout.size) for layout in layouts) * len(layouts) > working_set:
                    raise IobenchError(
                        f"{units.size(needed)} would take over half of the "
                        f"{units.size(free_bytes)} free here, and the objects are too large "
                        "for a modest working set",
                        f"Name a target{self._remedies.less_data}.",
                    )
                # Small objects take more room than their bytes do.
                payload = sum(layout.stored_bytes for layout in layouts)
                layouts = self._within(working_set * min(payload, needed) // needed, layouts)
                stored = [layout.stored_bytes for layout in layouts]
                self.notice = (
                    f"{units.size(needed)} would take over half of the "
                    f"{units.size(free_bytes)} free here, so iobench stores a working set of "
                    f"{units.size(sum(stored) if self._side_by_side else max(stored))} and cycles "
                    f"over it. Name a target{' or give --working-set' * self._remedies.can_cycle} "
                    "to choose for yourself."
                )
        return layouts

    def _to_add(self, layouts: list[Layout], pool: Pool) -> tuple[int, int]:
        """Return the bytes and the files that would be added to this pool."""
        needs, block_bytes = [], pool.space.block_bytes
        for layout in layouts:
            blocks = files = 0
            blocks_in = partial(sizes.total, layout.size, each=lambda size: -(-size // block_bytes))
            for index in [] if self.reusable(layout) else pool.targets:
                earlier = (manifest := self._kept[index]) and manifest.find(layout.size)
                freed = earlier.objects if earlier and earlier.complete else 0
                files += self._stored_on(layout, index) - freed
                blocks += blocks_in(self._stored_on(layout, index)) - blocks_in(freed)
            needs.append((max(0, blocks) * block_bytes, max(0, files)))
        combine = sum if self._side_by_side else max
        return combine(need[0] for need in needs), combine(need[1] for need in needs)

    def _require_room(self, layouts: list[Layout], pool: Pool) -> None:
        size_bytes, files = self._to_add(layouts, pool)
        where = ", ".join(self._targets[index].name for index in pool.targets)
        if size_bytes > USABLE_SHARE * pool.space.free_bytes:
            working_set = space.roomy_bytes(self._targets)
            remedy = f"{pool.space.remedy}{self._remedies.less_data}."
            if self._remedies.can_cycle and all(
                self._room_for(layout.size, working_set, len(layouts)) >= self._fewest
                for layout in layouts
            ):
                remedy = (
                    f"Store less and cycle over it with --working-set "
                    f"{units.exact_size(working_set)}{self._remedies.fewer_objects}."
                )
            raise IobenchError(
                f"{units.size(size_bytes)} of objects do not fit in {where} "
                f"({pool.space.describe(pool.space.free_bytes)})",
                remedy,
            )
        if pool.space.free_files is not None and files > USABLE_SHARE * pool.space.free_files:
            raise IobenchError(
                f"{files:,} files do not fit in {where} ({pool.space.free_files:,} inodes free)",
                f"Store fewer and cycle over them with --working-set{self._remedies.fewer_objects}."
                if self._remedies.can_cycle
                else f"Free some inodes{self._remedies.less_data}.",
            )
