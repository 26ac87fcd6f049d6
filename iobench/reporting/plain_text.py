"""Renders a document for a terminal."""

import textwrap
from collections.abc import Callable
from dataclasses import replace

from iobench.reporting import text_tables
from iobench.reporting.document import (
    Block,
    Bullets,
    Code,
    Paragraph,
    Section,
    Table,
    Text,
    unstyled,
)


def wrapped(text: str, width: int, first: str = "", indent: int = 2) -> str:
    return textwrap.fill(
        text,
        width,
        initial_indent=first,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def render(document: Section, width: int, escape: Callable[[str], str] = str) -> str:
    """Return the text of a document, without its own title and its charts."""

    def plain(text: Text) -> str:
        return escape(unstyled(text))

    def body(section: Section, margin: str) -> str:
        return "\n\n".join(filter(None, (one(block, margin) for block in section.blocks)))

    def one(block: Block, margin: str) -> str:
        match block:
            case Section():
                return f"{plain(block.title)}:\n{body(block, '  ')}"
            case Paragraph(text):
                return wrapped(plain(text), width)
            case Bullets(items):
                return "\n".join(wrapped(plain(i), width, margin, len(margin) + 2) for i in items)
            case Code(text):
                return "\n".join(map(escape, text.split("\n")))
            case Table():
                rows = [list(map(escape, row)) for row in block.rows]
                return text_tables.fitted(replace(block, rows=rows), width)
        return ""

    return body(document, "")
