"""The form that every analysis takes: a table, and a conclusion."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from iobench.analysis.labels import in_field_words, varying_settings
from iobench.analysis.measurements import Measurement
from iobench.reporting.document import Paragraph, Section, Table
from iobench.reporting.phrases import ranges, with_doubt

_Measured = TypeVar("_Measured", bound=Measurement)


@dataclass(frozen=True)
class AnalysisSection:
    title: str
    table: Table
    conclusion: str
    footnote: str = ""
    rank: int | None = 0  # the findings quote a heading's lowest ranks first; None is left out

    def in_full(self) -> Section:
        paragraphs = map(Paragraph, (self.conclusion, self.footnote))
        return Section(self.title, self.table, *paragraphs)

    def in_brief(self) -> str:
        return f"{self.title}: {self.conclusion}"


def measurements_table(
    measured: Sequence[_Measured],
    figures: Mapping[str, Callable[[_Measured], str]],
    without: Collection[str] = (),
) -> Table:
    """Return a table of the settings that vary, and of the figures that any row has."""
    settings = varying_settings([m.example for m in measured], {*figures, *without})
    shown = {header: cell for header, cell in figures.items() if any(map(cell, measured))}
    shown = in_field_words(shown, [m.example for m in measured])
    rows = [
        [with_doubt(ranges(m.numbers), m.doubt)]
        + [cell(m.example) for cell in settings.values()]
        + [cell(m) or "-" for cell in shown.values()]
        for m in measured
    ]
    return Table(["#", *settings, *shown], rows)
