"""The folder that a result and its report are saved in."""

import itertools
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from pathlib import Path

from iobench import units
from iobench.errors import IobenchError, explained, printable
from iobench.reporting import markdown, markup
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.charts.model import Chart
from iobench.results import files
from iobench.results.model import Result

_REMEDY = "Choose another folder with --output."
_LONGEST_SAVE_SECONDS = 60
_LARGEST_CHART_BYTES = 8 * units.MIB


def _replace(path: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old content or the new."""
    prefix = f".{path.name}.iobench-"
    for killed in path.parent.glob(prefix + "[0-9a-f]" * 8):
        if killed.is_file() and time.time() - killed.lstat().st_mtime > _LONGEST_SAVE_SECONDS:
            killed.unlink(missing_ok=True)
    unfinished = path.with_name(prefix + secrets.token_hex(4))
    try:
        with unfinished.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.name == markdown.REPORT_NAME:
        return markup.is_unedited(path.read_text("utf-8", "replace"))
    if path.suffix == ".svg":
        readable = os.access(path, os.R_OK) and path.stat().st_size < _LARGEST_CHART_BYTES
        return readable and markup.is_unedited(path.read_text("utf-8", "replace"), path.name)
    try:
        files.read_result(path)
    except IobenchError:
        return False
    return True


class Folder:
    """Where a command's files go. It is made when the first is written."""

    def __init__(self, named: str | None, command: str) -> None:
        self._must_be_new = named is None
        self.folder = Path(named or f"reports/{datetime.now():%Y%m%d-%H%M%S}-{command}")
        with self.saving():
            nearest = next(p for p in (self.folder, *self.folder.parents) if os.path.lexists(p))
            if not nearest.is_dir():
                raise OSError(f"{printable(nearest)} is not a folder")
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise OSError(f"{printable(nearest.absolute())} is not writable")

    def saving(self) -> AbstractContextManager[None]:
        return explained(f"save results in {printable(self.folder)}", _REMEDY)

    def holds(self, name: str) -> bool:
        return not self._must_be_new and os.path.lexists(self.folder / name)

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

    def write(self, name: str, content: bytes) -> None:
        with self.saving():
            self._create()
            _replace(self.folder / name, content)

    def _write_chart(self, chart: Chart) -> str:
        """Under the first name that no file of the user's has."""
        from iobench.reporting.charts.drawing import svg

        suffixes = itertools.chain([""], (f"-{n}" for n in itertools.count(2)))
        names = (f"{chart.name}{suffix}.svg" for suffix in suffixes)
        name = next(n for n in names if not self.holds(n) or _is_ours(self.folder / n))
        self.write(name, markup.signed(svg(chart), name).encode())
        return name

    def write_report(
        self, report: Callable[[Mapping[str, Chart]], str], charts: Sequence[Chart]
    ) -> None:
        """In an order that leaves no link without its chart, wherever it is interrupted."""
        with self.saving():
            self.write(markdown.REPORT_NAME, report({}).encode())
            for stale in filter(_is_ours, list(self.folder.glob("*.svg"))):
                stale.unlink()
            if drawn := {self._write_chart(chart): chart for chart in charts}:
                self.write(markdown.REPORT_NAME, report(drawn).encode())


class Output(Folder):
    """Checked before a run, so that an hour's measurement never has nowhere to go."""

    def __init__(self, named: str | None, command: str) -> None:
        super().__init__(named, command)
        self.check_replaceable(files.RESULT_NAME)
        self.check_replaceable(markdown.REPORT_NAME)

    def save(self, result: Result, *, final: bool = False) -> None:
        """Charts take a second or two, so they wait for the final save."""
        self.write(files.RESULT_NAME, files.to_json(result))
        charts = charts_of(result.runs) if final else []
        self.write_report(partial(markdown.report, result), charts)
