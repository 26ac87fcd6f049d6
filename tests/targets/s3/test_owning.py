"""Planning, holding and removing datasets on S3."""

import signal
import time

import pytest
from support.cli import wait_for_progress, wait_until
from support.scripted_s3 import HANG_UP, Reply, error, scripted_s3, xml

import iobench
from iobench.targets.s3 import leases

SMALL = {"objects": 3, "size": 10}
FOREIGN_HOLD = "iobench-d/holds/read-0123456789ab-1-01234567"


@pytest.mark.parametrize(
    ("op", "size", "expected"),
    [
        (iobench.get, "5GiB", "1 sequential requests of 5 GiB"),
        (iobench.put, "128MiB", "1 sequential requests of 128 MiB"),
        (iobench.put, "129MiB", "3 sequential requests of 64 MiB"),
        (iobench.put, "1TiB", "9,987 sequential requests of 105 MiB"),
    ],
)
def test_objects_go_whole_unless_they_are_large_uploads(s3, op, size, expected):
    (line, _) = op("s3://bucket", objects=1, size=size, dry_run=True, **s3.options).plan
    assert expected in line and {request.method for request in s3.requests} == {"GET"}


@pytest.mark.parametrize(
    ("size", "part"), [("64M", "4M"), ("100G", "5M"), ("6G", "6G"), ("99T", None)]
)
def test_parts_that_s3_would_refuse_are_refused_first(s3, size, part):
    with pytest.raises(iobench.IobenchError, match="10,000 parts"):
        iobench.put("s3://bucket", size=size, request_size=part, **s3.options)
    assert not s3.objects


def test_under_its_hold_the_manifest_is_the_first_thing_written_and_the_last_removed(s3):
    iobench.put("s3://bucket", **SMALL, **s3.options)
    trial, undo, hold, first, *_, last, release = (r for r in s3.requests if r.method != "GET")
    assert (trial.method, undo.method, undo.key) == ("PUT", "DELETE", trial.key)
    assert "/holds/" in hold.key and hold.key.encode() in release.body
    assert [(r.method, r.key.split("/")[-1]) for r in (first, last)] == [
        ("PUT", "manifest.json"),
        ("DELETE", "manifest.json"),
    ]


def test_clean_spares_keys_that_the_manifest_does_not_give(s3):
    iobench.put("s3://bucket", dataset="d", **SMALL, **s3.options)
    theirs = [
        "iobench-d/notes",
        "iobench-d/size-10/03/0000000003",
        "iobench-d/holds/x",
        "iobench-d2/a",
    ]
    s3.objects.update(dict.fromkeys(theirs, b"theirs"))
    before = dict(s3.objects)
    (cleaned,) = iobench.clean("s3://bucket", dataset="d", dry_run=True, **s3.options)
    assert (cleaned.action, cleaned.objects) == ("would-remove", 3) and s3.objects == before
    (cleaned,) = iobench.clean("s3://bucket", dataset="d", **s3.options)
    assert "remain" in cleaned.reason and sorted(s3.objects) == sorted(theirs)
    with pytest.raises(iobench.IobenchError, match=r"has no manifest\.json"):
        iobench.put("s3://bucket", dataset="d2", **SMALL, **s3.options)


def test_a_run_elsewhere_holds_a_dataset_until_its_heartbeat_stops(s3):
    iobench.put("s3://bucket", dataset="d", **SMALL, **s3.options)
    s3.objects[FOREIGN_HOLD], s3.written_at[FOREIGN_HOLD] = b"", time.time() - 30
    assert [run.op for run in iobench.get("s3://bucket", dataset="d", **s3.options).runs] == ["get"]
    with pytest.raises(iobench.IobenchError, match="in use"):
        iobench.clean("s3://bucket", dataset="d", **s3.options)
    s3.written_at[FOREIGN_HOLD] -= 60
    iobench.clean("s3://bucket", dataset="d", **s3.options)
    assert not s3.objects


@pytest.mark.alone
def test_a_run_renews_its_heartbeat(s3, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.05)
    iobench.get("s3://bucket", duration=0.5, rate="20/s", **SMALL, **s3.options)
    assert sum(r.method == "PUT" and "/holds/" in r.key for r in s3.requests) > 3
    assert not s3.objects


def test_a_kept_dataset_can_be_read_without_the_right_to_write(s3):
    iobench.put("s3://bucket", dataset="d", **SMALL, **s3.options)
    s3.script = lambda request: request.method != "GET" and error(403, "AccessDenied")
    assert iobench.get("s3://bucket", dataset="d", **s3.options).runs[0].bytes == 30


def test_deleting_sends_an_md5_and_goes_key_by_key_if_batches_are_refused(s3):
    s3.script = lambda request: "delete" in request.query and error(400, "MissingContentMD5")
    iobench.put("s3://bucket", **SMALL, **s3.options)
    batches = [request for request in s3.requests if "delete" in request.query]
    assert batches and all("content-md5" in request.headers for request in batches)
    assert not s3.objects


def test_a_key_that_a_batch_did_not_delete_keeps_the_manifest_and_is_reported(s3):
    refusal = f"<DeleteResult>{xml('Error', Key='k', Code='AccessDenied')}</DeleteResult>"
    s3.script = lambda request: "delete" in request.query and Reply(body=refusal.encode())
    with pytest.raises(
        iobench.IobenchError, match=r"(?s)AccessDenied.*iobench clean s3://bucket --endpoint"
    ):
        iobench.put("s3://bucket", **SMALL, **s3.options)
    s3.script = lambda request: None
    assert iobench.clean("s3://bucket", **s3.options)[0].objects == 3 and not s3.objects


@pytest.mark.alone
def test_a_signal_cancels_requests_that_hang(cli, s3, engine):
    s3.on("get", lambda _: s3.ending.wait() and HANG_UP)
    process = cli.start(
        "get", "s3://bucket", "--endpoint", s3.endpoint, "--size=1K", "--engine", engine
    )
    wait_for_progress(process, "get")
    process.send_signal(signal.SIGINT)
    wait_until(
        lambda: (
            "interrupted"
            in "".join(map(type(cli.folder).read_text, cli.folder.glob("reports/*/r*.json")))
        ),
        2,
    )
    run = cli.finish(process, status=130).run
    assert (run["status"], run["errors"], run["retries"]) == ("interrupted", 0, 0)
    assert not s3.objects


@pytest.mark.alone
def test_a_signal_waits_for_writes_that_are_already_sent(cli, s3):
    s3.on("put", lambda request: request.read_body() and time.sleep(0.6))
    process = cli.start(
        "put", "s3://bucket", "--endpoint", s3.endpoint, "--size=1K", "--concurrency=2"
    )
    wait_until(lambda: s3.seen("put"))
    process.terminate()
    cli.finish(process, status=130)
    time.sleep(0.6)
    assert not s3.objects


@pytest.mark.parametrize("prefix", ["/a", "a//b", "a/../b", "."])
def test_a_prefix_that_servers_read_differently_is_never_written_to(s3, prefix):
    with pytest.raises(iobench.IobenchError, match="single slashes"):
        iobench.put(f"s3://bucket/{prefix}", **SMALL, **s3.options)
    assert not s3.objects


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"<html><body>It works</body></html>", "not a listing"),
        (b"<Result><IsTruncated>false</IsTruncated></Result>", "does not list what"),
    ],
)
def test_a_server_that_only_says_yes_gives_no_throughput(s3, body, words):
    s3.script = lambda request: Reply(body=body)
    with pytest.raises(iobench.IobenchError, match=words):
        iobench.put("s3://bucket", **SMALL, **s3.options)
    assert not s3.seen("put")


def test_endpoints_of_separate_systems_are_refused(s3):
    with scripted_s3() as other, pytest.raises(iobench.IobenchError, match="one system"):
        iobench.put("s3://bucket", endpoint=[s3.endpoint, other.endpoint], **SMALL)
    assert not s3.objects and not other.objects


def test_when_the_first_endpoint_dies_another_cleans_up(s3):
    with scripted_s3(sharing=s3) as other:
        other.written_at = s3.written_at
        s3.script = lambda request: bool(s3.seen("get")) and HANG_UP
        with pytest.raises(iobench.IobenchError, match=f"connection to {s3.endpoint} failed"):
            iobench.get("s3://bucket", endpoint=[s3.endpoint, other.endpoint], size=1, retries=0)
    assert not s3.objects


def test_each_bucket_meets_each_endpoint(s3):
    with scripted_s3(sharing=s3) as other:
        endpoints = [s3.endpoint, other.endpoint]
        iobench.put("s3://one/a", "s3://two/b", endpoint=endpoints, size=1, concurrency=8)
    assert (
        {r.bucket for r in s3.seen("put")}
        == {r.bucket for r in other.seen("put")}
        == {"one", "two"}
    )


def test_whole_uploads_need_no_right_to_list_multipart_ones(s3):
    s3.script = lambda request: "uploads" in request.query and error(403, "AccessDenied")
    assert iobench.get("s3://bucket", objects=1, size="6M", **s3.options).runs[-1].objects == 1
    assert not s3.objects


@pytest.mark.alone
def test_a_write_that_may_land_late_keeps_its_manifest_for_clean(s3):
    s3.on("put", lambda request: request.read_body() and time.sleep(1), times=1)
    with pytest.raises(iobench.IobenchError, match=r"(?s)may yet take effect.*iobench clean"):
        iobench.put("s3://bucket", timeout=0.2, **SMALL, **s3.options)
    wait_until(lambda: len(s3.objects) == 2)
    assert iobench.clean("s3://bucket", **s3.options)[0].objects == 1 and not s3.objects
