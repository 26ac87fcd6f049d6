"""Destinations that ignore or refuse If-None-Match."""

import pytest
from support.scripted_s3 import HANG_UP, error
from support.tiers import conflicts, failed_stage, stage

import iobench
from iobench.units import MIB

KINDS = {"put": "whole", "complete": "multipart"}
SIZES = {"put": 5, "complete": 5 * MIB + 1}
IN_TURN = {"request_size": "5MiB", "concurrency": 1}


def lacking(server, *kinds, refuses=False, then=lambda request: None):
    def script(request):
        if request.kind in kinds and request.headers.pop("if-none-match", None):
            if refuses:
                return error(501, "NotImplemented")
            request.headers.pop("authorization")  # which may have signed it
        return then(request) if request.from_engine else None

    server.script = script


@pytest.mark.parametrize("refuses", [False, True], ids=["ignores", "refuses"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_object_that_appears_meanwhile_is_spared(tier, kind, refuses):
    lake = tier("file", "lake").fill(dict.fromkeys("az", SIZES[kind]))
    hot = tier("s3", "hot")

    def appear(request):
        if (request.kind, request.key) in (("put", "hot/a"), ("part", "hot/z")):
            hot.store("z", b"yours")

    lacking(hot.s3, kind, refuses=refuses, then=appear)
    run = failed_stage(lake, hot, **IN_TURN)
    assert conflicts(run) == {f"{hot.name}/z"}
    assert hot.contents() == lake.contents() | {"z": b"yours"} and not hot.s3.uploads
    assert run.staging.unconditional_writes == [KINDS[kind]]


@pytest.mark.parametrize("kinds", [(), ("complete",), ("put", "complete")])
def test_only_the_writes_that_lack_it_pay_for_a_look_and_the_user_is_told(tier, cli, kinds):
    lake, hot = tier("file", "lake").fill(SIZES), tier("s3", "hot")
    lacking(hot.s3, *kinds)
    done = cli("stage", lake.name, hot.name, "--endpoint", hot.s3.endpoint, "--request-size=5MiB")
    assert {request.key for request in hot.s3.seen("head")} == {f"hot/{kind}" for kind in kinds}
    assert done.run["staging"]["unconditional_writes"] == [KINDS[kind] for kind in kinds]
    assert ("cannot promise" in " ".join(done.out.split())) == bool(kinds)
    assert hot.contents() == lake.contents() and not hot.s3.uploads


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_a_retry_looks_again(tier, kind, whose):
    lake, hot = tier("file", "lake").fill({"x": SIZES[kind]}), tier("s3", "hot")

    def fail(request):
        if request.kind != kind:
            return None
        hot.s3.answer(request) if whose == "ours" else hot.store("x", b"yours")
        return error(500, "InternalError")

    lacking(hot.s3, kind, then=fail)
    if whose == "ours":
        assert stage(lake, hot, **IN_TURN).runs[0].objects == 1
    else:
        assert conflicts(failed_stage(lake, hot, **IN_TURN)) == {f"{hot.name}/x"}
    assert len(hot.s3.seen(kind)) == 1 and not hot.s3.uploads


@pytest.mark.parametrize("kind", KINDS)
def test_a_write_that_is_sent_again_looks_again(tier, kind):
    lake, hot = tier("file", "lake").fill({"x": SIZES[kind]}), tier("s3", "hot")

    def hang_up(request):
        if request.kind == kind and "hot/x" not in hot.s3.objects:
            request.read_body()
            hot.store("x", b"yours")
            return HANG_UP
        return None

    lacking(hot.s3, kind, then=hang_up)
    assert conflicts(failed_stage(lake, hot, **IN_TURN)) == {f"{hot.name}/x"}
    assert hot.contents() == {"x": b"yours"}


def test_a_write_that_is_never_answered_is_given_up(tier):
    lake, hot = tier("file", "lake").fill({"x": 5}), tier("s3", "hot")
    lacking(hot.s3, "put", then=lambda request: request.kind == "put" and HANG_UP)
    [failure] = failed_stage(lake, hot, retries=1).failures
    assert failure.cause == "connection" and len(hot.s3.seen("put")) == 3


def test_a_trial_that_fails_leaves_no_upload(tier):
    lake, hot = tier("file", "lake").fill({"x": SIZES["complete"]}), tier("s3", "hot")
    hot.s3.script = lambda request: request.kind == "part" and error(403, "AccessDenied")
    with pytest.raises(iobench.IobenchError, match="AccessDenied"):
        stage(lake, hot, **IN_TURN)
    assert not hot.contents() and not hot.s3.uploads


def test_every_node_looks(tier):
    lake, hot = tier("file", "lake").fill(dict.fromkeys("abcd", 5)), tier("s3", "hot")
    lacking(hot.s3, "put")
    [run] = stage(lake, hot, nodes=2).runs
    assert run.staging.unconditional_writes == ["whole"] and len(hot.s3.seen("head")) == 4
