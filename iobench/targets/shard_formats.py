"""Recognises shards of training samples, and counts the samples in a few of them."""

import io
import re
import tarfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from iobench.engine.plan import Listing, ObjectSet
from iobench.errors import IobenchError, printable
from iobench.targets.base import Target

TAR, PARQUET = "tar", "Parquet"
GIVE_SAMPLE_SIZE = (
    "Give --sample-size: the bytes of all the shards, as stored, divided by their samples."
)
_COMPRESSED = r"\.(gz|bz2|xz|zstd?|lz4|br|snappy)"
_NAME_ENDINGS = {
    TAR: r"\.tar",
    PARQUET: r"\.(parquet|parq|pq)",
    "compressed tar": rf"\.tar{_COMPRESSED}|\.t(gz|bz2?|xz|zst)",
    "TFRecord": rf"\.tfrec(ords?)?(-\d+(-of-\d+)?)?({_COMPRESSED})?",
    "ArrayRecord": r"\.array_?record(-\d+-of-\d+)?",
    "MDS": rf"\.mds({_COMPRESSED})?",
    "Arrow": r"\.(arrows?|feather)",
    "JSON Lines": rf"\.(jsonl|ndjson)({_COMPRESSED})?|\.json{_COMPRESSED}",
    "RecordIO": r"\.rec",
    "FFCV": r"\.beton",
    "Lance": r"\.lance",
    "LMDB": r"\.l?mdb",
    "ORC": r"\.orc",
    "Avro": r"\.avro",
    "zip": r"\.zip",
    "numbered": r"-\d{5}-of-\d{5}",  # as TensorFlow's tools name theirs
}
_FORMATS = list(_NAME_ENDINGS)
_ENDING = re.compile(
    "|".join(f"(?P<_{n}>{ending})$" for n, ending in enumerate(_NAME_ENDINGS.values())).encode(),
    re.IGNORECASE,
)
_NAME_END_BYTES = 48
_NAMES_SURVEYED = 10_000
_SHARDS_COUNTED = 4
_MOST_TAR_SAMPLES = 2000
_TAR_END_BYTES = 2 * tarfile.BLOCKSIZE


def format_of(name: bytes) -> str | None:
    """Return the format of shard that has such names, if any does."""
    found = _ENDING.search(name[-_NAME_END_BYTES:])
    return _FORMATS[int(found.lastgroup[1:])] if found and found.lastgroup else None


def is_shard(shard_format: str | None, name: bytes, size_bytes: int) -> bool:
    """Return whether an object has this format. With None, any that is not empty has."""
    return size_bytes > 0 and (not shard_format or format_of(name) == shard_format)


@dataclass
class Survey:
    """The objects and the bytes of each format, among a listing or an even part of a long one."""

    objects: Counter[str | None] = field(default_factory=Counter)
    size_bytes: Counter[str | None] = field(default_factory=Counter)
    examples: dict[str | None, str] = field(default_factory=dict)


def _path(objects: ObjectSet, index: int) -> str:
    return f"{objects.location.path.removesuffix('/')}/{printable(objects.name(index))}"


def _spread(count: int, most: int) -> list[int]:
    """Return up to `most` indexes, from the first to the last."""
    return sorted({n * (count - 1) // (most - 1) for n in range(most)}) if count else []


def survey(objects: ObjectSet) -> Survey:
    listing, found = objects.objects, Survey()
    assert isinstance(listing, Listing)
    for index in _spread(objects.count, _NAMES_SURVEYED):
        size_bytes = listing.sizes[index]
        shard_format = format_of(listing.name(index)) if size_bytes else None
        found.objects[shard_format] += 1
        found.size_bytes[shard_format] += size_bytes
        if shard_format not in found.examples:
            found.examples[shard_format] = _path(objects, index)
    return found


class _ObjectFile(io.RawIOBase):
    """An existing object, as a file that can be read anywhere."""

    def __init__(self, target: Target, objects: ObjectSet, index: int) -> None:
        assert isinstance(objects.objects, Listing)
        self._target, self._objects, self._name = target, objects, objects.name(index)
        self.size_bytes, self.reads, self._offset = objects.objects.sizes[index], 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = max(0, offset + (0, self._offset, self.size_bytes)[whence])
        return self._offset

    def readinto(self, buffer: Any) -> int:
        if (wanted := min(len(buffer), self.size_bytes - self._offset)) <= 0:
            return 0
        data = self._target.read_range(self._objects.location, self._name, self._offset, wanted)
        buffer[: len(data)] = data
        self._offset += len(data)
        self.reads += 1
        return len(data)


def _sample_of(member: str) -> str:
    """Return what the files of one sample share: in WebDataset, the name up to its first dot."""
    folder, _, name = member.rpartition("/")
    return f"{folder}/{name.partition('.')[0] or name}"


def _samples_in_tar(file: IO[bytes], size_bytes: int, has_read_enough: Callable[[], bool]) -> float:
    """Count the samples, or estimate them from the first ones: a tar's index is all over it."""
    samples, current = 0, None
    with tarfile.open(fileobj=file, mode="r:") as archive:
        file.seek(-_TAR_END_BYTES, io.SEEK_END)
        if size_bytes % tarfile.BLOCKSIZE or any(file.read(_TAR_END_BYTES)):
            raise ValueError("it is cut off")
        for member in archive:
            if not member.isfile() or _sample_of(member.name) == current:
                continue
            if samples >= _MOST_TAR_SAMPLES or (samples and has_read_enough()):
                return samples * size_bytes / member.offset
            samples, current = samples + 1, _sample_of(member.name)
        # tarfile takes a damaged header for the end.
        file.seek(archive.offset)
        if any(file.read(_TAR_END_BYTES)):
            raise ValueError(f"it is damaged at byte {archive.offset:,}")
    return samples


def _rows_in_parquet(file: IO[bytes]) -> int:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise IobenchError(
            "the data is Parquet, and PyArrow is needed to count its rows",
            "Install the extra `parquet` (pip install '.[parquet]' in iobench's source).\n  "
            f"Or g{GIVE_SAMPLE_SIZE[1:]}",
        ) from None
    try:
        return int(parquet.read_metadata(file).num_rows)
    except (ArrowException, OSError) as error:
        raise ValueError(
            "its footer is missing or damaged, as in a file that is cut off"
        ) from error


@dataclass(frozen=True)
class CountedShard:
    size_bytes: int
    samples: float


def _count(target: Target, objects: ObjectSet, index: int, shard_format: str) -> CountedShard:
    raw, (read_bytes, most_reads) = _ObjectFile(target, objects, index), target.backend.index_reads
    try:
        with io.BufferedReader(raw, read_bytes) as file:
            if shard_format == PARQUET:
                return CountedShard(raw.size_bytes, _rows_in_parquet(file))
            samples = _samples_in_tar(file, raw.size_bytes, lambda: raw.reads >= most_reads)
            return CountedShard(raw.size_bytes, samples)
    except (tarfile.TarError, ValueError) as error:
        raise IobenchError(
            f"{_path(objects, index)} cannot be read as a {shard_format} shard: "
            f"{printable(str(error))}",
            f"Replace it if it is damaged. If it is only compressed or encrypted, "
            f"g{GIVE_SAMPLE_SIZE[1:]}",
        ) from None


def count_samples(
    targets: Sequence[Target], listed: Sequence[ObjectSet], shard_format: str
) -> list[CountedShard]:
    """Count the samples of a few tar or Parquet shards of each target."""
    return [
        _count(target, objects, index, shard_format)
        for target, objects in zip(targets, listed, strict=True)
        for index in _spread(objects.count, _SHARDS_COUNTED)
    ]
