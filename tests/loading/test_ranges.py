"""The bytes that were asked for arrive, and nothing else is written, from files and from S3."""

import random
import sys

import pytest
from support.loading import MIB, Guarded

import iobench
from iobench import IobenchError

EDGES = [0, 1, 511, 4095, 4096, 4097, 40_000, 131_072, MIB + 5, 2 * MIB, 2 * MIB + 1, 8 * MIB + 1]


def cases(size_bytes, count):
    """Yield arrays with a range for each: lined up with the source's pages, and not."""
    draw = random.Random(count).choice
    for _ in range(count):
        offset, size = draw(EDGES), draw(EDGES)
        shift, spare = draw([offset % 4096, offset % 4096, 16, 4095]), draw([0, 1, 5000])
        if draw([True, False]):
            yield Guarded(size + spare, shift), offset, size, size
        else:
            offset = size_bytes - size
            yield Guarded(size + spare, draw([offset % 4096, shift])), offset, None, size


def test_a_range_arrives_and_nothing_else(reader, store, data):
    source = store("data", data)
    for guarded, offset, size, count in cases(len(data), 30):
        assert reader.read_into(guarded.array, source, offset, size) == count
        assert guarded.holds_only(data[offset : offset + count]), (offset, size)


def test_many_ranges_arrive_at_once(reader, store, data):
    source, wanted = store("data", data), list(cases(len(data), 70))
    counts = reader.read_many([(each.array, source, *span) for each, *span, _ in wanted])
    assert counts == [count for *_, count in wanted]
    assert all(each.holds_only(data[at : at + count]) for each, at, _, count in wanted)


@pytest.mark.parametrize("shift", [0, 3])
def test_whole_sources_of_any_size_arrive_in_arrays_of_any_size(reader, store, data, shift):
    sizes = [0, 1, 4096, 110_000, 2 * MIB + 1, 8 * MIB, len(data)]
    for size in sizes:
        source = store(f"{size}", data[:size])
        for guarded in Guarded(size, shift), Guarded(size + 9 * MIB, shift):
            assert reader.read_into(guarded.array, source) == size
            assert guarded.holds_only(data[:size])


def test_a_list_may_mix_files_and_buckets(reader, s3, target):
    (target / "é f").write_bytes(b"file")
    s3.objects.update({"a": b"one", "é/b c+d": b"three"})
    sources = ["s3://first/a", target / "é f", "S3://second/é/b c+d", "s3://first/a"]
    arrays = [bytearray(5) for _ in sources]
    assert reader.read_many(zip(arrays, sources, strict=True)) == [3, 4, 5, 3]
    assert arrays == [b"one\0\0", b"file\0", b"three", b"one\0\0"]
    assert sorted(request.bucket for request in s3.requests) == ["first", "first", "second"]
    assert reader.read_many([]) == []


@pytest.mark.parametrize(
    ("room", "span", "cause"),
    [
        (99, (), "data has 100 bytes, and the array only 99"),
        (0, (), "data has 100 bytes, and the array only 0"),
        (89, (10,), "data has 90 bytes from offset 10, and the array only 89"),
        (200, (101,), "data has 100 bytes, and the range reaches to 101"),
        (200, (50, 51), "data has 100 bytes, and the range reaches to 101"),
        (9, (0, 10), "10 bytes of .*data were asked for, and the array has only 9"),
        (200, (-1,), "the offset -1 is not a number of bytes"),
        (200, (0, 1.5), "the size 1.5 is not a number of bytes"),
        (200, (2**64,), "the offset .* is not a number of bytes"),
    ],
    ids=range(9),
)
def test_a_range_that_does_not_fit_is_refused_untouched(store, s3, room, span, cause):
    source, guarded = store("data", b"x" * 100), Guarded(room)
    with pytest.raises(IobenchError, match=cause):
        iobench.read_into(guarded.array, source, *span, **s3.options)
    assert guarded.holds_only(b"")


def test_a_missing_source_is_named_and_the_reader_goes_on(reader, store):
    source = store("data", b"data")
    reads = [(bytearray(4), source) for _ in range(100)]
    for failing in [(bytearray(4), f"{source}-gone")], [(bytearray(), f"{source}-gone", 0, 0)]:
        for some in failing, reads[:50] + failing + reads[50:]:
            with pytest.raises(IobenchError, match=f"{source}-gone"):
                reader.read_many(some)
    assert reader.read_many(reads) == [4] * 100
    assert all(array == b"data" for array, _ in reads)


def test_no_python_runs_for_each_read_of_a_list(reader, store):
    source, calls = store("data", b"data"), []
    reads = [(array, source) for array in iobench.empty(800).reshape(200, 4)]
    reader.read_many(reads[:1])
    sys.setprofile(lambda _, event, __: calls.append(event))
    try:
        reader.read_many(reads)
    finally:
        sys.setprofile(None)
    assert 0 < calls.count("call") < len(reads) / 2
