"""A Result as JSON, and back."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

from iobench import units
from iobench.errors import IobenchError, explained, printable
from iobench.results.model import FORMAT, Result, Run

RESULT_NAME = "result.json"
_REMEDY = f"Give the {RESULT_NAME} that a run saved, or its folder."
MAX_RESULT_BYTES = 256 * units.MIB
# Nothing measured lies outside these, and within them no ratio overflows.
_SMALLEST, _LARGEST = 1e-100, 2**64
# The lists of histograms and timelines, which are most of a file. In a string, quotes are escaped.
_DETAIL = re.compile(rb'("(?:values|counts|bytes|requests|errors)": ?\[)[\d\s,]+(?=\])')
# No string holds a line break, so this cannot match within one.
_NUMBER_LIST = re.compile(rb"\[\n[-+\d.e,\s]+\]")


def _indented(value: Result | Run) -> bytes:
    """Return JSON with a line for each key, and each list of numbers on one line."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=1)
    return _NUMBER_LIST.sub(lambda found: b"".join(found[0].split()), text)


def to_json(result: Result) -> bytes:
    return _indented(result) + b"\n"


class ResultEncoder:
    """Gives the bytes of `to_json` for a result that grows, and encodes each of its runs once."""

    def __init__(self) -> None:
        self._encoded: list[tuple[Run, bytes]] = []

    def pieces(self, result: Result) -> list[bytes]:
        # A run is frozen, so it changes only by being replaced.
        pairs = zip(self._encoded, result.runs, strict=False)
        same = sum(1 for _ in takewhile(lambda pair: pair[0][0] is pair[1], pairs))
        del self._encoded[same:]
        for run in result.runs[same:]:
            start = b",\n  " if self._encoded else b"\n  "
            self._encoded.append((run, start + _indented(run).replace(b"\n", b"\n  ")))
        # Strings hold no line breaks, and only the result's own keys are indented by one.
        head, key, tail = to_json(replace(result, runs=[])).partition(b'\n "runs": [')
        ending = b"\n " if result.runs else b""
        return [head, key, *(content for _, content in self._encoded), ending, tail]


class _DamagedError(Exception):
    pass


def _number(text: str) -> float:
    """Parse a number, as an int if it is whole: editors write 1 as 1.0, which is no valid int."""
    value = float(text)
    if value and not _SMALLEST < abs(value) < _LARGEST:
        raise _DamagedError(f"it holds the number {text[:24]}, which no run can have measured")
    if text.isdigit():
        return int(text)
    return int(value) if value.is_integer() else value


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise _DamagedError(f"the key {key!a} is given twice, with different values")
    return found


def _impossible_keys(run: Run) -> Iterator[str]:
    """Yield the keys whose values are impossible, and would break a report."""
    amounts = ("objects", "requests", "bytes", "seconds", "bytes_per_second", "requests_per_second")
    yield from (key for key in amounts if getattr(run, key) < 0)
    yield from (key for key in ("nodes", "machines") if getattr(run, key) < 1)
    if run.bytes:
        yield from (key for key in ("seconds", "bytes_per_second") if not getattr(run, key))
    if run.timeline.bytes and run.timeline.interval_seconds <= 0:
        yield "timeline.interval_seconds"


def _check_format(name: str, stated: object) -> None:
    text = str(stated).strip()
    if not text.isdecimal() or len(text) > 9 or int(text) < FORMAT:
        raise _DamagedError(f"{json.dumps(stated)[:24]} is not a format number")
    if int(text) > FORMAT:
        raise IobenchError(
            f"{name} has format {text}, and this iobench reads format {FORMAT}", "Upgrade iobench."
        )


def _parse(content: bytes, name: str) -> Result:
    try:
        document = json.loads(
            content,
            parse_int=_number,
            parse_float=_number,
            parse_constant=_number,
            object_pairs_hook=_unambiguous,
        )
    except (ValueError, RecursionError) as problem:
        cause = f"is cut off or is not JSON: {problem}" if content.strip() else "is empty"
        raise IobenchError(f"{name} {cause}", _REMEDY) from None
    if not isinstance(document, dict) or not {"format", "iobench"} <= document.keys():
        raise IobenchError(f"{name} is not an iobench result", _REMEDY)
    _check_format(name, document["format"])
    result = msgspec.convert(document | {"format": FORMAT}, Result)
    if "complete" not in document:
        measured = any(run.asked_for for run in result.runs)
        result.complete = measured and all(run.status == "ok" for run in result.runs)
    msgspec.json.encode(result)  # refuses half of a surrogate pair, which no report could hold
    for index, run in enumerate(result.runs):
        for key in _impossible_keys(run):
            raise _DamagedError(f"no run can have the value at `$.runs[{index}].{key}`")
    return result


def read_result(path: Path, *, in_detail: bool = True) -> Result:
    """Read a result. Unless `in_detail`, its histograms and timelines may be left empty."""
    with explained(f"read {printable(path)}", _REMEDY):
        path = path / RESULT_NAME if path.is_dir() else path
    name = printable(path)
    with explained(f"read {name}", _REMEDY), path.open("rb") as file:
        too_large = path.stat().st_size > MAX_RESULT_BYTES
        content = b"" if too_large else file.read(MAX_RESULT_BYTES + 1)
    if too_large or len(content) > MAX_RESULT_BYTES:  # a pipe states no size
        limit = units.size(MAX_RESULT_BYTES)
        raise IobenchError(f"{name} is larger than a result can be ({limit})", _REMEDY)
    try:
        return _parse(content if in_detail else _DETAIL.sub(rb"\1", content), name)
    except (_DamagedError, msgspec.ValidationError, UnicodeEncodeError) as problem:
        raise IobenchError(f"{name} is damaged: {printable(str(problem))}", _REMEDY) from None
