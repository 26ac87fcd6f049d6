"""Data that compresses or deduplicates, against other tools and the manual's own formula."""

import random
import subprocess

import pytest
from support import needs
from support.plans import KIB, data_of

from iobench.engine import _core
from iobench.engine.plan import Generated
from iobench.spec.reduction import Ratios, Reduction, reached, reduction_for
from iobench.spec.sizes import SizeMix, of_object, total

MIB, SEED = 1024 * KIB, 0xFEDCBA9876543210


def objects_of(ratios, size, count):
    objects = Generated(size, SEED, 1, reduction_for(ratios, size, count))
    return [data_of(objects, number) for number in range(count)]


def dedupe_ratio(objects):
    blocks = [each[at : at + 4096] for each in objects for at in range(0, len(each), 4096)]
    return len(blocks) / len(set(blocks))


def zstd_ratio(data):
    needs.require_programs("zstd", package="zstd")
    packed = subprocess.run("zstd", input=data, capture_output=True, check=True)
    return len(data) / len(packed.stdout)


@pytest.mark.parametrize("size", [MIB, 1000, SizeMix("100..200KiB")], ids=str)
@pytest.mark.parametrize("ratio", [1.1, 2, 3.5, 20])
def test_zstd_finds_the_ratio_and_no_block_repeats(ratio, size):
    objects = objects_of(Ratios(compress=ratio), size, 2 if size == MIB else 60)
    assert zstd_ratio(b"".join(objects)) == pytest.approx(ratio, rel=0.1)
    assert dedupe_ratio(objects) == 1


@pytest.mark.parametrize("size", [4 * KIB, 150_001, SizeMix("4KiB..1MiB")], ids=str)
@pytest.mark.parametrize("ratio", [1.2, 3, 16])
def test_a_block_count_finds_the_ratio_that_was_foreseen(ratio, size):
    found = dedupe_ratio(objects_of(Ratios(dedupe=ratio), size, 50))
    assert found == pytest.approx(ratio, rel=0.1)
    assert found == pytest.approx(reached(Ratios(dedupe=ratio), size, 50).dedupe)


def test_neither_ratio_changes_the_other():
    objects = objects_of(Ratios(compress=50, dedupe=2), 12 * MIB, 1)
    assert zstd_ratio(objects[0]) == pytest.approx(50, rel=0.1) and dedupe_ratio(objects) == 2


def test_a_large_set_keeps_its_ratio_in_every_window():
    made = reduction_for(Ratios(dedupe=2.5), 64 * MIB, 10**6)
    assert made.distinct_pages == 4096 and made.window_pages == 10240


def as_in_the_manual(objects, number):
    made, size, data = objects.reduction, of_object(objects.size_bytes, number), bytearray()
    before = total(objects.size_bytes, number, each=lambda each: each // 4096)
    for page, start in enumerate(range(0, size, 4096)):
        length, i = min(4096, size - start), before + page
        if length < 4096:
            i = -1 - number
        elif made.window_pages:
            window, distinct = made.window_pages, made.distinct_pages
            i = i // window * distinct + i % window % distinct
        block = bytearray(data_of(Generated(length, (SEED + 8 * i) % 2**64, 1), 0))
        end = (length - 16) // 4 * 4
        zeros = (length + -length * made.random_bytes // 4096) // 4 * 4
        for at in range(max(16, end - zeros), end):
            block[at] = 0
        data += block
    return data


@pytest.mark.parametrize("random_bytes", [1, 79, 528, 1021, 4000, 4096])
@pytest.mark.parametrize("window", [(0, 0), (7, 3)])
def test_any_range_is_made_and_checked_as_the_manual_says(random_bytes, window):
    chance, made = random.Random(1), Reduction(Ratios(), random_bytes, *window)
    objects = Generated(SizeMix("1..64KiB"), SEED, 1, made)
    for number in range(980, 1010):
        whole = as_in_the_manual(objects, number)
        assert data_of(objects, number) == whole
        start, end = sorted(chance.sample(range(len(whole) + 1), 2))
        _core.make_data(part := bytearray(end - start), objects, number, start)
        assert part == whole[start:end]
        assert _core.first_wrong_byte(part, objects, number, start) is None
        part[wrong := chance.randrange(len(part))] ^= 1
        assert _core.first_wrong_byte(part, objects, number, start) == wrong
