"""How far apart two sets of measurements can lie by chance. docs/compare.md gives the method.

Everything here is on a log scale, so a difference is a ratio and a spread is relative.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

CONFIDENCE = 0.95
_LEAST_VARIANCE = 0.001**2  # repeats that are equal were rounded
_FEWEST_TO_POOL = 5  # fewer settings do not show whether their noise is alike
_MOST_DEGREES_OF_FREEDOM = 200  # beyond this, Student's t hardly changes


@dataclass(frozen=True)
class Samples:
    """The logarithms of one figure at one setting."""

    old: list[list[float]]  # the repeats of each baseline
    new: list[float]

    @property
    def old_mean(self) -> float:
        """The mean of the baselines' means, since the repeats of one baseline are correlated."""
        return fmean(map(fmean, self.old))

    @property
    def new_mean(self) -> float:
        return fmean(self.new)


@dataclass(frozen=True)
class _Noise:
    """An estimate of variance, with its degrees of freedom."""

    variance: float
    freedom: float


def _noise(groups: Sequence[Sequence[float]]) -> _Noise | None:
    """Return the pooled variance of the groups, each about its own mean."""
    freedom = sum(len(group) - 1 for group in groups)
    if not freedom:
        return None
    means = map(fmean, groups)
    squares = sum((x - mean) ** 2 for group, mean in zip(groups, means, strict=True) for x in group)
    return _Noise(max(squares / freedom, _LEAST_VARIANCE), freedom)


def _solve(falling: Callable[[float], float], value: float, low: float, high: float) -> float:
    """Return where a falling function reaches `value`, by bisection."""
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > value else (low, middle)
    return high


@functools.cache
def student_t(tails: float, freedom: int) -> float:
    """Return the t that is exceeded, in either direction, with the probability `tails`."""

    def beyond(angle: float) -> float:
        # With whole degrees of freedom, the distribution is a finite series in the angle.
        odd, cosine = freedom % 2, math.cos(angle)
        total, term = 0.0, cosine**odd
        for power in range(odd, freedom - 1, 2):
            total += term
            term *= cosine**2 * (power + 1) / (power + 2)
        inside = math.sin(angle) * total
        return 1 - ((angle + inside) * 2 / math.pi if odd else inside)

    return math.sqrt(freedom) * math.tan(_solve(beyond, tails, 0, math.pi / 2))


def _log_moments(freedom: float) -> tuple[float, float]:
    """Return the bias and the variance of the logarithm of a sample variance."""
    half, step = freedom / 2, freedom / 2000
    below, at, above = (math.lgamma(half + side * step) for side in (-1, 0, 1))
    return (above - below) / (2 * step) - math.log(half), (above - 2 * at + below) / step**2


def _moderated(estimates: Sequence[_Noise | None]) -> list[_Noise | None]:
    """Shrink each variance toward the others', as far as they agree (Smyth's moderated t)."""
    known = [each for each in estimates if each]
    if len(known) < _FEWEST_TO_POOL:
        return list(estimates)
    biases, chance = zip(*(_log_moments(each.freedom) for each in known), strict=True)
    logs = [math.log(each.variance) - bias for each, bias in zip(known, biases, strict=True)]
    centre = fmean(logs)
    unlike = sum((log - centre) ** 2 for log in logs) / (len(logs) - 1) - fmean(chance)
    others = fmean(each.freedom for each in known) * (len(known) - 1)
    weight = _solve(lambda freedom: _log_moments(freedom)[1], unlike, 0.1, others)
    typical = math.exp(centre + _log_moments(weight)[0])

    def shrunk(own: _Noise) -> _Noise:
        freedom = own.freedom + weight
        return _Noise((own.freedom * own.variance + weight * typical) / freedom, freedom)

    return [each and shrunk(each) for each in estimates]


def _margin(parts: Sequence[_Noise], tails: float) -> float:
    """Return the margin for a sum of variances, with Satterthwaite's degrees of freedom."""
    total = sum(part.variance for part in parts)
    freedom = total**2 / sum(part.variance**2 / part.freedom for part in parts)
    return student_t(tails, min(round(freedom), _MOST_DEGREES_OF_FREEDOM)) * math.sqrt(total)


def _margin_of(
    samples: Samples, within: _Noise | None, between: _Noise | None, tails: float
) -> float | None:
    baselines, parts, explained = len(samples.old), [], 0.0
    if within:
        per_mean = fmean(1 / len(repeats) for repeats in samples.old)
        old, new = _noise(samples.old) or within, _noise([samples.new]) or within
        weights = per_mean / baselines, 1 / len(samples.new)
        seen = old.variance * weights[0] + new.variance * weights[1]
        # Other settings may raise this one's variance, but never lower it below what was seen.
        parts.append(_Noise(max(seen, within.variance * sum(weights)), within.freedom))
        explained = within.variance * per_mean
    if not between or not (own := _noise([list(map(fmean, samples.old))])):
        return _margin(parts, tails) if parts else None
    # The new result is one more draw of whatever sets the baselines apart.
    drift = max(0, max(own.variance, between.variance) - explained) * (1 + 1 / baselines)
    return max(
        _margin([*parts, _Noise(drift, between.freedom)], tails),
        # A slow day moves every setting at once, so it counts as one test, not one for each.
        _margin([*parts, _Noise(drift, own.freedom)], 1 - CONFIDENCE),
    )


def margins(settings: Sequence[Samples], intervals: int) -> list[float | None]:
    """Return half the width of each change's interval, such that `intervals` of them all hold.

    The settings are those of one figure. A margin is None where nothing was measured twice.
    """
    within = _moderated([_noise([*each.old, each.new]) for each in settings])
    between = _moderated([_noise([list(map(fmean, each.old))]) for each in settings])
    return [
        _margin_of(*setting, (1 - CONFIDENCE) / intervals)
        for setting in zip(settings, within, between, strict=True)
    ]
