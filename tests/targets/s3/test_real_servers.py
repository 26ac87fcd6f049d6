"""Against MinIO and SeaweedFS, which check signatures. boto3 is the witness."""

import base64
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time

import pytest
from support import servers
from support.cli import wait_for_progress, wait_until

import iobench
from iobench.engine import _core
from iobench.engine.plan import Generated

MIB = 2**20


def _shared(start, **options):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        with start(tmp_path_factory.mktemp("server"), **options) as server:
            yield server

    return fixture


minio = _shared(servers.minio)
minio_tls = _shared(servers.minio, tls=True, region="eu-west-3")
seaweedfs = _shared(servers.seaweedfs)


@pytest.fixture(params=["minio", "minio_tls", "seaweedfs"])
def server(request):
    return request.getfixturevalue(request.param)


def uploads(server, bucket):
    listed = server.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])
    return {upload["Key"] for upload in listed}


def test_boto3_reads_back_what_iobench_wrote(server, engine):
    bucket, sizes = server.new_bucket(), [0, 1, 70_001, 11 * MIB + 3]
    options = {"dataset": "d", "engine": engine, **server.options}
    result = iobench.put(
        f"s3://{bucket}/a b+é/", objects=3, size=sizes, request_size="5M", **options
    )
    assert [(run.objects, run.requests) for run in result.runs] == [(3, 3)] * 3 + [(3, 9)]

    def read(name):
        return server.client.get_object(Bucket=bucket, Key=f"a b+é/iobench-d/{name}")["Body"].read()

    for record in json.loads(read("manifest.json"))["sets"]:
        objects = Generated(record["size"], int(record["seed"], 16), record["folders"])
        for index in range(3):
            _core.make_data(expected := bytearray(objects.size_bytes), objects, index, 0)
            assert read(f"size-{objects.size_bytes}/{index:02x}/{index:010}") == expected

    runs = iobench.get(
        f"s3://{bucket}/a b+é", verify=True, request_size="1G,1000001B", **options
    ).runs
    assert [run.bytes for run in runs] == [3 * size for size in sizes for _ in "ab"]
    assert [run.requests for run in runs[-2:]] == [3, 36]
    assert all(0 < run.ttfb_ns.min <= run.latency_ns.min for run in runs)
    assert {run.tls for run in runs} == {server.endpoint.startswith("https")}
    del options["engine"]
    assert iobench.clean(f"s3://{bucket}/a b+é", **options)[0].objects == 12
    assert server.keys(bucket) == []


def test_real_data_with_any_keys_is_read_and_left_alone(server):
    bucket = server.new_bucket()
    data = {
        "a b+c": 1,
        "é~/日本語": 5000,
        "q?x=1&y#z": 0,
        "100%25": 5 * MIB + 1,
        "d/<e>'\"=;,:@$": 9,
    }
    for key, size in data.items():
        server.client.put_object(Bucket=bucket, Key=key, Body=os.urandom(size))
    (run,) = iobench.get(f"s3://{bucket}", existing=True, **server.options).runs
    assert (run.objects, run.requests, run.bytes) == (5, 5, sum(data.values()))
    (run,) = iobench.get(f"s3://{bucket}/é~/日本語", existing=True, **server.options).runs
    assert run.bytes == 5000
    iobench.get(f"s3://{bucket}", objects=4, size="1K", sign_payload=True, **server.options)
    assert iobench.clean(f"s3://{bucket}", **server.options) == []
    assert server.keys(bucket) == sorted(data)


def test_a_wrong_secret_is_refused_by_name(server, cli, monkeypatch):
    bucket = server.new_bucket()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    err = cli("get", f"s3://{bucket}", "--endpoint", server.endpoint, "--insecure", status=2).err
    assert "SignatureDoesNotMatch" in err and "secret key is wrong" in err
    assert "not-the-secret" not in err


def test_a_missing_bucket_is_created_only_on_request(server):
    options = {"objects": 2, "size": 1, **server.options}
    with pytest.raises(iobench.IobenchError, match="--create-bucket"):
        iobench.get("s3://new-bucket", **options)
    iobench.get("s3://new-bucket", create_bucket=True, dry_run=True, **options)
    assert "new-bucket" not in str(server.client.list_buckets())
    assert iobench.get("s3://new-bucket", create_bucket=True, **options).runs[-1].bytes == 2
    assert server.keys("new-bucket") == []


def test_a_wrong_region_is_named_and_the_right_one_used(minio_tls):
    target = f"s3://{minio_tls.new_bucket()}"
    result = iobench.put(target, objects=2, size=1, region="us-west-1", **minio_tls.options)
    assert result.system.targets[0].region == "eu-west-3"
    assert "not in region us-west-1" in result.plan[-1]


def test_hashed_bodies_of_several_slots_are_accepted(minio):
    options = {"objects": 2, "size": "19M", "request_size": "10M", **minio.options}
    put, get = iobench.put(
        f"s3://{minio.new_bucket()}", sign_payload=True, verify=True, **options
    ).runs
    assert put.signed_payload and put.bytes == get.bytes == 38 * MIB


def test_headers_turn_encryption_on(minio):
    bucket, header = minio.new_bucket(), "X-Amz-Server-Side-Encryption: AES256"
    options = {"objects": 1, "size": "1K,6M", "request_size": "5M", "dataset": "d", **minio.options}
    iobench.put(f"s3://{bucket}", header=header, **options)
    heads = [minio.client.head_object(Bucket=bucket, Key=key) for key in minio.keys(bucket)]
    assert [head.get("ServerSideEncryption") for head in heads] == ["AES256"] * 3


def test_a_customer_key_goes_with_every_request_and_into_no_output(minio_tls, cli):
    key, name = os.urandom(32), "x-amz-server-side-encryption-customer"
    text, digest = (base64.b64encode(data).decode() for data in (key, hashlib.md5(key).digest()))
    done = cli(
        *("put", f"s3://{minio_tls.new_bucket()}", "--objects=2", "--size=6M", "--request-size=5M"),
        *("--endpoint", minio_tls.endpoint, "--insecure", "--verify"),
        *("--header", f"{name}-algorithm:AES256", "--header", f"{name}-key:env:KEY"),
        *("--header", f"{name}-key-md5:{digest}"),
        env=os.environ | {"KEY": text},
    )
    saved = "".join(path.read_text() for path in cli.folder.glob("reports/*/*"))
    assert done.run["bytes"] == 12 * MIB and "Warning" not in done.err
    assert not any(s in saved + done.out + done.err for s in (text, digest, servers.SECRET_KEY))


@pytest.mark.parametrize("status", ["Enabled", "Suspended"])
def test_a_versioned_bucket_is_left_with_no_versions_of_ours(minio, status):
    bucket = minio.new_bucket()
    minio.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    for _ in "ab":
        minio.client.put_object(Bucket=bucket, Key="theirs", Body=b"x")
    minio.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": status})
    iobench.put(f"s3://{bucket}", objects=20, working_set="4K", size="1K", **minio.options)
    listed = minio.client.list_object_versions(Bucket=bucket)
    assert [version["Key"] for version in listed["Versions"]] == ["theirs"] * 2
    assert "DeleteMarkers" not in listed


def test_listing_and_deleting_go_past_one_page(minio):
    bucket = minio.new_bucket()
    iobench.put(f"s3://{bucket}", objects=1100, size=1, dataset="d", **minio.options)
    assert len({key.split("/")[2] for key in minio.keys(bucket)[1:]}) == 256
    (run,) = iobench.get(f"s3://{bucket}/iobench-d/size-1", existing=True, **minio.options).runs
    assert run.objects == 1100
    assert iobench.clean(f"s3://{bucket}", dataset="d", **minio.options)[0].objects == 1100


@pytest.mark.parametrize("name", ["minio", "seaweedfs"])
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_our_unfinished_uploads_are_aborted_and_no_others(request, cli, name, ending):
    server = request.getfixturevalue(name)
    bucket, endpoint = server.new_bucket(), ("--endpoint", server.endpoint)
    server.client.create_multipart_upload(Bucket=bucket, Key="theirs")
    words = ("--objects=4", "--size=500M", "--request-size=5M", "--rate=10/s")
    process = cli.start("put", f"s3://{bucket}", *endpoint, *words)
    wait_until(lambda: len(uploads(server, bucket)) > 1)
    assert "a run is using it" in cli("clean", f"s3://{bucket}", *endpoint).out
    getattr(process, ending)()
    process.communicate()
    if ending == "kill":
        assert "removed" in cli("clean", f"s3://{bucket}", *endpoint).out
    assert uploads(server, bucket) == {"theirs"}
    assert server.keys(bucket) == []


def test_a_server_that_dies_fails_the_run_and_the_advised_command_cleans_up(cli, disk):
    (port,) = servers.free_ports()
    with servers.minio(disk, port=port) as server:
        words = ("--endpoint", server.endpoint, "--size=6M", "--objects=4", "--duration=1h")
        process = cli.start("get", "s3://ready", *words)
        wait_for_progress(process, "get")
        server.process.kill()
        killed = time.monotonic()
        done = cli.finish(process, status=1)
    assert time.monotonic() - killed < 30
    assert done.run["status"] == "failed" and done.run["bytes"] > 0
    assert "Connection refused" in done.err
    advice = shlex.split(done.err.partition("later with: iobench ")[2])
    with servers.minio(disk, port=port) as server:
        assert "(4 objects, 24 MiB)" in cli(*advice).out
        assert server.keys("ready") == []


def test_1024_connections_work_on_one_thread(minio, engine):
    options = {"objects": 8, "size": "4K", "concurrency": 1024, "threads": 1, "duration": 0.5}
    target = f"s3://{minio.new_bucket()}"
    run = iobench.get(target, engine=engine, retries=10, **options, **minio.options).runs[-1]
    assert run.requests >= 1024 and run.evidence.opens >= 1024 and run.threads == 1


def test_memory_does_not_follow_the_size_of_objects(minio):
    program = (
        "import iobench, sys\n"
        "_, target, endpoint, size = sys.argv\n"
        "iobench.get(target, endpoint=endpoint, size=size, objects=1, concurrency=2)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", program, f"s3://{minio.new_bucket()}", minio.endpoint]
    small_kib, large_kib = (int(subprocess.check_output([*command, s])) for s in ("8M", "400M"))
    assert large_kib - small_kib < 8192
