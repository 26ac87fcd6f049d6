"""A dataset's manifest, format 1: the only authority for deleting anything."""

import json
import re
import secrets
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Annotated

import msgspec

from iobench.engine.plan import Generated
from iobench.errors import IobenchError, printable

FORMAT = 1
MANIFEST_NAME = "manifest.json"
FOLDER_PREFIX = "iobench-"
MAX_MANIFEST_BYTES = 2**20
MAX_FOLDERS = 256


@dataclass
class SetRecord:
    """The objects of one size."""

    size: Annotated[int, msgspec.Meta(ge=0)]
    objects: Annotated[int, msgspec.Meta(ge=1)]
    folders: Annotated[int, msgspec.Meta(ge=1, le=MAX_FOLDERS)]
    seed: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    complete: bool

    @classmethod
    def new(cls, size: int, objects: int, folders: int) -> "SetRecord":
        return cls(size, objects, min(folders, objects, MAX_FOLDERS), secrets.token_hex(8), False)

    @property
    def folder(self) -> str:
        return f"size-{self.size}"

    @property
    def subfolders(self) -> list[str]:
        return [f"{number:02x}" for number in range(self.folders)]

    @property
    def generated(self) -> Generated:
        return Generated(self.size, int(self.seed, 16), self.folders)

    def owns(self, name: str) -> bool:
        """Return whether a name under this set's folder is one of its objects."""
        digits = name.rpartition("/")[2]
        if not (name.isascii() and digits.isdigit() and int(digits) < self.objects):
            return False
        return self.generated.name(int(digits)) == name.encode()


@dataclass(kw_only=True)
class Manifest:
    iobench_dataset: Annotated[int, msgspec.Meta(ge=FORMAT)] = FORMAT
    name: str
    temporary: bool
    created: str
    sets: list[SetRecord] = field(default_factory=list)

    @classmethod
    def new(cls, name: str, *, temporary: bool) -> "Manifest":
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        return cls(name=name, temporary=temporary, created=now)

    def find(self, size: int) -> SetRecord | None:
        return next((record for record in self.sets if record.size == size), None)

    def usable(self, size: int, objects: int) -> SetRecord | None:
        record = self.find(size)
        return record if record and record.complete and record.objects >= objects else None

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1)


def is_temporary_name(name: str) -> bool:
    """Return whether this is a name that a run makes up, which --dataset cannot give."""
    return bool(re.fullmatch(r"tmp-[0-9a-f]{8}(-[0-9]+)?", name))


class NotADataset(IobenchError):
    def __init__(self, where: str, why: str) -> None:
        super().__init__(
            f"{where} is not a dataset that this iobench can use or remove: {why}",
            "Choose another --dataset name, or deal with it yourself.",
        )
        self.why = why


class EmptyFolder(NotADataset):
    """A run may leave this as it starts or ends. It may be the user's, so it goes only by name."""

    def __init__(self, where: str, name: str) -> None:
        super().__init__(where, f"it is empty, and stays until `iobench clean --dataset {name}`")


def decode(content: bytes, name: str, where: str) -> Manifest:
    """Return the checked manifest of the dataset `name`, which messages call `where`."""
    try:
        document = json.loads(content)
        version = document["iobench_dataset"]
        if isinstance(version, int) and version > FORMAT:
            raise NotADataset(where, f"its format, {version!r}, needs a newer iobench")
        manifest = msgspec.convert(document, Manifest)
    except (json.JSONDecodeError, msgspec.ValidationError) as problem:
        why = f"its {MANIFEST_NAME} is damaged or is not iobench's ({printable(str(problem))})"
        raise NotADataset(where, why) from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise NotADataset(where, f"its {MANIFEST_NAME} is damaged or is not iobench's") from None
    if manifest.name != name:
        raise NotADataset(where, "iobench made it under another name")
    return manifest
