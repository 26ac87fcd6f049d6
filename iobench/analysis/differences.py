"""What differs between the systems behind several results."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import msgspec

from iobench import units
from iobench.analysis.labels import requested_text
from iobench.analysis.measurements import grouped
from iobench.results.model import Result, Run
from iobench.spec.s3 import header_to_show

# These move by themselves on a system that nobody has touched.
_VOLATILE_KEYS = {"celsius", "free_bytes", "slowest_link", "slowest_link_at"}
_CHOSEN_KEYS = (
    "engine",
    "threads",
    "concurrency",
    "request_size",
    "memory_path",
    "tls",
    "checksum",
    "working_set",
    "gpus",
)
# Runs match although these differ.
NEVER_MATCHED = ("headers", "tls", "checksum")
_NAME_KEYS = ("name", "device", "port")
_SUMMARY_KEYS = ("host", "target", "model", "driver", "firmware")


@dataclass(frozen=True)
class Difference:
    item: str
    old: list[str]  # each value that a baseline has
    new: str

    def __str__(self) -> str:
        return f"{self.item}: {' or '.join(self.old)} -> {self.new}"


def _text(key: str, value: Any) -> str:
    if value in (None, {}, []):
        return "-"
    if isinstance(value, dict):
        return ", ".join(str(value[key]) for key in _SUMMARY_KEYS if value.get(key)) or "present"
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
    """Turn a list of parts into a dict by name, so that an added part shifts no other."""
    if not isinstance(value, list) or not all(isinstance(part, dict) for part in value):
        return value
    names = [" ".join(filter(None, map(part.get, _NAME_KEYS))) for part in value]
    if not all(names) or len(set(names)) < len(names):
        names = [str(number) for number, _ in enumerate(value, start=1)]
    return dict(zip(names, value, strict=True))


def _walk(path: tuple[str, ...], values: Sequence[Any]) -> Iterator[Difference]:
    """Yield the differences at and below a path. The last of the values is the new one."""
    values = list(map(_by_name, values))
    if sum(isinstance(value, dict) for value in values[:-1]) and isinstance(values[-1], dict):
        parts = [value if isinstance(value, dict) else {} for value in values]
        for key in dict.fromkeys(key for part in parts for key in part):
            if key not in _VOLATILE_KEYS or path == ("note",):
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


def _asked(key: str, run: Run) -> str:
    value = getattr(run.requested, key)
    if key == "headers":
        return ", ".join(sorted(map(header_to_show, value))) or "none"
    return requested_text(key, msgspec.to_builtins(value))


def _used(key: str, run: Run) -> str:
    value = getattr(run, key)
    return "none" if key == "checksum" and not value else _text(key, value)


def settings_of(runs: Sequence[Run], keys: Collection[str] = ()) -> dict[str, list[str]]:
    """Return the values of each setting, or of `keys`. Secret values of headers are masked.

    Where iobench may choose a setting, that is the value that was used.
    """
    return {
        key: sorted({(_used if key in _CHOSEN_KEYS else _asked)(key, run) for run in runs})
        for key in keys
        or dict.fromkeys([*_CHOSEN_KEYS, *(each.name for each in fields(runs[0].requested))])
    }


def between_runs(title: str, old: Sequence[Run], new: Sequence[Run]) -> Iterator[Difference]:
    """Yield the settings that differ although the runs match, such as those that iobench chose."""
    before, after = settings_of(old), settings_of(new)
    for key, values in before.items():
        if values != after[key]:
            yield Difference(f"{title}: {key}" if title else key, values, ", ".join(after[key]))


def condensed(differences: Sequence[Difference]) -> dict[str, Difference]:
    """Return one difference for the same change to many drives, nodes or settings, by its item."""
    alike = grouped(differences, lambda d: (d.item.split()[-1], tuple(d.old), d.new))
    return {
        first.item: replace(first, item=first.item + f" (and {len(others):,} more)" * bool(others))
        for first, *others in alike.values()
    }
