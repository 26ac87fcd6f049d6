"""Real S3 servers on loopback, with their update checks and telemetry off."""

import contextlib
import json
import os
import socket
import subprocess
from dataclasses import dataclass

import boto3
import botocore.exceptions
from botocore.config import Config

from support import needs
from support.cli import wait_until
from support.native import ROOT

ACCESS_KEY, SECRET_KEY = "iobench-test", "the/Secret+key-0123456789"
PROGRAMS = ROOT / ".venv" / "servers" / "bin"


def isolate_from_aws():
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith(("_proxy", "_ca_bundle")):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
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


@dataclass
class RealServer:
    endpoint: str
    process: subprocess.Popen
    client: object
    options: dict

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return sorted(item["Key"] for page in pages for item in page.get("Contents", ()))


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
def _running(folder, program, words, environment, endpoint, certificate=None, region="us-east-1"):
    needs.require((PROGRAMS / program).exists(), needs.S3_SERVERS)
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    verify = certificate and str(certificate)
    client = boto3.client("s3", region, endpoint_url=endpoint, verify=verify, config=config)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [PROGRAMS / program, *map(str, words)],
            env=os.environ | environment | {"HOME": str(folder)},
            cwd=folder,
            stdout=log,
            stderr=log,
        )
    try:
        wait_until(lambda: process.poll() is not None or _answers(client), seconds=60)
        assert process.poll() is None, (folder / "log").read_text()
        yield RealServer(endpoint, process, client, {"endpoint": endpoint, "ca_bundle": verify})
    finally:
        client.close()
        process.kill()
        process.wait()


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
    words = [
        *("server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"),
        *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        *("-volume.max=1000", "-master.volumeSizeLimitMB=256"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    return _running(folder, "weed", words, {}, f"http://127.0.0.1:{ports['s3.port']}")
