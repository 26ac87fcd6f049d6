"""Makes and saves what `iobench report` is asked for. Its results are only ever read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from iobench.analysis.combining import Combined, by_label
from iobench.analysis.ignoring import ignored_keys
from iobench.analysis.projections import projections
from iobench.errors import IobenchError, printable
from iobench.reporting import combined, markdown, spreadsheet
from iobench.reporting.document import Section
from iobench.reporting.output import HTML_NAME, REPORT_NAME, ReportFolder
from iobench.results import files, redaction, sources
from iobench.results.model import Result

if TYPE_CHECKING:
    from iobench.analysis.trend import Trend

_FILE_NAMES = {"markdown": REPORT_NAME, "html": HTML_NAME, "csv": spreadsheet.CSV_NAME}
_ALIASES = {"md": "markdown"}
_NEEDS_TRAINING = (
    "--compare-gpus needs the markdown or HTML report of one system, with a trusted train run for "
    "a known GPU"
)
_TRAIN = "Measure one with `iobench train --workload NAME --gpus auto`."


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


@dataclass(frozen=True)
class Report:
    """What `iobench report` is to make, with its results read."""

    results: Sequence[Result]
    format: str
    is_trend: bool
    ignored: Collection[str]
    is_redacted: bool

    @property
    def file_name(self) -> str:
        return _FILE_NAMES[self.format]

    @property
    def saves_results(self) -> bool:
        """A trend has read only a part of each result, and may have thousands."""
        return self.is_redacted and not self.is_trend

    @cached_property
    def _trend(self) -> "Trend":
        from iobench.analysis.trend import trend_of  # only this needs NumPy

        return trend_of(self.results, self.ignored)

    @cached_property
    def systems(self) -> list[Combined]:
        """The results, joined by label. A trend and a CSV keep each apart, and have none."""
        return [] if self.is_trend or self.format == "csv" else by_label(self.results, self.ignored)

    @cached_property
    def document(self) -> Section:
        if self.is_trend:
            from iobench.reporting import trend

            return trend.document(self.results, self._trend)
        return combined.document(self.systems, self.ignored)

    def text(self) -> str:
        """Return the report. Markdown has no charts, since those would be files."""
        if self.format == "html":
            from iobench.reporting import html

            return html.render(self.document)
        if self.format == "markdown":
            return markdown.render(self.document) + "\n"
        if not self.is_trend:
            return spreadsheet.to_csv(self.results)
        from iobench.reporting import trend

        return spreadsheet.to_csv(self.results, trend.changes_by_run(self._trend))

    def save(self, folder: ReportFolder) -> str:
        """Save the report, and return its text."""
        results = _result_files(self.results) if self.saves_results else {}
        if self.format == "csv":
            _add(folder, {self.file_name: (text := self.text()).encode()} | results)
            return text
        document = self.document
        _check_result_in(folder, self.results)
        folder.check_replaceable(self.file_name)
        _add(folder, results)
        if self.format == "markdown":
            folder.write_report(document)
            return self.text()
        folder.write_html(document)
        with folder.saving():
            return (folder.folder / self.file_name).read_text("utf-8")


def _with_other_gpus(results: Sequence[Result], ignored: Collection[str]) -> list[Result]:
    first, *others = by_label(results, ignored)
    if others or not projections(first.result.runs):
        raise IobenchError(_NEEDS_TRAINING, _TRAIN)
    return [replace(result, compare_gpus=True) for result in results]


def prepare(
    given: sources.Sources,
    *,
    format: str,
    trend: bool,
    ignore: str | Iterable[str],
    redact: bool,
    compare_gpus: bool,
    note: sources.Note = lambda _: None,
) -> Report:
    """Check the options of a report, and read its results."""
    chosen = str(format).strip().lower()
    if (chosen := _ALIASES.get(chosen, chosen)) not in _FILE_NAMES:
        raise IobenchError(
            f"--format {printable(str(format))} is unknown", "Give html, markdown or csv."
        )
    if compare_gpus and (trend or chosen == "csv"):
        raise IobenchError(_NEEDS_TRAINING, _TRAIN)
    ignored, named = ignored_keys(ignore), sources.flattened(given)
    if trend:
        results = sources.history(named, note)
    else:
        results = [sources.read(each, in_detail=chosen != "csv" or redact) for each in named]
    if not results:
        raise IobenchError("there is no result to report on", "Give a result.json, or its folder.")
    results = _with_other_gpus(results, ignored) if compare_gpus else results
    return Report(redaction.redact(results) if redact else results, chosen, trend, ignored, redact)
