"""The folder that a result and its report are saved in."""

import hashlib
import itertools
import math
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path

from iobench import units
from iobench.errors import IobenchError, explained, printable
from iobench.reporting import markdown, report
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.charts.model import Chart
from iobench.reporting.document import Section
from iobench.results import files
from iobench.results.model import Result
from iobench.spec.names import REPORTS_FOLDER
from iobench.watchdog import Watchdog, watched

REPORT_NAME, HTML_NAME = "report.md", "report.html"
_REMEDY = "Choose another folder with --output."
_LONGEST_SAVE_SECONDS = 60
_LARGEST_CHART_BYTES = 8 * units.MIB
_ALWAYS_REPORTED_RUNS = 16
_REPORT_SHARE_OF_TIME = 0.02


def _replace(path: Path, pieces: Iterable[bytes]) -> None:
    """Write a file so that a reader, or a crash, finds either the old content or the new."""
    prefix = f".{path.name}.iobench-"
    for leftover in path.parent.glob(prefix + "[0-9a-f]" * 8):
        if leftover.is_file() and time.time() - leftover.lstat().st_mtime > _LONGEST_SAVE_SECONDS:
            leftover.unlink(missing_ok=True)
    unfinished = path.with_name(prefix + secrets.token_hex(4))
    try:
        with unfinished.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _with_checksum(body: str, name: str = "") -> str:
    """Add a checksum to markdown, HTML or SVG. A copy under another `name` counts as edited."""
    digest = hashlib.sha256((name + body).encode()).hexdigest()[:12]
    note = "a later run may replace this file unless it is edited"
    return f"{body}<!-- iobench {digest}: {note} -->\n"


def _is_unedited(path: Path, name: str = "") -> bool:
    text = path.read_text("utf-8", "replace")
    return _with_checksum(text.rpartition("<!--")[0], name) == text


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.name in (REPORT_NAME, HTML_NAME):
        return os.access(path, os.R_OK) and _is_unedited(path)
    if path.suffix == ".svg":
        readable = os.access(path, os.R_OK) and path.stat().st_size < _LARGEST_CHART_BYTES
        return readable and _is_unedited(path, path.name)
    try:
        files.read_result(path)
    except IobenchError:
        return False
    return True


@contextmanager
def _matplotlib_cache_in(folder: Path) -> Iterator[None]:
    """Lend Matplotlib a folder for its import, in which it warns or fails if it has no home."""
    has_home = os.access(os.path.expanduser("~"), os.W_OK)
    if has_home or "MPLCONFIGDIR" in os.environ or "matplotlib" in sys.modules:
        yield
        return
    with tempfile.TemporaryDirectory(prefix=".iobench-", dir=folder) as cache:
        os.environ["MPLCONFIGDIR"] = cache
        try:
            yield
        finally:
            del os.environ["MPLCONFIGDIR"]


class ReportFolder:
    """Where a command's files go. It is made when the first is written."""

    def __init__(
        self,
        named: str | None,
        command: str,
        timeout: float = math.inf,
        hurried: Callable[[], bool] = lambda: False,
    ) -> None:
        self._must_be_new = named is None
        self.folder = Path(named or f"{REPORTS_FOLDER}/{datetime.now():%Y%m%d-%H%M%S}-{command}")
        self.watchdog = Watchdog(self.folder, printable(self.folder), timeout, hurried)
        self._drawing = Watchdog(Path(), "the current folder", timeout, hurried)
        self._check_writable()

    @watched
    def _check_writable(self) -> None:
        with self.saving():
            nearest = next(p for p in (self.folder, *self.folder.parents) if os.path.lexists(p))
            if not nearest.is_dir():
                raise OSError(f"{printable(nearest)} is not a folder")
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise OSError(f"{printable(nearest.absolute())} is not writable")

    def saving(self) -> AbstractContextManager[None]:
        return explained(f"save results in {printable(self.folder)}", _REMEDY)

    @watched
    def holds(self, name: str) -> bool:
        return not self._must_be_new and os.path.lexists(self.folder / name)

    @watched
    def check_replaceable(self, name: str) -> None:
        with self.saving():
            if self.holds(name) and not _is_ours(path := self.folder / name):
                raise OSError(
                    f"that would replace {printable(path)}, which is not as iobench wrote it"
                )

    def _create(self) -> None:
        stem = self.folder.name
        for attempt in itertools.count(2):
            try:
                self.folder.mkdir(parents=True, exist_ok=not self._must_be_new)
                break
            except FileExistsError:
                if not self._must_be_new:
                    raise
                self.folder = self.folder.with_name(f"{stem}-{attempt}")
        self._must_be_new = False

    @watched
    def write(self, name: str, *pieces: bytes) -> None:
        with self.saving():
            self._create()
            _replace(self.folder / name, pieces)

    def _draw(self, chart: Chart) -> str:
        def draw() -> str:
            with _matplotlib_cache_in(self.folder):
                from iobench.reporting.charts.drawing import svg

            return svg(chart)

        # Matplotlib looks for its settings in the current folder.
        return self._drawing.call(draw, may_be_slow=True)

    @watched
    def _write_chart(self, chart: Chart, svg: str) -> str:
        """Save a chart under the first name that no file of the user's has, and return that."""
        suffixes = itertools.chain([""], (f"-{n}" for n in itertools.count(2)))
        names = (f"{chart.name}{suffix}.svg" for suffix in suffixes)
        name = next(n for n in names if not self.holds(n) or _is_ours(self.folder / n))
        self.write(name, _with_checksum(svg, name).encode())
        return name

    @watched
    def _remove_charts(self) -> None:
        for stale in filter(_is_ours, list(self.folder.glob("*.svg"))):
            stale.unlink()
            self.watchdog.tick()

    def _write_html(self, document: Section, draw: Callable[[Chart], str]) -> None:
        from iobench.reporting import html  # only this format needs Jinja2

        self.write(HTML_NAME, _with_checksum(html.render(document, draw)).encode())

    def write_html(self, document: Section) -> None:
        """Save a report as one HTML file, unless that would replace a file of the user's."""
        self.check_replaceable(HTML_NAME)
        with self.saving():
            self._create()  # Matplotlib may need a place for its cache
            self._write_html(document, self._draw)

    def write_report(self, document: Section, *, with_html: bool = False) -> None:
        """Save a report and its charts, in an order that never leaves a link without its chart."""

        def write_markdown(chart_files: dict[str, str]) -> None:
            text = markdown.render(document, chart_files)
            self.write(REPORT_NAME, _with_checksum(f"{text}\n\n").encode())

        with self.saving():
            write_markdown({})
            self._remove_charts()
            svgs = {chart.name: self._draw(chart) for chart in document.charts()}
            if svgs:
                write_markdown(
                    {c.name: self._write_chart(c, svgs[c.name]) for c in document.charts()}
                )
            if with_html:
                self.check_replaceable(HTML_NAME)
                self._write_html(document, lambda chart: svgs[chart.name])


def saved_files(command: str) -> list[str]:
    """Return the names of the files that a measuring command saves, apart from its charts."""
    return [files.RESULT_NAME, REPORT_NAME, *[HTML_NAME] * (command == "suite")]


class Output(ReportFolder):
    """The folder of a measurement. It is checked first, so that no result has nowhere to go."""

    def __init__(
        self,
        named: str | None,
        command: str,
        timeout: float = math.inf,
        hurried: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(named, command, timeout, hurried)
        self._names = saved_files(command)
        self._encoder, self._report_due_at = files.ResultEncoder(), 0.0
        for name in self._names:
            self.check_replaceable(name)
        self.watchdog.advice = "The result is not saved there, or only in part."

    @watched
    def _remove_html(self) -> None:
        """Remove the page of an earlier result, which would pass for that of the new one."""
        with self.saving():
            if self.holds(HTML_NAME) and _is_ours(path := self.folder / HTML_NAME):
                path.unlink()

    def save(self, result: Result, *, final: bool = False) -> None:
        """Save a result and its report. Charts are slow, so only the `final` save has them.

        A report costs more with each run, so one of many brief runs is not renewed at every save.
        """
        self.watchdog.recover()
        self.write(files.RESULT_NAME, *self._encoder.pieces(result))
        self._remove_html()
        if final or len(result.runs) <= _ALWAYS_REPORTED_RUNS or self._is_report_due():
            began = time.process_time()
            self._save_report(result, final=final)
            cost = time.process_time() - began
            self._report_due_at = time.monotonic() + cost / _REPORT_SHARE_OF_TIME

    def _is_report_due(self) -> bool:
        return time.monotonic() >= self._report_due_at

    def _save_report(self, result: Result, *, final: bool) -> None:
        document = report.document(result, charts_of(result.runs) if final else [])
        self.write_report(document, with_html=final and HTML_NAME in self._names)
