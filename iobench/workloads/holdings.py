"""The datasets of one command: one on each target, held until it ends and then tidied."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from iobench.engine.plan import ObjectSet
from iobench.errors import IobenchError
from iobench.spec.parse import TEMPORARY_PREFIX
from iobench.targets.base import Dataset, DatasetInUse, Target
from iobench.targets.manifest import Manifest, SetRecord
from iobench.workloads.bench import Objects
from iobench.workloads.layout import Layout, portion
from iobench.workloads.watcher import Watcher


class Holdings:
    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self._datasets = datasets

    def _portions(self, total: int) -> list[int]:
        return [portion(total, i, len(self._datasets)) for i in range(len(self._datasets))]

    def _records(self, layout: Layout) -> Iterator[tuple[Dataset, SetRecord]]:
        for dataset in self._datasets:
            if record := dataset.manifest.find(layout.size):
                yield dataset, record

    def _objects(self, layout: Layout) -> Objects:
        counts = zip(self._portions(layout.stored), self._portions(layout.objects), strict=True)
        return Objects(
            [
                ObjectSet(dataset.location(record), record.generated, stored, transfers)
                for (dataset, record), (stored, transfers) in zip(
                    self._records(layout), counts, strict=True
                )
            ]
        )

    def begin(self, layout: Layout) -> Objects:
        """Objects to be written, in place of any earlier ones of their size."""
        for dataset, stored in zip(self._datasets, self._portions(layout.stored), strict=True):
            dataset.add_set(layout.size, stored)
        return self._objects(layout)

    def complete(self, layout: Layout, *, flushed: bool) -> None:
        for dataset, record in self._records(layout):
            dataset.complete_set(record, flushed=flushed)

    def finished(self, layout: Layout) -> Objects:
        """Objects to be read."""
        for dataset, stored in zip(self._datasets, self._portions(layout.stored), strict=True):
            if not dataset.manifest.usable(layout.size, stored):
                raise DatasetInUse(dataset.where)  # it changed after the plan was made
        return self._objects(layout)

    def discard(self, layout: Layout) -> None:
        for dataset, record in self._records(layout):
            dataset.remove_set(record)


def _tidy(dataset: Dataset, watcher: Watcher) -> None:
    manifest = dataset.manifest
    for record in [record for record in manifest.sets if not record.complete]:
        if not manifest.temporary:
            watcher.noted(f"not keeping the half-written {dataset.where}/{record.folder}")
        dataset.remove_set(record)
    if (manifest.temporary or not manifest.sets) and dataset.remove()[1]:
        watcher.noted(f"{dataset.where} remains: it has files that iobench did not write")


@contextmanager
def _tidied(target: Target, dataset: Dataset, watcher: Watcher) -> Iterator[None]:
    """A failure to tidy must not hide the failure that led to it."""
    earlier = None
    try:
        yield
    except BaseException as error:
        earlier = error
        if dataset.manifest.sets:
            watcher.noted(f"stopped; tidying {dataset.where}")
        raise
    finally:
        try:
            _tidy(dataset, watcher)
        except IobenchError as error:
            option = "" if dataset.manifest.temporary else f" --dataset {dataset.manifest.name}"
            advice = f"Remove what is left later with: iobench clean {target.clean_words()}{option}"
            if earlier is None:
                raise IobenchError(error.cause, advice) from error
            if isinstance(earlier, IobenchError):
                earlier.remedy += f"\n  {advice}"
            else:
                watcher.noted(f"{error.cause}\n  {advice}")


@contextmanager
def hold(
    targets: Sequence[Target], name: str | None, watcher: Watcher, *, change: bool
) -> Iterator[Holdings]:
    temporary, name = name is None, name or TEMPORARY_PREFIX + secrets.token_hex(4)
    with ExitStack() as stack:
        datasets = []
        for target in targets:
            if change and (temporary or target.read_manifest(name) is None):
                dataset = target.create_dataset(Manifest.new(name, temporary=temporary))
            else:
                dataset = target.open_dataset(name, "change" if change else "read")
            stack.callback(dataset.close)
            if change:
                stack.enter_context(_tidied(target, dataset, watcher))
            datasets.append(dataset)
        yield Holdings(datasets)
