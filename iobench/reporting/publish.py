"""Reports from saved results, which are only ever read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from iobench.errors import IobenchError, printable
from iobench.reporting import markdown, spreadsheet
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.output import Folder
from iobench.reporting.side_by_side import SideBySide
from iobench.results import files
from iobench.results.model import Result


def _result_files(results: Sequence[Result]) -> dict[str, bytes]:
    if len(results) == 1:
        return {files.RESULT_NAME: files.to_json(results[0])}
    return {f"result-{n}.json": files.to_json(result) for n, result in enumerate(results, start=1)}


def _add(folder: Folder, contents: Mapping[str, bytes]) -> None:
    """These files cannot be signed, so none that differs is ever replaced."""
    with folder.saving():
        for name, content in contents.items():
            path = folder.folder / name
            if folder.holds(name) and not (path.is_file() and path.read_bytes() == content):
                raise OSError(f"that would replace {printable(path)}")
    for name, content in contents.items():
        if not folder.holds(name):
            folder.write(name, content)


def _check_belongs(folder: Folder, results: Sequence[Result]) -> None:
    """A report must not lie beside a result that it does not describe, or that is not redacted."""
    path = folder.folder / files.RESULT_NAME
    if folder.holds(path.name):
        folder.check_replaceable(path.name)
        saved = replace(files.read_result(path), compare_gpus=results[0].compare_gpus)
        if [saved] != list(results):
            raise IobenchError(
                f"{printable(folder.folder)} belongs to the {path.name} in it, which is not what "
                "this report shows",
                "Choose another folder with --output.",
            )


def save_markdown(results: Sequence[Result], folder: Folder, *, with_results: bool) -> str:
    """Returns the report without its charts."""
    if len(results) == 1:
        report, charts = partial(markdown.report, results[0]), charts_of(results[0].runs)
    else:
        systems = SideBySide(results)
        report, charts = partial(systems.report), systems.charts()
    _check_belongs(folder, results)
    folder.check_replaceable(markdown.REPORT_NAME)
    _add(folder, _result_files(results) if with_results else {})
    folder.write_report(report, charts)
    return report({})


def save_csv(results: Sequence[Result], folder: Folder, *, with_results: bool) -> None:
    table = {spreadsheet.CSV_NAME: spreadsheet.to_csv(results).encode()}
    _add(folder, table | (_result_files(results) if with_results else {}))
