"""The parts of a report, in no format. They hold plain text, which only a renderer escapes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from iobench.reporting.charts.model import Chart

_Item = TypeVar("_Item")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_WORD_COLUMNS = {
    *("run", "target", "client node", "endpoint", "path", "device", "GPU", "engine", "order"),
    *("data", "item", "value", "ceiling", "clients", "notes", "system", "warnings", "workload"),
    *("basis", "verdict", "limit", "evidence"),
}


@dataclass(frozen=True)
class Styled:
    text: str
    style: Literal["strong", "code"] = "strong"


Text = str | Sequence[str | Styled]


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Code:
    """Lines that are shown as they are, and never wrapped."""

    text: str


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    names_first: bool = False  # the first column holds words, whatever its header is
    all_words: bool = False  # so does every column, and a phone shows each row as a list

    @classmethod
    def of(cls, items: Iterable[_Item], columns: Mapping[str, Callable[[_Item], str]]) -> "Table":
        return cls(list(columns), [[cell(item) for cell in columns.values()] for item in items])

    @property
    def has_headers(self) -> bool:
        """False for a list of items and their values, which needs no row of headers."""
        return list(self.headers) != ["item", "value"]

    @property
    def alignment(self) -> list[str]:
        """The side of each column: left for words, and right for numbers."""
        words = self.headers if self.all_words else _WORD_COLUMNS
        sides = ["left" if header in words else "right" for header in self.headers]
        return ["left", *sides[1:]] if self.names_first else sides


class Section:
    """A heading, and those of its blocks that are not empty. A whole document is one of these."""

    def __init__(self, title: str, *blocks: "Block", folded: bool = False) -> None:
        self.title = title
        self.blocks = [block for block in blocks if not _is_empty(block)]
        self.folded = folded  # its blocks are hidden until the reader opens it

    def charts(self) -> Iterator[Chart]:
        for block in self.blocks:
            if isinstance(block, Section):
                yield from block.charts()
            elif isinstance(block, Chart):
                yield block


Block = Section | Paragraph | Bullets | Code | Table | Chart


def _is_empty(block: Block) -> bool:
    match block:
        case Section(blocks=parts) | Paragraph(parts) | Bullets(parts) | Code(parts):
            return not parts
    return isinstance(block, Table) and not block.rows


def unstyled(text: Text) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in text)


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", " ".join(text.splitlines()))
