"""The parts of a report on several systems that say how each differs from the first, A."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from string import ascii_uppercase as letters

from iobench import units
from iobench.analysis.comparison import Change, Metric, unit_of
from iobench.analysis.contrast import Contrast, unlike_settings
from iobench.analysis.differences import between_runs, between_systems, condensed
from iobench.analysis.matching import Match
from iobench.analysis.measurements import grouped
from iobench.reporting.comparison import METRIC_NAMES, cells, percent
from iobench.reporting.document import Block, Bullets, Paragraph, Section, Table
from iobench.results.model import Result

_MOST_OPEN_LINES = 8
_SUBJECTS = {
    "headers": "The headers differ",
    "checksum": "The uploads' checksums differ",
    "tls": "The use of TLS differs",
}
_HEADINGS: dict[Metric, str] = {"throughput": "Throughput", "p99": "p99 latency", "cpu": "CPU cost"}


def settings_in_words(shared: Sequence[Match], ignored: Collection[str]) -> Iterator[str]:
    """Yield a sentence for each way in which matched runs were not set up alike."""
    found = Counter(unlike for match in shared for unlike in unlike_settings(match, ignored))
    for (key, values), count in found.items():
        subject = _SUBJECTS.get(key, f"The {key.replace('_', ' ')} differs")
        where = f" in {units.counted(count, 'workload')}" * (count < len(shared))
        yield f"{subject}{where}: {', '.join(f'{text} in {letters[n]}' for n, text in values)}."


def _verdict(change: Change) -> str:
    """Give no weight to a threshold, since neither system is a baseline that must be kept to."""
    if not change.interval:
        return "cannot tell"
    if change.interval[0] <= 0 <= change.interval[1]:
        return "within noise"
    return "better" if change.verdict == "better" else "worse"


def changes_in_words(contrasts: Sequence[Contrast]) -> Iterator[str]:
    """Yield a sentence on the throughput of each later system."""
    for index, own in sorted(grouped(contrasts, lambda each: each.index).items()):
        if not (found := [c.changes["throughput"] for c in own if "throughput" in c.changes]):
            continue
        lead = f"The throughput of {letters[index]} against A"
        if not found[1:]:
            bounds = " to ".join(map(percent, found[0].interval or ()))
            detail = f"95% interval {bounds}, so {_verdict(found[0])}" if bounds else "single runs"
            yield f"{lead} is {percent(found[0].change)} ({detail})."
            continue
        low, *_, high = sorted(change.change for change in found)
        counts = Counter(map(_verdict, found)).most_common()
        verdicts = ", ".join(f"{verdict} in {count}" for verdict, count in counts)
        span = f"from {percent(low)} to {percent(high)}"
        yield f"{lead} is {span} in {len(found)} workloads: {verdicts}."


def changes(contrasts: Sequence[Contrast], systems: int) -> Iterator[Block]:
    if not contrasts:
        return
    each_change = [change for each in contrasts for change in each.changes.values()]
    about = "Figures are geometric means, and the intervals of all the changes hold together."
    if any(not change.interval for change in each_change):
        about += " A single run has no spread, so noise is unknown: measure with --repeat 5."
    yield Paragraph(about)
    several = systems > 2
    for metric in METRIC_NAMES:
        rows = [
            [
                each.match.title,
                *[letters[each.index]] * several,
                *cells(metric, unit_of(each.match.example), change),
                _verdict(change),
            ]
            for each in contrasts
            if (change := each.changes.get(metric))
        ]
        sides = ["system", "A", "its own"] if several else ["A", "B"]
        table = Table(["workload", *sides, "change", "95% interval", "verdict"], rows)
        is_long = metric != "throughput" and len(rows) > _MOST_OPEN_LINES
        yield Section(_HEADINGS[metric], table, folded=is_long)


def differences(results: Sequence[Result], shared: Sequence[Match]) -> Iterator[Section]:
    """Yield all that each later result records differently, with what iobench chose by itself."""
    for index, result in enumerate(results[1:], start=1):
        found = [each for each in between_systems(results[:1], result) if each.item != "label"]
        for match in shared:
            if match.runs_of(0) and match.runs_of(index):
                title = match.title if shared[1:] else ""
                found += between_runs(title, match.runs_of(0), match.runs_of(index))
        lines = list(map(str, condensed(found).values()))
        title = f"What differs, A -> {letters[index]}"
        yield Section(title, Bullets(lines), folded=len(lines) > _MOST_OPEN_LINES)
