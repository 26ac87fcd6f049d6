"""Renders a document as a piece of HTML that takes its style from the notebook around it."""

from html import escape

from iobench.reporting.document import (
    Block,
    Bullets,
    Paragraph,
    Section,
    Table,
    Text,
    one_line,
    unstyled,
)


def _text(text: Text) -> str:
    return escape(one_line(unstyled(text)))


def _row(tag: str, cells: Text, sides: list[str]) -> str:
    pairs = zip(cells, sides, strict=True)
    inner = (f'<{tag} style="text-align: {side}">{_text([cell])}</{tag}>' for cell, side in pairs)
    return f"<tr>{''.join(inner)}</tr>"


def _block(block: Block) -> str:
    match block:
        case Section():
            title = f"<p><strong>{_text(block.title)}</strong></p>"
            return "\n".join([title, *map(_block, block.blocks)])
        case Paragraph(text):
            return f"<p>{_text(text)}</p>"
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{_text(item)}</li>' for item in items)}</ul>"
        case Table():
            head = _row("th", block.headers, block.alignment)
            body = "\n".join(_row("td", row, block.alignment) for row in block.rows)
            return f"<table><thead>{head}</thead><tbody>\n{body}\n</tbody></table>"
    return ""


def render(document: Section) -> str:
    # Without these classes, Jupyter would typeset what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{_block(document)}</div>'
