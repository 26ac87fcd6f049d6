"""Figures and phrases that several parts of a report write alike."""

from collections.abc import Sequence

from iobench import units
from iobench.results.model import Run


def number(value: float | None) -> str:
    return "-" if value is None else units.number(value)


def gib(bytes_per_second: float | None) -> str:
    return "-" if bytes_per_second is None else units.number(bytes_per_second / units.GIB)


def gib_and_gb(bytes_per_second: float) -> str:
    return f"{units.throughput(bytes_per_second)} ({units.number(bytes_per_second / 1e9)} GB/s)"


def bandwidth_unit(bytes_per_second: float) -> tuple[str, int]:
    """Return the unit in which so much is easiest to read, and its size."""
    return ("MiB/s", units.MIB) if bytes_per_second < units.GIB / 10 else ("GiB/s", units.GIB)


def bandwidth(bytes_per_second: float, like: float | None = None, *, decimal: bool = False) -> str:
    """Write a bandwidth in the unit that suits it, or that suits the one it should be `like`."""
    unit, scale = bandwidth_unit(bytes_per_second if like is None else like)
    if decimal:
        unit, scale = ("MB/s", 10**6) if scale == units.MIB else ("GB/s", 10**9)
    return f"{units.number(bytes_per_second / scale)} {unit}"


def unit_of(run: Run) -> tuple[str, int]:
    """Return the unit in which the speeds of runs like this one are shown, and its size."""
    return ("objects/s", 1) if run.is_metadata else ("GiB/s", units.GIB)


def speed_of(run: Run, speed: float) -> str:
    unit, scale = unit_of(run)
    return f"{units.number(speed / scale)} {unit}"


def small_percent(share: float) -> str:
    """Write a share with three significant digits, so that a small one does not read as 0%."""
    return f"{units.number(100 * share)}%"


def latency(ns: float | None) -> str:
    return "-" if ns is None else units.duration(ns)


def listed(*parts: object) -> str:
    """Join the parts that are known with commas."""
    return ", ".join(str(part) for part in parts if part)


def with_doubt(text: str, doubt: str | None) -> str:
    return f"{text} ({doubt})" if doubt else text


def were_in_doubt(doubt: str | None) -> str:
    """Return the end of a sentence that starts with "These runs"."""
    if doubt in ("no storage", "too few steps"):
        return f"had {doubt}"
    return "failed" if doubt == "failed" else f"were {doubt}"


def ranges(numbers: Sequence[int]) -> str:
    """Return text such as "1-3, 7"."""
    spans: list[list[int]] = []
    for each in numbers:
        if spans and spans[-1][-1] == each - 1:
            spans[-1][1:] = [each]
        else:
            spans.append([each])
    return ", ".join("-".join(map(str, span)) for span in spans)


def named_runs(numbers: Sequence[int]) -> str:
    return f"run{'s' if numbers[1:] else ''} {ranges(numbers)}"
