"""Tables fit a terminal, and lose nothing by it."""

from collections import Counter
from pathlib import Path

import pytest
from support.results import suite

import iobench
from iobench.reporting import tables, terminal, text_tables
from iobench.reporting.document import Table

SAMPLES = sorted(Path(__file__).parents[2].glob("reports/*/result.json"))


@pytest.mark.parametrize("width", [80, 100])
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.parent.name)
def test_the_summary_of_a_suite_fits(path, width):
    lines = terminal.summary(iobench.load(path), width).splitlines()
    assert any(line.startswith("Read bandwidth") for line in lines)
    # A command is never wrapped, so that it can be copied.
    assert not [line for line in lines if len(line) > width and not line.startswith("Try next")]


def test_a_table_that_is_too_wide_is_split_with_every_cell_under_its_run():
    table = tables.every_run(suite().runs)
    parts = text_tables.fitted(table, 60).split("\n\n")
    assert len(parts) > 1 and max(len(line) for part in parts for line in part.splitlines()) <= 60
    for row in table.rows:
        name = " ".join(row[:2]).split()
        own = [
            w for p in parts for line in p.splitlines() if (w := line.split())[: len(name)] == name
        ]
        assert [word for words in own for word in words[len(name) :]] == " ".join(row[2:]).split()


def test_a_long_path_is_wrapped_within_its_column():
    path = "/mnt/" + "x" * 150
    text = text_tables.fitted(Table(["#", "target", "GiB/s"], [["1", path, "2.50"]]), 100)
    assert max(map(len, text.splitlines())) <= 100 and Counter(text)["x"] == 150
    assert text.splitlines()[2].endswith("2.50") and "\n\n" not in text
