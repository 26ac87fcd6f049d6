"""iobench at Python's prompt, and the example notebook."""

import ast
import csv
import io
import json
import sys

import pytest
from support.native import ROOT
from support.results import GIB, result, run, suite

import iobench


def test_a_result_shows_as_a_small_table():
    shown = repr(result([run(gib=g) for g in (1, 2, 9)] + [run("put", gib=7, warns=["cached"])]))
    assert "GET 64 MiB 3 2.00 GiB/s" in " ".join(shown.split()) and "PUT (cached)" in shown
    blocks = [run(request_size=size, asked={"request_size": size}) for size in (4096, 8192)]
    assert "4 KiB" in repr(result(blocks)) and "8 KiB" in repr(result(blocks))
    large = suite()
    assert len(repr(large)) < 1500 and max(map(len, repr(large).splitlines())) <= 100
    assert "more settings" in repr(large) and large._repr_html_().count("<tr>") == 11
    assert "Nothing was measured" in repr(result([]))


def test_a_frame_has_the_figures_of_the_csv_with_their_own_types():
    measured = result([run(gib=2), run("put", phase="dataset")], label="=A1")
    frame = measured.to_dataframe()
    columns = next(csv.reader(io.StringIO(iobench.report(measured, format="csv"))))
    assert list(frame) == [*columns[1:], "note_code", "note_drives"]
    assert list(frame.bytes_per_second) == [2 * GIB, GIB] and list(frame.label) == ["=A1"] * 2
    assert frame.started.dt.year.notna().all() and frame.gpu_utilization.dtype == float
    assert frame.complete.dtype == bool and result([]).to_dataframe().empty


def test_a_frame_without_pandas_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(iobench.IobenchError, match=r"iobench\[pandas\]"):
        result([run()]).to_dataframe()


def test_a_report_is_saved_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    measured = result([run(seconds=1)])
    text = iobench.report(measured)
    assert not list(tmp_path.iterdir()) and iobench.report(measured, output="out") == text
    assert (tmp_path / "out" / "report.md").read_text().startswith(text)


def test_the_example_notebook_runs(target, monkeypatch):
    """Its cells are plain Python, so that the test needs no Jupyter."""
    monkeypatch.chdir(target)
    cells = json.loads((ROOT / "examples" / "tuning.ipynb").read_text())["cells"]
    names, pages = {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        statements = ast.parse("".join(cell["source"])).body
        last = statements.pop().value if isinstance(statements[-1], ast.Expr) else None
        exec(compile(ast.Module(statements, []), "cell", "exec"), names)
        value = last and eval(compile(ast.Expression(last), "cell", "eval"), names)
        pages += [value._repr_html_()] if hasattr(value, "_repr_html_") else []
        names["load"] |= {"objects": 4, "repeat": 2}
    assert len(pages) == 3 and all("<table" in page for page in pages)
    assert [path.name for path in target.rglob("*") if path.is_file()] == ["report.html"]
