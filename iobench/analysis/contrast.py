"""How each of several results differs from the first, in its figures and in its settings."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from iobench.analysis import comparison, differences, noise
from iobench.analysis.comparison import THRESHOLDS, Change, Metric
from iobench.analysis.matching import Match


@dataclass(frozen=True)
class Contrast:
    """One workload of a later result, against the same workload of the first."""

    match: Match
    index: int  # of the later result
    changes: dict[Metric, Change] = field(default_factory=dict)


def against_first(matches: Sequence[Match]) -> list[Contrast]:
    """Return every change between trusted runs. All their intervals hold together."""
    found: list[Contrast] = []
    samples: dict[Metric, dict[int, noise.Samples]] = {metric: {} for metric in THRESHOLDS}
    for match in matches:
        trusted = {index: m.runs for index, m in match.by_result.items() if not m.doubt}
        first = trusted.pop(0, None)
        for index, runs in trusted.items() if first else ():
            for metric in samples:
                if first and (each := comparison.samples_of([first, runs], metric)):
                    samples[metric][len(found)] = each
            found.append(Contrast(match, index))
    for number, metric, change in comparison.judge_all(samples, THRESHOLDS):
        found[number].changes[metric] = change
    return found


def unlike_settings(
    match: Match, ignored: Collection[str]
) -> Iterator[tuple[str, tuple[tuple[int, str], ...]]]:
    """Yield each setting in which matched runs differ, with its value in each result."""
    keys = [*differences.NEVER_MATCHED, *sorted(ignored)]
    settings = {n: differences.settings_of(m.runs, keys) for n, m in match.by_result.items()}
    for key in keys:
        values = {index: " or ".join(own[key]) for index, own in settings.items()}
        if len(set(values.values()) - {"-"} if key == "tls" else set(values.values())) > 1:
            yield key, tuple(values.items())
