"""Markdown's building blocks, which keep text as text."""

import hashlib
import re
from collections.abc import Iterable

from iobench.reporting import content, tables

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def signed(body: str, name: str = "") -> str:
    """With a comment, in markdown or SVG. A copy under another `name` counts as edited."""
    digest = hashlib.sha256((name + body).encode()).hexdigest()[:12]
    return (
        f"{body}<!-- iobench {digest}: a later run may replace this file unless it is edited -->\n"
    )


def is_unedited(text: str, name: str = "") -> bool:
    return signed(text.rpartition("<!--")[0], name) == text


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", " ".join(text.splitlines()))


def escape(text: str) -> str:
    """Keeps text from being taken for markup, a link, a mention or a table's edge."""
    return re.sub(
        r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.",
        r"\\\g<0>",
        one_line(text),
    )


def code_block(text: str) -> str:
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
    lines = "\n".join(map(one_line, text.splitlines()))
    return f"{fence}sh\n{lines}\n{fence}" if lines else ""


def table(of: content.Table) -> str:
    headers, rows = of
    escaped = [list(map(escape, row)) for row in rows]
    return tables.render((headers, escaped), "pipe") if rows else ""


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines if line)


def folded(title: str, body: str) -> str:
    """Shown on a click."""
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def document(title: str, sections: dict[str, list[str]]) -> str:
    """Without the sections that are empty."""
    blocks = [f"# {escape(title)}"]
    for heading, parts in sections.items():
        if any(parts):
            blocks += [f"## {heading}", *filter(None, parts)]
    return signed("\n\n".join(blocks) + "\n\n")
