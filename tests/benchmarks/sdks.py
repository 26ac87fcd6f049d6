"""Loads S3 with boto3 or the AWS CRT, in a process of its own. Start-up is not counted.

Takes a job as JSON, and prints bytes (or keys listed), seconds and CPU seconds. Neither hashes
what it sends.
"""

import itertools
import json
import os
import queue
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

REGION, PIECE = "us-east-1", 2**20


def with_boto3(job):
    sys.modules["awscrt"] = None  # with it, boto3 would be partly the other peer
    import boto3
    from botocore.config import Config

    config = Config(
        max_pool_connections=job.depth,
        parameter_validation=False,
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"payload_signing_enabled": False},
    )
    client = boto3.client(
        "s3", REGION, endpoint_url=job.endpoint, verify=job.ca_bundle, config=config
    )
    body = job.source and Path(job.source).read_bytes()

    def transfer(key):
        if job.lists:
            page = client.list_objects_v2(Bucket=job.bucket)
            assert len(page["Contents"]) == job.objects
        elif body:
            client.put_object(Bucket=job.bucket, Key=key, Body=body)
        else:
            chunks = client.get_object(Bucket=job.bucket, Key=key)["Body"].iter_chunks(PIECE)
            assert sum(map(len, chunks)) == job.size

    def load(keys):
        def work(_):
            return sum(transfer(key) is None for key in keys)

        with ThreadPoolExecutor(job.depth) as pool:
            return sum(pool.map(work, range(job.depth)))

    return load


def with_crt(job):
    from awscrt import auth, http, io, s3

    tls = None
    if job.ca_bundle:
        trust = io.TlsContextOptions()
        trust.override_default_trust_store_from_path(ca_filepath=job.ca_bundle)
        tls = io.ClientTlsContext(trust).new_connection_options()
    credentials = auth.AwsCredentialsProvider.new_static(
        os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    )
    loops = io.EventLoopGroup(1)
    client = s3.S3Client(
        bootstrap=io.ClientBootstrap(loops, io.DefaultHostResolver(loops)),
        region=REGION,
        tls_mode=s3.S3RequestTlsMode.ENABLED if tls else s3.S3RequestTlsMode.DISABLED,
        tls_connection_options=tls,
        signing_config=s3.create_default_s3_signing_config(
            region=REGION, credential_provider=credentials
        ),
        throughput_target_gbps=100,
        max_active_connections_override=job.depth,
    )
    headers = [("Host", urlsplit(job.endpoint).netloc)]
    if job.source:
        method, headers = "PUT", [*headers, ("Content-Length", str(job.size))]
        how = {"type": s3.S3RequestType.PUT_OBJECT, "send_filepath": job.source}
    else:
        # To a sink, so that no body is copied into Python.
        method, how = "GET", {"type": s3.S3RequestType.GET_OBJECT, "recv_filepath": job.sink}
    ended = queue.SimpleQueue()

    def start(key):
        request = http.HttpRequest(method, f"/{job.bucket}/{key}", http.HttpHeaders(headers))
        client.make_request(request=request, on_done=lambda error, **_: ended.put(error), **how)

    def load(keys):
        started = done = 0
        while True:
            for key in itertools.islice(keys, job.depth - (started - done)):
                start(key)
                started += 1
            if done == started:
                return done
            if error := ended.get():
                raise error
            done += 1

    return load


def main(job):
    load = {"boto3": with_boto3, "crt": with_crt}[job.client](job)
    keys = itertools.cycle([f"{job.prefix}{number}" for number in range(job.objects)])
    load(itertools.islice(keys, 1))  # the first request loads much that the others reuse
    start, cpu_before = time.monotonic(), time.process_time()
    done = load(itertools.takewhile(lambda _: time.monotonic() < start + job.seconds, keys))
    amount = done * (job.objects if job.lists else job.size)
    print(amount, time.monotonic() - start, time.process_time() - cpu_before)


if __name__ == "__main__":
    main(SimpleNamespace(**{"lists": False} | json.loads(sys.argv[1])))
