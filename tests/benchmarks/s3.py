"""iobench beside wrk, s5cmd, boto3 and the AWS CRT: GETs from nginx; PUTs and copies on MinIO."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import nginx
from benchmarks.interleave import PeerFailed, Sample, on_cpus, ours, run_peer
from support import servers

import iobench
from iobench import units
from iobench.units import KIB, MIB

# wrk's own summary is rounded. A script with only `done` leaves its fast path alone.
WRK_SUMMARY = """
done = function(all)
  local e = all.errors
  print(all.requests, all.bytes, all.duration, e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@dataclass(frozen=True)
class Load:
    size: int
    objects: int
    depth: int

    @property
    def bucket(self):
        return f"size-{self.size}"

    def title(self, op, server):
        tls = " over TLS" if server["ca_bundle"] else ""
        return f"S3 {op} of {units.size(self.size)}{tls}, depth {self.depth}"


LARGE, MEDIUM, SMALL = Load(64 * MIB, 8, 8), Load(128 * KIB, 1000, 32), Load(4 * KIB, 1000, 32)
LARGE_PUT, MEDIUM_PUT = Load(16 * MIB, 16, 8), Load(128 * KIB, 400, 32)
STAGED = Load(64 * MIB, 48, 32), Load(128 * KIB, 2000, 32), Load(4 * KIB, 2000, 32)


def wrk(server, load, seconds, script):
    words = ["-t1", f"-c{load.depth}", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
    text, _, cpu_seconds = run_peer("wrk", *words, f"{server['endpoint']}/{load.bucket}/0")
    requests, wire_bytes, microseconds, errors = map(float, text.splitlines()[-1].split())
    if errors:
        raise PeerFailed(f"{errors:.0f} requests failed")
    # Heads do not count. Bodies that were cut off at the end do, since wrk paid for them.
    size = wire_bytes if load.size > MIB else requests * load.size
    return Sample(size, microseconds / 1e6, cpu_seconds)


def s5cmd(server, load, seconds, *words, **options):
    """It has no duration, so it runs until the time is up."""
    common = ["--endpoint-url", server["endpoint"], "--numworkers", load.depth, "--log", "error"]
    trust = {"AWS_CA_BUNDLE": server["ca_bundle"]} if server["ca_bundle"] else {}
    options |= {"env": os.environ | trust, "stdout": subprocess.DEVNULL}
    size = took = cpu_seconds = 0
    while took < seconds:
        _, wall, cpu = run_peer("s5cmd", *common, *words, **options)
        size, took, cpu_seconds = size + load.size * load.objects, took + wall, cpu_seconds + cpu
    return Sample(size, took, cpu_seconds)


def s5cmd_get(server, load, seconds, memory):
    """`cat` writes no file, but asks for each object's head first; `cp` is best for small ones."""
    if load.size > MIB:
        keys = (f"s3://{load.bucket}/{key}" for key in range(load.objects))
        commands = "".join(f"cat --concurrency 1 --part-size 64 {key}\n" for key in keys)
        return s5cmd(server, load, seconds, "run", input=commands)
    with tempfile.TemporaryDirectory(dir=memory) as into:
        return s5cmd(server, load, seconds, "cp", f"s3://{load.bucket}/*", f"{into}/")


def sdks(server, load, options, **job):
    def measure(client, environment):
        whole = {"client": client, "seconds": options.seconds, **server, **vars(load), **job}
        words = sys.executable, Path(__file__).with_name("sdks.py"), json.dumps(whole)
        return Sample(*map(float, run_peer(*words, env=os.environ | environment)[0].split()))

    crt = {"PYTHONPATH": str(options.crt)} if options.crt else {}
    return {"boto3": partial(measure, "boto3", {}), "AWS CRT": partial(measure, "crt", crt)}


def get_cases(_, options):
    with contextlib.ExitStack() as stack:
        memory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        (script := memory / "summary.lua").write_text(WRK_SUMMARY)
        (sink := memory / "sink").symlink_to(os.devnull)
        for load in LARGE, MEDIUM, SMALL:
            nginx.add_bucket(memory, load.bucket, load.objects, load.size)
        with on_cpus(options.server_cpus):
            plain, tls = stack.enter_context(nginx.serve(memory))
        for server, load in (
            (plain, LARGE),
            (plain, MEDIUM),
            (plain, SMALL),
            (tls, LARGE),
            (tls, SMALL),
        ):
            settings = {"existing": True, "concurrency": load.depth, "duration": options.seconds}
            job = {"bucket": load.bucket, "prefix": "", "source": None, "sink": str(sink)}
            contenders = {
                "iobench": partial(ours, iobench.get, f"s3://{load.bucket}", **settings, **server),
                "wrk": partial(wrk, server, load, options.seconds, script),
                "s5cmd": partial(s5cmd_get, server, load, options.seconds, memory),
            }
            yield load.title("GET", server), contenders | sdks(server, load, options, **job)


def put_cases(folder, options):
    for tls, load in (False, LARGE_PUT), (False, MEDIUM_PUT), (True, LARGE_PUT):
        with contextlib.ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            nginx.write_objects(files := home / "files", load.objects, load.size)
            with on_cpus(options.server_cpus):
                server = stack.enter_context(servers.minio(home, tls=tls)).options
            settings = {"objects": load.objects, "size": load.size, "concurrency": load.depth}
            put = partial(
                ours, iobench.put, "s3://ready", duration=options.seconds, **settings, **server
            )
            copy = "cp", "--content-type", "a/b", f"{files}/*", "s3://ready/peer/"
            job = {"bucket": "ready", "prefix": "peer/", "source": str(files / "0")}
            contenders = {
                "iobench": put,
                "iobench, hashing": partial(put, sign_payload=True),  # as s5cmd always does
                "iobench, CRC32C": partial(put, checksum="crc32c"),
                "iobench, CRC64NVME": partial(put, checksum="crc64nvme"),
                "s5cmd": partial(s5cmd, server, load, options.seconds, *copy),
            }
            yield load.title("PUT", server), contenders | sdks(server, load, options, **job)


def whole_stage(server, load, home):
    """With its listing and all else, as s5cmd is measured."""
    with tempfile.TemporaryDirectory(dir=home) as into:
        start, cpu_before = time.monotonic(), time.process_time()
        [run] = iobench.stage(f"s3://{load.bucket}", into, concurrency=load.depth, **server).runs
        return Sample(run.bytes, time.monotonic() - start, time.process_time() - cpu_before)


def stage_command(server, load, home):
    with tempfile.TemporaryDirectory(dir=home) as into:
        words = f"s3://{load.bucket}", f"{into}/copy", "--endpoint", server["endpoint"]
        _, *times = run_peer(sys.executable, "-m", "iobench", "stage", *words, cwd=into)
        return Sample(load.size * load.objects, *times)


def s5cmd_stage(server, load, home):
    with tempfile.TemporaryDirectory(dir=home) as into:
        once = 1e-9
        return s5cmd(server, load, once, "cp", f"s3://{load.bucket}/*", f"{into}/")


def stage_cases(folder, options):
    for load in STAGED:
        with contextlib.ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            nginx.write_objects(files := home / "files", load.objects, load.size)
            with on_cpus(options.server_cpus):
                server = stack.enter_context(servers.minio(home)).options
            iobench.stage(files, f"s3://{load.bucket}", create_bucket=True, **server)
            contenders = {
                "iobench": partial(whole_stage, server, load, home),
                "iobench, with start-up and report": partial(stage_command, server, load, home),
                "s5cmd": partial(s5cmd_stage, server, load, home),
            }
            yield f"stage of {load.objects:,} x {units.size(load.size)} to a folder", contenders
