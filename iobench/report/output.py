"""The folder that a result and its report are saved in."""

import itertools
import os
import secrets
from datetime import datetime
from pathlib import Path

from iobench.errors import IobenchError, explained, printable
from iobench.report import markdown
from iobench.results import files
from iobench.results.model import Result

_REMEDY = "Choose another folder with --output."


def _replace(path: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old content or the new."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.name == markdown.REPORT_NAME:
        return markdown.is_unedited(path.read_text("utf-8", "replace"))
    try:
        files.read_result(path)
    except IobenchError:
        return False
    return True


class Output:
    """Checked before a run, so that an hour's measurement never has nowhere to go."""

    def __init__(self, named: str | None, command: str) -> None:
        self._must_be_new = named is None
        self.folder = Path(named or f"reports/{datetime.now():%Y%m%d-%H%M%S}-{command}")
        with explained(f"save results in {printable(self.folder)}", _REMEDY):
            nearest = next(p for p in (self.folder, *self.folder.parents) if os.path.lexists(p))
            if not nearest.is_dir():
                raise OSError(f"{printable(nearest)} is not a folder")
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise OSError(f"{printable(nearest.absolute())} is not writable")
            for path in (self.folder / files.RESULT_NAME, self.folder / markdown.REPORT_NAME):
                if named and os.path.lexists(path) and not _is_ours(path):
                    raise OSError(
                        f"that would replace {printable(path)}, which is not as iobench wrote it"
                    )

    def _create_new(self) -> None:
        stem = self.folder.name
        for attempt in itertools.count(2):
            try:
                self.folder.mkdir(parents=True)
                break
            except FileExistsError:
                self.folder = self.folder.with_name(f"{stem}-{attempt}")
        self._must_be_new = False

    def save(self, result: Result) -> None:
        with explained(f"save results in {printable(self.folder)}", _REMEDY):
            if self._must_be_new:
                self._create_new()
            self.folder.mkdir(parents=True, exist_ok=True)
            _replace(self.folder / files.RESULT_NAME, files.to_json(result))
            _replace(self.folder / markdown.REPORT_NAME, markdown.report(result).encode())
