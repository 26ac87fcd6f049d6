"""Past a limit, the refusal names it and allocates nothing large. At the limit, all is well."""

import contextlib
import itertools
import os
import re
import tracemalloc

import pytest
from support.scripted_s3 import Reply

import iobench
import iobench.api
from iobench.results.files import MAX_RESULT_BYTES
from iobench.spec.parse import make_spec

MIB = 2**20
TRAINING = {"size": "4K", "batch": 1, "step_time": "1ms", "working_set": "1M"}


@contextlib.contextmanager
def allocating_little():
    """Python's allocations are traced. The engine's show in the peak of resident memory."""

    def peak_bytes():
        with open("/proc/self/status") as status:
            return int(status.read().split("VmHWM:")[1].split()[0]) * 1024

    with open("/proc/self/clear_refs", "w") as reset:
        reset.write("5")
    before = peak_bytes()
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 8 * MIB and peak_bytes() - before < 32 * MIB
    finally:
        tracemalloc.stop()


def headers(count, value="x"):
    return [f"x-amz-meta-{number}:{value}" for number in range(count)]


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [
        ("get", {"objects": 10**9 + 1}, "to 1,000,000,000"),
        ("get", {"size": 2**50 + 1}, "to 1 PiB"),
        ("get", {"objects": 4097, "size": "1PiB", "working_set": "1PiB"}, "4,096 PiB"),
        ("get", {"concurrency": 16385}, "to 16,384"),
        ("get", {"threads": 1025}, "to 1,024"),
        ("get", {"repeat": 2001}, "to 2,000"),
        ("get", {"concurrency": range(1, 2002)}, "the limit is 2,000"),
        ("get", dict.fromkeys(["size", "threads", "concurrency"], range(1, 101)), "1,000,000 runs"),
        ("get", {"duration": 7 * 86400 + 1}, "to 604800s"),
        ("get", {"nodes": 1025}, "to 1,024"),
        ("get", {"hosts": "c[1-1025]"}, "limit of 1,024 hosts"),
        ("get", {"hosts": "c[1-999999]x[1-999999]"}, "limit of 1,024 hosts"),
        ("get", {"endpoint": "http://127.0.0.1:{1...257}"}, "limit of 256 servers"),
        ("put", {"header": headers(17)}, "limit of 16 headers"),
        ("put", {"header": headers(1, "x" * 8192)}, "8192 bytes"),
        ("train", TRAINING | {"gpus": 4097}, "to 4,096"),
        ("train", TRAINING | {"batch": 1_000_001}, "to 1,000,000"),
        ("train", TRAINING | {"prefetch": 1025}, "to 1,024"),
        ("suite", {"repeat": 2000}, "the limit is 2,000"),
    ],
)
def test_an_option_past_its_limit_is_refused_cheaply(target, op, options, words):
    with allocating_little(), pytest.raises(iobench.IobenchError, match=words):
        getattr(iobench, op)(target, **options)
    assert not os.listdir(target)


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [
        ("get", {"objects": 10**9, "size": "4K", "working_set": "1M"}, "1,000,000,000 x 4 KiB"),
        ("get", {"concurrency": 16384, "threads": 2, "size": "4K"}, "16,?384 in flight"),
        ("get", {"repeat": 2000, "size": "4K", "duration": "7d"}, "604,800 s .* 2,?000 runs"),
        ("train", TRAINING | {"gpus": 4096, "batch": 10**6, "prefetch": 1024}, "4,096 per node"),
    ],
)
def test_an_option_at_its_limit_is_planned_cheaply(target, op, options, words):
    with allocating_little():
        plan = getattr(iobench, op)(target, dry_run=True, **options).plan
    assert re.search(words, " ".join(plan))


def test_limits_that_would_need_a_cluster_to_try_are_accepted():
    options = {"hosts": "c[1-1024]", "endpoint": "http://127.0.0.1:{1...256}", "threads": 1024}
    spec = make_spec("put", ["s3://b"], options | {"header": headers(16), "size": "1PiB"})
    assert (len(spec.load.hosts), len(spec.connection.endpoint), len(spec.connection.header)) == (
        1024,
        256,
        16,
    )
    assert (spec.load.threads, spec.load.size) == ((1024,), (2**50,))


def test_256_targets_are_planned_and_257_refused(target):
    for folder in (folders := [target / str(number) for number in range(257)]):
        folder.mkdir()
    assert "256 x 4 KiB" in iobench.get(folders[:256], size="4K", dry_run=True).plan[0]
    with allocating_little(), pytest.raises(iobench.IobenchError, match="The limit is 256"):
        iobench.get(folders, size="4K")


def test_a_result_file_past_the_limit_is_not_read(disk):
    (path := disk / "result.json").touch()
    os.truncate(path, MAX_RESULT_BYTES + 1)
    with allocating_little(), pytest.raises(iobench.IobenchError, match=r"larger .*\(256 MiB\)"):
        iobench.load(path)


def test_a_stream_past_the_limit_is_not_taken_for_a_cut_off_result(monkeypatch):
    monkeypatch.setattr("iobench.results.files.MAX_RESULT_BYTES", 1000)
    with pytest.raises(iobench.IobenchError, match="is larger than a result can be"):
        iobench.load("/dev/zero")


def test_a_huge_file_in_the_place_of_a_manifest_is_not_read_whole(target):
    (target / "iobench-d").mkdir()
    (path := target / "iobench-d" / "manifest.json").touch()
    os.truncate(path, 2**40)
    with allocating_little():
        assert "is damaged" in iobench.clean(target)[0].reason


def test_reply_headers_without_end_are_not_collected(s3):
    lines = itertools.repeat(b"Padding: x\r\n" * 1000)
    s3.on("get", lambda _: itertools.chain([Reply().head().removesuffix(b"\r\n")], lines))
    with pytest.raises(iobench.IobenchError, match="not valid HTTP"):
        iobench.get("s3://bucket", objects=1, size=1, retries=0, **s3.options)
    assert not s3.objects


def test_a_working_set_cannot_make_more_objects_than_the_limit(s3):
    with pytest.raises(iobench.IobenchError, match="1,000,000,000"):
        iobench.put("s3://bucket", size="4K", working_set="1PiB", dry_run=True, **s3.options)
