"""Searches, verdicts and intervals on simulated stores, whose capacity is known."""

import random

import pytest
from support import simulated_store
from support.native import ROOT

from iobench.analysis import gpu_search, knee, steadiness
from iobench.results.workloads import GpuProbe


@pytest.mark.parametrize("disturbed", [False, True])
def test_conclusions_hold_on_200_stores_as_the_manual_says(disturbed):
    counts = simulated_store.outcomes(range(200), disturbed=disturbed)
    assert counts["false pass"] == 0
    assert min(counts["knee"], counts["gpus"]) >= 190 and counts["interval"] >= 180
    row = " | ".join(str(counts[name]) for name in ("false pass", "gpus", "knee", "interval"))
    assert f"| {row} |" in (ROOT / "docs/method.md").read_text()


def search_gpus(supply, full_supply=None, held=None):
    """Return the count that is found, and the runs made. Run number `held` meets a stall."""
    made = []

    def run(gpus, fully_fed):
        made.append(gpus)
        busy = min(1, fully_fed / gpus) * (0.33 if len(made) == held else 1)
        return GpuProbe(gpus=gpus, utilization=busy, delivered_bytes_per_second=0)

    found = gpu_search.search(
        0.9, lambda gpus: run(gpus, supply), lambda gpus, *_: run(gpus, full_supply or supply)
    )
    return found, made


@pytest.mark.parametrize("supply", [0.2, 0.95, 1.0, 7.3, 63.9, 500.5, 10_000])
def test_the_search_ends_near_the_most_gpus_in_few_trials(supply):
    found, made = search_gpus(supply)
    most = max(1, min(int(supply / 0.9), 4096))
    assert 0.97 * most <= found <= most and len(made) <= 14


@pytest.mark.parametrize("supply", [1.0, 2.5, 20, 300])
def test_one_held_reply_moves_no_count_wherever_it_falls(supply):
    undisturbed, made = search_gpus(supply)
    for held in range(1, len(made) + 1):
        assert search_gpus(supply, held=held)[0] == pytest.approx(undisturbed, rel=0.05)


@pytest.mark.parametrize(("lasting", "count"), [(12.7, 14), (5.0, 5)])
def test_a_count_that_does_not_last_is_lowered_no_further_than_needed(lasting, count):
    assert search_gpus(13.6, lasting)[0] == count


def search_knee(speed, most=1024):
    return knee.search(1, lambda depth: (0.0, speed(depth)), lambda depth: depth <= most)


@pytest.mark.parametrize("factor", [0.1, 1.6])
@pytest.mark.parametrize("odd", range(10))
def test_one_odd_trial_moves_no_knee(odd, factor):
    factors = iter([factor if number == odd else 1 for number in range(99)])
    probes = search_knee(lambda depth: min(depth, 8) * next(factors))
    assert (knee.knee_of(probes), knee.why_none(probes)) == (8, None)


def test_there_is_no_knee_while_throughput_grows_or_trials_scatter():
    assert knee.why_none(search_knee(lambda depth: depth**0.5, most=64)) == "growing"
    scatter = random.Random(1).lognormvariate
    assert knee.why_none(search_knee(lambda depth: min(depth, 8) * scatter(0, 1))) == "noisy"


def test_steadiness_allows_noise_but_neither_drift_nor_a_step():
    noise = random.Random(1).gauss
    assert steadiness.are_steady([noise(100, 10) for _ in range(100)])
    assert not steadiness.are_steady([100 - point / 6 for point in range(100)])
    assert not steadiness.are_steady([100] * 80 + [70] * 20)
    assert not steadiness.are_steady([0] * 100) and not steadiness.are_steady([100] * 15)
