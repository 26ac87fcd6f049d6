"""Compares the command that a result records with another."""

import shlex
from collections.abc import Iterator
from itertools import dropwhile

from iobench.errors import IobenchError
from iobench.spec.declaration import flag_name
from iobench.spec.options import OPTIONS
from iobench.spec.parse import parse_option

# A failure's remedy may be to raise --timeout, and no run that ended well depends on it.
_MAY_DIFFER = ("dry_run", "timeout")


def _read(line: str) -> tuple[str, dict[str, list[str]]]:
    """Return the command's name, and the values that each option was given."""
    try:
        words = shlex.split(line)
    except ValueError:
        return line, {}
    given: dict[str, list[str]] = {}
    rest = dropwhile(lambda word: not word.startswith("--"), words)
    for flag in rest:
        values = given.setdefault(name := flag[2:].replace("-", "_"), [])
        if name in OPTIONS and OPTIONS[name].metavar:
            values.append(next(rest, ""))
    return " ".join(words[:2]), given


def _meaning(name: str, texts: list[str] | None) -> object:
    if not texts or name not in OPTIONS:
        return texts
    try:
        return parse_option(name, texts if texts[1:] else texts[0])
    except IobenchError:
        return texts


def _shown(texts: list[str] | None) -> str:
    return "left out" if texts is None else shlex.join(texts) or "given"


def differences(earlier: str, now: str) -> Iterator[str]:
    """Yield a clause for each option whose value differs, however it is spelled.

    Targets are not compared, since one name may stand for different places.
    """
    (earlier_name, before), (name, after) = _read(earlier), _read(now)
    if earlier_name != name:
        yield f"it is from `{earlier_name}`, and this is `{name}`"
        return
    for option in before | after:
        old, new = before.get(option), after.get(option)
        if option not in _MAY_DIFFER and _meaning(option, old) != _meaning(option, new):
            yield f"{flag_name(option)} was {_shown(old)}, and is now {_shown(new)}"
