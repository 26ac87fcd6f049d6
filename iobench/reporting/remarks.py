"""Notes, warnings and failures, each with the runs that it holds for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from iobench import units
from iobench.reporting.content import numbered, pace
from iobench.results.model import Run, RunWarning


@dataclass(frozen=True)
class Remark:
    """Something that holds for the runs with these numbers."""

    runs: str
    text: str
    code: str = ""
    remedy: str = ""


def _notes_on(run: Run) -> list[str]:
    notes = []
    if run.has_no_storage:
        notes.append("no storage took part: this is the most that the client and its path can do")
    if run.memory_path == "compat":
        notes.append("cuFile ran in compatibility mode, so the bytes passed through host memory")
    if run.device != "cpu" and (run.memory_path == "pageable" or run.evidence.cuda_pin_refusal):
        notes.append("CPU time includes the CUDA driver's spinning while a blocking copy waits")
    if run.passes > 1 and not run.requested.duration:
        chosen = "" if run.requested.working_set else ", which iobench chose to fit the disk"
        notes.append(
            f"{units.number(run.passes)} passes over a working set of "
            f"{units.size(run.working_set)}{chosen}"
        )
    if run.overwritten_bytes and run.bytes and not run.has_no_storage:
        notes.append(
            f"{run.overwritten_bytes / run.bytes:.0%} of the bytes overwrote objects in place"
        )
    if run.fsync is False:
        notes.append("objects were not flushed (--no-fsync), so they may not have been durable")
    if reads := run.requested.reads:
        notes.append("CPU time per GiB is that of reads and writes together")
    if run.rate and run.seconds >= 1 and not run.training:
        offered = (run.rate.bytes_per_second or run.rate.requests_per_second or 1) * run.nodes
        if reads:
            offered *= 1 - reads if run.writes else reads
        reached = run.bytes_per_second if run.rate.bytes_per_second else run.requests_per_second
        if reached < 0.95 * offered:
            notes.append(f"reached only {reached / offered:.0%} of the offered {pace(run.rate)}")
    if run.left_a_backlog:
        notes.append(
            f"{run.unsent_requests:,} requests fell due and were never sent, "
            "so the true latencies are longer than those shown"
        )
    if unused := sum(not share.requests for share in run.per_endpoint if run.status == "ok"):
        notes.append(f"{units.counted(unused, 'endpoint')} got no request: raise --concurrency")
    if run.concurrency_search:
        tried = run.concurrency_search[-1].concurrency
        flat = "stopped" if tried > run.concurrency else "had not stopped"
        notes.append(
            f"throughput {flat} growing at {run.concurrency} in flight (tried up to {tried})"
        )
    return notes


def notes(runs: Sequence[Run]) -> list[Remark]:
    groups = defaultdict(list)
    for number, run in enumerate(runs, start=1):
        for note in _notes_on(run):
            groups[note].append(number)
    return [Remark(numbered(numbers), note) for note, numbers in groups.items()]


def warnings(runs: Sequence[Run]) -> list[Remark]:
    """One for each code and remedy, with the figures of the last run that raised it."""
    groups: dict[tuple[str, str], dict[int, RunWarning]] = defaultdict(dict)
    writes_measured = any(run.asked_for and run.is_plain and run.writes for run in runs)
    for number, run in enumerate(runs, start=1):
        for warning in run.warnings:
            if writes_measured and run.phase == "dataset" and warning.code == "short-run":
                continue  # its remedy is what the other runs are
            groups[warning.code, warning.remedy][number] = warning
    remarks = []
    for (code, remedy), group in groups.items():
        last, messages = max(group), {warning.message for warning in group.values()}
        text = group[last].message + (f" (figures of run {last})" if len(messages) > 1 else "")
        remarks.append(Remark(numbered(list(group)), text, code, remedy))
    return remarks


def failures(runs: Sequence[Run]) -> list[Remark]:
    return [
        Remark(f"run {number}", failure.message, failure.cause, failure.remedy)
        for number, run in enumerate(runs, start=1)
        for failure in dict.fromkeys(run.failures)
    ]
