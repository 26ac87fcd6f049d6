"""What a result comes to, in a few sentences of plain text however many runs it has."""

from collections.abc import Iterator, Sequence

from iobench import units
from iobench.analysis.ceilings import Reach
from iobench.analysis.measurements import Measurement, fastest, measurements
from iobench.analysis.paths import compare_paths
from iobench.analysis.scaling import curves
from iobench.reporting import chapters, content
from iobench.reporting.content import Section
from iobench.results.model import Result, Run

_MOST_HEADLINES = 6
_MOST_PER_TOPIC = 2
_LARGE_BYTES = units.MIB
_NEAR_A_CEILING = 0.85
_DOUBTS = {
    "cached": "from memory, not from storage",
    "no storage": "the client alone, with no storage",
    "unverified": "not proved to be direct",
}
_MEANINGS = {
    "cached": "memory served some runs, which say nothing of the storage",
    "reread": "a cache on the storage side may have served reads",
    "small-dataset": "caches could serve more of the dataset than of a real one",
    "client-bound": "the clients were at their limit, so the storage may be faster",
    "underfilled": "fewer requests were in flight than asked for",
    "shared-host": "client nodes shared a machine",
    "straggler": "one part lagged the others",
    "short-run": "too brief to show what is sustained",
    "unsteady": "throughput drifted or swung",
    "fallback-engine": "io_uring was refused",
    "unpinned": "buffers could not be pinned",
    "unverified-direct": "the direct path to the GPU is not proved",
    "retries": "requests had to be repeated",
}


def conditions(run: Run) -> str:
    parts = ["objects of mixed sizes" if run.size is None else f"{units.size(run.size)} objects"]
    if run.size is None or run.request_size < run.size:
        parts[0] += f" in {units.size(run.request_size)} requests"
    parts.append(f"{run.concurrency:,} in flight")
    if run.nodes > 1:
        parts[-1] += f" on each of {run.nodes:,} client nodes"
    if (run.device, run.memory_path) != ("cpu", "direct"):
        parts.append(f"{content.path_name(run.memory_path)} path on {run.device}")
    if run.training:
        parts.append(f"{run.gpus:,} x emulated {run.training.gpu_model or 'GPU'}")
    if run.rate:
        parts.append(f"{content.pace(run.rate)} offered")
    return ", ".join(parts)


def _qualified(sentence: str, measured: Measurement) -> str:
    parts = [sentence]
    if measured.runs[1:]:
        parts.append(f"median of {len(measured.runs)}")
    if (run := measured.example).overwritten_bytes and run.overwritten_bytes > run.bytes / 2:
        parts.append("mostly overwrites")
    if measured.doubt:
        parts.append(_DOUBTS[measured.doubt])
    if codes := measured.warning_codes:
        parts.append(f"warning{'s' if codes[1:] else ''}: {', '.join(codes)}")
    return "; ".join(parts) + "."


def _best_throughput(measured: Measurement) -> str:
    run, speed = measured.example, measured.bytes_per_second
    figure = f"{units.throughput(speed)} ({units.number(speed / 1e9)} GB/s)"
    return _qualified(f"Best {run.op.upper()}: {figure}, with {conditions(run)}", measured)


def _best_rate(measured: Measurement) -> str:
    run, rate = measured.example, units.number(measured.requests_per_second)
    p50, p99 = (units.duration(measured.latency_ns(name) or 0) for name in ("p50", "p99"))
    figure = f"{rate} requests/s at a p50 of {p50} and a p99 of {p99}"
    return _qualified(f"Best small {run.op.upper()}: {figure}, with {conditions(run)}", measured)


def speeds(runs: Sequence[Run]) -> list[str]:
    """A sentence for each combination where they are few, and otherwise for the best."""
    if len(lines := content.headlines(runs)) <= _MOST_HEADLINES:
        return lines
    done = [m for m in measurements(runs) if m.example.status == "ok" and m.example.requests]
    large, small = [], []
    for op in ("get", "put"):
        group = [m for m in done if m.example.op == op and m.example.is_plain]
        # A trusted run of any size is a better headline than a cached one of the right size.
        group = [m for m in group if not m.doubt] or group
        if among := [m for m in group if m.example.request_size >= _LARGE_BYTES]:
            large.append(_best_throughput(fastest(among)))
        if among := [m for m in group if m.example.request_size < _LARGE_BYTES]:
            smallest = min(m.example.request_size for m in among)
            among = [m for m in among if m.example.request_size == smallest]
            small.append(_best_rate(max(among, key=lambda m: m.requests_per_second)))
    return large + small


def _knees(runs: Sequence[Run]) -> Iterator[str]:
    searched = [m for m in measurements(runs) if m.example.concurrency_search and not m.doubt]
    for op in sorted({m.example.op for m in searched}):
        best = fastest(m for m in searched if m.example.op == op)
        run, tried = best.example, best.example.concurrency_search[-1].concurrency
        flat = "stops" if tried > run.concurrency else "had not stopped"
        yield (
            f"{run.title} in {units.size(run.request_size)} requests {flat} growing at "
            f"{run.concurrency:,} in flight per node, with "
            f"{units.throughput(best.bytes_per_second)} (tried up to {tried:,})."
        )


def _leading(result: Result, heading: str, sections: list[Section]) -> list[Section]:
    """The sections that a reader would ask about first."""
    if heading == chapters.SCALING:
        tops = [curve.levels[-1] for curve in curves(result.runs)]
        ranked = sorted(zip(tops, sections, strict=True), key=lambda pair: pair[0].bytes_per_second)
        by_op = {level.runs[0].op: section for level, section in ranked}
        return [by_op[op] for op in sorted(by_op)]
    if heading == chapters.MEMORY_PATHS:
        priced = [
            ((run.device == "cpu", run.op != "get", -run.request_size), section)
            for comparison, section in zip(compare_paths(result.runs), sections, strict=True)
            if "bounce" in comparison.paths and comparison.paths.keys() & {"direct", "mapped"}
            for run in [comparison.example]
        ]
        return [section for _, section in sorted(priced, key=lambda pair: pair[0])[:1]]
    return [] if heading == chapters.PROJECTIONS else sections


def _limit(reaches: Sequence[Reach]) -> Iterator[str]:
    near = [reach for reach in reaches if _NEAR_A_CEILING <= reach.share <= 1]
    if (top := max(near, key=lambda reach: reach.share, default=None)) and top.best:
        yield (
            f"{top.best.example.title} with {conditions(top.best.example)} reached "
            f"{top.share:.0%} of a ceiling ({top.ceiling.name}), which may be what limited it."
        )


def analyses(
    result: Result, analysed: dict[str, list[Section]], reaches: Sequence[Reach]
) -> list[str]:
    return [
        *_knees(result.runs),
        *(
            f"{section.title}: {section.conclusion}"
            for heading, sections in analysed.items()
            for section in _leading(result, heading, sections)[:_MOST_PER_TOPIC]
            if section.conclusion
        ),
        *_limit(reaches),
    ]


def unfinished(runs: Sequence[Run]) -> Iterator[str]:
    for status in ("failed", "interrupted"):
        if numbers := [n for n, run in enumerate(runs, start=1) if run.status == status]:
            verb = "" if status == "failed" else "were " if numbers[1:] else "was "
            yield f"{content.numbered(numbers).capitalize()} {verb}{status}"


def caveat(runs: Sequence[Run]) -> str:
    asked_for = [run for run in runs if run.asked_for]
    notes = []
    for code in dict.fromkeys(warning.code for run in asked_for for warning in run.warnings):
        count = f"{sum(run.warns(code) for run in asked_for)} of {len(asked_for)} runs"
        details = filter(None, (count if asked_for[1:] else "", _MEANINGS.get(code)))
        notes.append(f"{code} ({text})" if (text := ": ".join(details)) else code)
    return f"Read these figures with their warnings: {'; '.join(notes)}." if notes else ""
