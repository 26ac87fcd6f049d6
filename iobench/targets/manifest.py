"""A dataset's manifest: the only authority for deleting anything."""

import hashlib
import json
import re
import secrets
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Annotated

import msgspec

from iobench.engine.plan import Generated
from iobench.errors import IobenchError, printable
from iobench.spec.reduction import PLAIN, Ratios, Reduction, reduction_for
from iobench.spec.sizes import Size, SizeMix

PLAIN_FORMAT, NEWEST_FORMAT = 1, 2
MANIFEST_NAME = "manifest.json"
FOLDER_PREFIX = "iobench-"
MAX_MANIFEST_BYTES = 2**20
MAX_FOLDERS = 256


@dataclass
class SetRecord:
    """The objects of one size, or of one mix of sizes."""

    size: Annotated[int, msgspec.Meta(ge=0)] | SizeMix
    objects: Annotated[int, msgspec.Meta(ge=1)]
    folders: Annotated[int, msgspec.Meta(ge=1, le=MAX_FOLDERS)]
    seed: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    complete: bool
    reduction: Reduction | None = None

    @classmethod
    def new(cls, size: Size, objects: int, folders: int, ratios: Ratios = PLAIN) -> "SetRecord":
        folders, reduction = (
            min(folders, objects, MAX_FOLDERS),
            reduction_for(ratios, size, objects),
        )
        return cls(size, objects, folders, secrets.token_hex(8), False, reduction)

    @property
    def known_objects(self) -> int | None:
        """Return how many objects there are, or None if only some of them may have been written."""
        return self.objects if self.complete else None

    @property
    def ratios(self) -> Ratios:
        return self.reduction.ratios if self.reduction else PLAIN

    @property
    def is_plain(self) -> bool:
        return isinstance(self.size, int) and not self.reduction

    @property
    def folder(self) -> str:
        if isinstance(self.size, SizeMix):
            return f"sizes-{hashlib.sha256(self.size.mix.encode()).hexdigest()[:12]}"
        return f"size-{self.size}"

    @property
    def subfolders(self) -> list[str]:
        return [f"{number:02x}" for number in range(self.folders)]

    @property
    def folder_counts(self) -> dict[str, int]:
        each, rest = divmod(self.objects, self.folders)
        return {name: each + (number < rest) for number, name in enumerate(self.subfolders)}

    @property
    def generated(self) -> Generated:
        return Generated(self.size, int(self.seed, 16), self.folders, self.reduction)

    def owns(self, name: str) -> bool:
        """Return whether a name under this set's folder is one of its objects."""
        digits = name.rpartition("/")[2]
        if not (name.isascii() and digits.isdigit() and int(digits) < self.objects):
            return False
        return self.generated.name(int(digits)) == name.encode()


@dataclass(kw_only=True)
class Manifest:
    iobench_dataset: Annotated[int, msgspec.Meta(ge=PLAIN_FORMAT)] = PLAIN_FORMAT
    name: str
    temporary: bool
    created: str
    sets: list[SetRecord] = field(default_factory=list)

    @classmethod
    def new(cls, name: str, *, temporary: bool) -> "Manifest":
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        return cls(name=name, temporary=temporary, created=now)

    def find(self, size: Size) -> SetRecord | None:
        return next((record for record in self.sets if record.size == size), None)

    def usable(self, size: Size, objects: int) -> SetRecord | None:
        record = self.find(size)
        return record if record and record.complete and record.objects >= objects else None

    def encode(self) -> bytes:
        """Return the text, in the oldest format that can describe the sets."""
        is_plain = all(record.is_plain for record in self.sets)
        document = msgspec.to_builtins(self)
        document["iobench_dataset"] = PLAIN_FORMAT if is_plain else NEWEST_FORMAT
        for record in document["sets"]:
            if not record.get("reduction"):
                record.pop("reduction", None)
        return msgspec.json.format(msgspec.json.encode(document), indent=1)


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
        if isinstance(version, int) and version > NEWEST_FORMAT:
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
