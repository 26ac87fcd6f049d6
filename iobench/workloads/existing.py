"""`get` on data that is already there, which is only ever read."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from iobench import units
from iobench.errors import IobenchError
from iobench.spec.model import Spec
from iobench.targets.base import Target
from iobench.workloads.bench import Bench, Objects
from iobench.workloads.describe import describe
from iobench.workloads.layout import portion
from iobench.workloads.step import stock_of
from iobench.workloads.sweep import Sweep

_NOT_READ = {"file": "Links, mounts and special files", "s3": "Folder markers and archived objects"}


class ReadExisting(Sweep):
    def __init__(self, spec: Spec, targets: Sequence[Target]) -> None:
        super().__init__(replace(spec, existing=True), targets)
        self._check_options()
        sets, skipped = [], 0
        for index, target in enumerate(targets):
            wanted = spec.objects and portion(spec.objects, index, len(targets))
            objects, passed_over = target.existing(wanted)
            if wanted and objects.count < wanted:
                raise IobenchError(
                    f"{target.name} has {units.counted(objects.count, 'object')}, not {wanted:,}",
                    "Leave out --objects to read them all, or use --duration to cycle over them.",
                )
            sets.append(objects)
            skipped += passed_over
        self._objects, self._stock = Objects(sets), stock_of(sets)
        self._choose_paths(self._stock.storage)
        shapes = self._shapes(None, self._stock)
        sizes = dict.fromkeys(max(1, shape.request_bytes) for _, shape in shapes)
        requests = [sum(objects.requests(size) for objects in sets) for size in sizes]
        total = units.size(sum(objects.stored_bytes for objects in sets))
        what = f"{units.counted(self._stock.objects, 'existing object')} ({total})"
        self.lines.append(describe(what, self.where, requests, shapes))
        if skipped:
            self.lines.append(
                f"{_NOT_READ[self._stock.protocol]} are not read: {skipped:,} of them."
            )
        if spec.verify:
            self.lines.append("--verify cannot know existing data, and checks only its length.")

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
        if spec.objects and spec.objects < len(self.targets):
            raise IobenchError("--objects is less than the number of targets", "Raise it.")
        for outer, inner in permutations(self.targets, 2):
            if outer.contains(inner):
                raise IobenchError(
                    f"{inner.name} is inside {outer.name}, so it would be read twice",
                    "Name only one of them.",
                )

    def run(self, bench: Bench) -> None:
        self._measure_all(
            bench, {None: self._stock}, lambda step, search: bench.run(step, self._objects, search)
        )
