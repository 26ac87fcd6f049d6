"""Real S3 servers on loopback, with their update checks and telemetry off."""

import contextlib
import functools
import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import boto3
import botocore.exceptions
from botocore.config import Config

from support import needs
from support.cli import wait_until
from support.native import ROOT

ACCESS_KEY, SECRET_KEY = "iobench-test", "the/Secret+key-0123456789"
PROGRAMS = ROOT / ".venv" / "servers" / "bin"
OUR_KEYS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
GARAGE_KEYS = {"AWS_ACCESS_KEY_ID": "GK" + "0123abcd" * 3, "AWS_SECRET_ACCESS_KEY": "89abcdef" * 8}
_numbers = itertools.count()


def isolate_from_aws():
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith(("_proxy", "_ca_bundle")):
            del os.environ[name]
    os.environ.update(
        OUR_KEYS,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_ENDPOINT_URL="http://127.0.0.1:9",  # so that a test which names none stays here
    )


def free_ports(count=1):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def make_certificate(folder, names="IP:127.0.0.1,DNS:localhost"):
    """In the files that MinIO looks for. Returns the certificate, which is its own authority."""
    needs.require_programs("openssl", package="openssl")
    folder.mkdir(parents=True)
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        f"-subj /CN=test -addext subjectAltName={names} "
        "-keyout private.key -out public.crt".split(),
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return folder / "public.crt"


def client_for(endpoint, environment=OUR_KEYS, region="us-east-1", verify=None, service="s3"):
    """Return a boto3 client with the keys in `environment`, which never tries twice."""
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    keys = {name.lower(): value for name, value in environment.items()}
    client = boto3.client(
        service, region, endpoint_url=endpoint, verify=verify, config=config, **keys
    )

    def drop_connections_after_a_refusal(http_response, **_):
        # MinIO may then close the connection unannounced, and the next request would meet that.
        if http_response.status_code >= 400:
            client.close()

    client.meta.events.register("after-call", drop_connections_after_a_refusal)
    return client


@dataclass
class RealServer:
    endpoint: str
    process: subprocess.Popen
    client: object
    options: dict
    environment: dict = field(default_factory=OUR_KEYS.copy)  # iobench needs these keys
    admin: Callable[..., str] | None = None  # runs the store's own tool, and returns its output

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return sorted(item["Key"] for page in pages for item in page.get("Contents", ()))

    def new_bucket(self, **options):
        self.client.create_bucket(Bucket=(name := f"bucket-{next(_numbers)}"), **options)
        return name


def _answers(client):
    try:
        client.list_objects_v2(Bucket=client.list_buckets()["Buckets"][0]["Name"])
    except IndexError:
        with contextlib.suppress(botocore.exceptions.ClientError):
            client.create_bucket(Bucket="ready")
        return False
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
        return False
    return True


@contextlib.contextmanager
def started(folder, command, environment=None, log="log"):
    """Run a program in `folder` for the length of the block."""
    with (folder / log).open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | (environment or {}) | {"HOME": str(folder)},
            cwd=folder,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def output_of(folder, *command, seconds=120):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, capture_output=True, text=True, timeout=seconds
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wait_for(process, log, condition, seconds=60):
    wait_until(lambda: process.poll() is not None or condition(), seconds)
    assert process.poll() is None, log.read_text()


def wait_for_s3(server, log, seconds=60):
    wait_for(server.process, log, lambda: _answers(server.client), seconds)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def _running(folder, program, words, environment, endpoint, certificate=None, region="us-east-1"):
    needs.require((PROGRAMS / program).exists(), needs.S3_SERVERS)
    verify = certificate and str(certificate)
    with (
        contextlib.closing(client_for(endpoint, region=region, verify=verify)) as client,
        started(folder, [PROGRAMS / program, *words], environment) as process,
    ):
        server = RealServer(endpoint, process, client, {"endpoint": endpoint, "ca_bundle": verify})
        wait_for_s3(server, folder / "log")
        yield server


def minio(folder, *, tls=False, region=None, port=None, address="127.0.0.1"):
    port = port or free_ports()[0]
    certificate = make_certificate(folder / "certs") if tls else None
    environment = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_KMS_SECRET_KEY": "test:" + "A" * 43 + "=",
        "MINIO_SITE_REGION": region or "",
    }
    words = ["server", "data", "--address", f"{address}:{port}", "--certs-dir", "certs"]
    endpoint = f"http{'s' if tls else ''}://{address}:{port}"
    return _running(
        folder, "minio", words, environment, endpoint, certificate, region or "us-east-1"
    )


@contextlib.contextmanager
def seaweedfs(folder):
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    words = [
        *("server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"),
        *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        *("-volume.max=1000", "-master.volumeSizeLimitMB=256"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    try:
        with _running(folder, "weed", words, {}, endpoint) as server:
            yield server
    finally:
        for part in ("s3", "master", "volume", "filer"):  # no option moves these into the folder
            name = f"seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock"
            Path("/tmp", name).unlink(missing_ok=True)


@contextlib.contextmanager
def garage(folder):
    """Garage takes only keys of its own form, so iobench needs the server's `environment`."""
    needs.require((PROGRAMS / "garage").exists(), needs.S3_SERVERS)
    port, rpc_port = free_ports(2)
    (folder / "garage.toml").write_text(
        f"""
        metadata_dir = "meta"
        data_dir = "data"
        replication_factor = 1
        rpc_bind_addr = "127.0.0.1:{rpc_port}"
        rpc_public_addr = "127.0.0.1:{rpc_port}"
        rpc_secret = "{secrets.token_hex(32)}"

        [s3_api]
        s3_region = "us-east-1"
        api_bind_addr = "127.0.0.1:{port}"
        """
    )
    command, endpoint = [PROGRAMS / "garage", "-c", "garage.toml"], f"http://127.0.0.1:{port}"
    admin = functools.partial(output_of, folder, *command)
    with (
        contextlib.closing(client_for(endpoint, GARAGE_KEYS)) as client,
        started(folder, [*command, "server"], {"RUST_LOG": "warn"}) as process,
    ):
        wait_for(process, folder / "log", lambda: _listens(port) and _listens(rpc_port))
        admin("layout", "assign", "--zone=test", "--capacity=10G", admin("node", "id", "-q")[:16])
        admin("layout", "apply", "--version=1")
        admin("key", "import", "--yes", *GARAGE_KEYS.values())
        admin("key", "allow", "--create-bucket", GARAGE_KEYS["AWS_ACCESS_KEY_ID"])
        server = RealServer(endpoint, process, client, {"endpoint": endpoint}, GARAGE_KEYS, admin)
        wait_for_s3(server, folder / "log")
        yield server


@contextlib.contextmanager
def haproxy(folder, behind, *, request_timeout="10s"):
    """HAProxy in front of a server. The `client` goes straight to that server, as a witness should.

    A connection that brings no request within `request_timeout` is answered with 408, and closed.
    Each answer is a line of `folder`/haproxy.log, which begins with its status.
    """
    program = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
    needs.require(program, needs.HAPROXY)
    (port,) = free_ports()
    (folder / "haproxy.cfg").write_text(
        f"""
        global
            maxconn 400
            nbthread 1
            log stdout format raw local0
        listen s3
            mode http
            bind 127.0.0.1:{port}
            log global
            log-format "%ST %r"
            timeout connect 30s
            timeout client 60s
            timeout server 60s
            timeout http-request {request_timeout}
            server store {behind.endpoint.removeprefix("http://")}
        """.rstrip(" ")
    )
    endpoint = f"http://127.0.0.1:{port}"
    with started(folder, [program, "-db", "-f", "haproxy.cfg"], log="haproxy.log") as process:
        wait_for(process, folder / "haproxy.log", lambda: _listens(port))
        options = behind.options | {"endpoint": endpoint}
        yield replace(behind, endpoint=endpoint, process=process, options=options)
