"""The sizes of a set's objects: one size, or a mix in which an object's number decides its size.

A mix is a cycle of sizes that repeats. Its arithmetic is a stored format: see docs/datasets.md.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

from iobench import units
from iobench.spec import quantities

MAX_SIZE = 1024 * units.TIB
_MOST_LISTED = 32
# Neighbouring Fibonacci numbers, so that any stretch of the cycle samples all of it evenly.
_STEPS, _STRIDE = 987, 610
_RANGE, _SPREAD, _SHARE = "..", "+-", ":"
_SHARDS = "shards="


class _Shape(NamedTuple):
    text: str
    label: str
    cycle: tuple[int, ...]
    class_starts: tuple[int, ...]


def _size(text: str, low: int) -> int:
    if not low <= (size := quantities.size(text)) <= MAX_SIZE:
        bounds = f"from {units.size(low)} to {units.size(MAX_SIZE)}"
        raise ValueError(f"is out of range: each size must be {bounds}")
    return size


def _scattered(ascending: list[int]) -> tuple[int, ...]:
    return tuple(ascending[(_STEPS // 2 + n * _STRIDE) % _STEPS] for n in range(_STEPS))


def _range(text: str) -> _Shape:
    if "..." in text:  # the third dot would pass for a decimal point
        raise ValueError("is not a range: write it with two dots, as in 4KiB..64MiB")
    low, high = (_size(part, 1) for part in text.split(_RANGE, 1))
    if low >= high:
        raise ValueError("is not a range: the smaller size comes first, as in 4KiB..64MiB")
    exact = Context(prec=40)  # unlike a float's power, this is the same on every machine
    half_step = exact.power(exact.divide(high, low), exact.divide(1, 2 * _STEPS))
    step, size, sizes = exact.power(half_step, 2), exact.multiply(low, half_step), []
    for _ in range(_STEPS):
        sizes.append(round(size))
        size = exact.multiply(size, step)
    return _Shape(
        f"{units.exact_size(low)}{_RANGE}{units.exact_size(high)}",
        f"{units.size(low)} to {units.size(high)}",
        _scattered(sizes),
        (*(low << n for n in range(((high - 1) // low).bit_length())), high + 1),
    )


def _spread(text: str) -> _Shape:
    mean, deviation = (_size(part, 1) for part in text.split(_SPREAD, 1))
    if 2 * deviation > mean:
        raise ValueError("varies by over half of its mean: give a range, as in 4KiB..64MiB")
    # Both tails are cut alike, which keeps the mean.
    limit = mean - min(units.PAGE_BYTES, mean // 8)
    scores = (round(10_000 * NormalDist().inv_cdf((n + 0.5) / _STEPS)) for n in range(_STEPS))
    sizes = [mean + max(-limit, min(limit, score * deviation // 10_000)) for score in scores]
    return _Shape(
        f"{units.exact_size(mean)}{_SPREAD}{units.exact_size(deviation)}",
        f"{units.size(mean)} +/- {units.size(deviation)}",
        _scattered(sizes),
        (sizes[0], mean - deviation, mean, mean + deviation, sizes[-1] + 1),
    )


def _listed(text: str) -> _Shape:
    weights: dict[int, int] = {}  # in hundredths of a percent
    for item in text.split("+"):
        if not (match := re.fullmatch(r"([^:]+):\s*(\d{1,3}(?:\.\d{1,2})?)\s*%?\s*", item)):
            raise ValueError("is not a list of sizes and shares: write it as in 4KiB:70%+1MiB:30%")
        if (size := _size(match[1], 0)) in weights:
            raise ValueError(f"gives {units.size(size)} twice")
        weights[size] = int(Fraction(match[2]) * 100)
    if (total := sum(weights.values())) != 10_000:
        remedy = "give shares that make 100%, joined by + as in 4KiB:70%+1MiB:30%"
        raise ValueError(f"has shares that add up to {total / 100:g}%: {remedy}")
    if not all(weights.values()) or not 2 <= len(weights) <= _MOST_LISTED:
        raise ValueError(f"is not a mix: give 2 to {_MOST_LISTED} sizes, each with some share")
    weights, divisor = dict(sorted(weights.items())), math.gcd(*weights.values())
    turns = sorted(
        (Fraction(2 * turn + 1, weight), size)
        for size, weight in weights.items()
        for turn in range(weight // divisor)
    )
    return _Shape(
        "+".join(f"{units.exact_size(s)}{_SHARE}{w / 100:g}%" for s, w in weights.items()),
        " + ".join(f"{w / 100:g}% {units.size(s)}" for s, w in weights.items()),
        tuple(size for _, size in turns),
        tuple(weights),
    )


def _shards(text: str) -> _Shape:
    sizes = tuple(_size(part, 1) for part in text.removeprefix(_SHARDS).split("+"))
    return _Shape(
        _SHARDS + "+".join(map(str, sizes)),
        f"{units.size(sum(sizes))} in {units.counted(len(sizes), 'shard')}",
        sizes,
        (min(sizes), max(sizes) + 1),
    )


@lru_cache(maxsize=256)
def _shape(text: str) -> _Shape:
    if text.startswith(_SHARDS):
        return _shards(text)
    return (_listed if _SHARE in text else _spread if _SPREAD in text else _range)(text)


@dataclass(frozen=True)
class SizeMix:
    """Sizes that vary from object to object. `mix` is the text that --size takes."""

    mix: str

    def __post_init__(self) -> None:
        if not names_mix(self.mix):
            raise ValueError("is not a mix of sizes")
        object.__setattr__(self, "mix", _shape(self.mix).text)  # one spelling for each mix

    @classmethod
    def around(cls, mean: int, deviation: int) -> "SizeMix":
        return cls(f"{mean}B{_SPREAD}{deviation}B")

    @classmethod
    def of_shards(cls, sizes: Iterable[int]) -> "SizeMix":
        """Return exactly these sizes, in this order."""
        return cls(_SHARDS + "+".join(map(str, sizes)))

    @property
    def is_of_shards(self) -> bool:
        return self.mix.startswith(_SHARDS)

    @property
    def cycle(self) -> tuple[int, ...]:
        """Object n has the size at n modulo the cycle's length."""
        return _shape(self.mix).cycle

    @property
    def classes(self) -> list[tuple[int, int]]:
        """The least and the greatest size of each group by which results are split."""
        starts = _shape(self.mix).class_starts
        if _SHARE in self.mix:
            return [(size, size) for size in starts]
        ends = [end - 1 for end in starts[1:]]
        return list(zip(starts, ends, strict=False))

    @property
    def class_cycle(self) -> list[int]:
        """The index in `classes` of each size of the cycle."""
        starts = _shape(self.mix).class_starts
        return [bisect_right(starts, size) - 1 for size in self.cycle]


Size = int | SizeMix


def names_mix(text: str) -> bool:
    return any(mark in text for mark in (_RANGE, _SPREAD, _SHARE, _SHARDS))


def from_stored(value: int | str) -> Size:
    return SizeMix(value) if isinstance(value, str) else value


def to_stored(size: Size) -> int | str:
    return size.mix if isinstance(size, SizeMix) else size


def as_option(size: Size) -> str:
    return size.mix if isinstance(size, SizeMix) else units.exact_size(size)


def label(size: Size) -> str:
    return _shape(size.mix).label if isinstance(size, SizeMix) else units.size(size)


def cycle_of(size: Size) -> tuple[int, ...]:
    return size.cycle if isinstance(size, SizeMix) else (size,)


def of_object(size: Size, number: int) -> int:
    return (cycle := cycle_of(size))[number % len(cycle)]


def largest(size: Size) -> int:
    return max(cycle_of(size))


def mean(size: Size) -> int:
    """Return the mean size, rounded up."""
    return -(-sum(cycle := cycle_of(size)) // len(cycle))


def total(size: Size, objects: int, sets: int = 1, each: Callable[[int], int] = int) -> int:
    """Sum the sizes, or `each` of them, over objects that are divided evenly among some sets."""
    values = list(map(each, cycle_of(size)))
    count, longer = divmod(objects, sets)
    cycles, rest = divmod(count, len(values))
    return sets * (cycles * sum(values) + sum(values[:rest])) + longer * values[rest]


def most_within(size: Size, size_bytes: int, sets: int = 1) -> int:
    """Return how many objects, divided evenly among some sets, fit in these bytes."""
    if not isinstance(size, SizeMix):
        return size_bytes // max(size, 1)
    cycles, rest = divmod(size_bytes, sets * sum(size.cycle))
    counts = range(1, sets * len(size.cycle))
    return cycles * sets * len(size.cycle) + bisect_right(
        counts, rest, key=lambda count: total(size, count, sets)
    )
