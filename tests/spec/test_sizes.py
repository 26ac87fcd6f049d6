"""Mixes of sizes, whose arithmetic is a stored format."""

import hashlib
import statistics
from collections import Counter

import pytest

from iobench import IobenchError
from iobench.spec import sizes
from iobench.spec.parse import parse_option
from iobench.spec.sizes import SizeMix
from iobench.units import KIB, MIB

RANGE, LIST, SPREAD = "4KiB..64MiB", "4KiB:70%+1MiB:30%", "146600628B+-68341808B"


@pytest.mark.parametrize(
    ("text", "digest"),
    [(RANGE, "ac12547a7df2ef73"), (LIST, "99c833922ba83126"), (SPREAD, "cb44bed54f3dea36")],
)
def test_a_cycle_never_changes(text, digest):
    assert hashlib.sha256(repr(SizeMix(text).cycle).encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize("first", [0, 500, 10**9])
def test_any_stretch_of_a_range_is_even_over_its_doublings(first):
    mix = SizeMix(RANGE)
    found = Counter(sizes.of_object(mix, first + n).bit_length() for n in range(140))
    assert sorted(found) == list(range(13, 27)) and set(found.values()) <= {8, 9, 10, 11, 12}
    assert mix.classes[0] == (4 * KIB, 8 * KIB - 1) and mix.classes[-1] == (32 * MIB, 64 * MIB)


def test_whole_percentages_are_exact_in_every_hundred_objects():
    mix = SizeMix("0:1%+4KiB:66%+1MiB:33%")
    found = Counter(sizes.of_object(mix, number) for number in range(37, 137))
    assert found == {0: 1, 4 * KIB: 66, MIB: 33}


def test_a_spread_keeps_its_mean_and_nearly_its_deviation():
    cycle = SizeMix(SPREAD).cycle
    assert statistics.fmean(cycle) == pytest.approx(146_600_628, abs=1) and min(cycle) == 4096
    assert statistics.pstdev(cycle) / 68_341_808 == pytest.approx(0.97, abs=0.005)


@pytest.mark.parametrize("text", [RANGE, LIST, SPREAD, "1..2", "1..1PiB", "16+-8", "5000..7000"])
def test_totals_and_classes_agree_with_the_objects_one_by_one(text):
    mix = SizeMix(text)
    for objects, sets in (1, 1), (64, 3), (2500, 2):
        total = sum(sizes.of_object(mix, number // sets) for number in range(objects))
        assert sizes.total(mix, objects, sets) == total
        assert sizes.most_within(mix, total, sets) == objects
        assert sizes.most_within(mix, total - 1, sets) == objects - 1
    for size, index in zip(mix.cycle, mix.class_cycle, strict=True):
        assert mix.classes[index][0] <= size <= mix.classes[index][1]


def test_a_mix_has_one_spelling_and_can_be_swept():
    parsed = parse_option("size", "1m:30% + 4096:70.0%, 4k .. 64M,4KiB..64MiB,1MiB")
    assert list(map(sizes.as_option, parsed)) == [LIST, RANGE, "1MiB"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("64MiB..4KiB", "smaller size comes first"),
        ("0..4KiB", "from 1 B"),
        ("4KiB..", "is not a size"),
        ("4KiB...1MiB", "two dots"),
        ("4KiB-64MiB", "as in 4KiB..64MiB"),
        ("4KiB:70%+1MiB:20%", "add up to 90%"),
        ("4KiB:70%,1MiB:30%", "joined by +"),
        ("4KiB:50%+4096:50%", "4 KiB twice"),
        ("4KiB:100%", "2 to 32 sizes"),
        ("4KiB:70%+1MiB", "sizes and shares"),
        ("1MiB+-1MiB", "over half of its mean"),
    ],
)
def test_a_bad_mix_is_explained(text, words):
    with pytest.raises(IobenchError) as refusal:
        parse_option("size", text)
    assert words in str(refusal.value)
