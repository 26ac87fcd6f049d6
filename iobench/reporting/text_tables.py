"""Fits a table to a terminal's width, without leaving anything out."""

import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from iobench.reporting.document import Table

_GAP = 2
_NARROWEST_WORDS = 16  # a column of words is not wrapped below this


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, max(width, 1), break_on_hyphens=False)


def _tabulate(table: Table, columns: Sequence[int], widths: Sequence[int]) -> str:
    """Lay the columns out. The headers go in as a row, since tabulate would pad them."""
    sides = table.alignment
    headers = [_wrapped(table.headers[n], widths[n]).splitlines() for n in columns]
    lines = max(1, *map(len, headers))
    head = list(zip(*([""] * (lines - len(own)) + own for own in headers), strict=True))
    rule = ["-" * widths[n] for n in columns]
    rows = [[_wrapped(row[n], widths[n]) for n in columns] for row in table.rows]
    return tabulate(
        [*head, rule, *rows],
        tablefmt="plain",
        colalign=[sides[n] for n in columns],
        disable_numparse=True,
    )


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _widths(table: Table, width: int) -> list[int]:
    """Return each column's width. Headers wrap first, and then the widest columns of words."""
    cells = [max(len(row[n]) for row in table.rows) for n in range(len(table.headers))]
    natural = [max(own, len(header), 1) for own, header in zip(cells, table.headers, strict=True)]
    if _span(natural) <= width:
        return natural
    widths = [
        max(own, 1, *map(len, h.split())) for own, h in zip(cells, table.headers, strict=True)
    ]
    words = [n for n, side in enumerate(table.alignment) if side == "left"]
    while _span(widths) > width and (wide := [n for n in words if widths[n] > _NARROWEST_WORDS]):
        widths[max(wide, key=widths.__getitem__)] -= 1
    return widths


def fitted(table: Table, width: int) -> str:
    """Return the table, or several that share its columns and each repeat those that name a row."""
    widths = _widths(table, width)
    naming = [0, 1] if list(table.headers[:2]) == ["#", "run"] else [0]
    parts = [list(naming)]
    for column in range(len(naming), len(widths)):
        if parts[-1] != naming and _span([widths[n] for n in (*parts[-1], column)]) > width:
            parts.append(list(naming))
        parts[-1].append(column)
    return "\n\n".join(_tabulate(table, columns, widths) for columns in parts)
