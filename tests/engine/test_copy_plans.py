import errno
import os
import threading
from array import array
from dataclasses import replace

import pytest
from support.cli import wait_until
from support.plans import KIB, MARK, MS, finished, open_folder, plan_of, run, total
from support.scripted_s3 import HANG_UP, error

from iobench.engine import _core
from iobench.engine.plan import Sink

SIZES = {"empty": 0, "one": 1, "a b/é+%": 4097, "slot": 64 * KIB, "a b/c/parts": 300_001}
kinds = pytest.mark.parametrize("to", ["file", "s3"])


@pytest.fixture
def copy(place, stack, disk):
    """A source, a sink, and a plan whose parts take two slots."""

    def make(kind, to, sizes=SIZES, **changes):
        source, sink = place(kind, "lake"), place(to, "tier")
        for name in sizes if to == "file" else ():
            (sink.path / name).parent.mkdir(parents=True, exist_ok=True)
        mtimes = array("q", [(i - 1) * 1_000_000_007 for i in range(len(sizes))])
        into = Sink(sink.location, open_folder(stack, disk / "partial"), mtimes)
        shape = {"request_bytes": 128 * KIB, "slot_bytes": 64 * KIB, "durable": True}
        return source, sink, plan_of(source.listed(sizes, sink=into), **shape | changes)

    return make


def faults(counts):
    return {(fault.cause, fault.write) for fault in counts.faults}


def with_sink(plan, **changes):
    [objects] = plan.sets
    sink = replace(objects.sink, location=replace(objects.sink.location, **changes))
    return replace(plan, sets=(replace(objects, sink=sink),))


@kinds
def test_copies_are_exact_and_marked(copy, kind, to, engine, disk):
    source, sink, plan = copy(kind, to, engine=engine)
    with finished(plan) as load:
        counts, reads, progress = load.counts(), load.counts("read"), load.progress()
    assert not counts.faults and counts.completed == [b"\1" * 5]
    assert sink.contents() == source.contents() and not os.listdir(disk / "partial")
    assert total(counts, "bytes") == total(reads, "bytes") == progress[0] == sum(SIZES.values())
    assert total(counts, "objects") == total(reads, "objects") == 5
    assert (bool(reads.servers), bool(counts.servers)) == (kind == "s3", to == "s3")
    if to == "s3":
        assert list(sink.s3.metadata.values()) == [dict([MARK])] * 5
    else:
        mtimes = [(sink.path / name).stat().st_mtime_ns for name in SIZES]
        assert mtimes == list(plan.sets[0].sink.mtimes_ns)


def test_a_sink_without_direct_io_goes_through_the_cache(copy, kind):
    source, sink, plan = copy(kind, "file")
    assert not run(with_sink(plan, no_direct_io="it has none")).faults
    assert sink.contents() == source.contents()


def test_signed_parts_of_several_slots_are_exact(copy, kind):
    source, sink, plan = copy(kind, "s3")
    assert not run(with_sink(plan, route=replace(sink.location.route, sign_payload=True))).faults
    assert sink.contents() == source.contents()
    assert all(len(r.headers["x-amz-content-sha256"]) == 64 for r in sink.s3.seen("put", "part"))


@kinds
def test_copies_are_exact_under_retries_on_both_sides(copy, to, engine):
    source, sink, plan = copy("s3", to, engine=engine)
    met = set()

    def fail_once(request):
        if (what := (request.target, request.headers.get("range"))) not in met:
            met.add(what)
            if request.kind == "get":
                return [source.s3.answer(request).wire()[:-1], HANG_UP]
            return error(503, "SlowDown") if request.kind in ("put", "part") else None

    source.s3.script = fail_once
    if to == "s3":
        sink.s3.script = fail_once
    counts = run(plan)
    assert not counts.faults and total(counts, "retries") == (9 + 7 if to == "s3" else 9)
    assert sink.contents() == source.contents()


@kinds
@pytest.mark.parametrize("size", [10, 200 * KIB])
def test_what_is_in_the_way_is_kept(copy, to, size):
    _, sink, plan = copy("file", to, {"free": 1, "taken": size}, threads=1, concurrency=1)
    sink.store("taken", theirs := bytes(size))
    counts = run(plan)
    assert faults(counts) == {("conflict", True)} and counts.faults[0].object == 1
    assert counts.completed == [b"\1\0"] and sink.contents()["taken"] == theirs
    assert len(counts.open_uploads) == (to == "s3" and size > 10)


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize(("last", "size"), [("put", 10), ("complete", 200 * KIB)])
def test_after_a_lost_answer_the_mark_tells_whose_object_it_is(copy, last, size, ours):
    _, sink, plan = copy("file", "s3", {"x": size})

    def lose_answer(request):
        if ours:
            sink.s3.answer(request)
        else:
            sink.store("x", bytes(size))
        return HANG_UP

    sink.s3.on(last, lose_answer, times=1)
    counts = run(plan)
    assert faults(counts) == (set() if ours else {("conflict", True)})
    assert counts.completed == [bytes([ours])]


def test_a_link_in_the_destination_is_not_followed(copy, disk):
    _, sink, plan = copy("file", "file", {"in/x": 10})
    (disk / "outside").mkdir()
    (sink.path / "in").rmdir()
    (sink.path / "in").symlink_to(disk / "outside")
    assert faults(run(plan)) == {("conflict", True)} and not os.listdir(disk / "outside")


def test_a_name_cannot_climb_out_of_the_destination(copy, disk):
    _, _, plan = copy("s3", "file", {"../x": 10})
    assert faults(run(plan)) == {("rename", True)} and not (disk / "x").exists()


@kinds
def test_an_object_that_changes_between_ranges_is_not_copied(copy, to):
    source, sink, plan = copy("s3", to, {"x": 100 * KIB})
    source.s3.script = lambda _: (
        len(source.s3.requests) == 2 and source.store("x", bytes(100 * KIB))
    )
    counts = run(plan)
    assert faults(counts) == {("changed", False)} and counts.completed == [b"\0"]
    assert not sink.contents()


def test_a_file_that_changes_between_parts_is_not_copied(copy):
    source, sink, plan = copy("file", "s3", {"x": 200 * KIB}, threads=1, concurrency=1)
    sink.s3.on("part", lambda _: os.utime(source.path / "x", (1, 1)))
    assert faults(run(plan)) == {("changed", False)} and not sink.contents()


@kinds
def test_a_missing_source_is_the_sources_fault(copy, kind, to):
    source, sink, plan = copy(kind, to, {"x": 0})
    source.s3.objects.clear() if source.s3 else (source.path / "x").unlink()
    [fault] = run(plan).faults
    assert (fault.write, fault.target, bool(fault.server)) == (False, 0, kind == "s3")
    assert (fault.status == 404 or fault.error_number == errno.ENOENT) and not sink.contents()


@kinds
@pytest.mark.parametrize("halt", [True, False])
def test_after_a_halt_or_a_stall_only_whole_objects_have_names(copy, to, engine, halt):
    shape = {"threads": 1, "concurrency": 1, "engine": engine}
    if not halt:
        shape |= {"timeout_ns": 200 * MS, "retries": 0}
    source, sink, plan = copy("s3", to, {"first": 10, "second": 200 * KIB, "third": 1}, **shape)
    stuck = threading.Event()

    def hang_within_a_part(request):
        if request.headers.get("range", "").startswith(f"bytes={64 * KIB}-"):
            stuck.set()
            source.s3.ending.wait()

    def meanwhile(load):
        if halt:
            wait_until(stuck.is_set)
            load.halt()

    source.s3.script = hang_within_a_part
    counts = run(plan, meanwhile)
    assert faults(counts) == (set() if halt else {("timeout", False)})
    assert counts.completed == [b"\1\0\0"] and list(sink.contents()) == ["first"]


def test_too_many_parts_are_refused_before_any_is_sent(copy):
    _, sink, plan = copy("s3", "s3", {"x": 10_001}, request_bytes=1)
    with pytest.raises(OSError, match="too large"):
        _core.Load(plan)
    assert not sink.s3.requests


def test_a_file_that_changes_and_gets_its_mtime_back_is_not_copied(copy):
    source, sink, plan = copy("file", "s3", {"x": 200 * KIB}, threads=1, concurrency=1)
    before = (path := source.path / "x").stat()

    def rewrite(_):
        while path.stat().st_ctime_ns == before.st_ctime_ns:  # the clock may be coarse
            with path.open("r+b") as file:  # truncated, it would end early for the reader
                file.write(bytes(200 * KIB))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    sink.s3.on("part", rewrite)
    assert faults(run(plan)) == {("changed", False)} and not sink.contents()
