"""Reads in a Zipf order, against the distribution's own arithmetic."""

import numpy
import pytest
from support.plans import KIB, plan_of, run, total

from iobench.engine.locations import Null
from iobench.engine.plan import Generated, ObjectSet
from iobench.spec.sizes import SizeMix

DRAWS = 100_000


def by_reads(count, exponent, draws=DRAWS, **changes):
    objects = ObjectSet(Null("null:"), Generated(1, 0, 1), count, draws, **changes)
    counts = run(plan_of(objects, zipf_exponent=exponent, check="length", concurrency=64))
    assert total(counts, "requests") == total(counts, "objects") == draws
    return counts.by_reads


@pytest.mark.parametrize("exponent", [0.01, 0.99, 1, 1.2, 5])
def test_each_rank_is_drawn_as_often_as_it_should_be(exponent):
    found = [n for n, each in by_reads(20, exponent).items() for _ in range(each.number)]
    weights = numpy.arange(1.0, 21) ** -exponent
    expected = DRAWS * weights / weights.sum()
    drawn = numpy.array(sorted(found + [0] * (20 - len(found)), reverse=True))
    assert drawn.sum() == DRAWS and all(abs(drawn - expected) < 4 * expected**0.5 + 1)


def test_the_ranks_that_are_only_sampled_are_estimated_well():
    found = by_reads(ranks := 5_000_000, 0.5)
    weights = numpy.arange(1.0, ranks + 1) ** -0.5
    distinct = -numpy.expm1(-DRAWS * weights / weights.sum()).sum()
    assert sum(each.bytes for each in found.values()) == pytest.approx(distinct, rel=0.02)


def test_a_later_run_draws_anew():
    assert by_reads(50, 1, 500) == by_reads(50, 1, 500) != by_reads(50, 1, 500, start_passes=10)


def test_an_object_that_is_drawn_is_read_whole_and_checked(place, kind):
    objects = place(kind).generated(12, SizeMix("1KiB..100KiB"), transfers=40)
    counts = run(plan_of(objects, zipf_exponent=1.2))
    assert not counts.errors and total(counts, "objects") == 40
    assert total(counts, "bytes") == sum(n * each.bytes for n, each in counts.by_reads.items())
    assert total(counts, "requests") >= total(counts, "bytes") / (16 * KIB)
