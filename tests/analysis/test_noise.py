"""The statistics of `compare`, on simulated noise. Run as a script, it prints the rates."""

import math
import random
from collections import Counter

import pytest

from iobench.analysis import noise
from iobench.analysis.comparison import THRESHOLDS, judge_all, outcome_of


def simulate(
    trials, *, settings=30, repeats=5, baselines=1, slowed=0, spread=(0.03,), drift=0.0, day=0.0
):
    """The share of each outcome, with 10% less throughput at the first `slowed` settings.

    `spread` is the noise of a repeat, by setting; `drift` that of a result at one setting; `day`
    that of a result at all its settings.
    """
    gauss, outcomes = random.Random(1).gauss, Counter()

    def samples(number, days, loss):
        means = [shift + gauss(0, drift) for shift in days]
        means[-1] += math.log(1 - loss)
        *old, new = (
            [gauss(mean, spread[number % len(spread)]) for _ in range(repeats)] for mean in means
        )
        return noise.Samples(old, new)

    for _ in range(trials):
        days = [gauss(0, day) for _ in range(baselines + 1)]
        figures = {
            metric: {
                number: samples(number, days, 0.1 * (metric == "throughput" and number < slowed))
                for number in range(settings)
            }
            for metric in THRESHOLDS
        }
        outcomes[outcome_of([change for *_, change in judge_all(figures, THRESHOLDS)])] += 1
    return {name: outcomes[name] / trials for name in ("pass", "cannot tell", "fail")}


UNLIKE = (0.01, 0.02, 0.03, 0.05, 0.1)


@pytest.mark.parametrize(
    ("tails", "freedom", "tabled"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.01, 5, 4.032), (0.001, 8, 5.041), (0.05, 120, 1.980)],
)
def test_students_t_equals_the_tables(tails, freedom, tabled):
    assert noise.student_t(tails, freedom) == pytest.approx(tabled, abs=0.001)


def test_one_setting_gets_the_textbook_interval():
    samples = noise.Samples([[1, 2, 3, 4, 5]], [3, 4, 5, 6, 7])
    assert noise.margins([samples], 1) == [pytest.approx(2.306, abs=0.001)]


def test_thirty_unchanged_settings_seldom_raise_an_alarm():
    assert simulate(150)["fail"] < 0.05


def test_with_seven_repeats_they_seldom_leave_a_doubt_either():
    assert simulate(100, repeats=7)["pass"] > 0.95


@pytest.mark.parametrize("settings", [1, 30])
def test_a_tenth_lost_at_one_setting_is_found(settings):
    rates = simulate(100, settings=settings, slowed=1)
    assert rates["fail"] > 0.9 and rates["pass"] < 0.02


def test_quiet_settings_do_not_vouch_for_noisy_ones():
    assert simulate(100, spread=UNLIKE)["fail"] < 0.05


def test_variation_between_baselines_is_not_taken_for_a_regression():
    assert simulate(20, drift=0.05)["fail"] > 0.5
    assert simulate(60, baselines=3, drift=0.05)["fail"] < 0.05


if __name__ == "__main__":
    for case in [
        {},
        {"repeats": 7},
        {"baselines": 2},
        {"baselines": 3},
        {"spread": UNLIKE},
        {"baselines": 3, "drift": 0.03},
        {"baselines": 3, "day": 0.03},
        {"day": 0.03},
        {"settings": 1, "slowed": 1},
        {"slowed": 1},
        {"slowed": 1, "repeats": 7},
        {"slowed": 1, "baselines": 2},
        {"slowed": 1, "baselines": 3},
        {"slowed": 30},
    ]:
        print(case, simulate(2000, **case), flush=True)
