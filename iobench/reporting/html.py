"""Renders a document as one HTML file, which has no script and needs no network."""

import itertools
import re
from collections.abc import Callable

import jinja2

from iobench.reporting.charts.model import Chart
from iobench.reporting.document import Section, one_line

_PANEL = re.compile(r"<svg width=.*?</svg>", re.DOTALL)  # as a chart's file nests them


def _draw(chart: Chart) -> str:
    from iobench.reporting.charts import drawing  # Matplotlib takes a second to import

    return drawing.svg(chart)


def _anchors(document: Section) -> dict[Section, str]:
    """Return an id for each section in the table of contents."""
    anchors: dict[Section, str] = {}
    for section in (block for block in document.blocks if isinstance(block, Section)):
        stem = "-".join(re.findall("[a-z0-9]+", section.title.lower())) or "section"
        names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        anchors[section] = next(name for name in names if name not in anchors.values())
    return anchors


def render(document: Section, draw: Callable[[Chart], str] = _draw) -> str:
    """Return the page, with its charts inline. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("iobench.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"line": one_line, "kind": lambda block: type(block).__name__}
    page = environment.get_template("report.html")
    text = page.render(
        document=document, anchors=_anchors(document), panels=lambda c: _PANEL.findall(draw(c))
    )
    return text.lstrip()
