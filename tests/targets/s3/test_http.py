"""What the engine makes of each thing that a server may do."""

import os
import time

import pytest
from support.scripted_s3 import HANG_UP, Reply, error
from support.servers import SECRET_KEY

import iobench

MIB = 2**20
MULTIPART = {"size": 11 * MIB, "request_size": "5M"}


def get(server, **options):
    options = {"objects": 1, "size": 5000, "concurrency": 1, "verify": True} | options
    return iobench.get("s3://bucket", **server.options, **options).runs[-1]


def put(server, **options):
    options = {"objects": 1, "size": 5000, "concurrency": 1, "verify": True} | options
    return iobench.put("s3://bucket", **server.options, **options).runs[0]


def failing(measure, server, match, **options):
    with pytest.raises(iobench.IobenchError, match=match) as raised:
        measure(server, **options)
    run = raised.value.result.runs[-1]
    assert (run.status, run.errors, run.objects) == ("failed", 1, 0)
    assert SECRET_KEY not in f"{raised.value} {raised.value.result}"
    assert not server.objects and not server.uploads
    return run


def dribble(data):
    for at in range(len(data)):
        time.sleep(0.0005)
        yield data[at : at + 1]


FORMS = {
    "plain": lambda reply: reply,
    "chunked": lambda reply: reply.chunked(1_000_003),
    "small chunks": lambda reply: reply.chunked(777),
    "until close": lambda reply: [reply.wire(Content_Length=None), HANG_UP],
    "closing": lambda reply: [reply.wire(Connection="Close"), HANG_UP],
    "after 1xx": lambda reply: (
        b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 A\r\nB: c\r\n\r\n" + reply.wire()
    ),
    "long head": lambda reply: reply.head(Padding="x" * 11_000).upper() + reply.body,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_framing_delivers_the_right_bytes(wire, form):
    wire.on("get", lambda request: FORMS[form](wire.answer(request)))
    sizes = [0, 5000, 4 * MIB, 4 * MIB + 9]
    runs = iobench.get(
        "s3://bucket", objects=2, size=sizes, concurrency=1, verify=True, **wire.options
    ).runs
    assert [(run.bytes, run.retries) for run in runs[4:]] == [(2 * size, 0) for size in sizes]
    assert runs[-1].evidence.opens == (2 if form in ("until close", "closing") else 1)


def test_a_reply_may_be_split_at_any_byte(wire):
    wire.on(
        "get", lambda request: dribble(b"HTTP/1.1 100 Go\r\n\r\n" + wire.answer(request).chunked(7))
    )
    assert get(wire, size=20, objects=2).bytes == 40


def test_a_connection_closed_while_idle_is_replaced_without_a_retry(wire):
    for kind, measure in [("get", get), ("put", put)]:
        wire.on(kind, lambda request: [wire.answer(request), HANG_UP])
        run = measure(wire, objects=3, size=5 * MIB)
        assert (run.objects, run.retries, run.evidence.opens) == (3, 0, 3)


def test_a_server_that_often_hangs_up_on_requests_is_warned_of(s3):
    s3.on("get", lambda _: len(s3.seen("get")) % 3 == 0 and HANG_UP)
    run = get(s3, objects=20, size=1)
    assert run.evidence.resent == 9 and run.warns("retries")


@pytest.mark.alone
def test_time_to_first_byte_leaves_out_the_body(s3):
    def slow(request):
        reply = s3.answer(request)
        for part in (reply.head(), reply.body):
            time.sleep(0.1)
            yield part

    s3.on("get", slow)
    run = get(s3)
    assert 1e8 <= run.ttfb_ns.max <= run.latency_ns.max - 0.5e8


def test_a_body_that_breaks_off_is_read_again_and_counted_once(wire):
    wire.on("get", lambda request: [wire.answer(request).wire()[: 5 * MIB], HANG_UP], times=2)
    run = get(wire, size=9 * MIB)
    assert (run.bytes, run.requests, run.retries) == (9 * MIB, 1, 2)


def test_an_upload_that_fails_is_made_and_sent_again(wire):
    wire.on("put", error(500, "InternalError"), times=1)
    run = put(wire, size=9 * MIB)
    assert (run.bytes, run.retries) == (9 * MIB, 1)


def test_a_refusal_in_the_middle_of_an_upload_is_reported_by_its_code(wire):
    wire.on("put", [error(403, "AccessDenied").wire(), HANG_UP])
    assert failing(put, wire, "403 AccessDenied", size=64 * MIB).retries == 0
    assert all("expect" not in request.headers for request in wire.seen("put"))


@pytest.mark.parametrize(
    ("reply", "throttled"),
    [
        (error(500, "InternalError"), 0),
        (Reply(502, b"<html>" + b"x" * 100_000), 0),
        (error(503, "SlowDown"), 2),
        (Reply(504), 0),
        (error(429, "TooManyRequests"), 2),
        (error(400, "RequestTimeout"), 0),
    ],
    ids=lambda value: getattr(value, "status", ""),
)
def test_passing_errors_are_retried_counted_and_shown(s3, reply, throttled):
    s3.on("get", reply, times=2)
    run = get(s3)
    assert (run.bytes, run.errors, run.retries, run.evidence.throttled) == (5000, 0, 2, throttled)
    assert run.warns("retries") and run.per_endpoint[0].retries == 2
    connections = {request.connection for request in s3.seen("get")}
    assert len(connections) == (3 if reply.status in (400, 502) else 1)
    s3.on("get", reply)
    assert failing(get, s3, f"answered {reply.status}", retries=1).retries == 1


def test_retry_after_is_heeded_for_two_seconds_at_most(s3):
    s3.on("get", error(503, "SlowDownRead", Retry_After=60), times=1)
    assert 2 <= get(s3).seconds < 30


@pytest.mark.parametrize(
    ("reply", "match"),
    [
        (error(404, "NoSuchKey"), r"404 NoSuchKey \(request REQ123\)"),
        (error(403, "SignatureDoesNotMatch"), "secret key is wrong"),
        (error(507, "XMinioStorageFull"), "Free some space"),
        (error(416, "InvalidRange"), "shrunk"),
        (error(301, "PermanentRedirect", x_amz_bucket_region="eu-north-1"), "--region eu-north-1"),
        (error(403, "RequestTimeTooSkewed", Date="Sun, 01 Jan 2090 00:00:00 GMT"), " s behind the"),
        (Reply(204).head(Content_Length=5000), "answered 204"),
        (Reply(304).head(Content_Length=5000), "answered 304"),
        (b"SSH-2.0-OpenSSH", "not valid HTTP"),
        (Reply().head(Padding="x" * 20_000), "not valid HTTP"),
        (Reply().head(Transfer_Encoding="chunked") + b"zz\r\n", "not valid HTTP"),
        (Reply(body=bytes(4999)), "no data at offset 4999 of its 5000"),
        (Reply(body=bytes(4999)).chunked(100), "no data at offset 4999"),
        (Reply(body=bytes(5001)), "grown past"),
        (Reply(body=bytes(500_000)).chunked(100), "grown past"),
        (Reply(body=bytes(5000)), "wrong bytes in s3://bucket/iobench-.*/00/0000000000 at offset"),
    ],
    ids=range(16),
)
def test_a_wrong_answer_is_never_throughput_and_is_not_retried(s3, reply, match):
    s3.on("get", reply)
    run = failing(get, s3, match)
    assert (run.bytes, run.requests, run.retries, len(s3.seen("get"))) == (0, 0, 0, 1)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, bytes(5000)),
        Reply(206, bytes(1000)),
        Reply(206, bytes(1000), {"Content-Range": "bytes 1000-1999/5000"}),
        Reply(206, bytes(900), {"Content-Range": "bytes 0-899/5000"}),
        Reply(206, bytes(1001), {"Content-Range": "bytes 0-999/5000"}),
    ],
    ids=range(5),
)
def test_only_the_range_that_was_asked_for_is_accepted(s3, reply):
    s3.on("get", reply)
    assert failing(get, s3, "did not return the range", request_size=1000).bytes == 0
    assert s3.seen("get")[0].headers["range"] == "bytes=0-999"


def test_bytes_after_a_reply_are_never_taken_for_the_next(s3):
    s3.on("get", lambda request: s3.answer(request).wire() + Reply(body=bytes(5000)).wire())
    assert get(s3, objects=3).evidence.opens == 3


@pytest.mark.alone
def test_a_silent_server_times_out_and_is_tried_again(wire):
    wire.on("get", lambda _: wire.ending.wait() and HANG_UP, times=1)
    assert get(wire, timeout=0.3).retries == 1
    wire.on("get", lambda _: wire.ending.wait() and HANG_UP)
    failing(get, wire, "no answer for 200 ms", timeout=0.2, retries=0)


@pytest.mark.alone
def test_a_slow_body_that_keeps_coming_does_not_time_out(s3, engine):
    def trickle(request):
        data = s3.answer(request).wire()
        for at in range(0, len(data), 200):
            time.sleep(0.05)
            yield data[at : at + 200]

    s3.on("get", trickle)
    run = get(s3, timeout=0.5, engine=engine)
    assert run.retries == 0 and run.seconds > 1


def test_parts_go_up_in_parallel(wire):
    def wait_for_the_others(request):
        deadline = time.monotonic() + 5
        while len(wire.seen("part")) < 3:
            if time.monotonic() > deadline:
                return error(400, "Alone")
            time.sleep(0.01)

    wire.on("part", wait_for_the_others)
    run = put(wire, concurrency=3, order="random", **MULTIPART)
    assert (run.objects, run.requests, run.bytes) == (1, 3, 11 * MIB)


@pytest.mark.alone
def test_completion_may_be_kept_alive_by_white_space(s3):
    def slow(request):
        body = s3.answer(request).body
        yield Reply().head(Content_Length=None, Transfer_Encoding="chunked")
        for chunk in [b'<?xml version="1.0"?>', *[b" \n" * 1000] * 12, body, b""]:
            time.sleep(0.06)
            yield b"%x\r\n%s\r\n" % (len(chunk), chunk)

    s3.on("complete", slow)
    run = put(s3, timeout=0.5, **MULTIPART)
    assert (run.objects, run.retries) == (1, 0)


@pytest.mark.parametrize(
    "body", [error(500, "InternalError").body, b"<CompleteMultipartUploadResult><"]
)
def test_a_completion_that_fails_inside_a_200_is_retried(s3, body):
    s3.on("complete", Reply(200, body), times=1)
    assert put(s3, **MULTIPART).retries == 1
    s3.on("complete", Reply(200, body))
    failing(put, s3, "answered 200", retries=0, **MULTIPART)


def test_a_completion_whose_answer_was_lost_is_checked_with_head(s3):
    s3.on("complete", lambda request: s3.answer(request) and HANG_UP, times=1)
    assert put(s3, **MULTIPART).objects == 1 and len(s3.seen("head")) == 1
    s3.on("complete", error(404, "NoSuchUpload"))
    failing(put, s3, "answered 404 NoSuchUpload", **MULTIPART)


@pytest.mark.parametrize("kind", ["create", "part", "complete"])
def test_a_failed_upload_is_aborted_even_if_the_server_will_not_list_it(s3, kind):
    nothing = Reply(body=b"<ListMultipartUploadsResult/>")
    s3.script = lambda request: (
        error(403, "AccessDenied") if request.kind == kind
        else nothing if "uploads" in request.query and not request.key
        else None
    )  # fmt: skip
    failing(put, s3, "403 AccessDenied", **MULTIPART)


@pytest.mark.alone
def test_a_timed_upload_counts_only_completed_objects_and_aborts_the_rest(s3):
    run = put(s3, objects=2, rate="10/s", duration=0.45, verify=False, **MULTIPART)
    assert (run.requests, run.objects, len(s3.seen("complete"))) == (4, 1, 1)
    assert not s3.uploads and not s3.objects


def test_calls_leak_no_descriptors(wire):
    def held():
        time.sleep(0.2)  # the server is in this process, and closes its ends a moment later
        return len(os.listdir("/proc/self/fd"))

    get(wire)
    before = held()
    for _ in range(3):
        get(wire, concurrency=8, objects=8)
    assert held() <= before + 3  # boto3's own go when they are collected


def test_an_object_that_is_replaced_between_its_ranges_fails_the_run(s3):
    def replaced(request):
        reply = s3.answer(request)
        reply.headers["ETag"] = f'"{len(s3.seen("get"))}"'
        return reply

    s3.on("get", replaced)
    with pytest.raises(iobench.IobenchError, match="changed while it was being read"):
        get(s3, request_size=1000)
