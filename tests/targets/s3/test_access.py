"""Credentials, signatures, certificates and endpoints."""

import ctypes
import json
import socket
import time
from datetime import datetime, timezone
from urllib.parse import quote

import pytest
from botocore.auth import S3ExpressAuth, S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from hypothesis import given
from hypothesis import strategies as st
from support import native, servers
from support.scripted_s3 import HANG_UP, error, scripted_s3, timestamp

import iobench
from iobench.spec.parse import make_spec, parse_option
from iobench.targets.progress import Progress
from iobench.targets.s3 import clients
from iobench.targets.s3.retries import RetryPolicy

SMALL = {"objects": 4, "size": 100}
EXPRESS = "fast--use1-az4--x-s3"
GLUE = """
#include "s3/sigv4.h"
static struct signer signer;
size_t sign(char *out, long time, char *key, char *region, char *service, char *token_name) {
    char buffer[4096];
    if (signer.time > time || strcmp(signer.service ?: "", service))
        signer = (struct signer){{"AKID", "se/cr+et", "to/ken"}, strdup(region), strdup(service)};
    signer_set_time(&signer, time);
    struct header headers[] = {{token_name, "to/ken"}, {"x-amz-date", signer.timestamp},
        {"x-amz-content-sha256", "UNSIGNED-PAYLOAD"}, {"host", "[::1]:9000"}};
    struct text path = TEXT_IN(buffer), text = {.start = out, .capacity = 1000};
    text_add_encoded(&path, key, true);
    struct signed_parts parts = {"PUT", {path.start, path.length}, {"uploads=", 8}, headers, 4,
        "UNSIGNED-PAYLOAD"};
    signer_authorise(&signer, &parts, &text);
    return text.length;
}
"""


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return native.build(
        tmp_path_factory.mktemp("sigv4"), GLUE, "s3/sigv4.c", libraries=["-lcrypto"]
    )


@given(
    key=st.just("a b+c//../é~")
    | st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=99),
    moments=st.lists(st.integers(1_767_225_598, 1_767_225_602) | st.integers(1, 2**32), min_size=1),
    express=st.booleans(),
)
def test_signatures_equal_botocores(signer, key, moments, express):
    service = "s3express" if express else "s3"
    token_name = "x-amz-s3session-token" if express else "x-amz-security-token"
    credentials = Credentials("AKID", "se/cr+et", "to/ken")
    theirs = (
        S3ExpressAuth(credentials, service, "eu-west-1", identity_cache=None)
        if express
        else S3SigV4Auth(credentials, service, "eu-west-1")
    )
    for moment in moments:
        request = AWSRequest("PUT", f"https://[::1]:9000/{quote(key)}?uploads")
        request.context["timestamp"] = (
            f"{datetime.fromtimestamp(moment, timezone.utc):%Y%m%dT%H%M%SZ}"
        )
        theirs.payload = lambda _: "UNSIGNED-PAYLOAD"
        theirs._modify_request_before_signing(request)
        text = theirs.string_to_sign(request, theirs.canonical_request(request))
        theirs._inject_signature_to_request(request, theirs.signature(text, request))
        out = ctypes.create_string_buffer(1000)
        words = (f"/{key}", "eu-west-1", service, token_name)
        signer.sign(out, ctypes.c_long(moment), *(word.encode() for word in words))
        assert out.value.decode() == request.headers["Authorization"]


def test_awkward_keys_are_sent_as_they_are_signed(s3):
    s3.objects["a b+c//../é~"] = b"data"
    assert iobench.get("s3://bucket", existing=True, **s3.options).runs[0].bytes == 4
    assert s3.seen("get")[0].target == "/bucket/a%20b%2Bc//../%C3%A9~"


@pytest.mark.parametrize(
    ("bucket", "host", "path", "service"),
    [
        ("plain", "plain.s3.eu-west-1.amazonaws.com", "/", "s3"),
        ("with.dots", "s3.eu-west-1.amazonaws.com", "/with.dots/", "s3"),
        (EXPRESS, f"{EXPRESS}.s3express-use1-az4.eu-west-1.amazonaws.com", "/", "s3express"),
    ],
)
def test_requests_go_where_boto3_would_send_them(monkeypatch, bucket, host, path, service):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("used the network"))
    connection = make_spec("get", [f"s3://{bucket}"], {}).connection
    client = clients.ClientFactory(connection, RetryPolicy(connection, Progress())).make(
        None, patient=False
    )
    found = clients.endpoint_of(client, bucket)
    assert (found.host, found.bucket_path, found.service) == (host, path, service)
    assert (found.tls, found.port, found.region) == (True, 443, "eu-west-1")


@pytest.mark.alone
def test_express_sessions_sign_the_requests_and_renew_during_a_run(s3):
    s3.session_seconds = 91
    run = iobench.get(f"s3://{EXPRESS}", duration=2.5, rate="50/s", **SMALL, **s3.options).runs[-1]
    assert run.retries == 0 and len({request.access_key for request in s3.seen("get")}) > 1
    for request in s3.seen("get", "put"):
        assert request.headers["x-amz-s3session-token"] == f"t-{request.access_key}"
        assert "/s3express/" in request.headers["authorization"]
        assert "x-amz-security-token" not in request.headers
    assert iobench.clean(f"s3://{EXPRESS}", **s3.options) == []
    assert all(r.query.get("prefix", "")[-1:] in ("", "/") for r in s3.requests)


@pytest.mark.alone
def test_a_profiles_credentials_renew_during_a_run(s3, tmp_path, monkeypatch):
    def issue(name):
        s3.secrets[name] = f"secret-{name}"
        keys = {"AccessKeyId": name, "SecretAccessKey": s3.secrets[name], "SessionToken": name}
        ends = {"Version": 1, "Expiration": timestamp(time.time() + 300)}
        (tmp_path / "next").write_text(json.dumps(keys | ends))
        (tmp_path / "next").replace(tmp_path / "keys")

    issue("first")
    (tmp_path / "config").write_text(f"[profile p]\ncredential_process = cat {tmp_path}/keys\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    s3.on("get", lambda _: issue("second"), times=1)
    iobench.get("s3://bucket", profile="p", duration=2, rate="50/s", **SMALL, **s3.options)
    used = [(r.access_key, r.headers["x-amz-security-token"]) for r in s3.seen("get")]
    assert (used[0], used[-1]) == (("first", "first"), ("second", "second"))


def test_an_expired_token_is_read_anew_and_tried_once_more(s3, monkeypatch):
    def expire(request):
        monkeypatch.setenv("AWS_SESSION_TOKEN", "new")
        return None if "x-amz-security-token" in request.headers else error(400, "ExpiredToken")

    s3.on("get", expire)
    options = {"objects": 1, "size": 1, **s3.options}
    assert iobench.get("s3://bucket", **options).runs[-1].retries == 1
    s3.on("get", error(400, "ExpiredToken"))
    with pytest.raises(iobench.IobenchError, match="Renew the credentials") as raised:
        iobench.get("s3://bucket", **options)
    assert raised.value.result.runs[-1].retries == 1


def test_anonymous_requests_are_unsigned(s3):
    s3.objects["a"] = b"data"
    iobench.get("s3://bucket", existing=True, anonymous=True, **s3.options)
    assert s3.seen("get") and not any("authorization" in r.headers for r in s3.requests)


def test_the_name_is_sent_for_a_host_and_not_for_an_address(certificate):
    with scripted_s3(certificate) as server:
        for host, expected in [("127.0.0.1", None), ("localhost", "localhost")]:
            server.server_names.clear()
            endpoint = f"https://{host}:{server.server_address[1]}/"
            iobench.get("s3://bucket", endpoint=endpoint, ca_bundle=certificate, **SMALL)
            assert set(server.server_names) == {expected}


@pytest.mark.parametrize(("trusted", "cause"), [(False, "self.signed"), (True, "mismatch")])
def test_the_engine_checks_the_certificate_and_its_name_itself(
    certificate, tmp_path, trusted, cause
):
    other = servers.make_certificate(tmp_path / "other", "DNS:elsewhere.invalid")
    bundle = tmp_path / "bundle"
    bundle.write_text(certificate.read_text() + other.read_text() * trusted)
    with scripted_s3(certificate) as server, scripted_s3(other) as impostor:
        server.objects["a"], honest = b"data", server.tls
        # boto3 keeps the connection on which it lists; every later one meets the other certificate.
        server.script = lambda r: setattr(
            server, "tls", honest if r.query.get("max-keys") == "1" else impostor.tls
        )
        with pytest.raises(
            iobench.IobenchError, match=f"cannot get .* not trusted .*{cause}"
        ) as raised:
            iobench.get("s3://bucket", existing=True, endpoint=server.endpoint, ca_bundle=bundle)
        assert raised.value.result.runs[0].retries == 0 and not server.seen("get")
        result = iobench.get("s3://bucket", existing=True, endpoint=server.endpoint, insecure=True)
        assert result.runs[0].bytes == 4 and "not checked" in result.plan[-1]


def refusal(cli, *words, **options):
    started = time.monotonic()
    err = cli("get", "s3://bucket", *words, status=2, **options).err
    assert time.monotonic() - started < 20 and servers.SECRET_KEY not in err
    return err


def test_each_way_of_not_reaching_a_server_is_named(cli, s3, certificate):
    closed = f"http://127.0.0.1:{servers.free_ports()[0]}"
    assert f"{closed}: Connection refused" in refusal(cli, "--endpoint", closed)
    with scripted_s3(certificate) as secure:
        assert "not trusted (self" in refusal(cli, "--endpoint", secure.endpoint)
        assert "https://" in refusal(cli, "--endpoint", secure.endpoint.replace("https", "http"))
    for script, cause in [
        (lambda _: [b"SSH-2.0-OpenSSH\r\n", HANG_UP], "not S3 over HTTP"),
        (lambda _: b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n<html>hi<", "not how S3 answers"),
        (lambda _: error(403, "InvalidAccessKeyId"), "does not know this access key"),
        (
            lambda _: error(403, "RequestTimeTooSkewed", Date="Thu, 01 Jan 2015 00:00:00 GMT"),
            "ahead of",
        ),
    ]:
        s3.script = script
        assert cause in refusal(cli, "--endpoint", s3.endpoint)


def test_missing_or_damaged_credentials_are_named(s3, monkeypatch, tmp_path):
    def refused(match, **options):
        with pytest.raises(iobench.IobenchError, match=match) as raised:
            iobench.get("s3://bucket", endpoint=s3.endpoint, **options)
        assert "hunter2" not in str(raised.value)

    refused("profile .nope. could not be found", profile="nope")
    refused("does not exist", ca_bundle="/no/such.pem")
    (tmp_path / "config").write_text("[profile p]\ncredential_process = echo hunter2\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    refused("credential_process", profile="p")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2\r")
    refused("carriage returns")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    refused("--anonymous")
    assert not s3.requests


def test_a_proxy_is_said_to_be_bypassed(s3, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", s3.endpoint)
    s3.script = lambda request: setattr(request, "key", "") or error(404, "NoSuchBucket")
    result = iobench.get("s3://bucket", dry_run=True, create_bucket=True, **s3.options)
    assert "do not go through it" in result.plan[-1]


@pytest.mark.parametrize("slow_seconds", [0.02, 0.1])
@pytest.mark.alone
def test_endpoints_share_the_connections_and_a_slow_one_shows(cli, s3, slow_seconds):
    with scripted_s3(sharing=s3) as other:
        s3.on("get", lambda _: time.sleep(0.02))
        other.on("get", lambda _: time.sleep(slow_seconds))
        endpoints = f"{s3.endpoint},{other.endpoint}"
        done = cli("get", "s3://bucket", "--endpoint", endpoints, "--size=1K", "--concurrency=4")
    for share, server in zip(done.run["per_endpoint"], (s3, other), strict=True):
        assert (share["endpoint"], share["requests"]) == (server.endpoint, len(server.seen("get")))
        assert len({request.connection for request in server.seen("get")}) == 2
    assert other.endpoint in done.out
    assert done.warnings.get("straggler", "").startswith(other.endpoint) == (slow_seconds == 0.1)


def test_all_addresses_of_a_name_get_connections_under_that_name(certificate, monkeypatch):
    look_up, addresses = socket.getaddrinfo, ["127.0.0.1", "127.0.0.2", "127.0.0.3"]

    def three_addresses(name, *rest, **options):
        names = addresses if name == "localhost" else [name]
        return [record for each in names for record in look_up(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", three_addresses)
    with scripted_s3(certificate) as one:
        port = one.server_address[1]
        with scripted_s3(certificate, ("127.0.0.2", port), sharing=one) as two:
            options = {"endpoint": f"https://localhost:{port}", "ca_bundle": certificate}
            result = iobench.get(
                "s3://bucket", size=1, concurrency=4, threads=1, rate="500/s", **options
            )
    (share,) = result.runs[-1].per_endpoint
    assert [part.address for part in share.per_address] == addresses[:2]
    assert min(part.requests for part in share.per_address) > 16
    assert {r.headers["host"] for r in two.seen("get")} == {f"localhost:{port}"}
    assert set(two.server_names) == {"localhost"} and addresses[2] in result.plan[-1]


def test_several_buckets_share_the_load(s3):
    run = iobench.get(
        "s3://one/a", "s3://two/b", objects=9, size=10, verify=True, **s3.options
    ).runs[-1]
    assert [share.objects for share in run.per_target] == [5, 4]
    assert {request.bucket for request in s3.seen("get")} == {"one", "two"}


def test_endpoint_ranges_expand():
    assert parse_option("endpoint", "http://s{1...2}:9000/, HTTP://C[09-10],http://[::1]:1") == (
        *("http://s1:9000", "http://s2:9000", "http://c09", "http://c10", "http://[::1]:1"),
    )


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("s3://b", {"endpoint": "minio:9000"}, "http://minio:9000 or https://minio:9000"),
        ("s3://b", {"endpoint": "http://minio/a/../b"}, "with no bucket"),
        ("s3://b", {"endpoint": "http://a/x,http://b/y"}, "different paths"),
        ("s3://b", {"addressing": "dns"}, "path, virtual"),
        ("s3://b", {"requester_pays": True, "anonymous": True}, "needs an account"),
        ("s3://minio:9000/b", {}, "no bucket's name"),
        ("s3://AKID:hunter2/x@b", {}, "no bucket's name"),
        ("s3://b", {"endpoint": "http://me:hunter2@minio"}, "Keys go in the environment"),
        ("s3://b", {"endpoint": "http://a,https://b"}, "mixes http and https"),
        ("s3://b", {"endpoint": "http://s{1...999999}"}, "limit of 256"),
        ("s3://b", {"host": "minio:9000"}, "--endpoint"),
        ("s3://b", {"header": "x-key hunter2"}, "NAME:VALUE"),
        ("s3://b", {"header": "x-key:hunter2\r\nhost: x"}, "printable"),
        ("s3://b", {"header": "Content-Length:1"}, "cannot set content-length"),
        ("s3://b", {"no_fsync": True}, "is for files"),
        ("s3://me:hunter2@b", {}, "no bucket's name"),
        ("s3://", {}, "no bucket's name"),
        ("https://minio/bucket", {}, "goes in --endpoint"),
        ("bucket", {"endpoint": "http://minio"}, "s3://bucket/prefix"),
        (["s3://b", "."], {}, "cannot share"),
    ],
)
def test_mistaken_s3_options_are_refused_without_echoing_secrets(target, options, cause):
    with pytest.raises(iobench.IobenchError, match=cause) as raised:
        iobench.get(target, **options)
    assert "hunter2" not in str(raised.value)
