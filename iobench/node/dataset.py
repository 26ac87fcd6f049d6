"""A node's dataset on each of its targets, which it locks for the command and then cleans up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from iobench.engine.locations import PendingUploads
from iobench.errors import IobenchError
from iobench.listener import Listener
from iobench.spec.reduction import PLAIN, Ratios
from iobench.spec.sizes import Size
from iobench.targets.base import Dataset, DatasetInUse, OldVersions, Target, Undeletable
from iobench.targets.manifest import Manifest, SetRecord
from iobench.watchdog import Stalled


class NodeDataset:
    def __init__(self, targets: Sequence[Target], listener: Listener, *, change: bool) -> None:
        self._targets, self._listener, self._change = targets, listener, change
        self.datasets: list[Dataset] = []

    def acquire(self, name: str, *, temporary: bool) -> None:
        for target in self._targets:
            if self._change and (temporary or target.read_manifest(name) is None):
                dataset = target.create_dataset(Manifest.new(name, temporary=temporary))
            else:
                dataset = target.open_dataset(name, "change" if self._change else "read")
            self.datasets.append(dataset)

    def begin(self, size: Size, counts: Sequence[int], ratios: Ratios = PLAIN) -> list[SetRecord]:
        """Claim the names of new objects, in place of any earlier ones of their size."""
        return [
            d.add_set(size, count, ratios) for d, count in zip(self.datasets, counts, strict=True)
        ]

    def open_for_reading(self, size: Size, counts: Sequence[int]) -> list[SetRecord]:
        records = []
        for dataset, count in zip(self.datasets, counts, strict=True):
            if not (record := dataset.manifest.usable(size, count)):
                raise DatasetInUse(dataset.where)  # it changed after the plan was made
            records.append(record)
        return records

    def mark_complete(self, size: Size, flushed: bool) -> None:
        for dataset in self.datasets:
            if record := dataset.manifest.find(size):
                dataset.complete_set(record, flushed=flushed)

    def discard(self, size: Size) -> None:
        for dataset in self.datasets:
            if record := dataset.manifest.find(size):
                try:
                    dataset.remove_set(record)
                except Undeletable:
                    if not dataset.allows_undeletable:
                        raise

    def remove_old_versions(self, size: Size) -> None:
        for dataset in self.datasets:
            if record := dataset.manifest.find(size):
                dataset.remove_old_versions(record)

    @contextmanager
    def removing_old_versions(self, size: Size, tallies: list[OldVersions]) -> Iterator[None]:
        """Remove old versions while the block lasts, with a new tally for each target."""
        with ExitStack() as stack:
            for dataset in self.datasets:
                if record := dataset.manifest.find(size):
                    tallies.append(OldVersions())
                    stack.enter_context(dataset.removing_old_versions(record, tallies[-1]))
            yield

    def adopt_uploads(self, size: Size, by_target: Sequence[PendingUploads]) -> None:
        for dataset, pending in zip(self.datasets, by_target, strict=True):
            if record := dataset.manifest.find(size):
                dataset.adopt_uploads(record, pending)

    def release(self, announce: bool) -> list[IobenchError]:
        """Clean up and unlock. Errors are returned, so that they cannot hide an earlier one."""
        problems = []
        while self.datasets:
            with closing(dataset := self.datasets.pop()):
                manifest = dataset.manifest
                if (
                    self._change
                    and announce
                    and manifest.sets
                    and self._targets[0].backend.stores_data
                ):
                    self._listener.noted(f"stopped; tidying {dataset.where}")
                try:
                    if self._change:
                        self._clean_up(dataset)
                except IobenchError as error:
                    advice = self._targets[len(self.datasets)].advice_on(manifest)
                    if isinstance(error, Undeletable) and dataset.allows_undeletable:
                        self._listener.noted(f"{error.cause}. {advice}")
                    else:
                        kind = Stalled if isinstance(error, Stalled) else IobenchError
                        problems.append(kind(error.cause, advice))
        return problems

    def _clean_up(self, dataset: Dataset) -> None:
        manifest, note = dataset.manifest, self._listener.noted
        if not manifest.temporary:
            half_written = [record for record in manifest.sets if not record.complete]
            for record in half_written:
                note(f"not keeping the half-written {dataset.where}/{record.folder}")
            dataset.remove_sets(half_written)
        if (manifest.temporary or not manifest.sets) and dataset.remove()[1]:
            note(f"{dataset.where} remains: it has files that iobench did not write")
