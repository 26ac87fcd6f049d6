"""Reads a data file of the catalogue, and finds a row by its name as people type it."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

Row = TypeVar("Row", bound=Any)  # anything with a name


@functools.cache
def read_table(file_name: str, row_type: type[Any]) -> tuple[Any, ...]:
    from importlib import resources  # both are too slow to import for --help

    import msgspec

    content = resources.files("iobench.catalogue").joinpath(file_name).read_bytes()
    return tuple(msgspec.convert(row, row_type) for row in msgspec.json.decode(content))


def find_row(text: str, table: Iterable[Row], aliases: Mapping[str, str]) -> Row:
    """Return the row with this whole name. A part may be another's name, as H200 is in GH200."""
    rows = {row.name: row for row in table}
    names = {name: name for name in rows} | dict(aliases)
    for spelling, name in names.items():
        if _normalised(spelling) == _normalised(text):
            return rows[name]
    raise ValueError(f"is not one of: {', '.join(rows)}")


def _normalised(text: str) -> str:
    # A decimal point stays, or a model of 7.0b would pass for one of 70b.
    return re.sub(r"[^\w.]|_", "", text.casefold())
