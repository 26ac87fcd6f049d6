"""A trickle times out, a slow link finishes, and a large transfer shows as it moves."""

import time

import pytest
from support.scripted_s3 import HANG_UP, Reply

import iobench

KIB, MIB = 2**10, 2**20
BUCKET = "s3://bucket/x"


def paced(data, size, seconds):
    for at in range(0, len(data), size):
        yield data[at : at + size]
        time.sleep(seconds)


@pytest.mark.parametrize("part", ["head", "body"])
def test_a_trickle_times_out(wire, part):
    wire.objects["x/a"] = data = b"x" * 64 * KIB
    reply = Reply(body=data, headers={"x-padding": "x" * 4000})
    start = 0 if part == "head" else len(reply.head()) + 8 * KIB

    def trickle(request):
        yield reply.wire()[:start]
        yield from paced(reply.wire()[start:], 1, 0.02)

    wire.on("get", trickle)
    with pytest.raises(iobench.IobenchError, match="under 1 KiB a second") as caught:
        iobench.get(BUCKET, existing=True, timeout=0.2, retries=0, **wire.options)
    assert caught.value.result.runs[0].errors_by_cause == {"timeout": 1}


@pytest.mark.alone
def test_a_slow_link_finishes_after_several_timeouts(wire):
    wire.objects["x/a"] = data = b"x" * 10 * KIB
    wire.on("get", lambda request: paced(Reply(body=data).wire(), 200, 0.02))
    [run] = iobench.get(BUCKET, existing=True, timeout=0.4, retries=0, **wire.options).runs
    assert run.bytes == len(data) and run.seconds > 0.8


def test_the_timeline_has_the_pieces_of_the_attempt_that_succeeded_when_they_came(s3):
    s3.objects["x/a"] = data = b"x" * 16 * MIB
    reply = Reply(body=data)

    def break_off_once(request):
        yield reply.head()
        if len(s3.seen("get")) == 1:
            yield from (data[: 9 * MIB], HANG_UP)
        yield from paced(data, 4 * MIB, 0.25)

    s3.on("get", break_off_once)
    [run] = iobench.get(BUCKET, existing=True, **s3.options).runs
    line = run.timeline
    assert (run.retries, run.bytes, sum(line.bytes)) == (1, len(data), len(data))
    assert sum(map(bool, line.bytes)) >= 3 and line.requests[-1] == sum(line.requests) == 1


def test_progress_moves_before_a_request_ends_and_an_interrupted_one_leaves_no_bytes(cli, s3):
    s3.objects["x/a"] = data = b"x" * 16 * MIB

    def stop_halfway(request):
        yield Reply(body=data).head() + data[: 8 * MIB]
        s3.ending.wait()

    s3.on("get", stop_halfway)
    process = cli.start("get", BUCKET, "--existing", "--endpoint", s3.endpoint)
    assert any(" 50%" in line for line in process.stderr)
    process.terminate()
    run = cli.finish(process, 130).run
    assert run["bytes"] == sum(run["timeline"]["bytes"]) == 0
