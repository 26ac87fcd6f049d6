"""Reads the command line that a result records, and compares it with another."""

import shlex
from collections.abc import Iterator

from iobench.errors import IobenchError
from iobench.spec.declaration import flag_name
from iobench.spec.options import OPTIONS
from iobench.spec.parse import parse_option

_NAMES = {flag_name(name): name for name in OPTIONS}
# A failure's remedy may be to raise --timeout, and no run that ended well depends on it.
_MAY_DIFFER = ("dry_run", "timeout")


def read(line: str) -> tuple[str, list[str], dict[str, list[str]]]:
    """Return a recorded command's name, its targets, and the values of each of its options."""
    _, command, *words = shlex.split(line)
    targets: list[str] = []
    options: dict[str, list[str]] = {}
    remaining = iter(words)
    for word in remaining:
        if name := _NAMES.get(word):
            values = options.setdefault(name, [])
            values += [next(remaining)] if OPTIONS[name].metavar else []
        else:
            targets.append(word)
    return command, targets, options


def _meaning(name: str, texts: list[str] | None) -> object:
    if not texts:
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
    try:
        (earlier_name, _, before), (name, _, after) = read(earlier), read(now)
    except (ValueError, StopIteration):
        yield "its command cannot be read"
        return
    if earlier_name != name:
        yield f"it is from `iobench {earlier_name}`, and this is `iobench {name}`"
        return
    for option in before | after:
        old, new = before.get(option), after.get(option)
        if option not in _MAY_DIFFER and _meaning(option, old) != _meaning(option, new):
            yield f"{flag_name(option)} was {_shown(old)}, and is now {_shown(new)}"
