"""What threads take in batches, so that they seldom write to the same memory, adds up exactly."""

from collections import Counter

import pytest
from support.plans import KIB, data_of, plan_of, run, total

from iobench.engine.locations import Null
from iobench.engine.plan import Generated, ObjectSet
from iobench.spec.sizes import SizeMix
from iobench.units import MIB


def test_small_objects_that_are_claimed_together_are_each_read_once_in_a_pass(place):
    lake = place("s3")
    counts = run(plan_of(lake.generated(150, KIB, transfers=300), threads=3, concurrency=6))
    assert not counts.errors and total(counts, "objects") == 300
    assert Counter(Counter(request.key for request in lake.s3.requests).values()) == {2: 150}


@pytest.mark.parametrize("random", [False, True])
def test_a_slow_run_claims_little_that_it_does_not_read(random):
    objects = ObjectSet(Null("null:"), Generated(4 * KIB, 0, 1), 1000, 1000)
    pace = {"ns_per_request": 10**7, "duration_ns": 10**8, "random": random}
    counts = run(plan_of(objects, threads=2, concurrency=2, check="length", **pace))
    (target,) = counts.target_totals
    assert 0 < total(counts, "objects") >= round(target.passes_claimed * 1000) - 2


@pytest.mark.parametrize("size", [4 * KIB, SizeMix("1..8KiB")])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_high_rate_is_never_exceeded(size, threads):
    objects = ObjectSet(Null("null:"), Generated(size, 0, 1), 20_000, 20_000)
    plan = plan_of(objects, threads=threads, concurrency=48, check="length", ns_per_byte=0.5)
    counts = run(plan)
    assert total(counts, "objects") == 20_000
    assert total(counts, "elapsed_ns") >= total(counts, "bytes") // 2


def test_data_that_is_made_without_the_caches_is_the_same(place):
    folder = place("file")
    objects = folder.generated(2, MIB + 300 * KIB + 7, stored=False)
    plan = plan_of(objects, write=True, request_bytes=MIB, slot_bytes=MIB, slots=40)
    assert not run(plan).errors
    assert sorted(folder.contents().values()) == sorted(data_of(objects.objects, i) for i in (0, 1))
