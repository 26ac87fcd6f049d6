"""What saves cost, on timelines that are made by hand. A step takes 0.1 s, and a cycle has 100."""

import pytest

from iobench.analysis.saves import Cycle, Reading, saving_of
from iobench.coordinator.merge import _CUSTOM
from iobench.results.workloads import SaveCost

STEP, EVERY = 0.1, 100


def after(reading, steps, *, stall=0.0, waited=0.0, latency=0.002):
    """Each step reads 1,000 bytes in one request."""
    now = reading.now + steps * STEP + stall + waited
    return Reading(
        now=now,
        steps=reading.steps + steps,
        last_end=now,
        stall=reading.stall + stall,
        bytes=reading.bytes + 1000 * steps,
        requests=reading.requests + steps,
        latency=reading.latency + latency * steps,
    )


def saving(cycle_after, *, blocking, usual_stall=0.0):
    settled = after(Reading(0, 0, 0, 0, 0, 0, 0), 10)
    cycles = [cycle_after(after(settled, 10, stall=10 * usual_stall), 0.0)]
    for _ in range(2):
        cycles.append(cycle_after(cycles[-1].next_due, cycles[-1].durable_at))
    return saving_of(settled, cycles, STEP, blocking=blocking)


@pytest.mark.parametrize("usual_stall", [0, 0.1])
def test_a_blocking_save_costs_its_own_time(usual_stall):
    def cycle(due, _):
        ended = after(due, 0, waited=2.5)
        return Cycle(due, ended, ended.now, 2.5, after(ended, EVERY, stall=EVERY * usual_stall))

    found = saving(cycle, blocking=True, usual_stall=usual_stall)
    assert [cost.lost_seconds for cost in found.saves] == pytest.approx([2.5] * 3)
    assert found.training_lost == pytest.approx(2.5 / (12.5 + EVERY * usual_stall))
    assert found.every_steps == EVERY and found.reads_during.mean_latency_ns is None


@pytest.mark.parametrize(("usual", "added"), [(0, 0), (0, 2), (0.1, 0), (0.1, 2)])
def test_a_background_save_costs_only_the_stall_that_it_adds(usual, added):
    def cycle(due, _):
        ended = after(due, 30, stall=30 * usual + added, latency=0.02)
        return Cycle(due, ended, ended.now, ended.now - due.now, after(ended, 70, stall=70 * usual))

    found = saving(cycle, blocking=False, usual_stall=usual)
    assert [cost.waited_seconds for cost in found.saves] == [0] * 3
    assert [cost.added_stall_seconds for cost in found.saves] == pytest.approx([added] * 3)
    assert found.training_lost == pytest.approx(added / (10 + EVERY * usual + added))
    during, between = found.reads_during, found.reads_between
    assert (during.mean_latency_ns, between.mean_latency_ns) == pytest.approx((20e6, 2e6))
    assert during.bytes_per_second == pytest.approx(30_000 / (3 + 30 * usual + added))
    assert between.bytes_per_second == pytest.approx(1000 / (STEP + usual))


def test_a_background_save_that_overruns_holds_the_next_back():
    def cycle(due, _):
        end = after(due, EVERY)
        ended = Reading(**vars(end) | {"now": due.now + 16})
        return Cycle(due, ended, ended.now, 16, ended)

    found = saving(cycle, blocking=False)
    assert [cost.lost_seconds for cost in found.saves] == pytest.approx([6] * 3)
    assert found.training_lost == pytest.approx(6 / 16)


def test_each_save_is_given_as_on_its_slowest_node():
    def costs(*rows):
        names = ("seconds", "waited_seconds", "added_stall_seconds")
        return [SaveCost(**dict(zip(names, row, strict=True))) for row in rows]

    merged = _CUSTOM["saves"]([costs((3, 0, 1), (1, 1, 0)), costs((2, 2, 0))], [])
    assert merged == costs((3, 2, 0))
