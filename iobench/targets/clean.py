"""Removes abandoned temporary datasets, or one kept dataset by name."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from iobench.errors import IobenchError, Stopped, printable
from iobench.targets.base import DatasetInUse, ObjectCount, Target, Undeletable
from iobench.targets.manifest import FOLDER_PREFIX, EmptyFolder, NotADataset
from iobench.watchdog import Stalled


@dataclass(frozen=True)
class Cleaned:
    """What `clean` did with one dataset, or would do."""

    path: str
    action: Literal["removed", "would-remove", "left", "failed"]
    objects: int = 0
    bytes: int = 0
    reason: str = ""


def _remove(target: Target, name: str, dry_run: bool) -> Cleaned:
    with closing(target.open_dataset(name, "inspect" if dry_run else "remove")) as dataset:
        if dry_run:
            found = sum(map(dataset.count_objects, dataset.manifest.sets), ObjectCount())
            return Cleaned(dataset.where, "would-remove", found.objects, found.bytes)
        removed, others_remain = dataset.remove()
    reason = "files that iobench did not write remain there" if others_remain else ""
    return Cleaned(dataset.where, "removed", removed.objects, removed.bytes, reason)


def remove_if_abandoned(target: Target, name: str, dry_run: bool) -> Cleaned | None:
    path = target.dataset_path(name)
    try:
        manifest = target.read_manifest(name)
        if not manifest:
            return None
        if not manifest.temporary:
            return Cleaned(path, "left", reason=f"kept until `iobench clean --dataset {name}`")
        return _remove(target, name, dry_run)
    except DatasetInUse:
        return Cleaned(path, "left", reason="a run is using it")
    except NotADataset as refusal:
        return Cleaned(path, "left", reason=refusal.why)
    except Undeletable as refusal:
        return Cleaned(path, "failed", refusal.left.objects, refusal.left.bytes, refusal.cause)
    except (Stalled, Stopped):
        raise
    except IobenchError as error:
        return Cleaned(path, "failed", reason=error.cause)


def _holds(target: Target, name: str) -> bool:
    try:
        return target.read_manifest(name) is not None
    except EmptyFolder:
        return True


def clean(targets: Sequence[Target], dataset: str | None, dry_run: bool) -> Iterator[Cleaned]:
    for target in targets:
        if not target.holds_datasets:
            raise IobenchError(f"{target.name} is not a folder", "Name the target of the run.")
    if dataset is None:
        for target in targets:
            names = target.dataset_names()
            target.watch_leases(names)
            yield from filter(None, (remove_if_abandoned(target, name, dry_run) for name in names))
            for found in target.leftovers(remove=not dry_run):
                if found.in_use:
                    yield Cleaned(found.path, "left", reason="a stage is using it")
                elif found.problem:
                    yield Cleaned(found.path, "failed", reason=found.problem)
                elif dry_run:
                    yield Cleaned(found.path, "would-remove", found.objects, found.bytes)
                else:
                    yield Cleaned(found.path, "removed", found.objects, found.bytes, found.spared)
            if not names and posixpath.basename(target.name).startswith(FOLDER_PREFIX):
                reason = "if this is a dataset, name the place that holds it as the target"
                yield Cleaned(target.name, "left", reason=reason)
        return
    holders = [target for target in targets if _holds(target, dataset)]
    if not holders:
        present = sorted({name for target in targets for name in target.dataset_names()})
        raise IobenchError(
            f"there is no {FOLDER_PREFIX}{dataset} in {', '.join(t.name for t in targets)}",
            f"Datasets there: {printable(', '.join(present)) or 'none'}.",
        )
    refusals = []
    for target in holders:
        try:
            yield _remove(target, dataset, dry_run)
        except Undeletable as refusal:
            refusals.append(refusal)
    if refusals:
        raise IobenchError("; ".join(each.cause for each in refusals), refusals[0].remedy)
