"""The time left of a suite, against a store whose speed is known by construction."""

import math
from dataclasses import replace

import pytest
from support.results import GIB, KIB, MIB, run

from iobench.cli.progress import Overall
from iobench.listener import SuiteProgress
from iobench.workloads.forecast import Forecast, Job

DEPTH, SECONDS, DATASET_BYTES = 32, 10, 16 * GIB


def parts():
    for size in (4 * KIB, MIB, 64 * MIB, 256 * MIB):
        timed = {"seconds": SECONDS, "request_bytes": size, "in_flight": DEPTH, "setting_id": "s"}
        count = min(DATASET_BYTES // size, 20_000)
        yield [Job(kind="measure", write_share=1, size_bytes=size, names=count, **timed)] * 3
        yield [
            Job(kind="dataset", write_share=1, size_bytes=size, objects=count, names=count),
            *[Job(kind="measure", write_share=0, size_bytes=size, **timed)] * 3,
        ]


def made(job, gib, objects_per_second):
    """Return the run of a job. The store reads three times as fast as it writes."""
    size, gain = job.size_bytes, 1 if job.write_share else 3
    per_second = gain * min(gib * GIB / size, objects_per_second)
    count = job.objects or DEPTH * math.ceil(job.seconds * per_second / DEPTH)
    op, seconds = "put" if job.write_share else "get", count / per_second
    brief = run(op, size, phase=job.kind, setting_id=job.setting_id, seconds=0.1)
    return replace(brief, seconds=seconds, requests=count, bytes=count * size)


@pytest.mark.parametrize(
    ("gib", "objects_per_second", "pause"), [(0.1, 300, 1.0), (0.3, 1000, 0.2), (40, 1e5, 0.1)]
)
def test_the_time_left_is_within_a_quarter_once_the_bandwidth_is_known(
    gib, objects_per_second, pause
):
    forecast, clock, ends = Forecast(list(parts()), nodes=1), 0.0, []
    for jobs in parts():
        start = clock
        for job in jobs:
            ends.append((clock, forecast.seconds_left()))
            ended = made(job, gib, objects_per_second)
            clock += ended.seconds + pause
            forecast.run_ended(ended)
        forecast.part_ended(clock - start)
    after_the_first_large_write = ends[8:-1]
    for at, left in after_the_first_large_write:
        assert left == pytest.approx(clock - at, rel=0.25)


def test_a_part_that_failed_is_dropped_and_its_wait_is_not_learnt():
    first, *others = parts()
    forecast = Forecast([first, *others], nodes=1)
    forecast.part_ended(600)
    assert forecast.seconds_left() == Forecast(others, nodes=1).seconds_left()


def test_a_search_counts_down_but_is_never_taken_to_be_over():
    search = Job(kind="search", write_share=0, size_bytes=MIB, runs=10, seconds=1)
    forecast, lefts = Forecast([[search]], nodes=1), []
    for _ in range(30):
        lefts.append(forecast.seconds_left())
        forecast.run_ended(run(phase="search", seconds=1))
    assert lefts[0] - lefts[5] == pytest.approx(5.75) and lefts[-1] == lefts[-2] > 3


def test_each_part_is_announced_once_and_the_meter_shows_the_whole_suites_time():
    overall = Overall()
    assert overall.time_left(2) == "0:02 left"
    line = overall.update(SuiteProgress(3, 13, "put 1 MiB", 3725))
    assert line == "Part 3 of 13: put 1 MiB. About 1:02:05 left."
    assert overall.update(SuiteProgress(3, 13, "put 1 MiB", 90)) is None
    assert overall.time_left(2).startswith("part 3/13, 1:")
