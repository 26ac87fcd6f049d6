import time
from collections import Counter
from dataclasses import replace

import pytest
from support.cli import wait_until
from support.plans import KIB, MS, plan_of, run, total
from support.scripted_s3 import error

from iobench.engine.plan import Streams, TrainingPlan


def utilisation(steps):
    assert steps.compute_ns + steps.stall_ns == steps.last_end_ns - steps.first_end_ns
    return steps.compute_ns / (steps.compute_ns + steps.stall_ns)


@pytest.mark.parametrize("prefetch", [0, 2])
def test_steps_read_exactly_their_samples(place, kind, engine, prefetch):
    sets = [place(kind, name).generated(count, 70_001) for name, count in [("a", 4), ("b", 0)]]
    training = TrainingPlan(gpus=2, batch=1, step_ns=MS, prefetch=prefetch, steps=6)
    counts = run(plan_of(*sets, engine=engine, threads=3, training=training))
    assert (counts.errors, counts.training.steps, counts.training.samples_read) == (0, 6, 12)
    assert [share.bytes for share in counts.target_totals] == [12 * 70_001, 0]
    assert counts.training.compute_ns == 5 * MS
    assert prefetch or utilisation(counts.training) < 1


def test_each_epoch_reads_every_target_in_a_new_order(place):
    first, second = place("s3", "a"), place("s3", "b")
    order = []
    first.s3.script = second.s3.script = lambda request: order.append(request.key)
    sets = first.listed({f"{i}": i * 100 for i in range(12)}), second.generated(8, 100)
    training = TrainingPlan(gpus=1, batch=5, step_ns=0, prefetch=1, steps=12)
    run(plan_of(*sets, threads=1, concurrency=1, training=training))
    epochs = [tuple(order[at : at + 20]) for at in (0, 20, 40)]
    assert [len(set(epoch)) for epoch in epochs] == [20] * 3 and len(order) == 60
    assert len({*epochs, tuple(sorted(epochs[0]))}) == 4
    assert {key[0] for key in order[:10]} == {"a", "b"}


def test_listed_samples_of_mixed_sizes_arrive_whole(place, kind, engine):
    sizes = {"empty": 0, "one": 1, "odd": 100_001, "even": 32 * KIB}
    training = TrainingPlan(gpus=1, batch=1, step_ns=1000, prefetch=1, steps=8)
    counts = run(plan_of(place(kind).listed(sizes), engine=engine, training=training))
    assert (counts.errors, counts.training.steps, counts.training.samples_read) == (0, 8, 8)
    assert total(counts, "bytes") == 2 * sum(sizes.values())


def test_packed_samples_are_single_requests(place, kind):
    data = place(kind)
    training = TrainingPlan(gpus=2, batch=3, step_ns=MS, prefetch=2, steps=5, packed=True)
    plan = plan_of(data.generated(3, 80 * KIB), training=training, keep_open=kind == "file")
    counts = run(plan)
    assert (counts.errors, counts.training.samples_read) == (0, 30)
    assert total(counts, "bytes") == 30 * 16 * KIB
    if data.s3:
        reads = Counter((get.key, get.headers["range"]) for get in data.s3.seen("get"))
        assert list(reads.values()) == [2] * 15


def test_utilisation_is_supply_over_demand(place, engine):
    training = TrainingPlan(gpus=2, batch=2, step_ns=4 * MS, prefetch=2, steps=40)
    objects = place("file").generated(8, 32 * KIB)
    counts = run(plan_of(objects, engine=engine, training=training, ns_per_request=2 * MS))
    assert counts.training.last_end_ns >= 40 * 16 * MS
    assert utilisation(counts.training) == pytest.approx(0.25, abs=0.08)


def test_a_timed_run_reads_its_steps_and_what_is_prefetched(place, engine):
    training = TrainingPlan(gpus=2, batch=2, step_ns=150 * MS, prefetch=2)
    objects = place("file").generated(8, 4 * KIB)
    steps = run(plan_of(objects, engine=engine, training=training, duration_ns=449 * MS)).training
    assert steps.last_end_ns >= 449 * MS and steps.steps in (2, 3)
    assert steps.steps * 4 <= steps.samples_read <= (steps.steps + 2) * 4
    assert utilisation(steps) > 0.5


def test_one_late_read_stalls_every_gpu_and_the_others_sleep(place, engine):
    data = place("s3")
    data.s3.script = lambda _: time.sleep(0.3 if len(data.s3.requests) >= 9 and once() else 0)
    once = iter([True, *[False] * 16]).__next__
    training = TrainingPlan(gpus=4, batch=1, step_ns=1000, prefetch=0, steps=4)
    plan = plan_of(data.generated(8, 100), engine=engine, threads=4, training=training)
    counts = run(plan)
    assert counts.training.steps == 4 and counts.training.stall_ns >= 300 * MS
    assert counts.cpu_ns < 200 * MS


def test_a_stall_across_the_deadline_is_counted(place):
    data = place("s3")
    data.s3.script = lambda _: time.sleep(0.3 if len(data.s3.requests) == 5 else 0)
    training = TrainingPlan(gpus=1, batch=4, step_ns=MS, prefetch=0)
    plan = plan_of(
        data.generated(8, 100), threads=1, concurrency=1, training=training, duration_ns=100 * MS
    )
    steps = run(plan).training
    assert steps.steps == 2 and steps.stall_ns >= 300 * MS


def test_a_halt_ends_a_long_step(place, engine):
    def halt(load):
        wait_until(lambda: load.progress()[1] == 2)
        load.halt()

    training = TrainingPlan(gpus=1, batch=1, step_ns=3_600_000 * MS, prefetch=1, steps=100)
    plan = plan_of(place("file").generated(4, 100), engine=engine, threads=4, training=training)
    assert run(plan, halt).training.samples_read == 2


def test_a_failure_frees_the_threads_that_wait_for_its_step(place, engine):
    data = place("s3")
    data.s3.on("get", error(403, "AccessDenied"), times=1)
    training = TrainingPlan(gpus=1, batch=1, step_ns=MS, prefetch=0, steps=100)
    counts = run(plan_of(data.generated(4, 100), engine=engine, threads=4, training=training))
    assert [fault.status for fault in counts.faults] == [403] and counts.training.steps == 0


def test_a_sample_that_replaces_a_failed_one_keeps_to_the_rate(place):
    data = place("s3")
    data.s3.on("get", error(403, "AccessDenied"), times=1)
    training = TrainingPlan(gpus=1, batch=1, step_ns=1, prefetch=0, steps=2)
    plan = plan_of(data.generated(4, 128 * KIB), training=training, max_errors=1)
    counts = run(replace(plan, ns_per_request=10 * MS))
    assert (counts.errors, counts.training.steps) == (1, 2) and total(counts, "requests") > 16
    assert total(counts, "requests") * 10 * MS <= total(counts, "elapsed_ns")


def streamed(step_bytes, count=2, ahead_bytes=32 * KIB, epochs=0, **changes):
    fields = {"gpus": 1, "batch": 1, "step_ns": 1000, "prefetch": 0} | changes
    return TrainingPlan(**fields, streams=Streams(count, step_bytes, ahead_bytes, epochs))


@pytest.mark.parametrize("step_bytes", [1, 1000, 50_000])
def test_streams_read_each_byte_of_an_epoch_once(place, kind, engine, step_bytes):
    first = place(kind, "a").listed({"empty": 0, "one": 1, "odd": 99_999}, start_passes=0.4)
    sets = first, place(kind, "b").listed({"c": 32 * KIB, "d": 100_000 - 32 * KIB})
    training = streamed(step_bytes, count=3, epochs=1, steps=200_000 // step_bytes, step_ns=1)
    counts = run(plan_of(*sets, engine=engine, training=training))
    assert [share.bytes for share in counts.target_totals] == [100_000, 100_000]
    assert counts.training.steps == counts.training.samples_read == training.steps


def test_empty_objects_in_streams_wait_for_no_step(place):
    sizes = {f"{number}": 0 if number % 4 else 16 * KIB for number in range(64)}
    training = streamed(16 * KIB, count=4, ahead_bytes=16 * KIB, steps=4000, step_ns=1)
    counts = run(plan_of(place("file").listed(sizes), threads=4, training=training))
    assert (counts.errors, counts.training.steps) == (0, 4000)
    assert total(counts, "bytes") == 4000 * 16 * KIB


def test_streams_take_turns_and_each_is_read_in_order(place):
    data = place("s3")
    training = streamed(16 * KIB, count=3, steps=48)
    plan = plan_of(data.generated(6, 64 * KIB), threads=1, concurrency=3, training=training)
    run(replace(plan, ns_per_request=2 * MS))
    reads = [(get.key, int(get.headers["range"][6:].split("-")[0])) for get in data.s3.seen("get")]
    for key in {key for key, _ in reads}:
        assert sorted(at for k, at in reads if k == key) == sorted(
            [*range(0, 64 * KIB, 16 * KIB)] * 2
        )
    assert len({key for key, _ in reads[:9]}) == 3
    assert sum(at for _, at in reads[:6]) < sum(at for _, at in reads[6:12])


def test_streams_read_no_further_ahead_than_allowed(place, engine):
    def halt(load):
        wait_until(lambda: load.progress()[1] == 8)
        time.sleep(0.05)
        load.halt()

    training = streamed(48 * KIB, ahead_bytes=40 * KIB, prefetch=1, step_ns=10**12, steps=100)
    plan = plan_of(place("file").generated(4, 256 * KIB), engine=engine, training=training)
    assert total(run(plan, halt), "bytes") == 128 * KIB  # of the 2 x 48 + 40 that have room


def test_later_timed_runs_do_not_all_read_the_beginnings(place):
    data = place("s3")
    objects = data.generated(4, 512 * KIB, start_passes=1.0)
    run(plan_of(objects, training=streamed(16 * KIB, count=4, steps=4)))
    assert len({get.headers["range"] for get in data.s3.seen("get")}) > 2


def test_a_paused_clock_times_no_step_and_its_wait_is_no_stall(place, engine):
    def resume(load):
        wait_until(lambda: (load.step_clock().steps, load.step_clock().requests) == (3, 5))
        time.sleep(0.02)
        assert (load.step_clock().steps, load.step_clock().requests) == (3, 5)
        load.resume_steps(10**12, 0)

    training = TrainingPlan(gpus=1, batch=1, step_ns=MS, prefetch=1, steps=5, pauses=(3,))
    plan = plan_of(place("file").generated(4, 100), engine=engine, training=training)
    steps = run(plan, resume).training
    assert (steps.steps, steps.last_end_ns) == (5, 10**12 + 2 * MS) and steps.stall_ns < 10**11
