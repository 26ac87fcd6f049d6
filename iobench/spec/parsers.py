"""Parsers for the values of options. Each raises a ValueError that says what is wrong."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from iobench import units
from iobench.errors import printable
from iobench.spec import hosts, ops, orders, quantities, requirements, s3, sizes
from iobench.spec.names import AUTO, TEMPORARY_PREFIX
from iobench.spec.sizes import MAX_SIZE

T = TypeVar("T")
Parser = Callable[[object], T]

MAX_SECONDS = 7 * 86400


def _between(
    parse: Parser[Any], low: float, high: float, show: Callable[[Any], str]
) -> Parser[Any]:
    def bounded(value: object) -> Any:
        if not low <= (parsed := parse(value)) <= high:
            raise ValueError(f"is out of range: it must be from {show(low)} to {show(high)}")
        return parsed

    return bounded


def count(low: int, high: int) -> Parser[int]:
    return _between(quantities.count, low, high, "{:,}".format)


def tokens(high: int) -> Parser[int]:
    return _between(quantities.tokens, 1, high, "{:,}".format)


def token_rate(value: object) -> float:
    return float(_between(quantities.tokens_per_second, 1, 10**12, "{:,}".format)(value))


def or_auto(parser: Parser[T]) -> Parser[T | str]:
    return lambda value: AUTO if str(value).strip().lower() == AUTO else parser(value)


def size(low: int, high: int = MAX_SIZE) -> Parser[int]:
    return _between(quantities.size, low, high, units.size)


def object_size(value: object) -> sizes.Size:
    if sizes.names_mix(text := str(value).strip()):
        return sizes.SizeMix(text)
    if re.search(r"[A-Za-z]\s*-\s*\d.*[A-Za-z]", text):
        raise ValueError("is not a size: write a range as in 4KiB..64MiB")
    return size(0)(value)


def ratio(high: int) -> Parser[float]:
    return _between(quantities.ratio, 1, high, "{:g}".format)


def order(value: object) -> str:
    if orders.ZIPF in re.sub("[-_]", "", word := str(value).strip().lower()):
        return orders.zipf(word)
    names = orders.SEQUENTIAL, orders.RANDOM, orders.ZIPF
    return choice(*names, seq=orders.SEQUENTIAL, rand=orders.RANDOM)(value)


def time(low: float) -> Parser[float]:
    return _between(quantities.seconds, low, MAX_SECONDS, "{:g}s".format)


def choice(*names: str, **aliases: str) -> Parser[str]:
    def choose(value: object) -> str:
        word = str(value).strip().lower()
        spellings = {re.sub("[-_]", "", name): name for name in names} | aliases
        if not (name := spellings.get(re.sub("[-_]", "", word))):
            raise ValueError(f"is not one of: {', '.join(names)}")
        return name

    return choose


def list_of(parse: Parser[T], split: Parser[list[str]] = quantities.items) -> Parser[tuple[T, ...]]:
    return lambda value: tuple(dict.fromkeys(map(parse, split(value))))


def price(per: str) -> Parser[quantities.Price]:
    return lambda value: quantities.price(value, per)


def as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def as_pairs(value: object, separator: str) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}{separator}{text}" for key, text in value.items()]
    return list(map(str, as_list(value)))


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("is not True or False")
    return value


def text(value: object) -> str:
    return str(value).strip()


def label(value: object) -> str:
    return printable(text(value))


def listening_address(value: object) -> tuple[str, int]:
    pattern = r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*))?:)?(\d{1,5})"
    match = re.fullmatch(pattern, text(value), re.ASCII)
    if not match or not 0 < int(match[3]) < 2**16:
        raise ValueError(
            "is not a port, or an address and a port: write 9464, 0.0.0.0:9464 or [::1]:9464, "
            "with a port from 1 to 65535"
        )
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def path(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not (name := os.fsdecode(value)) or "\0" in name:
        raise ValueError("is not a path")
    return os.path.expanduser(name)


def read_share(value: object) -> float:
    if not 0 < (share := quantities.share(value)) < 1:
        raise ValueError("is not between 0% and 100%: for one direction alone, use get or put")
    return share


def hit_rate(value: object) -> float:
    # A rate is often written as a fraction, and only a bare 1 might be a percentage.
    is_one = value == 1 or re.fullmatch(r"1\.0+", str(value).strip())
    if (share := 1.0 if is_one else quantities.share(value)) > 1:
        raise ValueError("is not between 0% and 100%")
    return round(share, 6)


def mix(value: object) -> tuple[tuple[ops.Op, float], ...]:
    """Return each operation with its share, in a fixed order. The weights may have any sum."""
    weights: dict[str, float] = {}
    for item in quantities.items(as_pairs(value, "=")):
        if not (match := re.fullmatch(r"(\w+)\s*[=:]\s*(\d{1,9}(\.\d*)?|\.\d+)\s*%?", item)):
            raise ValueError(
                "is not a list of shares: write it like get=45,stat=30,put=15,delete=10"
            )
        name = choice(*(op.name for op in ops.MIX_OPS), head="stat")(match[1])
        if name in weights:
            raise ValueError(f"gives {name} twice")
        weights[name] = float(match[2])
    chosen = [op for op in ops.MIX_OPS if weights.get(op.name)]
    if len(chosen) < 2:
        raise ValueError("needs two operations or more: for one alone, use get, put or metadata")
    return tuple((op, round(weights[op.name] / sum(weights.values()), 12)) for op in chosen)


def metadata_ops(value: object) -> tuple[ops.Op, ...]:
    """Return them in the one order in which a single dataset serves them all."""
    names = [op.name for op in ops.METADATA_OPS]
    chosen = list_of(choice(*names, head="stat", unlink="delete"))(value)
    return tuple(op for op in ops.METADATA_OPS if op.name in chosen)


def rate(value: object) -> quantities.Rate:
    if not (parsed := quantities.rate(value)).per_second:
        raise ValueError("is zero: leave --rate out for no limit")
    return parsed


def device(value: object) -> str:
    if str(value).startswith("/"):
        raise ValueError(f"names a drive, but this option chooses memory: iobench get {value}")
    name = str(value).lower().replace("gpu", "cuda").replace(" ", "")
    match = re.fullmatch(r"cpu|cuda(?::(\d{1,3})(?:-(\d{1,3}))?)?", name)
    if not match or (match[2] and int(match[2]) < int(match[1])):
        raise ValueError("is not cpu, cuda, or GPUs as in cuda:1 or cuda:0-3")
    return name


def interface_name(value: object) -> str:
    name = str(value)
    # An address would pass for a name, and so would the label of one, such as eth0:1.
    if not re.fullmatch(r"(?![\d.]+$)[\w.@+-]{1,15}", name, re.ASCII):
        raise ValueError("is not a list of network interfaces: name them as `ip link` does")
    return name


def dataset_name(value: object) -> str:
    name = str(value)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise ValueError("is not a name of up to 100 letters, digits, dots, dashes and underscores")
    if name.startswith(TEMPORARY_PREFIX):
        raise ValueError(f"begins with '{TEMPORARY_PREFIX}', which marks temporary datasets")
    return name


def notes(value: object) -> tuple[tuple[str, str], ...]:
    found: dict[str, str] = {}
    for note in as_pairs(value, "="):
        key, equals, content = (printable(part.strip()) for part in note.partition("="))
        if not key or not equals:
            raise ValueError("is not KEY=VALUE, as in drives='8 x NVMe'")
        if key in found:
            raise ValueError(f"gives '{key}' twice")
        found[key] = content
    return tuple(found.items())


def requirement_list(value: object) -> tuple[requirements.Requirement, ...]:
    texts = (item for part in as_list(value) for item in re.split(r",(?!\d)", str(part)))
    return tuple(map(requirements.parse, texts))


def node_counts(value: object) -> tuple[int, ...]:
    return tuple(sorted(list_of(count(1, hosts.MAX_NODES))(value)))


def host_list(value: object) -> tuple[str, ...]:
    return hosts.hosts(map(str, as_list(value)))


def endpoint_list(value: object) -> tuple[str, ...]:
    return s3.endpoints(map(str, as_list(value)))


def header_list(value: object) -> tuple[tuple[str, str], ...]:
    return s3.headers(as_pairs(value, ":"))
