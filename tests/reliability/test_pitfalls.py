"""Ways in which storage benchmarks have gone wrong, where no other test covers them."""

import json
import os
import subprocess
import sys

from support import kernel, needs
from support.hosts import MPIEXEC

import iobench


def test_uploads_are_plain_bodies_of_a_stated_length(s3):
    options = {"objects": 1, "size": "1KiB,5121KiB", "request_size": "5MiB"}
    iobench.put("s3://bucket", **options, **s3.options)
    uploads = [request for request in s3.requests if request.method == "PUT"]
    assert sorted(len(r.body) for r in uploads if r.from_engine) == [1024, 1024, 5 * 2**20]
    for request in uploads:  # the manifest's too
        assert int(request.headers["content-length"]) == len(request.body)
        assert not {"transfer-encoding", "content-encoding", "x-amz-trailer"} & set(request.headers)
        assert not request.headers["x-amz-content-sha256"].startswith("STREAMING")


def test_a_node_with_another_clock_and_other_options_runs_the_same_load(cli, target):
    needs.require(kernel.has_own_mounts, needs.NAMESPACES)
    needs.require(os.path.exists("/proc/self/ns/time"), "time namespaces (Linux 5.6 or later)")
    needs.require_programs("unshare", package="util-linux")
    put = [sys.executable, "-m", "iobench", "put", target, "--json"]
    first = [*put, "--objects=8", "--size=4KiB", "--rate=100/s"]
    a_day_ahead = ["unshare", "--time", "--monotonic=86400", "--boottime=86400", "--fork"]
    second = [*a_day_ahead, *put, "--objects=2", "--size=8KiB"]
    words = [MPIEXEC, "-n", "1", *first, ":", "-n", "1", *second]
    (run,) = json.loads(subprocess.check_output(words, cwd=cli.folder, timeout=60))["runs"]
    assert [node["bytes"] for node in run["per_node"]] == [4 * 4096] * 2
    assert run["seconds"] == max(node["seconds"] for node in run["per_node"]) < 3600
    assert run["latency_ns"]["max"] < 3600e9
