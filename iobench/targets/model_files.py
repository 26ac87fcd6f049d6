"""Finds the safetensors files of a Hugging Face model, and checks that each is whole."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Set

import msgspec

from iobench import units
from iobench.engine.plan import Listing, ObjectSet
from iobench.errors import IobenchError, printable
from iobench.targets.base import Target

_WEIGHTS, _INDEX = b".safetensors", b".safetensors.index.json"
_USUAL_STEM = b"model"
_LENGTH_BYTES = 8
_MOST_JSON_BYTES = 100_000_000  # the format's own limit on a header
_DOWNLOAD_AGAIN = "Download or copy that file again."
_NAME_FOLDER = "Name the model's folder, or its one safetensors file."

Sizes = Mapping[bytes, int]
Tensors = Mapping[bytes, Set[str]]  # the names that the index gives to each file


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


class _Tensor(msgspec.Struct):
    data_offsets: tuple[int, int]


def _path(target: Target, name: bytes) -> str:
    return posixpath.join(target.name, printable(name)).removesuffix("/")


def _read_whole(target: Target, name: bytes, size_bytes: int) -> bytes:
    if not 0 < size_bytes <= _MOST_JSON_BYTES:
        return b""
    location = target.location_through_links(Listing.of({name: size_bytes}))
    return target.read_range(location, name, 0, size_bytes)


def _model_folder(target: Target) -> tuple[bytes, Sizes]:
    """Return the folder with the model and its files. In a hub cache, that is main's snapshot."""
    files = target.files_in(b"")
    if any(name.endswith((_WEIGHTS, _INDEX)) for name in files):
        return b"", files
    reference = _read_whole(target, b"refs/main", target.files_in(b"refs/").get(b"refs/main", 0))
    if not re.fullmatch(rb"\w+", commit := reference.strip()):
        return b"", files
    return (snapshot := b"snapshots/%s/" % commit), target.files_in(snapshot)


def _only(target: Target, folder: bytes, files: Sizes, ending: bytes) -> bytes | None:
    """Return the file with this ending that has the usual name, or else the only one."""
    if (usual := folder + _USUAL_STEM + ending) in files:
        return usual
    if len(found := sorted(name for name in files if name.endswith(ending))) > 1:
        raise IobenchError(
            f"{_path(target, folder)} has {len(found):,} files that end in {ending.decode()}, such "
            f"as {printable(found[0])}, and no {(_USUAL_STEM + _INDEX).decode()} to say which are "
            "the model",
            "Put the model's index there, or name one safetensors file as the target.",
        )
    return found[0] if found else None


def _read_index(target: Target, index: bytes, size_bytes: int) -> Tensors:
    where, tensors = _path(target, index), defaultdict[bytes, set[str]](set)
    try:
        document = json.loads(_read_whole(target, index, size_bytes))
        weight_map = msgspec.convert(document, _Index).weight_map
        for tensor, file in weight_map.items():
            tensors[file.encode()].add(tensor)
    except (ValueError, RecursionError):
        weight_map = {}
    if not weight_map:
        raise IobenchError(
            f"{where} is cut off, or is not an index with a weight_map", _DOWNLOAD_AGAIN
        )
    for name in tensors:
        if {b"", b".", b".."} & set(name.split(b"/")) or b"\0" in name:
            raise IobenchError(
                f"{where} names {printable(name)}, which is not a plain path inside its folder",
                "Use the model's own index.",
            )
    return {posixpath.join(posixpath.dirname(index), name): tensors[name] for name in tensors}


def _find(target: Target) -> tuple[Listing, Tensors]:
    folder, files = _model_folder(target)
    if not (index := _only(target, folder, files, _INDEX)):
        if not (alone := _only(target, folder, files, _WEIGHTS)):
            raise IobenchError(
                f"{_path(target, folder)} has no safetensors file, and no index of any",
                "Name the folder that holds model.safetensors or model.safetensors.index.json. "
                "For weights in another format, use `iobench get --existing`.",
            )
        if re.search(rb"-\d+-of-0*([2-9]|[1-9]\d+)\.safetensors$", alone):
            raise IobenchError(
                f"{_path(target, alone)} is one of several shards, and the others and their index "
                "are missing",
                "Finish the download, or name that file as the target to read it alone.",
            )
        return Listing.of({alone: files[alone]}), {}
    tensors, sizes = _read_index(target, index, files[index]), dict(files)
    for subfolder in {name[: name.rfind(b"/") + 1] for name in tensors} - {folder}:
        sizes |= target.files_in(subfolder)
    if missing := sorted(tensors.keys() - sizes.keys()):
        others = f" and {units.counted(len(missing) - 1, 'other file')}" if missing[1:] else ""
        raise IobenchError(
            f"the index names {_path(target, missing[0])}{others}, which cannot be found",
            "Finish the download. A link to a file that is gone counts as missing.",
        )
    return Listing.of({name: sizes[name] for name in sorted(tensors)}), tensors


def _fault_in(target: Target, files: ObjectSet, index: int, expected: Set[str]) -> str | None:
    """Return what is wrong with a file, going by its header and its size."""
    name, size_bytes = files.name(index), files.size_of(index)
    if size_bytes <= _LENGTH_BYTES:
        return f"is cut off: it has {units.counted(size_bytes, 'byte')}"
    start = target.read_range(files.location, name, 0, _LENGTH_BYTES + 1)
    header_bytes = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if start.startswith(b"version h"):
        return "is a Git LFS pointer, and not the weights themselves"
    if not start.endswith(b"{") or not 0 < header_bytes <= _MOST_JSON_BYTES:
        return "is not a safetensors file"
    if _LENGTH_BYTES + header_bytes > size_bytes:
        return "is cut off within its header"
    try:
        header = json.loads(target.read_range(files.location, name, _LENGTH_BYTES, header_bytes))
        header.pop("__metadata__", None)
        tensors = msgspec.convert(header, dict[str, _Tensor])
    except (ValueError, RecursionError):
        return "is not a safetensors file: its header is damaged"
    data_bytes = max((tensor.data_offsets[1] for tensor in tensors.values()), default=0)
    if (whole_bytes := _LENGTH_BYTES + header_bytes + data_bytes) != size_bytes:
        fault = "is cut off" if size_bytes < whole_bytes else "is too long"
        return f"{fault}: it has {size_bytes:,} bytes, and its header describes {whole_bytes:,}"
    if lacking := expected - tensors.keys():
        return (
            f"is of another model: it lacks {printable(min(lacking))}, which the index puts there"
        )
    return None


def find(target: Target, *, check: bool) -> ObjectSet:
    """Return the files that a loader reads. With `check`, refuse any that is not whole."""
    tensors: Tensors = {}
    if is_one_file := target.names_object():
        files = target.existing(1).objects
    else:
        listing, tensors = _find(target)
        count = len(listing.sizes)
        files = ObjectSet(target.location_through_links(listing), listing, count, count)
    for index in range(files.count if check else 0):
        name = files.name(index)
        if fault := _fault_in(target, files, index, tensors.get(name, set())):
            where = target.name if is_one_file else _path(target, name)
            is_misnamed = is_one_file and not where.endswith(_WEIGHTS.decode())
            raise IobenchError(f"{where} {fault}", _NAME_FOLDER if is_misnamed else _DOWNLOAD_AGAIN)
    return files
