"""Limits that a real kernel enforces, through cgroups of version 2."""

import re
import shlex

import pytest

pytestmark = pytest.mark.lab("vm")
MIB = 2**20
GROUP = "/sys/fs/cgroup/job"
WITHIN = "sh -c " + shlex.quote(f'echo $$ >{GROUP}/task/cgroup.procs; exec "$@"') + " -"


@pytest.fixture
def limit(guest):
    """Set a limit on the group above the command's own, as Slurm and Kubernetes do."""
    guest.shell(
        f"echo +cpu +cpuset +memory >{GROUP.removesuffix('/job')}/cgroup.subtree_control;"
        f"mkdir -p {GROUP}/task"
    )
    yield lambda name, value: guest.shell(f"echo {value} >{GROUP}/{name}")
    guest.shell(f"rmdir {GROUP}/task {GROUP}")


def test_a_cpu_quota_sets_the_threads_and_makes_the_client_the_bottleneck(guest, limit):
    limit("cpu.max", "50000 100000")
    done = guest.iobench(
        "get", "/dev/lab/raw", "--request-size=4KiB", "--duration=5s", prefix=WITHIN
    )
    (run,) = done.result["runs"]
    assert (done.result["system"]["cpu_quota"], run["threads"]) == (0.5, 1)
    assert "quota" in done.warnings["client-bound"] and run["bottleneck"]["kind"] == "client-cpu"


def test_a_cpuset_sets_the_threads(guest, limit):
    limit("cpuset.cpus", 1)
    (run,) = guest.iobench("get", "null:", "--size=4KiB", prefix=WITHIN).result["runs"]
    assert run["threads"] == run["evidence"]["cpus"] == 1


def test_the_concurrency_that_a_refusal_advises_fits_a_memory_limit(guest, limit):
    limit("memory.max", 128 * MIB)
    refused = guest.iobench("get", "/dev/lab/raw", status=None, prefix=WITHIN)
    assert refused.status and "memory limit of 128 MiB" in " ".join(refused.err.split())
    most = re.search(r"--concurrency\s+to\s+(\d+)", refused.err)[1]
    done = guest.iobench("get", "/dev/lab/raw", "--concurrency", most, prefix=WITHIN)
    assert done.result["runs"][0]["bytes"] == 256 * MIB
    assert "oom_kill 0" in guest.shell(f"cat {GROUP}/memory.events")


def test_files_in_memory_that_would_pass_a_memory_limit_are_refused(guest, limit):
    limit("memory.max", 256 * MIB)
    words = ("put", "/dev/shm", "--size=1MiB", "--objects=300")
    refused = guest.iobench(*words, status=None, prefix=WITHIN)
    assert refused.status and "cgroup's memory limit" in " ".join(refused.err.split())
    assert guest.shell("ls -A /dev/shm") == ""
