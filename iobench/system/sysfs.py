"""Reads /sys and /proc, where any file may be missing, or fail when it is read."""

import os
import re
from pathlib import Path

from iobench.errors import printable
from iobench.system.machine import read_or_empty

ROOT = Path("/")


def text(path: Path) -> str | None:
    return printable(read_or_empty(path)) or None


def integer(path: Path) -> int | None:
    return int(content) if re.fullmatch(r"-?\d+", content := read_or_empty(path)) else None


def count(path: Path) -> int | None:
    """Return the file's integer, or None if it is negative, since -1 stands for unknown."""
    value = integer(path)
    return value if value is not None and value >= 0 else None


def leading_number(path: Path) -> float | None:
    """Return 16.0 for a file that holds "16.0 GT/s PCIe", or None for one that holds "Unknown"."""
    match = re.match(r"\d+(\.\d+)?", read_or_empty(path))
    return float(match[0]) if match else None


def _in_natural_order(name: str) -> list[str]:
    return [part.zfill(8) for part in re.findall(r"\d+|\D+", name)]


def entries(folder: Path, pattern: str = ".*") -> list[Path]:
    """Return the folder's entries whose names match, with nvme2 before nvme10."""
    try:
        names = filter(re.compile(pattern).fullmatch, os.listdir(folder))
    except OSError:
        return []
    return [folder / name for name in sorted(names, key=_in_natural_order)]


def resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))


def driver_of(device: Path) -> str | None:
    try:
        return os.path.basename(os.readlink(device / "driver"))
    except OSError:
        return None
