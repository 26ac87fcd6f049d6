"""Which runs of several results measured the same thing, and what to call it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from iobench import units
from iobench.analysis.measurements import with_cpu_divided
from iobench.results.model import Result, Run


@dataclass(frozen=True)
class Setting:
    op: str
    requested: dict[str, Any]
    title: str
    runs: list[list[Run]]  # of each result, in order


def setting_text(key: str, value: Any) -> str:
    if value is None:
        return "default"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return " ".join(map(str, value)) or "none"
    if isinstance(value, dict):
        return " ".join(setting_text(*item) for item in value.items() if item[1] is not None)
    if isinstance(value, str):
        return value
    if key == "reads":
        return f"{100 * value:.10g}%"
    if key.endswith(("size", "working_set", "bytes_per_second")):
        return units.size(value) + ("/s" if key == "bytes_per_second" else "")
    unit = {
        "duration": " s",
        "step_time": " s",
        "warmup": " s",
        "requests_per_second": " requests/s",
    }.get(key, "")
    return f"{value:,.10g}{unit}"


def match(results: Sequence[Result]) -> list[Setting]:
    """Groups the measured runs by kind and `requested`. Titles hold what tells them apart."""
    found: dict[tuple[str, str], Setting] = {}
    for number, result in enumerate(results):
        for run in filter(lambda run: run.asked_for, with_cpu_divided(result.runs)):
            requested = msgspec.to_builtins(run.requested)
            identity = run.title, json.dumps(requested, sort_keys=True)
            if identity not in found:
                found[identity] = Setting(run.op, requested, run.title, [[] for _ in results])
            found[identity].runs[number].append(run)

    varying: dict[str, list[str]] = {}
    for kind in {each.title for each in found.values()}:
        first, *others = (each.requested for each in found.values() if each.title == kind)
        varying[kind] = [key for key in first if any(other[key] != first[key] for other in others)]

    def titled(setting: Setting) -> Setting:
        details = ", ".join(
            f"{key.replace('_', ' ')} {setting_text(key, setting.requested[key])}"
            for key in varying[setting.title]
        )
        title = setting.title + (f" ({details})" if details else "")
        return Setting(setting.op, setting.requested, title, setting.runs)

    return list(map(titled, found.values()))
