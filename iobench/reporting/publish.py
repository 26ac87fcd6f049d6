"""Saves the files of `iobench report`. The results that it is given are only ever read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from iobench.errors import IobenchError, printable
from iobench.reporting import markdown, report, side_by_side, spreadsheet
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.output import REPORT_NAME, ReportFolder
from iobench.results import files
from iobench.results.model import Result


def _result_files(results: Sequence[Result]) -> dict[str, bytes]:
    if len(results) == 1:
        return {files.RESULT_NAME: files.to_json(results[0])}
    return {f"result-{n}.json": files.to_json(result) for n, result in enumerate(results, start=1)}


def _add(folder: ReportFolder, contents: Mapping[str, bytes]) -> None:
    """Write files that carry no checksum, and so must never replace one that differs."""
    with folder.saving():
        for name, content in contents.items():
            path = folder.folder / name
            if folder.holds(name) and not (path.is_file() and path.read_bytes() == content):
                raise OSError(f"that would replace {printable(path)}")
    for name, content in contents.items():
        if not folder.holds(name):
            folder.write(name, content)


def _check_result_in(folder: ReportFolder, results: Sequence[Result]) -> None:
    """Refuse to put a report beside a result that it does not describe, or that is not redacted."""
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


def save_markdown(results: Sequence[Result], folder: ReportFolder, *, with_results: bool) -> str:
    """Save the report, and return its text without the charts."""
    if len(results) == 1:
        document = report.document(results[0], charts_of(results[0].runs))
    else:
        document = side_by_side.document(results)
    _check_result_in(folder, results)
    folder.check_replaceable(REPORT_NAME)
    _add(folder, _result_files(results) if with_results else {})
    folder.write_report(document)
    return markdown.render(document)


def save_csv(results: Sequence[Result], folder: ReportFolder, *, with_results: bool) -> None:
    table = {spreadsheet.CSV_NAME: spreadsheet.to_csv(results).encode()}
    _add(folder, table | (_result_files(results) if with_results else {}))
