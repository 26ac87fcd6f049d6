"""What a reader must know about some runs: notes, warnings and failures, each said once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iobench import units
from iobench.analysis import knee
from iobench.analysis.figures import hot_share, reread_share, share_of_rate
from iobench.analysis.labels import depth, pace
from iobench.results.model import Run, RunWarning
from iobench.spec.ops import DELETE, LIST
from iobench.spec.reduction import DUPLICATE_DISTANCE_BYTES

_KEPT_UP = 0.95  # a run that reaches this share of --rate has kept up


@dataclass(frozen=True)
class Note:
    numbers: list[int]  # of the runs that it holds for
    text: str
    code: str = ""
    remedy: str = ""


def _notes_on_metadata(run: Run) -> Iterator[str]:
    cache = run.evidence.client_cache
    if cache == "answered":
        yield (
            "on a local filesystem the kernel's cache answers what it holds, as it would for any "
            "program, so this is not the drive's rate"
        )
        return
    if cache == "possible" and run.op == LIST.name:
        yield "each folder was dropped from the page cache first, but other client caches remain"
    elif cache == "possible":
        yield "this filesystem may ignore AT_STATX_FORCE_SYNC, so the client's cache may answer"
    if run.passes > 1 and run.op != DELETE.name:
        yield "the same objects came up again and again, so a cache on the storage side may answer"
    if run.op == DELETE.name and run.tls is None:
        yield "as with rm, a file counts as deleted once unlink returns, and nothing is flushed"


def _notes_on(run: Run) -> Iterator[str]:
    if run.has_no_storage:
        yield "no storage took part: this is the most that the client and its path can do"
    if run.memory_path == "compat":
        yield "cuFile ran in compatibility mode, so the bytes passed through host memory"
    if run.device != "cpu" and (run.memory_path == "pageable" or run.evidence.cuda_pin_refusal):
        yield "CPU time includes the CUDA driver's spinning while a blocking copy waits"
    if run.is_metadata:
        yield from _notes_on_metadata(run)
    elif run.passes > 1 and not (run.planned_seconds or run.hot_set or run.coldstart):
        chosen = "" if run.requested.working_set else ", which iobench chose to fit the disk"
        if run.requested.existing:
            chosen = ", since hard links lead to the same files"
        stored = units.size(run.working_set)
        yield f"{units.number(run.passes)} passes over a working set of {stored}{chosen}"
    if run.overwritten_bytes and run.bytes and not run.has_no_storage:
        yield f"{run.overwritten_bytes / run.bytes:.0%} of the bytes overwrote objects in place"
    if run.hot_set and (share := hot_share(run)) is not None:
        yield (
            f"{units.number(100 * share)}% of the data ({units.size(run.hot_set.bytes_90)}) took "
            f"90% of the reads, drawn by {run.hot_set.unit}; {reread_share(run):.0%} of the bytes "
            "were rereads"
        )
    if run.ratios:
        yield f"the data {run.ratios}, and every figure counts its bytes before that"
    # Duplicates follow their originals at a distance, so the ratio is met only over many of those.
    enough_bytes = 20 * DUPLICATE_DISTANCE_BYTES * run.ratios.dedupe * len(run.per_target)
    if (
        run.ratios.dedupe > 1
        and run.writes
        and run.bytes < min(run.working_set, enough_bytes * run.nodes)
    ):
        yield "only part of the dataset was written, and that part may deduplicate less"
    if unconfirmed := run.evidence.unconfirmed_checksums:
        which = "any" if unconfirmed >= run.requests else f"{unconfirmed:,}"
        yield f"the server did not confirm {which} of the checksums, so it may have ignored them"
    elif run.checksum and run.requests:
        yield f"each upload had a {run.checksum} checksum, which the server confirmed"
    if run.evidence.checksums_by_table:
        yield "this CPU has no carry-less multiplication, so checksums were slow to compute"
    if run.fsync is False:
        yield "objects were not flushed (--no-fsync), so they may not have been durable"
    if run.mix and not run.is_metadata:
        whole = "reads and writes together" if run.requested.reads else "the whole mix"
        yield f"CPU time per GiB is that of {whole}"
    if run.rate and run.seconds >= 1 and not run.training and share_of_rate(run) < _KEPT_UP:
        yield f"reached only {share_of_rate(run):.0%} of the offered {pace(run.rate)}"
    if run.left_a_backlog:
        yield (
            f"{run.unsent_requests:,} requests fell due and were never sent, "
            "so the true latencies are longer than those shown"
        )
    for way, kind, shares in (
        ("to", "endpoint", run.per_endpoint),
        ("by", "interface", run.per_interface),
    ):
        unused = sum(not share.requests for share in shares if run.status == "ok")
        if unused and run.errors:
            yield f"no request {way} {units.counted(unused, kind)} succeeded"
        elif unused and run.requests:
            yield f"{units.counted(unused, kind)} got no request: raise --concurrency"
    if run.concurrency_search and (why := knee.why_none(run.concurrency_search)) != "noisy":
        tried = run.concurrency_search[-1].concurrency
        flat = "had not stopped" if why else "stopped"
        yield f"throughput {flat} growing at {depth(run, run.concurrency)} (tried up to {tried})"
    if (length := run.auto_duration) and run.status == "ok":
        took = units.long_time(length.earlier_seconds + length.seconds)
        outcome = "was steady" if length.steady else "was still not steady at the limit,"
        last = f"; the last {units.long_time(length.seconds)} count" * bool(length.earlier_seconds)
        yield f"throughput {outcome} after {took}{last}"


def notes(runs: Sequence[Run]) -> list[Note]:
    groups = defaultdict(list)
    for number, run in enumerate(runs, start=1):
        for note in _notes_on(run):
            groups[note].append(number)
    return [Note(numbers, note) for note, numbers in groups.items()]


def warnings(runs: Sequence[Run]) -> list[Note]:
    """Return a note for each code and remedy, with the figures of the last run that raised it."""
    groups: dict[tuple[str, str], dict[int, RunWarning]] = defaultdict(dict)
    writes_measured = any(run.asked_for and run.is_plain and run.writes for run in runs)
    for number, run in enumerate(runs, start=1):
        for warning in run.warnings:
            if writes_measured and run.phase == "dataset" and warning.code == "short-run":
                continue  # its remedy is to measure writes, which other runs have done
            groups[warning.code, warning.remedy][number] = warning
    found = []
    for (code, remedy), group in groups.items():
        last, messages = max(group), {warning.message for warning in group.values()}
        text = group[last].message + (f" (figures of run {last})" if len(messages) > 1 else "")
        found.append(Note(list(group), text, code, remedy))
    return found


def failures(runs: Sequence[Run]) -> list[Note]:
    return [
        Note([number], failure.message, failure.cause, failure.remedy)
        for number, run in enumerate(runs, start=1)
        for failure in dict.fromkeys(run.failures)
    ]
