"""The control plane's retries. The engine's are in test_http.py."""

import collections
import re
import signal
import socket
import time

import pytest
from support.cli import wait_until
from support.scripted_s3 import HANG_UP, Reply, error, xml
from support.tiers import Tier, stage

import iobench
from iobench.targets.s3 import retries

SMALL = {"size": 10, "objects": 3, "concurrency": 2}
SLOW_DOWN = error(503, "SlowDown")
REFUSALS = 6  # more than any default count of retries


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_BACK_OFF_SECONDS", 0.001)


def refusal(request, status=503, code="SlowDown"):
    return Reply(status) if request.method == "HEAD" else error(status, code)


def throttle_every_call(s3, *, takes_effect=False):
    """Refuse the first attempts of each call of the control plane. Return the count for each."""
    attempts = collections.Counter()

    def script(request):
        if request.from_engine:
            return None
        attempts[call := request.headers["amz-sdk-invocation-id"]] += 1
        if attempts[call] > REFUSALS:
            return None
        if takes_effect:
            s3.answer(request)
        return refusal(request, *[(503, "SlowDown"), (429, "")][len(attempts) % 2])

    s3.script = script
    return attempts


@pytest.mark.parametrize("takes_effect", [False, True], ids=["refused", "done-yet-refused"])
def test_every_step_of_every_command_outlives_throttling(s3, disk, quick, takes_effect):
    attempts, where = throttle_every_call(s3, takes_effect=takes_effect), "s3://bucket/p"
    assert iobench.get(where, **SMALL, **s3.options).runs[-1].bytes == 30
    assert not s3.objects
    iobench.put(where, dataset="d", size="6M", request_size="5M", objects=1, **s3.options)
    assert iobench.get(where, dataset="d", **s3.options).runs[-1].objects == 1
    assert iobench.get(where, existing=True, **s3.options).runs[-1].objects == 2
    assert iobench.clean(where, dataset="d", **s3.options)[0].objects == 1
    assert not s3.objects and not s3.uploads
    lake, hot = Tier(disk / "lake").fill({"a": 5, "b/c": 6 << 20}), Tier(disk / "hot", s3)
    assert stage(lake, hot, request_size="5M").runs[0].staging.copied_objects == 2
    assert stage(lake, hot).runs[0].staging.present_objects == 2
    assert hot.contents() == lake.contents()
    assert set(attempts.values()) == {REFUSALS + 1}


def test_a_whole_second_of_throttling_while_tidying_leaves_nothing(s3):
    began = []

    def script(request):
        if not request.from_engine and s3.seen("put"):
            began.append(time.monotonic())
            return began[-1] - began[0] < 1 and SLOW_DOWN

    s3.script = script
    assert iobench.put("s3://bucket", **SMALL, **s3.options).runs[0].status == "ok"
    assert not s3.objects


@pytest.mark.parametrize(
    ("reply", "given", "attempts"),
    [
        (SLOW_DOWN, 0, 1),
        (SLOW_DOWN, 7, 8),
        (error(400, "Throttling"), 5, 6),
        (error(500, "InternalError"), None, 4),
        (error(507, "XMinioStorageFull"), None, 1),
        (error(403, "AccessDenied"), 5, 1),
        (HANG_UP, None, 2),
        (HANG_UP, 100, 2),
        (HANG_UP, 0, 1),
    ],
)
def test_the_number_of_attempts(s3, quick, reply, given, attempts):
    s3.script = lambda _: reply
    with pytest.raises(iobench.IobenchError, match="cannot list"):
        iobench.get("s3://bucket", retries=given, **s3.options)
    assert len(s3.requests) == attempts


def test_throttling_that_outlasts_the_timeout_fails_with_the_way_to_clean_up(s3, quick):
    s3.script = lambda request: not request.from_engine and bool(s3.seen("put")) and SLOW_DOWN
    start = time.monotonic()
    with pytest.raises(iobench.IobenchError, match=r"(?s)503 SlowDown.*--timeout.*iobench clean"):
        iobench.put("s3://bucket", timeout=0.5, **SMALL, **s3.options)
    assert time.monotonic() - start >= 0.5


def test_a_closed_port_is_not_waited_for():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(iobench.IobenchError, match="Connection refused"):
            iobench.get("s3://bucket", endpoint=endpoint, timeout="1h")


def test_throttling_is_not_taken_for_an_answer(s3, quick):
    s3.script = lambda request: "versioning" in request.query and SLOW_DOWN
    with pytest.raises(iobench.IobenchError, match="ask about versioning: 503"):
        iobench.put("s3://bucket", retries=1, **SMALL, **s3.options)
    assert not s3.objects


def test_a_lease_whose_write_took_effect_but_failed_is_removed(s3):
    s3.script = lambda request: request.method == "PUT" and s3.answer(request) and SLOW_DOWN
    with pytest.raises(iobench.IobenchError, match="holds/change"):
        iobench.put("s3://bucket", retries=0, **SMALL, **s3.options)
    assert not s3.objects


def test_a_bucket_that_an_earlier_attempt_made_is_not_taken_for_anothers(s3, quick):
    replies = [error(409, "BucketAlreadyExists"), SLOW_DOWN, error(404, "NoSuchBucket")]
    s3.script = lambda _: replies and replies.pop()
    assert iobench.put("s3://bucket", create_bucket=True, **SMALL, **s3.options).runs[0].bytes == 30


def slow_down_keys(s3, deleted_each_time):
    """Make DeleteObjects refuse single keys inside a 200. Return the number asked for each time."""
    asked = []

    def script(request):
        if "delete" not in request.query or b"holds/" in request.read_body():
            return None
        keys = re.findall("<Key>(.*?)</Key>", request.body.decode())
        asked.append(len(keys))
        for key in keys[:deleted_each_time]:
            del s3.objects[key]
        errors = "".join(xml("Error", Key=k, Code="SlowDown") for k in keys[deleted_each_time:])
        return Reply(body=f"<DeleteResult>{errors}</DeleteResult>".encode())

    s3.script = script
    return asked


def test_keys_that_are_throttled_inside_a_200_are_deleted_again(s3, quick):
    asked = slow_down_keys(s3, 1)
    iobench.put("s3://bucket", size=1, objects=8, **s3.options)
    assert asked == [8, 7, 6, 5, 4, 3, 2, 1] and not s3.objects


def test_single_keys_get_as_many_retries_as_were_given(s3, quick):
    asked = slow_down_keys(s3, 0)
    with pytest.raises(iobench.IobenchError, match=r"(?s)cannot delete.*SlowDown.*iobench clean"):
        iobench.get("s3://bucket", retries=2, **SMALL, **s3.options)
    assert asked == [3, 3, 3]


@pytest.mark.parametrize("step", ["first contact", "manifest", "marks"])
def test_ctrl_c_ends_the_wait(cli, s3, disk, step):
    words = ["put", "s3://bucket/hot", "--size=1", "--objects=1"]
    if step == "marks":
        lake = Tier(disk / "lake").fill({f"{n}": 1 for n in range(20)})
        stage(lake, Tier(disk / "hot", s3))
        words = ["stage", lake.name, "s3://bucket/hot"]
    before, refused = dict(s3.objects), []

    def script(request):
        chosen = {"manifest": request.method == "PUT" and request.key.endswith(".json")}
        if (chosen | {"marks": request.method == "HEAD"}).get(step, True):
            refused.append(request)
            return refusal(request)

    s3.script = script
    process = cli.start(*words, "--endpoint", s3.endpoint, "--timeout=1h")
    wait_until(lambda: len(refused) > 2)
    process.send_signal(signal.SIGINT)
    assert cli.finish(process, status=130).err.endswith("interrupted\n")
    assert s3.objects == before
