"""Reads a data file of the catalogue, and finds a row by its name as people type it."""

import functools
import re
from collections.abc import Mapping
from typing import Any, TypeVar

Row = TypeVar("Row")


@functools.cache
def read_table(file_name: str, row_type: type[Any]) -> dict[str, Any]:
    """Return the rows of a data file, by name."""
    from importlib import resources  # both are too slow to import for --help

    import msgspec

    content = resources.files("iobench.catalogue").joinpath(file_name).read_bytes()
    rows = (msgspec.convert(row, row_type) for row in msgspec.json.decode(content))
    return {row.name: row for row in rows}


def find_row(text: str, rows: Mapping[str, Row], aliases: Mapping[str, str]) -> Row:
    """The whole name must match, since a part of one is often another's: H200 in GH200."""
    names = {name: name for name in rows} | dict(aliases)
    for spelling, name in names.items():
        if _plain(spelling) == _plain(text):
            return rows[name]
    raise ValueError(f"is not one of: {', '.join(rows)}")


def _plain(text: str) -> str:
    # A decimal point stays, or a model of 7.0b would pass for one of 70b.
    return re.sub(r"[^\w.]|_", "", text.casefold())
