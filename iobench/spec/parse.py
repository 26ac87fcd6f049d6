"""Turns options into a Spec, refusing what is wrong, ambiguous or past a limit."""

import difflib
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from iobench.errors import IobenchError, printable
from iobench.spec import parsers, quantities, rules, s3
from iobench.spec.commands import COMMANDS
from iobench.spec.declaration import flag_name
from iobench.spec.keywords import PathName
from iobench.spec.model import Spec
from iobench.spec.names import NULL_TARGET
from iobench.spec.options import GROUP_OF, GROUPS, OPTIONS
from iobench.spec.parsers import as_list, as_pairs

MAX_TARGETS = 256
_NULL_SPELLINGS = (NULL_TARGET, f"{NULL_TARGET}//")
_CUSTOMER_KEYS = ("source_sse_c_key", "dest_sse_c_key")
TargetNames = Sequence[PathName | Sequence[PathName]]


def _texts(name: str, value: object) -> list[str]:
    """Return the value as it would be typed, once for each time that the option is given."""
    if name == "note":
        return as_pairs(value, "=")
    if name == "mix":
        return [",".join(as_pairs(value, "="))]
    if name == "header":
        return list(map(s3.header_to_show, as_pairs(value, ":")))
    if name in _CUSTOMER_KEYS:
        return [s3.customer_key_to_show(value)]
    if (metavar := OPTIONS[name].metavar) == "TIME" and not isinstance(value, str):
        return [f"{quantities.seconds(value):g}s"]
    texts = list(map(str, as_list(value)))
    if metavar == "SIZE*" and len(texts) > 1:
        texts = [f"{text}B" if text.isdigit() else text for text in texts]
    return texts if name == "require" else [",".join(texts)]


def _as_typed(value: Any) -> Any:
    """Decode the UTF-8 that Python leaves escaped in an ASCII locale. A path must stay as it is."""
    if isinstance(value, list):
        return list(map(_as_typed, value))
    if isinstance(value, str):
        with suppress(UnicodeError):
            return value.encode(errors="surrogateescape").decode()
    return value


def parse_option(name: str, value: object) -> Any:
    if name == "host":
        raise IobenchError(
            "there is no --host",
            "Name S3 servers as in --endpoint http://host:9000, and client nodes in --hosts.",
        )
    if name not in OPTIONS:
        close = difflib.get_close_matches(name, OPTIONS, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"Options: {', '.join(OPTIONS)}."
        raise IobenchError(f"there is no option named {printable(name)}", remedy)
    try:
        parse = OPTIONS[name].parse
        return parse(value if parse is parsers.path else _as_typed(value))
    except ValueError as problem:
        is_secret = name in ("header", *_CUSTOMER_KEYS)
        texts = _texts(name, value) if is_secret else map(str, as_list(value))
        typed = printable(s3.endpoint_to_show(",".join(texts)))[:200]
        cause, _, remedy = printable(str(problem)).partition(": ")
        if cause == "is not one of":
            cause, remedy = "is not known", f"choose from: {remedy}"
        raise IobenchError(
            f"{flag_name(name)} '{typed}' {cause}",
            f"{remedy[0].upper()}{remedy[1:]}." if remedy else "",
        ) from None


def parse_targets(targets: TargetNames) -> tuple[str, ...]:
    named = [target for group in targets for target in as_list(group)]
    if not named and (from_environment := os.environ.get("IOBENCH_TARGET")):
        named = [from_environment]
    if len(named) > MAX_TARGETS:
        raise IobenchError(f"{len(named):,} targets are too many", f"The limit is {MAX_TARGETS}.")
    try:
        paths = [parsers.path(target) for target in named]
    except ValueError:
        raise IobenchError(
            "a target is empty or is not a path", "Check that the variable that names it is set."
        ) from None
    paths = [_as_typed(path) if s3.names_bucket(path) else path for path in paths]
    return tuple(NULL_TARGET if path.lower() in _NULL_SPELLINGS else path for path in paths)


def _command_line(command: str, targets: Sequence[str], options: Mapping[str, object]) -> str:
    words = ["iobench", command, *(f"./{path}" if path[0] == "-" else path for path in targets)]
    for name in OPTIONS:
        if name in ("output", "resume", "metrics") or (value := options.get(name, False)) is False:
            continue
        if value is True:
            words.append(flag_name(name))
        else:
            words += [word for text in _texts(name, value) for word in (flag_name(name), text)]
    return shlex.join(map(printable, words))


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def make_spec(
    command: str, targets: TargetNames, options: Mapping[str, object], job_ranks: int = 1
) -> Spec:
    """Parse and check a command. `job_ranks` is the size of the MPI job that it runs in."""
    given = {name: value for name, value in options.items() if value not in (None, [], ())}
    parsed = {name: parse_option(name, value) for name, value in given.items()}
    paths = parse_targets(targets)
    parsed.setdefault("nodes", (len(parsed.get("hosts", ())) or job_ranks,))
    if job_ranks > 1:  # so that the command repeats it outside this job too
        given.setdefault("nodes", job_ranks)
    groups = {
        field: group(**{name: value for name, value in parsed.items() if GROUP_OF[name] == field})
        for field, group in GROUPS.items()
    }
    spec = Spec(
        command=COMMANDS[command],
        command_line=_command_line(command, paths, given),
        targets=paths,
        folder=_current_folder(),
        given=frozenset(name for name, value in given.items() if value is not False),
        **groups,
    )
    rules.check(spec, job_ranks)
    return spec
