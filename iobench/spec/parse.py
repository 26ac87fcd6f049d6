"""Turns options into a Spec, refusing what is wrong, ambiguous or past a limit."""

import difflib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from iobench import units
from iobench.catalogue.gpus import find_gpu
from iobench.catalogue.workloads import find_checkpoint, find_workload
from iobench.errors import IobenchError, printable
from iobench.spec import hosts, quantities, requirements, rules, s3
from iobench.spec.commands import Command
from iobench.spec.model import MAX_GPUS, MAX_OBJECTS, Spec, Target
from iobench.spec.names import ALL, AUTO, NULL_TARGET, PATH_NAMES, WARNING_CODES
from iobench.spec.requirements import Requirement
from iobench.spec.rules import MAX_RUNS, flag_name

T = TypeVar("T")

MAX_SIZE = 1024 * units.TIB
MAX_CONCURRENCY = 16384
MAX_THREADS = 1024
MAX_TARGETS = 256
MAX_BATCH = 1_000_000
MAX_PREFETCH = 1024
MAX_SECONDS = 7 * 86400
TEMPORARY_PREFIX = "tmp-"


def _between(
    parse: Callable[[object], Any], low: float, high: float, show: Callable[[Any], str]
) -> Callable[[object], Any]:
    def bounded(value: object) -> Any:
        if not low <= (parsed := parse(value)) <= high:
            raise ValueError(f"is out of range: it must be from {show(low)} to {show(high)}")
        return parsed

    return bounded


def _count(low: int, high: int) -> Callable[[object], int]:
    return _between(quantities.count, low, high, "{:,}".format)


def _size(low: int, high: int = MAX_SIZE) -> Callable[[object], int]:
    return _between(quantities.size, low, high, units.size)


def _time(low: float) -> Callable[[object], float]:
    return _between(quantities.seconds, low, MAX_SECONDS, "{:g}s".format)


def _choice(*names: str, **aliases: str) -> Callable[[object], str]:
    def choose(value: object) -> str:
        word = str(value).strip().lower()
        spellings = {re.sub("[-_]", "", name): name for name in names} | aliases
        if not (name := spellings.get(re.sub("[-_]", "", word))):
            raise ValueError(f"is not one of: {', '.join(names)}")
        return name

    return choose


def _list(
    parse: Callable[[object], T], split: Callable[[object], list[str]] = quantities.items
) -> Callable[[object], tuple[T, ...]]:
    return lambda value: tuple(dict.fromkeys(map(parse, split(value))))


def _several(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("is not True or False")
    return value


def _count_or_auto(high: int) -> Callable[[object], int | str]:
    return lambda value: AUTO if str(value).lower() == AUTO else _count(1, high)(value)


def _reads(value: object) -> float:
    if not 0 < (share := quantities.share(value)) < 1:
        raise ValueError("is not between 0% and 100%: for one direction alone, use get or put")
    return share


def _rate(value: object) -> quantities.Rate:
    if not (rate := quantities.rate(value)).per_second:
        raise ValueError("is zero: leave --rate out for no limit")
    return rate


def _device(value: object) -> str:
    if str(value).startswith("/"):
        raise ValueError(f"names a drive, but this option chooses memory: iobench get {value}")
    name = str(value).lower().replace("gpu", "cuda").replace(" ", "")
    match = re.fullmatch(r"cpu|cuda(?::(\d{1,3})(?:-(\d{1,3}))?)?", name)
    if not match or (match[2] and int(match[2]) < int(match[1])):
        raise ValueError("is not cpu, cuda, or GPUs as in cuda:1 or cuda:0-3")
    return name


def dataset_name(value: object) -> str:
    name = str(value)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise ValueError("is not a name of up to 100 letters, digits, dots, dashes and underscores")
    if name.startswith(TEMPORARY_PREFIX):
        raise ValueError(f"begins with '{TEMPORARY_PREFIX}', which marks temporary datasets")
    return name


def _pairs(value: object, separator: str) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}{separator}{text}" for key, text in value.items()]
    return list(map(str, _several(value)))


def _notes(value: object) -> tuple[tuple[str, str], ...]:
    notes: dict[str, str] = {}
    for note in _pairs(value, "="):
        key, equals, text = (printable(part.strip()) for part in note.partition("="))
        if not key or not equals:
            raise ValueError("is not KEY=VALUE, as in drives='8 x NVMe'")
        if key in notes:
            raise ValueError(f"gives '{key}' twice")
        notes[key] = text
    return tuple(notes.items())


def _requirements(value: object) -> tuple[Requirement, ...]:
    texts = (text for part in _several(value) for text in re.split(r",(?!\d)", str(part)))
    return tuple(map(requirements.parse, texts))


def _endpoints(value: object) -> tuple[str, ...]:
    return s3.endpoints(map(str, _several(value)))


def _storage_price(value: object) -> quantities.Price:
    return quantities.price(value, "TB([-/ ]mo(nth)?)?")


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not (path := os.fspath(value)) or "\0" in path:
        raise ValueError("is not a path")
    return os.path.expanduser(str(path))


_PARSERS: dict[str, Callable[[object], object]] = {
    "objects": _count(1, MAX_OBJECTS),
    "size": _list(_size(0), quantities.size_items),
    "duration": _time(0.001),
    "warmup": _time(0),
    "repeat": _count(1, MAX_RUNS),
    "concurrency": _list(_count_or_auto(MAX_CONCURRENCY)),
    "threads": _list(_count(1, MAX_THREADS)),
    "request_size": _list(_size(1), quantities.size_items),
    "order": _choice("sequential", "random", seq="sequential", rand="random"),
    "rate": _list(_rate, quantities.size_items),
    "device": _list(_device),
    "memory_path": _list(_choice(*PATH_NAMES, ALL)),
    "nodes": lambda value: tuple(sorted(_list(_count(1, hosts.MAX_NODES))(value))),
    "hosts": lambda value: hosts.hosts(map(str, _several(value))),
    "engine": _list(_choice(AUTO, "io_uring", "aio", uring="io_uring", libaio="aio")),
    "reads": _reads,
    "workload": lambda value: find_workload(str(value)),
    "gpu_model": lambda value: find_gpu(str(value)),
    "gpus": _list(_count_or_auto(MAX_GPUS)),
    "batch": _list(_count(1, MAX_BATCH)),
    "step_time": _time(1e-6),
    "prefetch": _list(_count(0, MAX_PREFETCH)),
    "gpu_price": lambda value: quantities.price(value, "(GPU[-/ ])?h(r|our)?"),
    "compare_gpus": _flag,
    "model": lambda value: find_checkpoint(str(value)),
    "ranks": _count(1, MAX_OBJECTS),
    "every": _time(0.001),
    "dest_endpoint": _endpoints,
    "dest_profile": lambda value: str(value).strip(),
    "dest_region": s3.region,
    "compare_tiers": _flag,
    "source_price": _storage_price,
    "dest_price": _storage_price,
    "quick": _flag,
    "verify": _flag,
    "no_fsync": _flag,
    "dataset": dataset_name,
    "working_set": _size(1, 1024 * MAX_SIZE),
    "cache_size": _size(0, 1024 * MAX_SIZE),
    "existing": _flag,
    "timeout": _time(0.001),
    "retries": _count(0, 100),
    "endpoint": _endpoints,
    "region": s3.region,
    "profile": lambda value: str(value).strip(),
    "ca_bundle": _path,
    "insecure": _flag,
    "anonymous": _flag,
    "create_bucket": _flag,
    "header": lambda value: s3.headers(_pairs(value, ":")),
    "sign_payload": _flag,
    "label": lambda value: printable(str(value).strip()),
    "note": _notes,
    "require": _requirements,
    "fail_on": _list(_choice(*WARNING_CODES)),
    "dry_run": _flag,
    "output": _path,
}
_REPEATED = ("note", "require")
_TIMES = ("duration", "warmup", "timeout", "step_time", "every")


def _texts(name: str, value: object) -> list[str]:
    """The value as it would be typed, once for each time that the option is given."""
    if name == "note":
        return _pairs(value, "=")
    if name == "header":
        return list(map(s3.header_to_show, _pairs(value, ":")))
    if name in _TIMES and not isinstance(value, str):
        return [f"{quantities.seconds(value):g}s"]
    texts = list(map(str, _several(value)))
    if name in ("size", "request_size") and len(texts) > 1:
        texts = [f"{text}B" if text.isdigit() else text for text in texts]
    return texts if name in _REPEATED else [",".join(texts)]


def parse_option(name: str, value: object) -> Any:
    if name == "host":
        raise IobenchError(
            "there is no --host",
            "Name S3 servers as in --endpoint http://host:9000, and client nodes in --hosts.",
        )
    if name not in _PARSERS:
        close = difflib.get_close_matches(name, _PARSERS, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"Options: {', '.join(_PARSERS)}."
        raise IobenchError(f"there is no option named {printable(name)}", remedy)
    try:
        return _PARSERS[name](value)
    except ValueError as problem:
        texts = _texts(name, value) if name == "header" else map(str, _several(value))
        typed = printable(s3.endpoint_to_show(",".join(texts)))[:200]
        cause, _, remedy = printable(str(problem)).partition(": ")
        if cause == "is not one of":
            cause, remedy = "is not known", f"choose from: {remedy}"
        raise IobenchError(
            f"{flag_name(name)} '{typed}' {cause}",
            f"{remedy[0].upper()}{remedy[1:]}." if remedy else "",
        ) from None


def _names_null(target: str) -> bool:
    return target.lower() in (NULL_TARGET, f"{NULL_TARGET}//")


def parse_targets(targets: Sequence[Target | Sequence[Target]]) -> tuple[str, ...]:
    named = [target for group in targets for target in _several(group)]
    if not named and (from_environment := os.environ.get("IOBENCH_TARGET")):
        named = [from_environment]
    if len(named) > MAX_TARGETS:
        raise IobenchError(f"{len(named):,} targets are too many", f"The limit is {MAX_TARGETS}.")
    try:
        return tuple(NULL_TARGET if _names_null(name) else name for name in map(_path, named))
    except ValueError:
        raise IobenchError(
            "a target is empty or is not a path", "Check that the variable that names it is set."
        ) from None


def _command_line(op: Command, targets: Sequence[str], options: Mapping[str, object]) -> str:
    words = ["iobench", op, *(f"./{path}" if path[0] == "-" else path for path in targets)]
    for name in _PARSERS:
        if name == "output" or (value := options.get(name, False)) is False:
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
    op: Command,
    targets: Sequence[Target | Sequence[Target]],
    options: Mapping[str, object],
    job_ranks: int = 1,
) -> Spec:
    """`job_ranks`: the size of the MPI job that we are in."""
    given = {name: value for name, value in options.items() if value not in (None, [], ())}
    parsed = {name: parse_option(name, value) for name, value in given.items()}
    paths = parse_targets(targets)
    parsed.setdefault("nodes", (len(parsed.get("hosts", ())) or job_ranks,))
    if job_ranks > 1:  # so that the command repeats it outside this job too
        given.setdefault("nodes", job_ranks)
    names = frozenset(name for name, value in given.items() if value is not False)
    spec = Spec(op, _command_line(op, paths, given), paths, _current_folder(), names, **parsed)
    rules.check(spec, job_ranks)
    return spec
