"""iobench beside s5cmd on one CPU, against MinIO on another: cd tests; python -m benchmarks.s3"""

import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.interleave import compare
from support import servers

import iobench

OBJECTS, SIZE, DEPTH = 16, 64 * 2**20, 8


def s5cmd(server, *words):
    def cpu_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    common = ["--endpoint-url", server.endpoint, "--numworkers", str(DEPTH), "--log", "error"]
    cpu_before, start = cpu_seconds(), time.monotonic()
    subprocess.run(["s5cmd", *common, *words], check=True)
    return OBJECTS * SIZE, time.monotonic() - start, cpu_seconds() - cpu_before


def ours(server, **options):
    options |= {"objects": OBJECTS, "size": SIZE, "concurrency": DEPTH, **server.options}
    run = iobench.put("s3://ready", threads=1, **options).runs[0]
    return run.bytes, run.seconds, run.cpu_seconds


def main(folder):
    servers.isolate_from_aws()
    os.environ["AWS_REGION"] = "us-east-1"
    (files := folder / "files").mkdir()
    for number in range(OBJECTS):
        (files / str(number)).write_bytes(os.urandom(SIZE))
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cpus)})
    with servers.minio(folder) as server:
        os.sched_setaffinity(0, {min(cpus)})
        copy = ("cp", "--part-size", "64", f"{files}/*", "s3://ready/peer/")
        contenders = {
            "s5cmd": lambda: s5cmd(server, *copy),
            "iobench --sign-payload": lambda: ours(server, sign_payload=True),
            "iobench": lambda: ours(server),
        }
        compare({"64 MiB PUT, depth 8": contenders})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(Path(scratch))
