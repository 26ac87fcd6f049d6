"""Renders a document as markdown."""

import re
from collections.abc import Mapping

from tabulate import tabulate

from iobench.reporting.charts.model import Chart
from iobench.reporting.document import (
    Block,
    Bullets,
    Code,
    Paragraph,
    Section,
    Table,
    Text,
    one_line,
)

# What could be taken for markup, a link, a mention or a table's edge.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_MARKS = {"strong": "**", "code": "`"}


def _escape(text: Text) -> str:
    if isinstance(text, str):
        return _SPECIAL.sub(r"\\\g<0>", one_line(text))
    return "".join(
        _escape(p) if isinstance(p, str) else _MARKS[p.style] + _escape(p.text) + _MARKS[p.style]
        for p in text
    )


def render(block: Block, chart_files: Mapping[str, str] | None = None, level: int = 1) -> str:
    """Return markdown. Only the charts that `chart_files` gives a file for, by name, are shown."""
    match block:
        case Section():
            parts = filter(None, (render(each, chart_files, level + 1) for each in block.blocks))
            title, body = _escape(block.title), "\n\n".join(parts)
            if block.folded:
                return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
            return body and f"{'#' * level} {title}\n\n{body}"
        case Paragraph(text):
            return _escape(text)
        case Bullets(items):
            return "\n".join(f"- {_escape(item)}" for item in items)
        case Code(text):
            fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
            return "\n".join([f"{fence}sh", *map(one_line, text.splitlines()), fence])
        case Table():
            headers = [header if header == "#" else _escape(header) for header in block.headers]
            rows = [list(map(_escape, row)) for row in block.rows]
            return tabulate(rows, headers, "pipe", colalign=block.alignment, disable_numparse=True)
        case Chart():
            file_name = (chart_files or {}).get(block.name)
            return f"![{_escape(block.title)}]({file_name})" if file_name else ""
