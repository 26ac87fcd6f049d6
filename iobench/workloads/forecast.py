"""Estimates the space and the time of a suite, and corrects the time as its runs come in."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from iobench import units
from iobench.analysis import knee
from iobench.analysis.steps import fewest_steps
from iobench.node.config import RunConfig
from iobench.results.model import Run
from iobench.spec import sizes
from iobench.spec.names import AUTO
from iobench.spec.ops import DELETE
from iobench.workloads.auto_duration import LENGTHS_SECONDS
from iobench.workloads.dataset_sweep import DatasetSweep
from iobench.workloads.speeds import (
    ASSUMED_BYTES_PER_SECOND,
    ASSUMED_OBJECTS_PER_SECOND,
    Ratio,
    Speed,
)

_KNEE_TRIALS, _GPU_TRIALS, _GPU_TRIAL_SECONDS = 18, 11, 1.0  # typical; noise makes them more
_SEARCHED_DEPTH = 4  # of a typical trial
_LEAST_OF_A_SEARCH = 0.2  # that is taken to be left, however long it has gone on
_BETWEEN_RUNS_SECONDS, _REPORT_SECONDS = 0.15, 2.0
_REMOVALS_PER_WRITE, _REMOVED_PER_WRITTEN_BYTE = 2, 20  # how much faster removing is than writing


@dataclass(frozen=True, kw_only=True)
class Job:
    """A run, a search or the writing of a dataset. Amounts are totals over the nodes."""

    kind: Literal["dataset", "search", "measure"]
    write_share: float  # of its requests
    size_bytes: float  # of an object
    setting_id: str | None = None
    runs: int = 1
    seconds: float = 0.0  # of each run, if it is timed
    objects: float = 0.0  # that it transfers, if it is not
    request_bytes: float = 0.0
    in_flight: float = 0.0
    names: float = 0.0  # the most objects that it can leave to be removed
    most_requests_per_second: float | None = None  # under --rate
    lengthens: bool = False  # under --duration auto
    gpu_bytes_per_second: float = 0.0  # in a search for the most GPUs, what one on each node needs


def _jobs_of_config(part: DatasetSweep, config: RunConfig, *, searches: bool) -> Iterator[Job]:
    point, op = config.point, config.op
    layout = part.layouts[point.size or 0]
    size = 0.0 if op.metadata else sizes.mean(layout.size)
    request = min(part.request_bytes.get(point, size), size)
    stored_requests = layout.stored * units.per(size, request)
    rate = point.rate.requests(1, request or 1) * point.nodes if point.rate else None
    job = Job(
        kind="measure",
        write_share=1 - config.read_share if config.read_share else op.writes,
        size_bytes=size,
        setting_id=config.setting_id,
        # The time to delete is counted with the dataset, which is removed in any case.
        seconds=0 if op == DELETE else config.duration or 0,
        objects=0 if op == DELETE or config.duration else layout.objects,
        request_bytes=request,
        # GPUs ask for no more than they can use, and a paced load is meant to keep up.
        in_flight=0 if config.job or rate else config.concurrency * point.nodes,
        names=layout.stored if op.writes else 0,
        most_requests_per_second=rate,
        lengthens=bool(config.auto_duration),
    )
    if weights := config.weights:
        job = replace(job, objects=point.nodes * weights.total_bytes / size)
    if cache := config.kv_cache:  # whose sessions finish the contexts that they have begun
        contexts = config.sessions * point.nodes * (point.context or 0) // cache.chunk_tokens
        job = replace(job, write_share=1 - cache.hit_share, in_flight=contexts * size / request)
    if op.writes and not op.reads:  # no two writes are to one place at once
        job = replace(job, in_flight=min(job.in_flight, stored_requests))
    search = replace(job, kind="search", objects=0, lengthens=False)
    if searches and point.concurrency == AUTO:
        depth = _SEARCHED_DEPTH * point.nodes
        yield replace(search, runs=_KNEE_TRIALS, seconds=knee.TRIAL_SECONDS, in_flight=depth)
    if searches and point.gpus == AUTO and config.job:
        step, workload = config.job.step_time(point.batch).seconds, config.job.asked.workload
        trial = min(job.seconds, max(_GPU_TRIAL_SECONDS, fewest_steps(point.prefetch) * step))
        sample_bytes = workload.sample_bytes if workload else size
        search = replace(
            search, gpu_bytes_per_second=point.nodes * point.batch * sample_bytes / step
        )
        # About every other search has to repeat its full run with fewer GPUs.
        yield replace(search, runs=_GPU_TRIALS, seconds=trial + job.seconds / 2 / _GPU_TRIALS)
    if config.warmup:
        yield replace(search, seconds=config.warmup, gpu_bytes_per_second=0)
    yield job
    if op.checkpoint:
        yield replace(job, write_share=0, names=0)


def jobs_of(part: DatasetSweep) -> Iterator[Job]:
    """Yield what a part has still to do, in order."""
    written_by, searched = None, set()
    for config in part.unfinished_configs():
        layout = part.layouts[config.point.size or 0]
        writers = config.point.nodes if part.cluster.local and not config.weights else 0
        if part.op.reads and writers != written_by and part.cluster.backend.stores_data:
            size, count = sizes.mean(layout.size), layout.stored
            yield Job(kind="dataset", write_share=1, size_bytes=size, objects=count, names=count)
        written_by = None if config.op == DELETE else writers
        yield from _jobs_of_config(part, config, searches=config.point not in searched)
        searched.add(config.point)


class Forecast:
    """The time that is left of a list of parts, each of which is a list of jobs."""

    def __init__(self, parts: Sequence[Sequence[Job]], nodes: int, slowdown: float = 1) -> None:
        self._parts, self._nodes = [list(jobs) for jobs in parts], nodes
        self._reading, self._writing = Speed(nodes / slowdown), Speed(nodes / slowdown)
        self._auto_lengths: list[float] = []
        self._searching_seconds = 0.0  # since the last job that ended
        self._done: list[Job] = []  # of the current part
        self._runs, self._running_seconds = 0, 0.0  # likewise
        # Real seconds over expected ones. Each starts from a second that went as expected.
        self._setting_up, self._removing = Ratio(1, 1), Ratio(1, 1)

    def _seconds_each(self, job: Job, size_bytes: float) -> float:
        write, read = self._writing.seconds_for(size_bytes), self._reading.seconds_for(size_bytes)
        return job.write_share * write + (1 - job.write_share) * read

    def _run_seconds(self, job: Job) -> float:
        """Return the time of one of a job's runs."""
        if not job.seconds:
            requests = job.objects * (units.per(job.size_bytes, job.request_bytes) or 1)
            paced = units.per(requests, job.most_requests_per_second or 0)
            return max(paced, job.objects * self._seconds_each(job, job.size_bytes))
        seconds = job.seconds
        if job.lengthens and self._auto_lengths:
            seconds = statistics.fmean(self._auto_lengths)
        # The requests in flight at the end are waited for, and are half done on average.
        latency = job.in_flight * self._seconds_each(job, job.request_bytes)
        return max(latency, seconds + latency / 2)

    def _removal_seconds(self, job: Job) -> float:
        """Return the time to remove what a job writes, by the speed of writing alone."""
        transfers = self._run_seconds(job) / self._seconds_each(job, job.size_bytes)
        removal = max(
            1 / (_REMOVALS_PER_WRITE * self._writing.objects_per_second),
            job.size_bytes / (_REMOVED_PER_WRITTEN_BYTE * self._writing.bytes_per_second),
        )
        written = min(job.names, transfers * job.write_share)
        return job.runs * written * removal

    def _seconds(self, job: Job) -> float:
        each = self._run_seconds(job) + _BETWEEN_RUNS_SECONDS * self._setting_up.value
        runs: float = job.runs
        if job.gpu_bytes_per_second:  # with few GPUs to feed, there are few counts to try
            runs = min(runs, 2 + 2 * self._reading.bytes_per_second / job.gpu_bytes_per_second)
        return runs * each + self._removal_seconds(job) * self._removing.value

    def seconds_left(self) -> float:
        left = sum(self._seconds(job) for jobs in self._parts for job in jobs)
        if self._parts and self._parts[0] and (first := self._parts[0][0]).kind == "search":
            left -= min(self._searching_seconds, (1 - _LEAST_OF_A_SEARCH) * self._seconds(first))
        return left + _REPORT_SECONDS

    def run_ended(self, run: Run) -> None:
        self._runs += 1
        self._running_seconds += run.seconds
        if run.phase in ("search", "warm-up"):
            self._searching_seconds += run.seconds + _BETWEEN_RUNS_SECONDS
            return
        under_full_load = run.nodes == self._nodes and run.concurrency > 1 and not run.rate
        if under_full_load and run.is_plain and run.status == "ok":
            (self._writing if run.writes else self._reading).learn(run)
        if length := run.auto_duration:
            self._auto_lengths.append(length.earlier_seconds + length.seconds)
        jobs = self._parts[0]
        for count, job in enumerate(jobs, start=1):
            if job.kind == run.phase and (
                job.kind == "dataset" or job.setting_id == run.setting_id
            ):
                self._done += jobs[:count]  # with any before it that turned out not to be needed
                del jobs[:count]
                self._searching_seconds = 0.0
                break

    def part_ended(self, seconds: float) -> None:
        """Move on to the next part, and learn from the time that this one spent between runs."""
        if not self._parts.pop(0):  # a part that failed may have waited for a timeout
            pauses, set_up = seconds - self._running_seconds, self._runs * _BETWEEN_RUNS_SECONDS
            removal = sum(map(self._removal_seconds, self._done))
            # Only their sum is known, so a part teaches about the one that should be longer.
            if removal > set_up:
                self._removing.add(max(0, pauses - set_up * self._setting_up.value), removal)
            else:
                self._setting_up.add(max(0, pauses - removal * self._removing.value), set_up)
        self._done, self._runs, self._running_seconds, self._searching_seconds = [], 0, 0.0, 0.0


def forecast_of(parts: Sequence[DatasetSweep], slowdown: float = 1) -> Forecast:
    nodes = max(part.load.nodes[-1] for part in parts)
    return Forecast([list(jobs_of(part)) for part in parts], nodes, slowdown)


def _roughly(seconds: float) -> str:
    return units.long_time(round(seconds) if seconds < 120 else 60 * round(seconds / 60))


def plan_lines(parts: Sequence[DatasetSweep]) -> list[str]:
    seconds, if_slow = (forecast_of(parts, slowdown).seconds_left() for slowdown in (1, 4))
    total = f"about {_roughly(seconds)}"
    if lengthened := sum(part.runs for part in parts if part.load.duration == AUTO):
        most = seconds + lengthened * sum(LENGTHS_SECONDS[1:])
        total = f"up to {_roughly(most)}, or {total} if every run is steady at once"
    return [
        f"Expected time: {total}. That assumes {units.size(ASSUMED_BYTES_PER_SECOND)}/s and "
        f"{ASSUMED_OBJECTS_PER_SECOND:,} objects/s for each client node. At a quarter of those "
        f"speeds it is about {_roughly(if_slow)}.",
        f"Space: at most {units.size(max(part.stored_bytes for part in parts))} at a time. "
        "Each dataset is removed before the next is written.",
    ]
