"""Level changes in series whose truth is known. As a program, it prints docs/trends.md's table."""

import math

import numpy as np
import pytest

from iobench.analysis.levels import levels_of

LEAST = math.log1p(0.03)


def normal(random, count, spread=0.02):
    return random.normal(0, spread, count)


def silent(_random, count):
    return np.zeros(count)


def bad_nights(random, count):
    """One night in twenty loses from 20% to 80%."""
    lost = np.log(random.uniform(0.2, 0.8, count)) * (random.random(count) < 0.05)
    return normal(random, count) + lost


def heavy_tails(random, count):
    return 0.015 * random.standard_t(3, count)


def lingering(random, count):
    """Each night keeps 60% of the last one's deviation."""
    values = normal(random, count + 20, 0.02 * math.sqrt(1 - 0.6**2))
    for night in range(1, len(values)):
        values[night] += 0.6 * values[night - 1]
    return values[20:]


def weekends(random, count):
    return normal(random, count) + 0.15 * (np.arange(count) % 7 >= 5)


def wide(random, count):
    return normal(random, count, 0.1)


NOISES = [silent, normal, bad_nights, heavy_tails, lingering, weekends, wide]


def found(noise, seed, count, changes=(), slope=0.0):
    values = noise(np.random.default_rng(seed), count) + slope * np.arange(count) / count
    for night, factor in changes:
        values[night:] += math.log(factor)
    return levels_of(list(values + 20), LEAST)


def finds(levels, night):
    return any(abs(night - step.after.start) <= 3 for step in levels.steps)


@pytest.mark.parametrize("noise", NOISES)
def test_noise_alone_is_hardly_ever_a_change(noise):
    alarms = [found(noise, seed, count) for count in (12, 40, 120) for seed in range(25)]
    assert sum(bool(each.steps or each.drifts) for each in alarms) <= (noise is lingering) * 2 + 2


@pytest.mark.parametrize("noise", [silent, normal])
@pytest.mark.parametrize("nights", [1, 2])
def test_bad_nights_are_no_level_wherever_they_fall(noise, nights):
    for first in range(31 - nights):
        levels = found(noise, first, 30, [(first, 0.3), (first + nights, 1 / 0.3)])
        assert not levels.steps and not levels.drifts
        assert bool(levels.latest) == (first + nights == 30)


@pytest.mark.parametrize("noise", NOISES[:-1])
def test_a_loss_and_its_repair_are_found_on_their_nights(noise):
    results = [found(noise, seed, 120, [(40, 0.8), (90, 1.25)]) for seed in range(30)]
    right = [len(each.steps) == 2 and finds(each, 40) and finds(each, 90) for each in results]
    assert sum(right) >= (30 if noise is silent else 26)


def test_the_interval_holds_the_true_change():
    steps = [found(normal, seed, 80, [(50, 0.9)]).steps[0] for seed in range(60)]
    assert sum(abs(step.size - math.log(0.9)) <= step.margin for step in steps) >= 54
    assert sum(50 in step.possible_starts for step in steps) >= 57
    assert np.median([step.margin for step in steps]) < 0.015


def test_three_nights_make_a_level():
    (step,) = found(silent, 0, 30, [(27, 0.9)]).steps
    assert step.possible_starts == range(27, 28) and math.exp(step.size) == pytest.approx(0.9)
    assert len(found(normal, 0, 200, [(90, 0.5), (95, 2)]).steps) == 2


def test_a_change_too_small_to_matter_and_too_few_values_give_nothing():
    assert not found(silent, 0, 100, [(50, 0.98)]).steps
    assert found(silent, 0, 7, [(3, 0.5)]).spread is None
    assert finds(found(silent, 0, 8, [(4, 0.5)]), 4)


@pytest.mark.parametrize("noise", [silent, normal])
def test_a_slow_decline_is_a_drift_and_has_no_date(noise):
    results = [found(noise, seed, 150, slope=-0.2) for seed in range(20)]
    assert sum(not each.steps and len(each.drifts) == 1 for each in results) >= 17
    assert all(drift.size < 0 for each in results for drift in each.drifts)
    assert finds(found(noise, 0, 150, [(70, 0.85)], slope=-0.2), 70)


if __name__ == "__main__":
    seeds = range(300)
    for noise in NOISES:
        quiet = [[found(noise, seed, count) for seed in seeds] for count in (30, 365)]
        shares = [np.mean([bool(each.steps or each.drifts) for each in of]) for of in quiet]
        for count, night, factor in (30, 20, 0.8), (365, 200, 0.95), (365, 200, 0.9):
            shares.append(
                np.mean([finds(found(noise, s, count, [(night, factor)]), night) for s in seeds])
            )
        print(f"| {noise.__name__} |", " | ".join(f"{share:.1%}" for share in shares), "|")
