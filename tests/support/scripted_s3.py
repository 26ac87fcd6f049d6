"""A small S3 in memory that checks signatures with botocore, and misbehaves as a test tells it."""

import contextlib
import hashlib
import re
import secrets
import socket
import socketserver
import ssl
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from email.utils import formatdate
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape, unescape

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.servers import ACCESS_KEY, SECRET_KEY


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    connection: socket.socket
    address: str
    reader: object
    body: bytes | None = None

    def __post_init__(self):
        path, _, query = self.target.partition("?")
        self.bucket, _, self.key = unquote(path[1:]).partition("/")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.from_engine = "user-agent" not in self.headers
        self.metadata = {n: v for n, v in self.headers.items() if n.startswith("x-amz-meta-")}
        self.access_key = "".join(
            re.findall("Credential=(.*?)/", self.headers.get("authorization", ""))
        )

    @property
    def kind(self):
        if "uploadId" in self.query:
            kinds = {"PUT": "part", "POST": "complete", "DELETE": "abort", "GET": "list_parts"}
            return kinds[self.method]
        return "create" if "uploads" in self.query and self.key else self.method.lower()

    def read_body(self):
        if self.body is None:
            if "expect" in self.headers:
                self.connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.body = self.reader.read(length := int(self.headers.get("content-length", 0)))
            if len(self.body) < length:
                raise ConnectionError
        return self.body


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    def head(self, **changes):
        fields = {"Content-Length": len(self.body), "Date": formatdate(usegmt=True)} | self.headers
        fields |= {name.replace("_", "-"): value for name, value in changes.items()}
        lines = [f"{name}: {value}\r\n" for name, value in fields.items() if value is not None]
        return f"HTTP/1.1 {self.status} Scripted\r\n{''.join(lines)}\r\n".encode()

    def wire(self, **changes):
        return self.head(**changes) + self.body

    def chunked(self, size):
        chunks = [self.body[at : at + size] for at in range(0, len(self.body), size)]
        framed = b"".join(b"%X;x=y\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
        return (
            self.head(Content_Length=None, Transfer_Encoding="chunked")
            + framed
            + b"0\r\nT: 1\r\n\r\n"
        )


def xml(root, **fields):
    inside = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    return f"<{root}>{inside}</{root}>"


def error(status, code, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = xml("Error", Code=code, Message=f"quoting {SECRET_KEY}").encode()
    return Reply(status, body, {"x-amz-request-id": "REQ123"} | headers)


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def etag_of(data):
    return f'"{hash(bytes(data)):x}"'


HANG_UP = object()


class ScriptedS3(socketserver.ThreadingTCPServer):
    """`script(request)` gives None for the usual answer, or a Reply, or bytes, or HANG_UP, or an
    iterable of these to be sent one by one."""

    daemon_threads, request_queue_size = True, 2048

    def __init__(self, certificate=None, address=("127.0.0.1", 0), sharing=None):
        super().__init__(address, Handler)
        self.endpoint = f"http{'s' if certificate else ''}://{address[0]}:{self.server_address[1]}"
        self.options = {"endpoint": self.endpoint, "ca_bundle": certificate}
        self.script = lambda request: None
        self.requests, self.server_names, self.ending = [], [], threading.Event()
        self.objects, self.uploads = (sharing.objects, sharing.uploads) if sharing else ({}, {})
        self.written_at, self.metadata, self.secrets = {}, {}, {ACCESS_KEY: SECRET_KEY}
        self.session_seconds, self.tls = 300, None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate, certificate.with_name("private.key"))
            self.tls.sni_callback = lambda _, name, __: self.server_names.append(name)

    def on(self, kind, action, times=None):
        """Scripts the engine's requests of one kind, or only the first few of them."""
        seen = []

        def script(request):
            if request.from_engine and request.kind == kind and len(seen) != times:
                seen.append(request)
                return action(request) if callable(action) else action

        self.script = script

    def seen(self, *kinds):
        return [r for r in self.requests if r.from_engine and r.kind in kinds]

    def signature_is_right(self, request):
        pattern = r"Credential=(.*?)/\d+/(.*?)/(.*?)/.*SignedHeaders=(.*?), Signature=(\w+)"
        key, region, service, names, given = re.search(
            pattern, request.headers["authorization"]
        ).groups()
        signed = {name: request.headers[name] for name in names.split(";")}
        if key not in self.secrets or any(
            n.startswith("x-amz-") and n not in signed for n in request.headers
        ):
            return False
        copy = AWSRequest(request.method, f"http://{signed['host']}{request.target}", signed)
        copy.context["timestamp"] = signed["x-amz-date"]
        signer = S3SigV4Auth(Credentials(key, self.secrets[key]), service, region)
        text = signer.string_to_sign(copy, signer.canonical_request(copy))
        hashes = ("UNSIGNED-PAYLOAD", hashlib.sha256(request.body).hexdigest())
        return signer.signature(text, copy) == given and signed["x-amz-content-sha256"] in hashes

    def answer(self, request):
        request.read_body()
        if "authorization" in request.headers and not self.signature_is_right(request):
            return error(403, "SignatureDoesNotMatch")
        return getattr(self, f"_{request.kind}" if request.key else "_on_bucket")(request)

    def _on_bucket(self, request):
        prefix = request.query.get("prefix", "")
        if "session" in request.query:
            key, secret = f"session{len(self.secrets)}", secrets.token_hex()
            self.secrets[key] = secret
            ends = timestamp(time.time() + self.session_seconds)
            keys = xml(
                "Credentials",
                AccessKeyId=key,
                SecretAccessKey=secret,
                SessionToken=f"t-{key}",
                Expiration=ends,
            )
            return Reply(body=f"<CreateSessionResult>{keys}</CreateSessionResult>".encode())
        if "delete" in request.query:
            for key in re.findall("<Key>(.*?)</Key>", request.body.decode()):
                self.objects.pop(unescape(key), None)
            return Reply(body=b"<DeleteResult/>")
        if "uploads" in request.query:
            found = [
                (id, key) for id, (key, _) in list(self.uploads.items()) if key.startswith(prefix)
            ]
            items = [
                xml(
                    "Upload",
                    Key=escape(key),
                    UploadId=id,
                    Initiated=timestamp(self.written_at.get(id, 0)),
                )
                for id, key in found
            ]
        elif "delimiter" in request.query:
            folders = {
                re.match(re.escape(prefix) + "[^/]*/|", key)[0] for key in list(self.objects)
            }
            items = [xml("CommonPrefixes", Prefix=folder) for folder in folders if folder]
            items += [
                xml("Contents", Key=escape(key), Size=len(data))
                for key, data in sorted(self.objects.copy().items())
                if re.fullmatch(re.escape(prefix) + "[^/]*", key)
            ]
        else:
            items = [
                xml(
                    "Contents",
                    Key=escape(key),
                    Size=len(data),
                    ETag=etag_of(data),
                    LastModified=timestamp(self.written_at.get(key, 0)),
                )
                for key, data in sorted(self.objects.copy().items())
                if key.startswith(prefix)
            ]
        items.append(f"<Prefix>{escape(prefix)}</Prefix>")
        return Reply(body=f"<Result>{''.join(items)}</Result>".encode())

    def _get(self, request):
        if (data := self.objects.get(request.key)) is None:
            return error(404, "NoSuchKey")
        headers = {"ETag": etag_of(data)} | self.metadata.get(request.key, {})
        if "range" not in request.headers:
            return Reply(body=data, headers=headers)
        first, last = map(int, re.findall(r"\d+", request.headers["range"]))
        if first >= len(data):
            return error(416, "InvalidRange")
        last = min(last, len(data) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return Reply(206, data[first : last + 1], headers)

    def _head(self, request):
        reply = self._get(request)
        return Reply(reply.status, headers=reply.headers | {"Content-Length": len(reply.body)})

    def _is_in_the_way(self, request):
        return request.headers.get("if-none-match") == "*" and request.key in self.objects

    def _put(self, request):
        if self._is_in_the_way(request):
            return error(412, "PreconditionFailed")
        self.metadata[request.key] = request.metadata
        self.objects[request.key], self.written_at[request.key] = request.body, time.time()
        return Reply()

    def _delete(self, request):
        self.objects.pop(request.key, None)
        return Reply(204)

    def _create(self, request):
        self.uploads[id := f"a/b+c={secrets.token_hex()}"] = request.key, {}
        self.metadata[id], self.written_at[id] = request.metadata, time.time()
        return Reply(body=xml("InitiateMultipartUploadResult", UploadId=id).encode())

    def _part(self, request):
        etag = f'"{secrets.token_hex()}"'
        if upload := self.uploads.get(request.query["uploadId"]):
            upload[1][request.query["partNumber"], etag] = request.body
        return Reply(headers={"ETag": etag})

    def _complete(self, request):
        if request.query["uploadId"] in self.uploads and self._is_in_the_way(request):
            return error(412, "PreconditionFailed")
        if not (upload := self.uploads.pop(request.query["uploadId"], None)):
            return error(404, "NoSuchUpload")
        self.metadata[request.key] = self.metadata.pop(request.query["uploadId"], {})
        parts = re.findall("<PartNumber>(.*?)</PartNumber><ETag>(.*?)<", request.body.decode())
        assert [int(number) for number, _ in parts] == list(range(1, len(parts) + 1))
        self.objects[request.key] = b"".join(upload[1][part] for part in parts)
        return Reply(body=xml("CompleteMultipartUploadResult", ETag="x").encode())

    def _list_parts(self, request):
        return Reply(body=b"<ListPartsResult/>")

    def _abort(self, request):
        self.uploads.pop(request.query["uploadId"], None)
        return Reply(204)


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            connection = self.request
            if self.server.tls:
                connection = stack.enter_context(
                    self.server.tls.wrap_socket(connection, server_side=True)
                )
            reader = stack.enter_context(connection.makefile("rb"))
            while self.serve_one(connection, reader):
                pass

    def serve_one(self, connection, reader):
        if len(words := reader.readline().decode("latin-1").split()) != 3:
            return False
        lines = iter(lambda: reader.readline().decode().strip(), "")
        headers = {
            name.lower(): value.strip() for name, _, value in (x.partition(":") for x in lines)
        }
        request = Request(*words[:2], headers, connection, connection.getsockname()[0], reader)
        self.server.requests.append(request)
        outcome = self.server.script(request) or self.server.answer(request)
        single = outcome is HANG_UP or isinstance(outcome, Reply | bytes)
        for part in [outcome] if single else outcome:
            if part is HANG_UP:
                return False
            if isinstance(part, Reply):
                request.read_body()
            connection.sendall(part.wire() if isinstance(part, Reply) else part)
        return True


@contextlib.contextmanager
def scripted_s3(*arguments, **options):
    with ScriptedS3(*arguments, **options) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.ending.set()
            server.shutdown()
