"""A refusal shows the server's words, without secrets, and the remedy that fits."""

import base64
import socket
from unittest import mock
from urllib.parse import quote
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import servers
from support.scripted_s3 import HANG_UP, Reply, error, xml

import iobench
from iobench import IobenchError
from iobench.results.files import to_json
from iobench.results.redaction import redact
from iobench.targets.s3 import quoting
from iobench.targets.s3.quoting import keep_secret, quoted

SMALL = {"objects": 1, "size": 100, "concurrency": 1, "retries": 0}
TOKEN = "lower/case+token/" + "".join(f"part-{n}." for n in range(99))
CUSTOMER_KEY = base64.b64encode(b"sixteen byte key").decode()


def saying(message, status=403, code="AccessDenied"):
    return Reply(status, xml("Error", Code=code, Message=escape(message)).encode())


@pytest.fixture(autouse=True)
def without_the_secrets_of_other_tests():
    with mock.patch.dict(quoting._secrets, clear=True):
        yield


@pytest.fixture(params=["control plane", "engine", "Reader"])
def refusal(request, s3):
    """Returns the error that one kind of client makes of a reply."""

    def meet(reply, **options):
        answer = reply if callable(reply) else lambda _: reply
        by_engine = request.param != "control plane"
        s3.script = lambda each: answer(each) if each.from_engine == by_engine else None
        with pytest.raises(IobenchError) as raised:
            if request.param == "Reader":
                iobench.Reader(retries=0, **s3.options).read_into(bytearray(1), "s3://bucket/a")
            else:
                iobench.put("s3://bucket", **SMALL, **options, **s3.options)
        return raised.value

    return meet


def test_the_servers_message_is_shown_as_one_line_of_text(refusal):
    found = refusal(saying('No <b>"entry"</b> &\n  é \x9b2J\u202e'))
    assert found.cause.endswith("403 AccessDenied, saying \"No <b>'entry'</b> & é \\x9b2J\\u202e\"")


def test_a_long_message_is_cut_at_a_word(refusal):
    assert refusal(saying("word " * 500)).cause.endswith(' word ..."')


def test_no_secret_that_a_server_quotes_is_shown(refusal, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)
    signatures = []

    def quote_all(request):
        signatures.append(request.headers["authorization"][-64:])
        key = request.headers.get("x-amz-server-side-encryption-customer-key", "")
        words = [servers.SECRET_KEY, request.access_key, signatures[-1], key, quote(TOKEN[:30], "")]
        return saying(f"got {' and '.join(words)} and {TOKEN}")

    found = refusal(quote_all, header=f"x-amz-server-side-encryption-customer-key:{CUSTOMER_KEY}")
    shown = f"{found} {found.result}"
    assert 'saying "got REDACTED and REDACTED and REDACTED and' in found.cause
    for secret in (servers.SECRET_KEY, servers.ACCESS_KEY, CUSTOMER_KEY, "part-", *signatures):
        assert secret[:12] not in shown


@given(
    secret=st.text("abcdefXYZ019/+=", min_size=8, max_size=60),
    before=st.text(max_size=450),
    cut=st.integers(8, 60),
)
def test_no_telling_part_of_a_secret_survives(secret, before, cut):
    with mock.patch.dict(quoting._secrets, clear=True):
        keep_secret(secret)
        shown = quoted(before + secret[:cut])
    assert secret[:8] not in shown and shown.isprintable() and shown.count('"') in (0, 2)


def test_short_secrets_go_and_names_that_help_stay():
    keep_secret("a", "hunter2")
    assert quoted("key a:xhunter2") == ', saying "key REDACTED:xREDACTED"'
    message = (
        "User: arn:aws:iam::123456789012:user/Ann may not s3:PutObject on bench/iobench-d/00/1"
    )
    assert quoted(message) == f', saying "{message}"'


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (Reply(413, b"<html>Request Entity Too Large</html>"), "limits the size of a request"),
        (Reply(407, b"<html>"), "A proxy wants a password"),
        (Reply(502, b"<html>Bad Gateway</html>"), "got no answer from the server behind it"),
        (Reply(403, b"<html>Blocked</html>"), "no proxy or firewall"),
        (error(403, "AccessDenied"), "--requester-pays"),
        (Reply(404, b"<html>Not Found</html>"), "port and"),
        (saying("Forbidden: Invalid signature"), "The secret key is wrong"),
        (saying("Forbidden: No such key: GK1"), "does not know this access key"),
        (saying("Not valid", code="InvalidObjectState"), "restore it"),
        (saying("Disabled", 400, "KMS.DisabledException"), "KMS key"),
        (saying("Stored using a form of Server Side Encryption", 400, "X"), "--source-sse-c-key"),
        (saying("No", 401, "Unauthorized"), "AWS_ACCESS_KEY_ID"),
        (saying("No room", 507, "InsufficientCapacity"), "Free some space"),
        (saying("Bucket size quota is reached"), "over a quota"),
        (saying("Please use virtual hosted style", code="X"), "--addressing virtual"),
    ],
    ids=lambda each: each if isinstance(each, str) else each.status,
)
def test_the_remedy_fits_the_refusal(refusal, reply, remedy):
    assert remedy in refusal(reply).remedy


def test_a_redacted_result_leaves_out_the_servers_words(s3):
    s3.on("put", saying('User "ann" of Acme may not'))
    with pytest.raises(IobenchError, match="Acme") as raised:
        iobench.put("s3://bucket", **SMALL, **s3.options)
    shown = to_json(*redact([raised.value.result])).decode()
    assert "403 AccessDenied" in shown and "Acme" not in shown


@pytest.mark.parametrize(
    ("scheme", "status", "words"),
    [
        ("http", 403, "went through the proxy"),
        ("http", 503, "NO_PROXY"),
        ("https", 407, "answered 407"),
    ],
)
def test_an_answer_of_the_proxy_is_not_blamed_on_the_server(s3, monkeypatch, scheme, status, words):
    monkeypatch.setenv(f"{scheme}_proxy", s3.endpoint.replace("//", "//me:hunter2@"))
    monkeypatch.setenv("no_proxy", "")
    s3.script = lambda _: [Reply(status, b"<html>"), HANG_UP]
    with pytest.raises(IobenchError, match=words) as raised:
        iobench.get("s3://bucket", endpoint=s3.endpoint.replace("http", scheme), **SMALL)
    assert "hunter2" not in str(raised.value)


def test_a_server_that_only_the_proxy_reaches_is_explained(s3, monkeypatch):
    monkeypatch.setenv("http_proxy", s3.endpoint)
    monkeypatch.setenv("no_proxy", "")
    with socket.socket() as deaf, pytest.raises(IobenchError, match="never go through one"):
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        iobench.read_into(bytearray(1), "s3://bucket/a", endpoint=endpoint)
