"""Objects whose sizes vary, as one node's share of a set that it may wrap around."""

from dataclasses import replace

import pytest
from support.plans import KIB, data_of, plan_of, run, total

from iobench.engine.plan import requests_in
from iobench.spec.sizes import SizeMix, of_object

MIXES = [SizeMix("100..70000"), SizeMix("0:20%+4KiB:50%+40000:30%")]
TOTAL, FIRST, COUNT, TRANSFERS = 23, 17, 11, 26
NUMBERS = [(FIRST + n % COUNT) % TOTAL for n in range(TRANSFERS)]


def share_of(where, mix, **options):
    whole = where.generated(TOTAL, mix, **options)
    return replace(whole, first=FIRST, total=TOTAL, count=COUNT, transfers=TRANSFERS)


def check_counts(counts, objects, mix):
    sizes = [of_object(mix, number) for number in NUMBERS]
    by_class = [[size for size in sizes if low <= size <= high] for low, high in mix.classes]
    assert not counts.errors
    assert [(each.objects, each.requests, each.bytes) for each in counts.by_size] == [
        (len(own), sum(requests_in(size, 16 * KIB) for size in own), sum(own)) for own in by_class
    ]
    assert total(counts, "bytes") == objects.transferred_bytes == sum(sizes)
    assert total(counts, "requests") == objects.requests(16 * KIB)


@pytest.mark.parametrize("random", [False, True])
@pytest.mark.parametrize("mix", MIXES)
def test_reads_are_counted_exactly_by_size(place, kind, mix, random):
    objects = share_of(place(kind), mix)
    check_counts(run(plan_of(objects, random=random)), objects, mix)


@pytest.mark.parametrize("random", [False, True])
@pytest.mark.parametrize("mix", MIXES)
def test_each_object_is_written_whole_at_its_own_size(place, kind, mix, random):
    objects = share_of(where := place(kind), mix, stored=False)
    check_counts(run(plan_of(objects, write=True, random=random)), objects, mix)
    generated = objects.objects
    assert where.contents() == {generated.name(n).decode(): data_of(generated, n) for n in NUMBERS}
