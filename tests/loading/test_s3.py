"""What is sent to S3, what is kept between reads, and how servers' odd answers are met."""

import os
import signal
import time

import numpy as np
import pytest
from support import servers
from support.loading import MIB, Guarded
from support.scripted_s3 import HANG_UP, Reply, error, scripted_s3

import iobench
from iobench import IobenchError


def read_small(s3, **options):
    s3.objects.setdefault("small", b"data")
    return iobench.read_into(bytearray(4), "s3://bucket/small", **options)


def test_any_shape_is_filled_and_a_prefix_is_no_object(s3):
    expected = np.random.default_rng(1).random((3000, 1000))
    s3.objects.update({"a/b c": expected.tobytes(), "a/b c/d": b"x"})
    array = np.empty_like(expected)
    assert iobench.read_into(array, "s3://bucket/a/b c", endpoint=s3.endpoint) == 24_000_000
    assert (array == expected).all()
    with pytest.raises(IobenchError, match="there is no object s3://bucket/a\n"):
        iobench.read_into(array, "s3://bucket/a", endpoint=s3.endpoint)


def test_each_read_is_one_get_on_the_same_connection(s3):
    assert [read_small(s3, **s3.options) for _ in range(5)] == [4] * 5
    assert [(request.method, request.key) for request in s3.requests] == [("GET", "small")] * 5
    assert len({request.connection for request in s3.requests}) == 1


def test_the_parts_of_a_large_object_are_read_at_once(s3, reader, data):
    s3.objects["data"] = data

    def once_all_are_asked_for(request):
        reply = s3.answer(request)
        yield reply.head()
        deadline = time.monotonic() + 10
        while len(s3.requests) < 3 and time.monotonic() < deadline:
            time.sleep(0.005)
        yield reply.body if len(s3.requests) == 3 else HANG_UP

    s3.on("get", once_all_are_asked_for)
    assert reader.read_into((guarded := Guarded(len(data))).array, "s3://bucket/data")
    assert guarded.holds_only(data) and len(s3.requests) == 3


def without_total(reply):
    if given := reply.headers.get("Content-Range"):
        reply.headers["Content-Range"] = given.partition("/")[0] + "/*"
    return reply.wire()


ANSWERS = {
    "chunked": lambda reply: reply.chunked(50_000),
    "until-close": lambda reply: [reply.wire(Content_Length=None), HANG_UP],
    "no-total": without_total,
    "closing": lambda reply: [reply.wire(), HANG_UP],
}


@pytest.mark.parametrize("answer", ANSWERS)
def test_every_framing_of_an_answer_is_read(s3, reader, data, answer):
    s3.on("get", lambda request: ANSWERS[answer](s3.answer(request)))
    for size, room in (100, 100), (MIB + 1, 2 * MIB), (9 * MIB, 9 * MIB):
        s3.objects["data"], guarded = data[:size], Guarded(room)
        assert reader.read_into(guarded.array, "s3://bucket/data") == size
        assert guarded.holds_only(data[:size])
    with pytest.raises(IobenchError, match="and the array only 10\n"):
        reader.read_into((guarded := Guarded(10)).array, "s3://bucket/data")
    assert guarded.holds_only(b"")


@pytest.mark.parametrize("fault", ["busy", "cut-off"])
def test_a_passing_fault_is_retried(s3, reader, data, fault):
    def cut_off(request):
        return [s3.answer(request).wire()[: -MIB // 2], HANG_UP]

    s3.objects["data"], guarded = data, Guarded(len(data))
    s3.on("get", error(503, "SlowDown") if fault == "busy" else cut_off, times=2)
    assert reader.read_into(guarded.array, "s3://bucket/data") == len(data)
    assert guarded.holds_only(data)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"x" * 1000),
        Reply(206, b"x" * 1000, {"Content-Range": "bytes 10-109/1000"}),
        Reply(206, b"x" * 100, {"Content-Range": "bytes 0-99/1000"}),
        Reply(206, b"x" * 1000, {"Content-Range": "bytes 10-109/1000"}).chunked(7),
    ],
    ids=range(4),
)
def test_an_answer_with_other_bytes_than_were_asked_for_is_refused(s3, reader, reply):
    s3.on("get", reply)
    with pytest.raises(IobenchError, match="s3://bucket/data"):
        reader.read_into((guarded := Guarded(100)).array, "s3://bucket/data", 10, 100)
    assert guarded.holds_only(b"")


@pytest.mark.parametrize("kept_bytes", [None, 9 * MIB, 5])
def test_an_object_that_is_replaced_meanwhile_is_refused(s3, reader, data, kept_bytes):
    def answer_and_replace(request):
        reply, s3.objects["data"] = s3.answer(request), data[::-1][:kept_bytes]
        return reply

    s3.objects["data"] = data
    s3.on("get", answer_and_replace, times=1)
    with pytest.raises(IobenchError, match="s3://bucket/data changed while it was being read"):
        reader.read_into(iobench.empty(len(data)), "s3://bucket/data")


@pytest.mark.parametrize("ending", [IobenchError, KeyboardInterrupt])
def test_nothing_arrives_after_a_timeout_or_an_interrupt(s3, engine, ending):
    late = []

    def stall(_):
        yield Reply(body=b"x" * 100_000).wire()[:-50_000]
        if ending is KeyboardInterrupt:
            os.kill(os.getpid(), signal.SIGINT)
        while not late:
            time.sleep(0.01)
        yield b"x" * 50_000

    s3.on("get", stall, times=1)
    guarded, timeout = Guarded(100_000), 0.1 if ending is IobenchError else 30
    with iobench.Reader(engine=engine, timeout=timeout, retries=0, **s3.options) as reader:
        with pytest.raises(ending):
            reader.read_into(guarded.array, "s3://bucket/data")
        late.append(guarded.array.tobytes())
        time.sleep(0.05)
        s3.objects["data"] = b"data"
        assert reader.read_into(bytearray(4), "s3://bucket/data") == 4
    assert guarded.holds_only(late[0])


def test_a_refusal_is_explained_and_quotes_no_secret(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-secret")
    with pytest.raises(IobenchError, match=r"s3://bucket/small.*SignatureDoesNotMatch") as raised:
        read_small(s3, **s3.options)
    assert "another-secret" not in str(raised.value)
    assert servers.SECRET_KEY not in str(raised.value)


def test_the_region_that_the_server_names_is_learnt_once(s3):
    moved = error(301, "PermanentRedirect", x_amz_bucket_region="eu-west-9")
    s3.on("get", lambda r: None if "/eu-west-9/" in r.headers["authorization"] else moved)
    assert [read_small(s3, **s3.options) for _ in range(3)] == [4] * 3
    assert len(s3.requests) == 4


def test_a_changed_environment_or_credentials_file_applies_to_the_next_read(
    s3, monkeypatch, tmp_path
):
    s3.secrets.update(second="secret", third="secret", fourth="secret")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    read_small(s3)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "second")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    read_small(s3)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    for key in "third", "fourth":
        (tmp_path / "keys").write_text(
            f"[default]\naws_access_key_id={key}\naws_secret_access_key=secret\n"
        )
        read_small(s3)
    used = [request.access_key for request in s3.requests]
    assert used == [servers.ACCESS_KEY, "second", "third", "fourth"]
    with scripted_s3() as other:
        other.secrets = s3.secrets
        monkeypatch.setenv("AWS_ENDPOINT_URL", other.endpoint)
        assert read_small(other) == 4 and len(other.requests) == 1


def test_the_keys_of_an_express_session_are_renewed_between_reads(s3, monkeypatch):
    monkeypatch.setattr("iobench.targets.s3.session.KEYS_EVERY_SECONDS", 0)
    s3.objects["small"], s3.session_seconds = b"data", 60
    with iobench.Reader(**s3.options) as reader:
        for _ in range(2):
            reader.read_into(bytearray(4), "s3://fast--use1-az4--x-s3/small")
    first, second = (request.access_key for request in s3.seen("get"))
    assert first != second and second.startswith("session")


def test_a_real_server_is_read_over_tls_and_in_its_own_region(disk, data):
    sizes = [0, 1, 110_000, len(data)]
    with servers.minio(disk, tls=True, region="eu-north-1") as server:
        for size in sizes:
            server.client.put_object(Bucket="ready", Key=f"a b/{size}", Body=data[:size])
        arrays = [Guarded(len(data)) for _ in sizes]
        reads = [(each.array, f"s3://ready/a b/{n}") for each, n in zip(arrays, sizes, strict=True)]
        with iobench.Reader(**server.options) as reader:
            assert reader.read_many(reads) == sizes
            assert reader.read_into(bytearray(9), "s3://ready/a b/110000", 110_000) == 0
            with pytest.raises(IobenchError, match="there is no bucket for s3://gone/key"):
                reader.read_into(bytearray(9), "s3://gone/key")
        with pytest.raises(IobenchError, match="not trusted"):
            iobench.read_into(bytearray(9), "s3://ready/a b/1", endpoint=server.endpoint)
    assert all(each.holds_only(data[:n]) for each, n in zip(arrays, sizes, strict=True))
