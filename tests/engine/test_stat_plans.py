"""HEAD as a request in its own right."""

from dataclasses import replace

import pytest
from support.plans import Place, plan_of
from support.scripted_s3 import Reply, scripted_s3

from iobench.engine import _core
from iobench.engine.plan import Stat

KEPT = Stat(keeps_answers=True, header=b"x-amz-meta-colour")


@pytest.fixture
def place(stack, tmp_path):
    return Place(stack, tmp_path / "data", stack.enter_context(scripted_s3()))


def finished(stack, objects, **changes):
    load = stack.enter_context(_core.Load(plan_of(objects, **changes)))
    load.start()
    assert load.wait(30)
    return load


@pytest.mark.parametrize("engine", ["io_uring", "aio"])
def test_each_object_takes_one_head_and_gives_its_size_and_header(stack, place, engine):
    objects = place.listed({"red": 10**6, "plain": 0, "long": 1, "gone": 1}, metadata=KEPT)
    for name, colour in ("red", "red"), ("long", "x" * 55):
        place.s3.metadata[f"data/{name}"] = {"X-Amz-Meta-Colour": colour}
    del place.s3.objects["data/gone"]
    place.s3.on("head", Reply(503), times=1)
    load = finished(stack, objects, engine=engine, retries=1)
    assert load.stats(0) == [(10**6, "red"), (0, ""), (1, ""), None]
    [totals] = load.counts().target_totals
    assert (totals.requests, totals.objects, totals.bytes, totals.retries) == (4, 4, 0, 1)
    assert [request.kind for request in place.s3.requests] == ["head"] * 5


def test_heads_can_be_measured_and_a_missing_object_is_then_an_error(stack, place):
    objects = place.generated(3, 10**6, transfers=9, metadata=Stat())
    counts = finished(stack, objects).counts()
    assert sum(counts.latency.counts.values()) == len(place.s3.seen("head")) == 9
    assert not counts.faults and not place.s3.seen("get")
    place.s3.objects.clear()
    assert {fault.status for fault in finished(stack, objects).counts().faults} == {404}


def test_plans_that_cannot_take_heads_are_refused(stack, place, tmp_path):
    objects = place.listed({"x": 1}, metadata=KEPT)
    on_files = Place(stack, tmp_path / "files").listed({"x": 1}, metadata=KEPT)
    for wrong in on_files, replace(objects, write=True), replace(objects, transfers=2):
        with pytest.raises(ValueError, match="only"):
            _core.Load(plan_of(wrong))
