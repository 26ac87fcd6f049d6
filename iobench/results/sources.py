"""The results that `report` and `compare` are given: paths, or from Python also Results."""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from iobench.errors import IobenchError, explained, printable
from iobench.results import files
from iobench.results.model import Result

Source = Result | str | os.PathLike[str]
Sources = Iterable[Source | Iterable[Source]]
Note = Callable[[str], None]  # tells the user of something that was passed over


def flattened(sources: Sources) -> list[Result | Path]:
    found: list[Result | Path] = []
    for source in sources:
        if isinstance(source, Result):
            found.append(source)
        elif isinstance(source, str | os.PathLike):
            if not os.fspath(source):
                raise IobenchError(
                    "a path is empty", "Check that the variable that names it is set."
                )
            found.append(Path(os.path.expanduser(source)))
        elif isinstance(source, Iterable) and not isinstance(source, bytes):
            found += flattened(source)
        else:
            raise IobenchError(
                f"a {type(source).__name__} is neither a result nor a path",
                "Give what a measuring function returned, a result.json, or its folder.",
            )
    return found


def read(source: Result | Path, *, in_detail: bool = True) -> Result:
    return source if isinstance(source, Result) else files.read_result(source, in_detail=in_detail)


def name_of(source: Result | Path) -> str:
    if isinstance(source, Path):
        return printable(source)
    return f"the result of `{printable(source.command)}`"


def started_at(result: Result) -> datetime | None:
    """Return when the first run began, in UTC, or None if there is no run or no valid time."""
    try:
        moment = msgspec.convert(result.runs[0].started, datetime)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (IndexError, msgspec.ValidationError, OverflowError):
        return None


def _within(source: Result | Path, note: Note) -> Iterator[Result | Path]:
    """Yield a result, or all those in the folders of a folder that holds none of its own."""
    if isinstance(source, Result):
        yield source
        return
    with explained(f"read {printable(source)}", "Check its permissions."):
        if not source.is_dir() or (source / files.RESULT_NAME).exists():
            yield source
        elif inside := sorted(source.glob(f"*/{files.RESULT_NAME}")):
            yield from inside
        else:  # such as the folder of an earlier report, which reports/* names too
            note(f"{printable(source)} holds no result, and is left out")


def history(sources: Iterable[Result | Path], note: Note) -> list[Result]:
    """Return the results by date, each once, and without their histograms and timelines."""
    dated: dict[tuple[datetime, int, float], Result] = {}
    for source in (each for given in sources for each in _within(given, note)):
        result = read(source, in_detail=False)
        if not result.runs:
            note(f"{name_of(source)} has no run, and is left out")
            continue
        if not (moment := started_at(result)):
            raise IobenchError(
                f"{name_of(source)} has no date: '{printable(result.runs[0].started[:40])}' is "
                "not a time such as 2027-01-31T02:00:00Z",
                "Correct the `started` of its first run, or leave it out.",
            )
        key = moment, result.runs[0].bytes, result.runs[0].seconds  # a redacted copy has them too
        if key in dated:
            note(f"{name_of(source)} repeats another result, and counts once")
        dated.setdefault(key, result)
    return [dated[key] for key in sorted(dated)]
