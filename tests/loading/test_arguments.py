"""Which arrays, sources and options are taken, and how the others are refused."""

import array
import mmap
import os
import weakref

import numpy as np
import pytest

import iobench
from iobench import IobenchError


@pytest.fixture
def source(target):
    (target / "data").write_bytes(b"x" * 100)
    return target / "data"


class OnlyDlpack:
    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


class OldDlpack(OnlyDlpack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream: array.__dlpack__()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytearray(100),
        lambda: mmap.mmap(-1, 100),
        lambda: array.array("f", [0] * 25),
        lambda: np.zeros((5, 5), "f4"),
        lambda: np.zeros(20, "i4,u1"),
    ],
    ids=range(5),
)
def test_anything_with_the_buffer_protocol_is_filled(source, make):
    assert iobench.read_into(filled := make(), source) == 100
    assert bytes(memoryview(filled)) == b"x" * 100


def test_a_path_that_is_given_in_bytes_is_read(source):
    (entry,) = os.scandir(os.fsencode(source.parent))
    assert iobench.read_into(bytearray(100), entry) == 100


def test_a_numpy_type_that_no_protocol_describes_is_filled(source):
    dates = np.zeros((4, 4), "datetime64[s]")
    assert iobench.read_into(dates, source) == 100 and dates.tobytes() == b"x" * 100 + bytes(28)
    with pytest.raises(IobenchError, match="not contiguous"):
        iobench.read_into(dates.T, source)


@pytest.mark.parametrize("offering", [OnlyDlpack, OldDlpack])
def test_an_array_that_offers_only_dlpack_is_filled_and_let_go(source, offering):
    whole = np.zeros((7, 1, 5), "f4")
    rows = whole[1:6]
    assert iobench.read_into(offering(rows), source) == 100
    assert whole.tobytes() == bytes(20) + b"x" * 100 + bytes(20)
    alive, rows = weakref.ref(rows), None
    assert alive() is None


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(99, "u1"), "100 bytes, and the array only 99"),
        (np.frombuffer(bytes(100), "u1"), "read-only"),
        (np.zeros(400, "u1")[::2], "not contiguous"),
        (np.zeros((20, 20), "u1").T, "not contiguous"),
        (np.zeros(100, object), "Python objects"),
        (np.zeros(9, "i8,O,i8")[["f0", "f2"]], "gaps"),
        ([0] * 100, "does not offer its memory"),
    ],
    ids=range(7),
)
def test_an_array_that_cannot_be_filled_is_refused(source, array, cause):
    with pytest.raises(IobenchError, match=f"{source}.*{cause}"):
        iobench.read_into(array, source)
    assert b"xxxx" not in np.array(array).tobytes()


@pytest.mark.parametrize(
    ("offered", "cause"),
    [
        (OnlyDlpack(np.frombuffer(bytes(100), "u1")), "(?i)read-?only"),
        (OnlyDlpack(np.zeros(400, "u1")[::-2]), "not contiguous"),
        (OldDlpack(np.zeros(24, "f4")), "the array only 96"),
        (OnlyDlpack(np.zeros(100, "u1"), device=(10, 0)), "DLPack type 10"),
    ],
    ids=range(4),
)
def test_so_is_one_that_comes_through_dlpack(source, offered, cause):
    with pytest.raises(IobenchError, match=cause):
        iobench.read_into(offered, source)


def test_one_bad_array_stops_a_list_before_anything_is_read(source):
    with iobench.Reader() as reader, pytest.raises(IobenchError, match="read-only"):
        reader.read_many([(first := bytearray(100), source), (bytes(100), source)])
    assert first == bytes(100)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "empty or is not a path"),
        ("a\0b", "empty or is not a path"),
        (None, "empty or is not a path"),
        ("gs://bucket/key", "cannot read gs://"),
        ("s3://bucket", "there is no object s3://bucket\n"),
        ("s3://a b/key", "no bucket's name"),
        ("s3:///key", "no bucket's name"),
        ("\ud800", "is not a path"),
    ],
    ids=range(8),
)
def test_a_name_that_is_no_source_is_refused(name, cause):
    with pytest.raises(IobenchError, match=cause):
        iobench.read_into(bytearray(1), name)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: iobench.Reader(verify=True), "no option named verify"),
        (lambda: iobench.Reader(concurrency="1,2"), "one concurrency"),
        (lambda: iobench.Reader(timeout="soon"), "timeout 'soon'"),
        (lambda: iobench.Reader().read_many(3), "cannot take this int"),
        (lambda: iobench.Reader().read_many([bytearray(2)]), "item 0 of the list"),
        (lambda: iobench.read_into(bytearray(1), "x", threads=2), "no option named threads"),
        (lambda: iobench.empty(-1), "not a number of bytes"),
        (lambda: iobench.empty(np.array([2, 3])), "not a number of bytes"),
        (lambda: iobench.empty(2**62), "no memory"),
        (lambda: iobench.empty(1, "cuda:0-3"), "no device cuda:0-3"),
    ],
    ids=range(10),
)
def test_other_mistakes_are_explained(call, cause):
    with pytest.raises(IobenchError, match=cause):
        call()


@pytest.mark.parametrize("size", [0, 1, 110_000, 5 << 20])
def test_an_empty_array_starts_a_page(size):
    made = iobench.empty(size)
    assert (made.dtype, made.shape, made.flags.writeable) == (np.uint8, (size,), True)
    assert not size or made.ctypes.data % 4096 == 0
