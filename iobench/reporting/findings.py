"""The conclusions from a result, which are a few sentences however many runs it has."""

from collections.abc import Iterator, Mapping, Sequence

from iobench import units
from iobench.analysis import best, completion, knee, labels
from iobench.analysis.caveats import CAVEATS
from iobench.analysis.ceilings import CeilingUse, likely_limit
from iobench.analysis.doubt import ABOUT_COMPLETION
from iobench.analysis.figures import warning_counts
from iobench.analysis.labels import conditions
from iobench.analysis.measurements import Measurement
from iobench.reporting import bottlenecks, sections
from iobench.reporting.document import Styled, Text
from iobench.reporting.phrases import gib, gib_and_gb, named_runs, speed_of
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.model import Result, Run
from iobench.spec.ops import op_named

NOTHING = "Nothing was measured."
_MOST_HEADLINES = 6
_MOST_PER_HEADING = 2
_DOUBT_PHRASES = {
    "cached": "from memory, not from storage",
    "blank": "zeros, which storage need not read",
    "no storage": "the client alone, with no storage",
    "unverified": "not proved to be direct",
}


def _headline(title: str, measured: Measurement) -> str:
    shown = measured.without_cached()
    speeds, requests = shown.throughput, units.number(shown.requests_per_second)
    parts = [f"{title}: {gib_and_gb(speeds.median)}, {requests} {labels.rate_unit(shown.example)}"]
    if shown.runs[1:]:
        parts.append(
            f"median of {len(shown.runs)}, from {gib(speeds.low)} to {gib(speeds.high)} GiB/s"
        )
    elif interval := shown.example.bytes_per_second_interval:
        parts.append(f"95% interval {gib(interval[0])} to {gib(interval[1])} GiB/s")
    if "slow-tail" in shown.warning_codes and (steady := shown.example.steady_bytes_per_second):
        parts.append(f"{units.throughput(steady)} before its slow tail")
    if "unverified-direct" in measured.warning_codes:
        parts.append(_DOUBT_PHRASES["unverified"])
    if measured.example.memory_path == "compat":
        parts.append("cuFile in compatibility mode, not direct")
    parts += [_DOUBT_PHRASES[code] for code in ("cached", "blank") if code in shown.warning_codes]
    return "; ".join(parts)


def _best(measured: Measurement) -> str:
    run, op = measured.example, op_named(measured.example.op).title
    if best.has_small_requests(run):
        p50, p99 = (units.duration(measured.latency_ns(name) or 0) for name in ("p50", "p99"))
        rate = f"{units.number(measured.requests_per_second)} {labels.rate_unit(run)}"
        figure = f"Best small {op}: {rate} at a p50 of {p50} and a p99 of {p99}"
    else:
        figure = f"Best {op}: {gib_and_gb(measured.bytes_per_second)}"
    parts = [f"{figure}, with {conditions(run)}"]
    if measured.runs[1:]:
        parts.append(f"median of {len(measured.runs)}")
    if best.mostly_overwrites(run):
        parts.append("mostly overwrites")
    if measured.doubt:
        parts.append(_DOUBT_PHRASES[measured.doubt])
    if codes := measured.warning_codes:
        parts.append(f"warning{'s' if codes[1:] else ''}: {', '.join(codes)}")
    return "; ".join(parts) + "."


def few_speeds(runs: Sequence[Run]) -> list[str]:
    """Return a sentence for each setting of a plain GET or PUT, unless they are too many."""
    if len(headlines := best.headlines(runs)) > _MOST_HEADLINES:
        return []
    return [_headline(title, measured) for title, measured in headlines.items()]


def speeds(runs: Sequence[Run]) -> list[str]:
    """Return a sentence for each setting where they are few, and otherwise for the best."""
    return few_speeds(runs) or list(map(_best, best.transfers(runs)))


def _conclusions(
    runs: Sequence[Run], analyses: Mapping[str, list[AnalysisSection]]
) -> Iterator[str]:
    for measured in best.concurrency_searches(runs):
        run, speed = measured.example, speed_of(measured.example, measured.speed)
        if (why := knee.why_none(run.concurrency_search)) == "noisy":
            continue
        what = run.title + ("" if run.is_metadata else f" in {labels.requests_of(run)}")
        depth = labels.depth(run, run.concurrency) + " per node" * (run.nodes > 1)
        if why:
            yield f"{what} reaches {speed} with {depth}, the most tried, and was still growing."
        else:
            most = run.concurrency_search[-1].concurrency
            yield f"{what} needs only {depth} to reach {speed}. Up to {most:,} gave no more."
    for found in analyses.values():
        ranked = sorted((s for s in found if s.rank is not None), key=lambda s: s.rank or 0)
        yield from (section.in_brief() for section in ranked[:_MOST_PER_HEADING])


def _unfinished(runs: Sequence[Run]) -> Iterator[str]:
    for status in ABOUT_COMPLETION:
        if numbers := [n for n, run in enumerate(runs, start=1) if run.status == status]:
            verb = "" if status == "failed" else "were " if numbers[1:] else "was "
            yield f"{named_runs(numbers).capitalize()} {verb}{status}"


def completeness(result: Result) -> Iterator[Text]:
    """Yield what must be said of a result that is incomplete, or was resumed."""
    if result.runs and not result.complete:
        yield [Styled(completion.INCOMPLETE), f": {completion.why_incomplete(result)}."]
    yield from completion.about_resuming(result)


def verdicts(result: Result, not_met: str | Styled) -> Iterator[Text]:
    for verdict in result.requirements:
        yield ["Met" if verdict.met else not_met, f": {verdict.requirement} ({verdict.detail})"]


def _caveat(runs: Sequence[Run]) -> Iterator[str]:
    asked_for = [run for run in runs if run.asked_for]
    notes = []
    for code, count in warning_counts(asked_for).items():
        share = f"{count} of {len(asked_for)} runs" if asked_for[1:] else ""
        details = filter(None, (share, CAVEATS[code].text if code in CAVEATS else ""))
        notes.append(f"{code} ({text})" if (text := ": ".join(details)) else code)
    if notes:
        yield f"Read these figures with their warnings: {'; '.join(notes)}."


def shortfalls(result: Result) -> Iterator[Text]:
    """Yield what was not measured to its end, which a report says before anything else."""
    if not result.runs:
        yield NOTHING
    yield from completeness(result)
    for what in _unfinished(result.runs):
        yield [Styled(what), ". Such a run's figures cover only what was done until then."]


def in_full(
    result: Result, analyses: Mapping[str, list[AnalysisSection]], uses: Sequence[CeilingUse]
) -> Iterator[Text]:
    """Yield the findings that follow the first page of the report on one result."""
    yield from few_speeds(result.runs)
    yield from _conclusions(result.runs, analyses)
    # An unknown limit says nothing, and that the GPUs were fed has been said.
    yield from bottlenecks.sentences(result.runs, without=("unknown", "compute"))
    if not any(run.bottleneck for run in result.runs) and (use := likely_limit(uses)) and use.best:
        yield (
            f"{use.best.example.title} with {conditions(use.best.example)} reached "
            f"{use.share:.0%} of a ceiling ({use.ceiling.name}), which may be what limited it."
        )
    yield from _caveat(result.runs)


def in_brief(result: Result) -> list[Text]:
    """Return the findings on one of several systems."""
    return [
        *completeness(result),
        *(f"{what}." for what in _unfinished(result.runs)),
        *speeds(result.runs),
        *_conclusions(result.runs, sections.of(result)),
        *verdicts(result, "Not met"),
        *_caveat(result.runs),
    ]
