import time
from dataclasses import replace

import pytest
from support.plans import KIB, MS, Place, data_of, finished, plan_of, total
from support.scripted_s3 import error

from iobench.engine.plan import Delete


def both_ways(plan):
    with finished(plan) as load:
        return load.counts("read"), load.counts("write"), load.counts()


@pytest.mark.parametrize("random", [False, True])
def test_each_direction_makes_its_transfers_and_has_its_own_counts(place, kind, engine, random):
    source, sink = place(kind, "old"), place(kind, "new")
    written = sink.generated(3, 70_001, stored=False, write=True, request_bytes=32 * KIB)
    plan = plan_of(
        written,
        source.generated(2, 40_000, transfers=6),
        engine=engine,
        shares={"read": 2 / 3, "write": 1 / 3},
        random=random,
        keep_open=random and kind == "file",
        fresh_passes=True,
    )
    reads, writes, whole = both_ways(plan)
    assert whole.errors == 0
    assert [(s.requests, s.bytes, s.objects) for s in reads.target_totals] == [(18, 240_000, 6)]
    assert [(s.requests, s.bytes, s.objects) for s in writes.target_totals] == [(9, 210_003, 3)]
    for counts, requests in [(reads, 18), (writes, 9), (whole, 27)]:
        assert sum(counts.latency.counts.values()) == sum(counts.interval_requests) == requests
        assert sum(share.requests for share in counts.thread_totals) == requests
    if kind == "s3":
        assert [share.requests for share in writes.servers.values()] == [9]
        assert sum(reads.first_byte.counts.values()) == 18
    assert not writes.first_byte.counts and not reads.making_ns
    assert sink.contents() == {
        written.name(i).decode(): data_of(written.objects, i) for i in range(3)
    }
    half = plan.only("write")
    assert (half.write, half.sets, half.request_bytes) == (True, (written,), 32 * KIB)


@pytest.mark.parametrize("share", [0, 0.3, 0.9, 1])
def test_the_share_holds_though_writes_are_slower(place, share):
    source, sink = place("s3", "old"), place("s3", "new")
    sink.s3.on("put", lambda _: time.sleep(0.01))
    sets = source.generated(4, 100), sink.generated(4, 100, stored=False, write=True)
    reads, writes, _ = both_ways(
        plan_of(*sets, shares={"read": share, "write": 1 - share}, duration_ns=150 * MS)
    )
    requests = total(reads, "requests") + total(writes, "requests")
    assert requests and abs(total(reads, "requests") - share * requests) < 2
    assert len(sink.s3.seen("put")) == total(writes, "requests")


def test_a_fault_belongs_to_its_direction(place):
    source, sink = place("s3", "old"), place("s3", "new")
    sink.s3.on("part", error(403, "AccessDenied"))
    sets = source.generated(4, 100), sink.generated(1, 20 * KIB, stored=False, write=True)
    reads, writes, whole = both_ways(plan_of(*sets, threads=1, concurrency=1))
    assert not reads.faults and not reads.open_uploads
    assert [(fault.target, fault.write) for fault in writes.faults] == [(0, True)]
    assert [fault.target for fault in whole.faults] == [1]
    assert [upload.target for upload in writes.open_uploads] == [0]


def test_threads_delete_only_what_they_have_written(stack, disk):
    place = Place(stack, disk / "stock")
    written = place.generated(3, 100, write=True)
    deleted = replace(written, write=None, metadata=Delete(stocked=3))
    with finished(plan_of(written, deleted, duration_ns=100 * MS)) as load:
        writes, deletes = load.counts("write"), load.counts("delete")
    assert not writes.faults and not deletes.faults and total(deletes, "objects")
    created = total(writes, "first_pass_objects")
    assert len(place.contents()) == 3 + created - total(deletes, "objects")
