"""What differs between the systems behind several results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from iobench import units
from iobench.results.model import Result, Run

# These move by themselves on a system that nobody has touched.
_RESTLESS = {"celsius", "free_bytes", "slowest_link", "slowest_link_at"}
_AS_RUN = (
    "engine",
    "threads",
    "concurrency",
    "request_size",
    "memory_path",
    "tls",
    "working_set",
    "gpus",
)
_NAMING = ("name", "device", "port")
_DESCRIBING = ("host", "target", "model", "driver", "firmware")


@dataclass(frozen=True)
class Difference:
    item: str
    old: list[str]  # each value that a baseline has
    new: str


def _text(key: str, value: Any) -> str:
    if value is None or value == {} or value == []:
        return "-"
    if isinstance(value, dict):
        return ", ".join(str(value[name]) for name in _DESCRIBING if value.get(name)) or "present"
    if isinstance(value, list):
        return ", ".join(_text(key, item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if key == "fill":
        return f"about {round(value * 10) * 10}%"
    if key.endswith(("_bytes", "_size", "_set")):
        return units.size(value)
    return f"{value:,.12g}"


def _by_name(value: Any) -> Any:
    """Parts are paired by name where they have one, so that one more shifts no other."""
    if not isinstance(value, list) or not all(isinstance(part, dict) for part in value):
        return value
    names = [" ".join(filter(None, map(part.get, _NAMING))) for part in value]
    if not all(names) or len(set(names)) < len(names):
        names = [str(number) for number, _ in enumerate(value, start=1)]
    return dict(zip(names, value, strict=True))


def _walk(path: tuple[str, ...], values: Sequence[Any]) -> Iterator[Difference]:
    """The last of the values is the new one."""
    values = list(map(_by_name, values))
    if sum(isinstance(value, dict) for value in values[:-1]) and isinstance(values[-1], dict):
        parts = [value if isinstance(value, dict) else {} for value in values]
        for key in dict.fromkeys(key for part in parts for key in part):
            if key not in _RESTLESS or path == ("note",):
                yield from _walk((*path, key), [part.get(key) for part in parts])
        return
    *old, new = (_text(path[-1], value) for value in values)
    if set(old) != {new}:
        yield Difference(" ".join(path), list(dict.fromkeys(old)), new)


def _facts(result: Result) -> dict[str, Any]:
    return {
        "label": result.label,
        "note": result.notes,
        "iobench": result.iobench,
        **msgspec.to_builtins(result.system),
        "mpi": result.mpi,
        "clients": msgspec.to_builtins(result.clients),
    }


def between_systems(old: Sequence[Result], new: Result) -> list[Difference]:
    return list(_walk((), [_facts(result) for result in (*old, new)]))


def between_runs(title: str, old: Sequence[Run], new: Sequence[Run]) -> Iterator[Difference]:
    """What iobench chose otherwise, though it was asked for the same."""
    for key in _AS_RUN:
        before, after = (
            sorted({_text(key, getattr(run, key)) for run in runs}) for runs in (old, new)
        )
        if before != after:
            yield Difference(f"{title}: {key}", before, ", ".join(after))
