"""A Result as JSON, and back."""

import json
from pathlib import Path

import msgspec

from iobench import units
from iobench.errors import IobenchError, explained, printable
from iobench.results.model import FORMAT, Result

RESULT_NAME = "result.json"
MAX_RESULT_BYTES = 256 * units.MIB


def to_json(result: Result) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n"


def read_result(path: Path) -> Result:
    path = path / RESULT_NAME if path.is_dir() else path
    name, remedy = printable(path), f"Give the {RESULT_NAME} that a run saved, or its folder."
    with explained(f"read {name}", remedy), path.open("rb") as file:
        too_large = path.stat().st_size > MAX_RESULT_BYTES
        content = b"" if too_large else file.read(MAX_RESULT_BYTES)
    if too_large:
        limit = units.size(MAX_RESULT_BYTES)
        raise IobenchError(f"{name} is larger than a result can be ({limit})", remedy)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as problem:
        raise IobenchError(f"{name} is cut off or is not JSON: {problem}", remedy) from None
    if not isinstance(document, dict) or not {"format", "iobench"} <= document.keys():
        raise IobenchError(f"{name} is not an iobench result", remedy)
    if document["format"] != FORMAT:
        raise IobenchError(
            f"{name} has format {document['format']!r}, and this iobench reads format {FORMAT}",
            "Upgrade iobench.",
        )
    try:
        return msgspec.convert(document, Result)
    except msgspec.ValidationError as problem:
        raise IobenchError(f"{name} is damaged: {problem}", remedy) from None
