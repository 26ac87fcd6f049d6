"""The target `null:`, which has no storage. It shows the most that the client can do."""

from collections.abc import Iterator
from typing import NoReturn

from iobench.engine.locations import Null
from iobench.errors import IobenchError
from iobench.results.model import TargetFacts
from iobench.spec.names import NULL_TARGET
from iobench.targets.backend import Backend
from iobench.targets.base import Dataset, ObjectCount, OpenMode, Target
from iobench.targets.copies import Leftover
from iobench.targets.manifest import Manifest, SetRecord


class NullBackend(Backend):
    protocol = Null.protocol
    stores_data = False


class NullDataset(Dataset):
    """A dataset that is only a manifest in memory."""

    where = NULL_TARGET

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def location(self, record: SetRecord) -> Null:
        return Null(NULL_TARGET)

    def count_objects(self, record: SetRecord) -> ObjectCount:
        return ObjectCount()

    def close(self) -> None: ...

    def _folders_for(self, objects: int) -> int:
        return 1

    def _require_unused(self, record: SetRecord) -> None: ...

    def _save_manifest(self) -> None: ...

    def _finish_writing(self, record: SetRecord, *, flushed: bool) -> None: ...

    def _delete_objects(self, record: SetRecord, *, was_complete: bool) -> ObjectCount:
        return ObjectCount()

    def _delete_manifest(self) -> bool:
        return False


class NullTarget(Target):
    backend = NullBackend()
    name = identity = NULL_TARGET
    notices = (
        f"{NULL_TARGET} has no storage: requests complete at once, so the figures are the most "
        "that this client and memory path can do.",
    )
    holds_datasets = True
    filesystem = None

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise IobenchError(
            f"{NULL_TARGET} holds no data to read or copy, and keeps none",
            "Name a folder or a bucket, or leave out --existing.",
        )

    existing = files_in = read_range = source_objects = copy_destination = location_of = _refuse

    def facts(self) -> TargetFacts:
        return TargetFacts(target=self.name)

    def clean_arguments(self) -> str:
        return self.name

    def contains(self, other: Target) -> bool:
        return False

    def _overlaps(self, other: Target) -> bool:
        return False

    def leftovers(self, *, remove: bool) -> Iterator[Leftover]:
        return iter(())

    def require_writable(self) -> None: ...

    def space(self) -> None: ...

    def dataset_names(self) -> list[str]:
        return []

    def read_manifest(self, name: str) -> None: ...

    def create_dataset(self, manifest: Manifest) -> Dataset:
        return NullDataset(manifest)

    def open_dataset(self, name: str, mode: OpenMode) -> Dataset:
        return NullDataset(Manifest.new(name, temporary=True))

    def close(self) -> None: ...
