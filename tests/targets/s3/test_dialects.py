"""Stores, and proxies before them, that speak S3 in their own ways."""

import gzip
import socket
from urllib.parse import unquote

import pytest
from support.scripted_s3 import HANG_UP, Reply, error, scripted_s3

import iobench
from iobench import IobenchError
from iobench.results.files import to_json
from iobench.results.redaction import redact
from iobench.spec.parse import make_spec
from iobench.targets.resolve import open_targets
from iobench.targets.s3 import session

SMALL = {"objects": 2, "size": 5000, "concurrency": 1, "verify": True}
MULTIPART = {"objects": 1, "size": "5121KiB", "request_size": "5MiB", "concurrency": 1}
IDLE = Reply(408, b"<html><h1>408 Request Time-out</h1></html>", {"Connection": "close"})


def use_every_way(s3, url, **options):
    """Go through the engine, the control plane and a Reader."""
    s3.objects["lake/a"] = b"data"
    result = iobench.get(url, **SMALL, **options)
    assert result.runs[-1].bytes == 10_000
    assert iobench.put(url, dataset="d", **MULTIPART, **options).runs[0].objects == 1
    assert iobench.clean(url, dataset="d", **options)[0].objects == 1
    assert iobench.stage(f"{url}/lake", f"{url}/hot", **options).runs[0].objects == 1
    assert iobench.doctor(url, **options).system.targets[0].target == url
    with iobench.Reader(**options) as reader:
        assert reader.read_into(bytearray(9), f"{url}/hot/a") == 4
    assert sorted(s3.objects) == ["hot/a", "lake/a"]
    return result


def route(s3, bucket_and_key):
    """Make the server find the bucket and the key in its own way, and name what it lists."""

    def script(request):
        request.bucket, request.key = bucket_and_key(request)
        reply = s3.answer(request)
        if "list-type" in request.query:
            name = f"<Name>{request.bucket}</Name></".encode()
            reply.body = name.join(reply.body.rsplit(b"</", 1))
        return reply

    s3.script = script


def resolve_as(monkeypatch, addresses):
    """Give every name under .test the addresses that are in the list at that time."""
    look_up = socket.getaddrinfo

    def scripted(name, *rest, **options):
        names = list(addresses) if name.endswith(".test") else [name]
        if not names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [record for each in names for record in look_up(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", scripted)


@pytest.mark.parametrize("kind", ["get", "put", "create", "part", "complete"])
def test_a_proxys_408_on_an_idle_connection_is_no_retry(s3, engine, kind):
    s3.on(kind, [IDLE.wire(), HANG_UP], times=1)
    measure, sizes = (iobench.get, SMALL) if kind in ("get", "put") else (iobench.put, MULTIPART)
    runs = measure("s3://bucket", retries=0, engine=engine, **sizes, **s3.options).runs
    assert sum(run.evidence.resent for run in runs) == 1
    assert {(run.retries, run.errors, run.objects) for run in runs} == {(0, 0, sizes["objects"])}


def test_a_408_on_a_new_connection_is_retried_and_then_explained(s3):
    s3.on("get", [IDLE.wire(), HANG_UP])
    with pytest.raises(IobenchError, match=r"answered 408\n.*tired of waiting") as raised:
        iobench.get("s3://bucket", retries=1, **SMALL, **s3.options)
    assert raised.value.result.runs[-1].retries == 1 and len(s3.seen("get")) == 3


def test_the_control_plane_tries_again_after_a_408(s3):
    s3.script = lambda _: None if s3.requests[1:] else IDLE
    assert iobench.clean("s3://bucket", **s3.options) == []


def test_an_endpoint_may_have_a_path(s3):
    def behind_the_path(request):
        path = unquote(request.target.partition("?")[0]).removeprefix("/storage/V1/s3/")
        return path.partition("/")[::2]

    route(s3, behind_the_path)
    endpoint = f"{s3.endpoint}/storage/V1/s3"
    result = use_every_way(s3, "s3://bucket", endpoint=f"{endpoint}/")
    assert {request.bucket for request in s3.requests} == {"bucket"}
    assert result.system.targets[0].endpoints == [endpoint]
    assert b"V1" not in to_json(*redact([result]))


@pytest.mark.parametrize("is_a_key", [False, True])
def test_a_bucket_in_the_endpoint_is_refused_before_any_write(s3, is_a_key):
    if is_a_key:
        s3.objects["bucket"] = b""
    with pytest.raises(IobenchError, match="Check the path in --endpoint"):
        iobench.put("s3://bucket", endpoint=f"{s3.endpoint}/other", create_bucket=True, **SMALL)
    assert {request.method for request in s3.requests} == {"GET"}


def test_a_bucket_may_have_a_tenant(s3):
    result = use_every_way(s3, "s3://acme:ledgers", **s3.options)
    assert {request.bucket for request in s3.requests} == {"acme:ledgers"}
    result.notes["of"] = "the ledgers of acme, in s3://acme:ledgers/x"
    (redacted,) = redact([result])
    assert redacted.system.targets[0].target == "s3://bucket-1"
    assert b"acme" not in to_json(redacted) and b"ledgers" not in to_json(redacted)


def test_requester_pays_goes_with_every_request(s3):
    use_every_way(s3, "s3://bucket", requester_pays=True, **s3.options)
    headers = [f"x-amz-meta-{n}:v" for n in range(16)]
    for header in (headers, "x-amz-request-payer:requester"):
        result = iobench.put("s3://b", requester_pays=True, header=header, **SMALL, **s3.options)
    assert {r.headers.get("x-amz-request-payer") for r in s3.requests} == {"requester"}
    assert any("your account is charged" in line for line in result.plan)


def test_virtual_addressing_puts_the_bucket_in_the_hosts_name(s3, monkeypatch):
    resolve_as(monkeypatch, ["127.0.0.1"])
    route(s3, lambda r: (r.headers["host"].split(".")[0], unquote(r.target.split("?")[0][1:])))
    host = f"store.test:{s3.server_address[1]}"
    use_every_way(s3, "s3://bucket", endpoint=f"http://{host}", addressing="virtual")
    assert {request.headers["host"] for request in s3.requests} == {f"bucket.{host}"}


def test_path_addressing_overrides_the_profile(s3, monkeypatch, tmp_path):
    resolve_as(monkeypatch, ["127.0.0.1"])
    (tmp_path / "config").write_text("[default]\ns3 =\n  addressing_style = virtual\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    host = f"bucket.test:{s3.server_address[1]}"
    iobench.get("s3://bucket", endpoint=f"http://{host}", addressing="path", **SMALL)
    assert {(r.headers["host"], r.bucket) for r in s3.requests} == {(host, "bucket")}


def test_virtual_addressing_that_cannot_work_is_refused_before_any_write(s3, monkeypatch):
    resolve_as(monkeypatch, addresses := ["127.0.0.1"])
    named = f"http://store.test:{s3.server_address[1]}"

    def refused(endpoint, cause):
        options = {"endpoint": endpoint, "addressing": "virtual", "retries": 0}
        with pytest.raises(IobenchError, match=f"(?s){cause}.*use --addressing path"):
            iobench.put("s3://bucket/other", **options, **SMALL)

    refused(s3.endpoint, "cannot put the bucket bucket in front of 127.0.0.1")
    s3.script = lambda _: Reply(body=b"<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>")
    refused(named, "does not answer with a listing")
    addresses.clear()
    refused(named, "not known")
    assert {request.method for request in s3.requests} == {"GET"}


def test_the_advice_to_clean_reaches_the_bucket_in_the_same_way(cli, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    spec = make_spec("put", ["s3://bucket"], {"requester_pays": True, "addressing": "path"})
    with open_targets(spec) as (target,):
        words = target.clean_arguments()
    assert words == f"s3://bucket --endpoint {s3.endpoint} --addressing path --requester-pays"
    cli("clean", *words.split())
    assert all("x-amz-request-payer" in request.headers for request in s3.requests)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_range_may_come_with_the_status_200(s3, chunked):
    def answer(request, **changes):
        reply = s3.answer(request)
        reply = Reply(200, reply.body, reply.headers | changes)
        return reply.chunked(700) if chunked else reply

    s3.on("get", answer)
    assert (
        iobench.get("s3://bucket", request_size=2000, **SMALL, **s3.options).runs[-1].objects == 2
    )
    s3.objects["a"], array = b"0123456789", bytearray(3)
    assert iobench.read_into(array, "s3://bucket/a", 4, 3, **s3.options) == 3 and array == b"456"
    s3.on("get", lambda request: answer(request, **{"Content-Range": "bytes 0-2/10"}))
    with pytest.raises(IobenchError, match="did not return the range"):
        iobench.read_into(array, "s3://bucket/a", 4, 3, **s3.options)


def transcode(s3, *, always=False):
    """Store one gzip-encoded object, and serve it as GCS does."""
    plain = bytes(range(256)) * 99
    s3.objects["lake/a"] = stored = gzip.compress(plain)
    stated = {"x-goog-stored-content-encoding": "gzip", "x-goog-stored-content-length": len(stored)}

    def script(request):
        if request.key != "lake/a":
            return None
        if "gzip" in request.headers.get("accept-encoding", "") and not always:
            reply = s3.answer(request)
            return Reply(
                reply.status, reply.body, reply.headers | stated | {"Content-Encoding": "gzip"}
            )
        if request.method == "HEAD":
            return Reply(headers=stated | {"ETag": 'W/"x"'}).head(Content_Length=None)
        return Reply(200, plain, stated).chunked(999)

    s3.script = script
    return stored


def test_a_gzip_encoded_object_is_read_as_it_is_stored(s3, target):
    stored = transcode(s3)
    for url, request_size in [("s3://bucket/lake", 100), ("s3://bucket/lake/a", None)]:
        (run,) = iobench.get(url, existing=True, request_size=request_size, **s3.options).runs
        assert (run.bytes, run.retries) == (len(stored), 0)
    iobench.stage("s3://bucket/lake", target / "hot", **s3.options)
    array = bytearray(len(stored))
    assert iobench.read_into(array, "s3://bucket/lake/a", **s3.options) == len(stored)
    assert (target / "hot/a").read_bytes() == array == stored


def test_no_server_is_invited_to_compress(s3):
    iobench.get("s3://bucket", **SMALL, **s3.options)
    assert ["accept-encoding" in request.headers for request in s3.seen("get")] == [False] * 2


def test_an_object_that_is_sent_only_decompressed_is_named(s3):
    transcode(s3, always=True)
    with pytest.raises(IobenchError, match=r"only decompressed\n.*no-transform"):
        iobench.get("s3://bucket/lake", existing=True, **s3.options)
    with pytest.raises(IobenchError, match="only decompressed"):
        iobench.read_into(bytearray(99_999), "s3://bucket/lake/a", **s3.options)


def test_an_object_that_is_decompressed_without_a_word_has_that_as_a_cause(s3):
    s3.objects["a"] = gzip.compress(bytes(999))
    s3.on("get", Reply(200, bytes(999)).chunked(99))
    with pytest.raises(IobenchError, match="or is stored with a Content-Encoding"):
        iobench.get("s3://bucket", existing=True, **s3.options)


def test_a_region_that_ceph_lacks_is_named(s3):
    s3.script = lambda request: (
        error(400, "InvalidLocationConstraint")
        if request.method == "PUT"
        else error(404, "NoSuchBucket")
    )
    with pytest.raises(IobenchError, match=r"Give --region its own \(on Ceph"):
        iobench.put("s3://bucket", create_bucket=True, region="eu-west-1", **SMALL, **s3.options)


@pytest.mark.parametrize("old_one", ["is shut down", "takes connections and hangs up"])
def test_an_address_that_dns_has_dropped_does_not_fail_a_read(s3, monkeypatch, old_one):
    monkeypatch.setattr(session, "KEYS_EVERY_SECONDS", 0)
    monkeypatch.setattr(session, "_ADDRESSES_EVERY_SECONDS", 0)
    resolve_as(monkeypatch, addresses := ["127.0.0.2"])
    port, s3.objects["a"] = s3.server_address[1], b"data"
    options = {"endpoint": f"http://store.test:{port}", "retries": int("hangs" in old_one)}
    with iobench.Reader(concurrency=1, **options) as reader:
        with scripted_s3(None, ("127.0.0.2", port), sharing=s3) as old:
            assert reader.read_into(bytearray(4), "s3://bucket/a") == 4
            old.script, addresses[0] = lambda _: HANG_UP, "127.0.0.1"
            if "hangs" in old_one:
                assert reader.read_into(bytearray(4), "s3://bucket/a") == 4
        assert reader.read_into(bytearray(4), "s3://bucket/a") == 4
    assert s3.seen("get")
