"""How many objects of each size are stored, given the room on the targets."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from iobench import units
from iobench.engine.plan import requests_in
from iobench.errors import IobenchError
from iobench.node.requests import ObjectStats, request_bytes_for
from iobench.node.resources import MOST_SEARCHED_CONCURRENCY
from iobench.node.shards import portion
from iobench.spec.model import MAX_OBJECTS, Spec
from iobench.spec.names import AUTO
from iobench.targets.base import Place, Space

DEFAULT_SIZE = 64 * units.MIB
FEWEST_DEFAULT_OBJECTS = 64
LARGEST_CHOSEN_WORKING_SET = 4 * units.GIB
MAX_TOTAL_BYTES = 2**62
USABLE_SHARE = 0.99  # the rest is for the filesystem's own records, and for its other users


@dataclass(frozen=True)
class Layout:
    """The objects of one size: `objects` transfers, cycling over `stored`."""

    size: int
    objects: int
    stored: int


@dataclass(frozen=True)
class Fill:
    """In place of the default count: as many objects as make these bytes, if there is room."""

    wanted_bytes: int
    least_objects: int = 1
    most_objects: int = MAX_OBJECTS
    share: float = 1.0  # of those bytes and of the room, where other objects lie beside these


class Layouts:
    """Decides the layouts for a Spec, given the places that its fewest nodes have.

    `fewest_objects`: so that every place and every node gets one, at any node count.
    """

    def __init__(
        self,
        spec: Spec,
        protocol: str,
        places: Sequence[Place],
        fewest_objects: int,
        fill: Fill | None = None,
    ) -> None:
        self._fill = fill
        self._spec, self._protocol, self._fewest = spec, protocol, fewest_objects
        self._places, self._kept = places, [place.kept for place in places]
        # A get reads the sizes in turn, again and again; a put is done with each before the next.
        self._side_by_side = spec.op not in ("put", "checkpoint") or spec.dataset is not None
        self._pools: dict[Hashable, tuple[Space, list[int]]] = {}
        for index, place in enumerate(places):
            if place.space:
                self._pools.setdefault(place.space.pool, (place.space, []))[1].append(index)
        self.notice: str | None = None

    def reusable(self, layout: Layout) -> bool:
        return self._spec.op != "put" and all(
            manifest and manifest.usable(layout.size, self._stored_on(layout, index))
            for index, manifest in enumerate(self._kept)
        )

    def _stored_on(self, layout: Layout, index: int) -> int:
        return portion(layout.stored, index, len(self._places))

    def _kept_objects(self) -> dict[int, int]:
        """By size, the objects that are complete and can be shared evenly among the targets."""
        counts = defaultdict(list)
        for manifest in self._kept if self._spec.op != "put" else []:
            for record in manifest.sets if manifest else []:
                if record.complete:
                    counts[record.size].append(record.objects)
        among = len(self._places)
        return {
            size: min(count * among + index for index, count in enumerate(found))
            for size, found in counts.items()
            if len(found) == among
        }

    def _default_objects(self, size: int) -> int:
        stock = ObjectStats(self._protocol, 1, size)
        parts = requests_in(size, request_bytes_for(None, stock, write=False))
        # A search can go deep on small objects, without storing terabytes of large ones.
        searched = min(
            MOST_SEARCHED_CONCURRENCY // parts, LARGEST_CHOSEN_WORKING_SET // (size or 1)
        )
        depths = [searched if depth == AUTO else int(depth) for depth in self._spec.concurrency]
        return max(FEWEST_DEFAULT_OBJECTS, 2 * self._spec.nodes[-1] * max(depths), self._fewest)

    def _half_of_the_room(self) -> tuple[int, int]:
        """Bytes and files, by the tightest space, so that taking them does not fill anything."""
        rooms = [
            (space.free_bytes * among // 2, (space.free_files or MAX_TOTAL_BYTES) * among // 2)
            for space, sharing in self._pools.values()
            for among in [len(self._places) / len(sharing)]
        ]
        return int(min(room[0] for room in rooms)), int(min(room[1] for room in rooms))

    def roomy_bytes(self) -> int:
        """A round amount that takes at most half of the room, where that is known."""
        half = self._half_of_the_room()[0] if self._pools else MAX_TOTAL_BYTES
        return 1 << max(0, half.bit_length() - 1)

    def _filling(self, fill: Fill, size: int, sizes: int) -> int:
        # Nobody chose the current folder as a place to fill, and a bucket does not tell its room.
        room, files = LARGEST_CHOSEN_WORKING_SET * self._spec.nodes[-1], fill.most_objects
        if self._pools:
            half, files = self._half_of_the_room()
            room = half if self._spec.targets else min(room, half // 2)
        wanted = self._spec.working_set or int(min(fill.wanted_bytes, room) * fill.share)
        block_bytes = max((space.block_bytes for space, _ in self._pools.values()), default=1)
        count = self._room_for(max(size, block_bytes), wanted, sizes)
        if fill.wanted_bytes == wanted <= room - size and count * size < wanted:
            count += 1  # rounding down would fall just short of it
        return max(
            min(count, int(files * fill.share) // sizes, fill.most_objects),
            fill.least_objects,
            self._fewest,
        )

    def _objects(self, size: int, sizes: int) -> int:
        if self._fill:
            return self._filling(self._fill, size, sizes)
        filling = self._room_for(size, self._spec.working_set or 0, sizes) if size else 0
        return max(self._default_objects(size), filling)

    def choose(self) -> list[Layout]:
        spec, kept = self._spec, self._kept_objects()
        sizes = spec.size or tuple(kept) or (DEFAULT_SIZE,)
        layouts = []
        for size in sizes:
            objects = spec.objects or kept.get(size) or self._objects(size, len(sizes))
            if spec.workload and spec.working_set and not spec.objects:  # a kept one can grow
                objects = max(objects, self._objects(size, len(sizes)))
            self._check_count(size, objects)
            layouts.append(Layout(size, objects, objects))
        if spec.working_set:
            layouts = self._within(spec.working_set, layouts)
        elif not spec.targets:
            layouts = self._modest(layouts)
        for layout in layouts:
            self._refuse_to_shrink(layout)
        self.require_room(layouts)
        return layouts

    def require_room(self, layouts: list[Layout]) -> None:
        for space, members in self._pools.values():
            self._require_room(layouts, space, members)

    def _refuse_to_shrink(self, layout: Layout) -> None:
        for index, manifest in enumerate(self._kept):
            larger = manifest and manifest.usable(layout.size, self._stored_on(layout, index) + 1)
            if larger and self._spec.op != "put" and not self.reusable(layout):
                raise IobenchError(
                    f"dataset {self._spec.dataset} would have to be written anew, and "
                    f"{self._places[index].name} would lose some of its objects",
                    "Name the targets that it was written on, or choose another --dataset name.",
                )

    def _check_count(self, size: int, objects: int) -> None:
        if objects < self._fewest:
            nodes = self._spec.nodes[-1]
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
        if size * objects > MAX_TOTAL_BYTES:
            raise IobenchError(
                f"{objects:,} objects of {units.size(size)} are more than the "
                f"{units.size(MAX_TOTAL_BYTES)} that one run can count",
                "Lower --objects or --size.",
            )

    def _or_smaller(self, *, shards: bool = False) -> str:
        """The end of a remedy. A workload's samples, and a suite's checkpoint, take no --size."""
        spec = self._spec
        if spec.op == "checkpoint" and spec.model:
            return ", or raise --ranks" if shards else ", or choose a smaller --model"
        if spec.op in ("checkpoint", "train") and "size" not in spec.given:
            return ", or choose another --workload" if spec.workload and spec.op == "train" else ""
        return ", or lower --size"

    def _room_for(self, size: int, working_set: int, sizes: int) -> int:
        return working_set // (sizes if self._side_by_side else 1) // max(size, 1)

    def _within(self, working_set: int, layouts: list[Layout]) -> list[Layout]:
        rooms = [self._room_for(layout.size, working_set, len(layouts)) for layout in layouts]
        if min(rooms) < self._fewest:
            largest = max(layout.size for layout in layouts)
            least = largest * self._fewest * (len(layouts) if self._side_by_side else 1)
            raise IobenchError(
                f"a working set of {units.size(working_set)} is too small for objects of "
                f"{units.size(largest)}",
                f"Give --working-set {units.exact_size(least)} or more"
                f"{self._or_smaller(shards=True)}.",
            )
        return [
            replace(layout, stored=min(layout.objects, room))
            for layout, room in zip(layouts, rooms, strict=True)
        ]

    def _modest(self, layouts: list[Layout]) -> list[Layout]:
        """Nobody chose the current folder as a place to fill."""
        for space, members in self._pools.values():
            if (needed := self._needs(layouts, space, members)[0]) > space.free_bytes // 2:
                working_set = min(LARGEST_CHOSEN_WORKING_SET, space.free_bytes // 4)
                if max(layout.size for layout in layouts) * len(layouts) > working_set:
                    raise IobenchError(
                        f"{units.size(needed)} would take over half of the "
                        f"{units.size(space.free_bytes)} free here, and the objects are too large "
                        "for a modest working set",
                        f"Name a target{self._or_smaller()}.",
                    )
                # Small objects take more room than their bytes do.
                payload = sum(layout.size * layout.stored for layout in layouts)
                layouts = self._within(working_set * min(payload, needed) // needed, layouts)
                stored = [layout.size * layout.stored for layout in layouts]
                self.notice = (
                    f"{units.size(needed)} would take over half of the "
                    f"{units.size(space.free_bytes)} free here, so iobench stores a working set of "
                    f"{units.size(sum(stored) if self._side_by_side else max(stored))} and cycles "
                    "over it. Name a target or give --working-set to choose for yourself."
                )
        return layouts

    def _needs(self, layouts: list[Layout], space: Space, members: list[int]) -> tuple[int, int]:
        """The bytes and files to be added to the targets that share this space."""
        needs = []
        for layout in layouts:
            files = 0
            for index in [] if self.reusable(layout) else members:
                earlier = (manifest := self._kept[index]) and manifest.find(layout.size)
                files += self._stored_on(layout, index)
                files -= earlier.objects if earlier and earlier.complete else 0
            blocks = -(-layout.size // space.block_bytes)
            needs.append((max(0, files) * blocks * space.block_bytes, max(0, files)))
        combine = sum if self._side_by_side else max
        return combine(need[0] for need in needs), combine(need[1] for need in needs)

    def _require_room(self, layouts: list[Layout], space: Space, members: list[int]) -> None:
        size_bytes, files = self._needs(layouts, space, members)
        where = ", ".join(self._places[index].name for index in members)
        if size_bytes > USABLE_SHARE * space.free_bytes:
            working_set = self.roomy_bytes()
            fewer = self._or_smaller() if self._spec.op == "checkpoint" else ", or lower --objects"
            remedy = f"Free some space{self._or_smaller()}."
            if all(
                self._room_for(layout.size, working_set, len(layouts)) >= self._fewest
                for layout in layouts
            ):
                remedy = (
                    f"Store less and cycle over it with --working-set "
                    f"{units.exact_size(working_set)}{fewer}."
                )
            raise IobenchError(
                f"{units.size(size_bytes)} of objects do not fit in {where} "
                f"({units.size(space.free_bytes)} free)",
                remedy,
            )
        if space.free_files is not None and files > USABLE_SHARE * space.free_files:
            raise IobenchError(
                f"{files:,} files do not fit in {where} ({space.free_files:,} inodes free)",
                "Store fewer and cycle over them with --working-set, or lower --objects.",
            )
