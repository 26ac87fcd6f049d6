"""`mixed --mix`: exact shares, and no request that meets another's object."""

import threading
import time

import pytest
from support.cli import contents
from support.scripted_s3 import error

import iobench
from iobench.analysis.comparison import compare
from iobench.analysis.rounds import rounds_of
from iobench.reporting import terminal

WARP = "get=45,stat=30,put=15,delete=10"
SMALL = {"size": "4KiB", "concurrency": 4, "threads": 2}


def measured(result):
    return {run.op: run for run in result.runs if run.asked_for}


def requests(result):
    return {op: run.requests for op, run in measured(result).items()}


def test_a_fixed_amount_is_divided_exactly(place, engine):
    target, options = place
    asked = ["throughput>=1KiB/s", "delete:p99<=1m", "mixed:errors<=0"]
    options |= {"objects": 40, "engine": engine, "verify": True, "require": asked}
    result = iobench.mixed(target, mix=WARP, **SMALL, **options)
    assert requests(result) == {"get": 18, "stat": 12, "put": 6, "delete": 4}
    runs = measured(result).values()
    assert [(run.objects, run.bytes) for run in runs] == [
        *((18, 18 * 4096), (12, 0), (6, 6 * 4096), (4, 0))
    ]
    assert (
        len({run.seconds for run in runs}) == 1 and measured(result)["put"].overwritten_bytes == 0
    )
    assert all(verdict.met for verdict in result.requirements)
    assert "45% get, 30% stat, 15% put, 10% delete" in terminal.summary(result, 200)
    assert len(compare([result], result).settings) == 4
    assert rounds_of(result, timed=True).seconds == [measured(result)["get"].seconds]


def test_a_timed_mix_keeps_its_shares_and_no_request_meets_another(s3):
    lock, busy, clashes = threading.Lock(), set(), []

    def watch(request):
        if not request.from_engine:
            return None
        with lock:
            changes = request.method in ("PUT", "DELETE")
            if request.key in busy or (request.method != "PUT" and request.key not in s3.objects):
                clashes.append(request)
            busy.update([request.key] * changes)
        time.sleep(0.002 * changes)
        reply = s3.answer(request)
        busy.discard(request.key)
        return reply

    s3.script = watch
    mix = {"get": 2, "stat": 2, "put": 3, "delete": 3}
    result = iobench.mixed("s3://b/x", mix=mix, objects=6, duration=0.4, **SMALL, **s3.options)
    found = requests(result)
    assert found["delete"] == len(s3.seen("delete")) > 3 and not clashes and not s3.objects
    assert all(abs(found[op] - mix[op] / 10 * sum(found.values())) <= 4 for op in mix)


def test_an_object_whose_write_failed_is_never_deleted(s3):
    def script(request):
        if request.from_engine and request.kind == "put" and s3.seen("delete"):
            return error(403, "AccessDenied")
        if request.from_engine and request.kind == "delete" and request.key not in s3.objects:
            return error(404, "NoSuchKey")

    s3.script = script
    options = {"objects": 4, "duration": 0.2, "max_errors": 10**6, **SMALL, **s3.options}
    runs = measured(iobench.mixed("s3://b/x", mix="put=2,delete=1", **options))
    assert runs["put"].errors and runs["delete"].requests and not runs["delete"].errors


@pytest.mark.parametrize(
    ("mix", "expected"),
    [
        ("stat=3,get=1", {"get": 3, "stat": 9}),
        ("put=50%,delete=50%,get=0", {"put": 6, "delete": 6}),
        ("get=1,delete=2", {"get": 4, "delete": 8}),
        ("put=1,head=1", {"stat": 6, "put": 6}),
    ],
)
def test_any_operations_go_together_on_several_targets(disk, mix, expected):
    targets = [disk / "a", disk / "b"]
    for folder in targets:
        folder.mkdir()
    assert requests(iobench.mixed(targets, mix=mix, objects=12, **SMALL)) == expected
    assert not any(map(contents, targets))


def test_a_mix_takes_mixed_sizes_and_gives_its_gets_a_hot_set(place):
    target, options = place
    options |= SMALL | {"size": "1KiB..16KiB", "order": "zipf", "verify": True, "objects": 40}
    result = iobench.mixed(target, mix=WARP, **options)
    assert requests(result) == {"get": 18, "stat": 12, "put": 6, "delete": 4}
    runs = measured(result).values()
    assert [run.op for run in runs if run.hot_set] == ["get"]
    assert [sum(share.objects for share in run.by_size) for run in runs] == [18, 0, 6, 0]


def test_the_plan_says_how_much_is_stored(target):
    result = iobench.mixed(target, mix="get=7,put=1", size="8KiB", objects=8, compress_ratio=2)
    plan = "\n".join(result.plan)
    assert "8 KiB (data that compresses 2 to 1) in" in plan
    assert "7 objects (56 KiB) for get" in plan and "1 temporary object (8 KiB) for put" in plan


def test_the_plan_says_that_a_delete_only_adds_a_marker(s3, monkeypatch):
    monkeypatch.setattr("iobench.targets.s3.target.BucketTarget.keeps_old_versions", lambda _: True)
    result = iobench.mixed("s3://b", mix="put=1,delete=1", objects=2, **SMALL, **s3.options)
    assert any("only adds a marker" in line for line in result.plan)


def test_a_kept_dataset_is_only_read_and_each_request_is_a_whole_object(target):
    iobench.put(target, dataset="d", size="5MiB", objects=3)
    before = contents(target)
    result = iobench.mixed(target, mix=WARP, dataset="d", duration=0.1, concurrency=2)
    assert all(run.objects == run.requests for run in measured(result).values())
    assert contents(target) == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mix": "get=100"}, "two operations or more"),
        ({"mix": "get=1,list=1"}, "is not known"),
        ({"mix": "get=1,get=2"}, "gives get twice"),
        ({"mix": "get=-1,put=2"}, "not a list of shares"),
        ({"reads": "50%"}, "both give the shares"),
        ({"request_size": "4KiB"}, "whole object"),
        ({"rate": "1GiB/s"}, "no bytes to pace"),
        ({"mix": "put=1,delete=2", "duration": 1}, "run out of objects"),
        ({"mix": "put=1,delete=1", "dataset": "d"}, "has neither"),
        ({"mix": "get=1,put=1", "require": "stat:p99<=1s"}, "makes no stat runs"),
        ({"mix": "stat=1,delete=1", "require": "throughput>=1MiB/s"}, "this mix moves no bytes"),
        ({"mix": "stat=1,delete=1", "memory_path": "all"}, "--memory-path does not apply"),
        ({"mix": "put=1,delete=1", "verify": True}, "has no get"),
        ({"objects": 3}, r"include no delete\s+Give --objects 10 "),
        ({"mix": "get=999,stat=1"}, r"include no stat\s+Give --objects 1000 "),
    ],
)
def test_what_cannot_work_is_refused(target, options, words):
    with pytest.raises(iobench.IobenchError, match=words):
        iobench.mixed(target, **{"mix": WARP, "size": 1} | options)
    assert not any(target.iterdir())
