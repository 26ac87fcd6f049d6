"""A run outlives throttling, and failed requests within --max-errors, with exact counts."""

import errno
import itertools
import signal
import time

import pytest
from support.cli import codes, contents, wait_until
from support.hosts import Job
from support.scripted_s3 import HANG_UP, error

import iobench

KIB, MIB = 2**10, 2**20
BUCKET = "s3://bucket/x"
BROKEN, SLOW_DOWN = error(500, "InternalError"), error(503, "SlowDown")


def every(nth, reply=BROKEN):
    """Return an action that fails every nth request. Its `failed` lists them."""
    numbers = itertools.count(1)

    def action(request):
        if next(numbers) % nth == 0:
            action.failed.append(request)
            return reply

    action.failed = []
    return action


def between(start, end, reply):
    """Return an action that fails requests in this time after the first."""
    first = []

    def action(request):
        first.append(time.monotonic())
        return reply if start <= time.monotonic() - first[0] < end else None

    return action


def stored(s3, count, size=KIB):
    s3.objects.update({f"x/{n:03}": bytes([n % 255 + 1]) * size for n in range(count)})
    return {"existing": True, "concurrency": 4, "retries": 0, **s3.options}


def generated(s3, **options):
    return {"size": KIB, "objects": 40, "concurrency": 4, "retries": 0, **s3.options, **options}


def failure_of(command, *targets, **options):
    with pytest.raises(iobench.IobenchError) as caught:
        command(*targets, **options)
    return str(caught.value), caught.value.result.runs[-1]


def assert_adds_up(run):
    line = run.timeline
    assert (sum(line.bytes), sum(line.requests)) == (run.bytes, run.requests)
    assert sum(line.errors) == sum(run.errors_by_cause.values()) == run.errors
    assert len(line.errors) == len(line.bytes)
    assert sum(run.latency_ns.histogram.counts) == run.requests


def test_throttling_is_outwaited_unless_retries_are_given(s3):
    options = stored(s3, 1) | {"retries": None}
    s3.on("get", SLOW_DOWN, times=5)
    [run] = iobench.get(BUCKET, **options).runs
    assert (run.objects, run.errors, run.retries, run.evidence.throttled) == (1, 0, 5, 5)
    s3.on("get", SLOW_DOWN, times=5)
    assert failure_of(iobench.get, BUCKET, **options | {"retries": 2})[1].retries == 2
    s3.on("get", BROKEN, times=5)
    assert failure_of(iobench.get, BUCKET, **options)[1].retries == 3
    s3.on("get", SLOW_DOWN)
    assert "503 SlowDown" in failure_of(iobench.get, BUCKET, **options, timeout=0.5)[0]


def test_a_reader_outwaits_throttling(s3):
    stored(s3, 1)
    s3.on("get", error(429, "TooManyRequests"), times=4)
    assert iobench.read_into(array := bytearray(KIB), f"{BUCKET}/000", endpoint=s3.endpoint) == KIB
    assert array == s3.objects["x/000"]


def test_ctrl_c_does_not_wait_for_throttling_to_end(cli, s3):
    stored(s3, 1)
    s3.on("get", SLOW_DOWN)
    process = cli.start("get", BUCKET, "--existing", "--endpoint", s3.endpoint, "--timeout=1h")
    wait_until(lambda: len(s3.seen("get")) > 4)
    process.send_signal(signal.SIGINT)
    assert cli.finish(process, 130).run["status"] == "interrupted"


def test_errors_within_the_limit_are_counted_by_cause_and_one_more_fails_the_run(s3):
    options = stored(s3, 40)
    replies = {"x/003": BROKEN, "x/004": BROKEN, "x/020": error(404, "NoSuchKey")}
    s3.on("get", lambda request: replies.get(request.key))
    [run] = iobench.get(BUCKET, max_errors=3, **options).runs
    assert (run.status, run.requests, run.objects, run.bytes) == ("ok", 37, 37, 37 * KIB)
    assert run.errors_by_cause == {"HTTP 500": 2, "HTTP 404": 1} and "errors" in codes(run)
    assert_adds_up(run)
    message, run = failure_of(iobench.get, BUCKET, max_errors=2, **options)
    assert run.status == "failed" and "past --max-errors 2" in message
    message, run = failure_of(iobench.get, BUCKET, max_errors=3, require="errors<=0", **options)
    assert run.status == "ok" and "measured 3 errors" in message


def test_a_share_is_of_the_whole_run_although_its_first_requests_fail(s3):
    options = stored(s3, 100) | {"concurrency": 1}
    s3.on("get", BROKEN, times=10)
    assert iobench.get(BUCKET, max_errors="10%", **options).runs[0].errors == 10
    s3.on("get", BROKEN, times=11)
    assert (
        "past --max-errors 10%" in failure_of(iobench.get, BUCKET, max_errors="10%", **options)[0]
    )


def test_dead_storage_neither_runs_for_ever_nor_makes_the_client_spin(s3):
    options = stored(s3, 8) | {"duration": "1h", "timeout": 0.5, "max_errors": "50%"}
    s3.on("get", HANG_UP)
    run = failure_of(iobench.get, BUCKET, **options)[1]
    assert (run.status, run.requests) == ("failed", 0)
    assert 10 <= run.errors <= run.concurrency * (10 + run.seconds / 0.1)


def test_a_rate_is_still_offered_to_storage_that_fails(s3):
    s3.on("get", BROKEN)
    options = stored(s3, 8) | {"concurrency": 1, "duration": 1, "rate": "50/s", "max_errors": 99}
    [run] = iobench.get(BUCKET, **options).runs
    assert run.errors + run.unsent_requests == 50 and run.errors > 20  # pauses would allow 16


@pytest.mark.parametrize("command", [iobench.get, iobench.train])
def test_an_outage_at_the_end_is_in_the_time_the_timeline_and_the_chart(s3, disk, command):
    options = stored(s3, 64) | ({"step_time": "5ms"} if command is iobench.train else {})
    s3.on("get", between(0.3, 99, BROKEN))
    [run] = command(BUCKET, duration=1.5, max_errors=10_000, output=disk / "out", **options).runs
    assert run.status == "ok" and run.seconds >= 1.5 and len(run.timeline.errors) >= 15
    assert any(run.timeline.errors[-3:]) and not any(run.timeline.bytes[-3:])
    assert_adds_up(run)
    assert not run.training or run.gpu_utilization < 0.5
    [chart] = (disk / "out").rglob("throughput-over-time.svg")
    assert "requests failed" in chart.read_text()


def test_wrong_bytes_fail_a_run_whatever_the_limit(s3):
    numbers = itertools.count()

    def spoil(request):
        if (number := next(numbers)) == 20:
            s3.objects[request.key] = bytes(KIB)
        return BROKEN if number < 10 else None

    s3.on("get", spoil)
    message, run = failure_of(iobench.get, BUCKET, **generated(s3, max_errors=1000))
    assert message.startswith("wrong bytes") and not s3.objects
    assert run.errors_by_cause == {"HTTP 500": 10, "wrong-bytes": 1}


@pytest.mark.parametrize(("step", "requests_lost"), [("create", 2), ("part", 1), ("complete", 1)])
def test_failed_uploads_count_as_no_objects_and_are_all_aborted(s3, step, requests_lost):
    s3.on(step, BROKEN, times=3)
    options = generated(s3, size=5 * MIB + 1, request_size="5MiB", objects=5, concurrency=1)
    [run] = iobench.put(BUCKET, max_errors=6, **options).runs
    assert run.errors_by_cause == {"HTTP 500": 3 * requests_lost}
    assert (run.requests + run.errors, run.objects) == (10, 3 if step == "part" else 2)
    assert_adds_up(run)
    assert not s3.objects and not s3.uploads


@pytest.mark.parametrize(
    ("command", "options"),
    [(iobench.get, {}), (iobench.put, {}), (iobench.checkpoint, {"objects": None, "ranks": 40})],
)
def test_data_that_is_read_later_has_its_failed_writes_made_again(s3, command, options):
    s3.on("put", action := every(10))
    written, read = command(BUCKET, **generated(s3, max_errors=9, verify=True, **options)).runs
    assert (written.objects, written.errors) == (40, len(action.failed)) and action.failed
    assert (read.objects, read.errors) == (40, 0) and not s3.objects


def test_a_dataset_with_a_hole_is_not_kept(s3):
    s3.on("put", lambda request: BROKEN if request.key.endswith("07") else None)
    options = generated(s3, max_errors=1000, timeout=0.3, dataset="kept")
    assert failure_of(iobench.get, BUCKET, **options)[1].phase == "dataset"
    assert not s3.objects and not s3.seen("get")


def test_a_mix_shares_the_limit(s3):
    options = generated(s3, reads="50%", dataset="kept")
    iobench.mixed(BUCKET, **options)
    lost = ("0000000001", "0000000002")
    s3.script = lambda r: BROKEN if r.from_engine and r.key.endswith(lost) else None
    reads, writes = iobench.mixed(BUCKET, max_errors=4, **options).runs
    assert (reads.errors, writes.errors, reads.objects, writes.objects) == (2, 2, 18, 18)
    assert failure_of(iobench.mixed, BUCKET, max_errors=3, **options)[1].status == "failed"


@pytest.mark.parametrize("request_size", [None, KIB])
def test_training_takes_another_sample_for_one_that_failed(s3, request_size):
    options = stored(s3, 24, 4 * KIB) | {"request_size": request_size, "max_errors": 1000}
    s3.on("get", lambda request: BROKEN if request.key < "x/003" else None)
    [run] = iobench.train(BUCKET, objects=24, batch=4, step_time="1ms", **options).runs
    failed = sum(request.key < "x/003" for request in s3.seen("get"))
    assert (run.errors, run.bytes) == (failed, 24 * 4 * KIB) and failed >= 3
    assert run.training.steps * 4 == run.training.samples_read


def test_the_limit_is_over_all_the_nodes(s3, stack, monkeypatch):
    for name, value in (job := Job()).environment.items():
        monkeypatch.setenv(name, value)
    stack.callback(job.kill)
    options = stored(s3, 40) | {"nodes": 2, "max_errors": 5}
    lost = {f"x/{n:03}" for n in (0, 1, 2, 37, 38, 39)}
    s3.on("get", lambda request: BROKEN if request.key in lost else None)
    message, run = failure_of(iobench.get, BUCKET, **options)
    assert "past --max-errors 5" in message and run.errors_by_cause == {"HTTP 500": 6}
    assert_adds_up(run)


@pytest.mark.parametrize(
    ("command", "call", "cause", "errors"),
    [
        ("get", "open", "open EIO", 1),
        ("get", "read", "read EIO", 1),
        ("put", "create", "open EIO", 2),
        ("put", "write", "write EIO", 1),
        ("put", "fsync", "flush EIO", 1),
    ],
)
def test_a_file_that_fails_at_any_step_is_no_object(cli, fs, command, call, cause, errors):
    attempts = itertools.count()

    def fail_once(call):
        if call.path.endswith("3") and not next(attempts):
            raise OSError(errno.EIO, "")

    fs.on_objects(call, fail_once)
    words = ("--objects=8", "--size=8K", "--request-size=4K", "--max-errors=2")
    run = cli(command, fs.path, *words).run
    assert run["errors_by_cause"] == {cause: errors}
    assert (run["objects"], run["requests"], run["bytes"]) == (7, 16 - errors, (16 - errors) * 4096)
    assert not contents(fs.path)


def test_a_file_request_that_times_out_is_an_error_and_one_that_never_ends_fails_the_run(cli, fs):
    for name in "012":
        fs.add_file(name, b"x" * 4096)
    words = ("get", fs.path, "--existing", "--max-errors=9", "--timeout=0.5")
    late = itertools.count()
    fs.on_objects("read", lambda call: next(late) or time.sleep(1.2))
    run = cli(*words, "--duration=1.5", "--rate=20/s").run
    assert run["errors_by_cause"] == {"timeout": 1} and run["latency_ns"]["max"] < 1.2e9
    fs.on_objects("read", lambda call: call.path == "/1" and time.sleep(2))
    run = cli(*words, status=1).run
    assert (run["status"], run["errors"], run["objects"]) == ("failed", 1, 2)


@pytest.mark.parametrize("limit", ["-1", "100%", "0.5", "some"])
def test_a_limit_that_is_none_is_refused(limit):
    with pytest.raises(iobench.IobenchError, match="--max-errors"):
        iobench.get("null:", max_errors=limit)


def test_a_file_that_trickles_times_out(cli, fs):
    fs.add_file("0", b"x" * 64 * KIB)

    def trickle(call):
        call.size = 512
        time.sleep(0.6)

    fs.on_objects("read", trickle)
    run = cli("get", fs.path, "--existing", "--timeout=1", status=1).run
    assert run["errors_by_cause"] == {"timeout": 1}
