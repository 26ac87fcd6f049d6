"""Conclusions on real runs against stores whose capacity is known."""

import os
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.cli import codes
from support.known_store import serve_at_most
from support.results import report_of

import iobench
from iobench import units
from iobench.analysis.bottleneck import with_bottlenecks
from iobench.analysis.warnings import warnings_for
from iobench.reporting import terminal
from iobench.results.model import RunWarning
from iobench.workloads import auto_duration

DATA = "s3://b/data"


@pytest.mark.parametrize(("objects", "prefetch"), [(24, 2), (16, 1), (64, 2), (24, 100)])
def test_the_first_burst_of_reading_ahead_proves_nothing(s3, objects, prefetch):
    store = serve_at_most(s3, slots=99, seconds=0.3)
    job = {"batch": 8, "step_time": "20ms", "objects": objects, "prefetch": prefetch}
    with pytest.raises(iobench.IobenchError, match="not met: utilization>=90%") as caught:
        iobench.train(DATA, **store, **job, require="utilization>=90%")
    (run,) = caught.value.result.runs
    assert run.gpu_utilization <= 0.2
    assert run.training.delivered_bytes_per_second <= run.bytes_per_second * 1.001
    assert run.warns("too-few-steps") == (objects < 64)
    assert ("too few steps, so they do not show" in report_of(caught.value.result)) == (
        objects < 64
    )


def test_gpus_that_were_fed_for_too_few_steps_meet_no_requirement(s3):
    job = {"step_time": "1s", "objects": 3, "require": "utilization>=50%"}
    with pytest.raises(iobench.IobenchError, match="too few steps") as caught:
        iobench.train(DATA, **serve_at_most(s3), **job)
    assert caught.value.result.runs[0].gpu_utilization == 1


@pytest.mark.alone
def test_a_held_reply_does_not_move_the_count_of_gpus(s3):
    store = serve_at_most(s3, slots=2, holds={30: 1})  # 100 a second keep 5 GPUs fully busy
    (run,) = iobench.train(DATA, **store, batch=1, step_time="50ms", gpus="auto", duration=0.6).runs
    assert (run.gpus, run.bottleneck.kind) == (5, "compute")


@pytest.mark.alone
def test_a_slow_tail_is_named_beside_the_steady_rate(s3):
    result = iobench.get(DATA, **serve_at_most(s3, objects=600, holds={590: 1}))
    (run,) = result.runs
    assert run.requests_per_second < 250 and "unsteady" not in codes(run)
    assert run.steady_bytes_per_second == pytest.approx(400_000, rel=0.1)
    assert run.warns("slow-tail") and "before its slow tail" in terminal.summary(result, 100)
    assert run.bottleneck.kind == "unknown"


@pytest.mark.alone
def test_a_low_depth_a_saturated_store_and_a_rate_are_told_apart(s3):
    store = serve_at_most(s3) | {"duration": 0.8}
    result = iobench.get(DATA, **store, concurrency="2,16,64")
    assert [run.bottleneck.kind for run in result.runs] == ["concurrency", "storage", "storage"]
    assert not any(run.warns("slow-tail") for run in result.runs)
    assert "\nTry next: iobench get s3://b/data " in terminal.summary(result, 100)
    (paced,) = iobench.get(DATA, **store, rate="100/s").runs
    assert paced.bottleneck.kind == "rate" and "--rate" not in paced.bottleneck.next


def test_a_rate_that_one_request_cannot_reach_gets_a_true_time_and_a_command_that_runs(s3):
    store = serve_at_most(s3, seconds=0.1)
    (run,) = iobench.get(DATA, **store, rate="1000/s", concurrency=1, duration=1).runs
    if run.bottleneck.kind == "concurrency":  # unless the machine stalled the client
        assert "--concurrency auto" in run.bottleneck.next and "--rate" not in run.bottleneck.next
        assert units.duration(run.latency_ns.mean) not in run.bottleneck.reason
    assert run.bottleneck.kind in ("concurrency", "unknown")


def test_more_in_flight_for_training_comes_with_the_read_ahead_and_the_time_to_fill_it(s3):
    job = {"batch": 8, "step_time": "1ms", "objects": 64}
    result = iobench.train(DATA, **serve_at_most(s3, slots=64, seconds=0.1), **job)
    run = result.runs[0]
    evidence = replace(run.evidence, mean_in_flight=24, worker_busy=[0.1])
    even = replace(run.latency_ns, min=run.latency_ns.mean)
    asked = replace(run.requested, gpus="auto", duration=30.0)
    changes = {"evidence": evidence, "latency_ns": even, "requested": asked, "warnings": []}
    result.runs = [replace(run, **changes, requests=999)]
    found = with_bottlenecks(result)[0].bottleneck
    assert found.reason.startswith("With 24 in flight")
    assert re.search("--duration 30s --concurrency 128,512 .*--prefetch 64 ", found.next)


def test_a_verdict_tells_of_a_starved_repeat_and_of_a_stalled_client(s3):
    job = {"batch": 1, "step_time": "60ms", "objects": 12, "prefetch": 1}
    result = iobench.train(DATA, **serve_at_most(s3, seconds=0), **job)
    assert "1 batch read ahead" in "".join(result.plan)

    def busy(share, **changes):
        run = result.runs[0]
        stalls = replace(run.training, compute_seconds=share, stall_seconds=1 - share)
        node = replace(run.per_node[0], gpu_utilization=share)
        return replace(run, training=stalls, gpu_utilization=share, per_node=[node], **changes)

    assert "only 2 of 3 runs met the target" in report_of(
        replace(result, runs=[busy(0.5), *[busy(1)] * 2])
    )
    stalled = busy(0.5, warnings=[RunWarning(code="client-stall", message="why", remedy="Do.")])
    assert "The client itself did not run" in report_of(replace(result, runs=[stalled]))
    failed = replace(stalled, status="failed", training=replace(stalled.training, steps=0))
    assert "too-few-steps" not in {warning.code for warning in warnings_for(failed)}


def test_one_request_at_a_time_does_not_blame_the_storage(s3):
    job = {"batch": 2, "step_time": "10ms", "concurrency": 1, "objects": 20}
    result = iobench.train(DATA, **serve_at_most(s3), **job)
    text = report_of(result)
    assert result.runs[0].bottleneck.kind == "concurrency"
    assert "The limit on requests in flight starves 1 GPU" in text and "storage starves" not in text


@pytest.mark.alone
def test_a_client_on_one_cpu_is_its_own_limit(target):
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        job = {"size": "4KiB", "batch": 512, "step_time": "0.01ms", "duration": 0.7}
        result = iobench.train("null:", **job, objects=4096)
    finally:
        os.sched_setaffinity(0, cpus)
    assert result.runs[-1].bottleneck.kind == "client-cpu"


@pytest.mark.parametrize(("suffix", "size"), [(".JPEG", 2_000_000), ("", 150_000)])
def test_a_packed_workload_on_single_images_takes_their_mean_size(target, suffix, size):
    for number in range(4):
        (target / f"{number}{suffix}").write_bytes(b"x" * (size + 1000 * number))
    result = iobench.train(target, existing=True, workload="resnet50", batch=2, objects=4)
    training = result.runs[0].training
    assert (training.sample_bytes, training.samples_read) == (size + 1500, 4)
    assert training.needed_bytes_per_second == pytest.approx(400 / 0.224 * (size + 1500))
    assert any("is taken as one sample" in line for line in result.plan)


def test_a_search_that_runs_out_of_room_warns_of_no_knee(s3, monkeypatch):
    monkeypatch.setattr("iobench.workloads.sweep.MOST_SEARCHED_CONCURRENCY", 2)
    monkeypatch.setattr("iobench.analysis.knee.TRIAL_SECONDS", 0.15)
    store = serve_at_most(s3, seconds=0.05)
    (run,) = iobench.get(DATA, **store, concurrency="auto", duration=0.1).runs
    assert run.warns("no-knee") and run.concurrency == 2


@pytest.mark.alone
def test_auto_duration_runs_until_steady_and_keeps_only_that_run(s3, monkeypatch):
    monkeypatch.setattr(auto_duration, "LENGTHS_SECONDS", (0.2, 2.5, 5.0))
    result = iobench.get(DATA, **serve_at_most(s3, slots=4, seconds=0.01), duration="auto")
    (run,) = result.runs
    assert (run.requested.duration, run.requested.auto_duration) == (None, True)
    assert run.auto_duration.steady and run.auto_duration.earlier_seconds >= 0.2
    low, high = run.bytes_per_second_interval
    assert 360_000 < low < run.bytes_per_second < high < 440_000
    assert "throughput was steady after" in terminal.summary(result, 100)


@pytest.mark.parametrize("command", [iobench.put, iobench.mixed, iobench.train])
def test_auto_duration_says_when_its_limit_came_first(command, target, monkeypatch):
    monkeypatch.setattr(auto_duration, "LENGTHS_SECONDS", (0.05, 0.1))
    job = {"step_time": "1ms"} if command is iobench.train else {}
    result = command(target, size="4KiB", objects=8, duration="Auto", **job)
    measured = [run for run in result.runs if run.asked_for]
    assert len(measured) == 1 + (command is iobench.mixed)
    assert all(run.auto_duration.seconds == 0.1 and run.warns("unsteady") for run in measured)
    assert "still not steady at the limit" in terminal.summary(result, 200)
    assert measured[0].bytes_per_second_interval is None and not any(target.iterdir())


def test_auto_duration_says_why_it_measures_again(monkeypatch):
    monkeypatch.setattr(auto_duration, "LENGTHS_SECONDS", (1.0, 2.0))
    notes, phases = [], iter(["warm-up", "measure"])
    config = SimpleNamespace(auto_duration=True)
    monkeypatch.setattr(auto_duration, "replace", lambda config, **_: config)
    auto_duration.until_steady(lambda _: SimpleNamespace(phase=next(phases)), notes.append, config)
    assert len(notes) == 1 and "not steady" in notes[0]
