"""The limits of cgroups, read from made-up /proc and /sys trees."""

import os
import re
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.cli import codes

import iobench
from iobench.analysis.figures import client_busy
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.merge import merge_nodes
from iobench.node.config import Point, RunConfig
from iobench.node.memory_check import MemoryCheck
from iobench.results.model import TargetFacts
from iobench.spec.ops import GET
from iobench.spec.options import DataSpec
from iobench.system import cgroups, machine
from iobench.targets.backend import ObjectStats
from iobench.targets.files.backend import FileBackend
from iobench.units import GIB, KIB, MIB

V2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
UNLIMITED = 2**63 - 4096


def v1(top):
    return "\n".join(
        f"31 30 0:27 {top} /sys/fs/cgroup/{name} ro - cgroup cgroup rw,{name}"
        for name in ("cpuset", "cpu,cpuacct", "memory")
    )


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Write files under a made-up /sys/fs/cgroup, on a machine of 8 CPUs and a large cache."""
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(machine, "largest_cache_bytes", lambda: 256 * MIB)
    monkeypatch.setattr(machine, "available_memory_bytes", lambda: 64 * GIB)

    def write(files, own="0::/", mounts=V2):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (
            files | {"proc/self/cgroup": own, "proc/self/mountinfo": mounts}
        ).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def quota_v1(folder, quota_us):
    folder = f"cpu,cpuacct/{folder}/cpu.cfs"
    return {f"{folder}_quota_us": quota_us, f"{folder}_period_us": 100000}


LAYOUTS = {
    "a namespace": ({"cpu.max": "150000 100000", "memory.max": GIB}, "0::/", V2),
    "set above, with a neighbour that holds memory and a full page cache": (
        {
            "pod/cpu.max": "75000 50000",
            "pod/memory.max": 3 * GIB,
            "pod/memory.stat": f"anon {GIB}\nfile {2 * GIB}\nshmem {GIB}",
            "pod/a:b/cpu.max": "400000 100000",
            "pod/a:b/memory.max": 2 * GIB,
            "pod/a:b/task/cpu.max": "max 100000",
            "pod/a:b/task/memory.max": "max",
        },
        "0::/pod/a:b/task",
        V2,
    ),
    "memory.high, under an odd mount": (
        {"a b/x/cpu.max": "150000 100000", "a b/x/memory.max": "max", "a b/x/memory.high": GIB},
        "0::/x",
        V2.replace("/cgroup ", r"/cgroup/a\040b "),
    ),
    "version 1 beside an empty version 2": (
        {
            **quota_v1("", -1),
            **quota_v1("job", 150000),
            **quota_v1("job/step", -1),
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/job/memory.limit_in_bytes": 2 * GIB,
            "memory/job/memory.stat": f"rss 0\nshmem 0\ntotal_rss {GIB}\ntotal_cache {GIB}",
            "memory/job/step/memory.limit_in_bytes": UNLIMITED,
        },
        "5:cpuset:/other\n4:memory:/job/step\n3:cpu,cpuacct:/job/step\n1:name=systemd:/\n0::/",
        v1("/") + "\n" + V2.replace("/cgroup ", "/cgroup/unified "),
    ),
    "version 1, nested in a container, under a limit that is not mounted": (
        {
            **quota_v1("inner", 150000),
            "memory/inner/memory.limit_in_bytes": UNLIMITED,
            "memory/inner/memory.stat": f"hierarchical_memory_limit {GIB}",
        },
        "4:memory:/docker/1f/inner\n3:cpu,cpuacct:/docker/1f/inner",
        v1("/docker/1f"),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limits_are_found(tree, layout):
    tree(*LAYOUTS[layout])
    assert (machine.usable_cpus(), machine.usable_memory_bytes()) == (1.5, GIB)


@pytest.mark.parametrize(("own", "mounts"), [("0::/../x", V2), ("0::/", ""), ("", V2), ("?", "?")])
def test_the_limits_of_other_groups_are_not_taken(tree, own, mounts):
    tree(LAYOUTS["a namespace"][0], own, mounts)
    assert (machine.usable_cpus(), cgroups.memory_limit_bytes()) == (8, None)


@pytest.mark.parametrize(
    ("files", "seconds"),
    [
        ({"cpu.max": "50000 100000", "cpu.stat": "nr_throttled 9\nthrottled_usec 500000"}, 0.5),
        ({"cpu.max": "max 100000", "cpu.stat": "nr_throttled 9\nthrottled_usec 500000"}, 0),
        (
            quota_v1("", 50000)
            | {"cpu,cpuacct/cpu.stat": "nr_throttled 9\nthrottled_time 500000000"},
            0.5,
        ),
    ],
)
def test_throttled_time_is_read_where_there_is_a_quota(tree, files, seconds):
    tree(files, *(() if "cpu.max" in files else ("3:cpu,cpuacct:/", v1("/"))))
    assert cgroups.throttling() == {
        "throttled_cpu_seconds": seconds,
        "throttled_period_seconds": pytest.approx(0.9 if seconds else 0),
    }


@pytest.mark.parametrize(("quota", "cpuset", "threads"), [(0.2, 8, 1), (2.5, 8, 3), (6, 2, 2)])
def test_threads_follow_the_lesser_of_quota_and_cpuset(tree, monkeypatch, quota, cpuset, threads):
    tree({"cpu.max": f"{quota * 100000:.0f} 100000"})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpuset)))
    result = iobench.get("null:", size="4KiB", objects=64)
    assert (result.runs[-1].threads, result.system.cpu_quota) == (threads, quota)
    assert f"A cgroup gives iobench a CPU quota of {quota}." in result.plan


@pytest.mark.parametrize(("periods", "bound"), [(3, True), (1, False)])
def test_a_quota_that_others_use_up_makes_an_idle_client_bound(tree, s3, periods, bound):
    tree({"cpu.max": "200000 100000", "cpu.stat": "nr_throttled 50"})
    s3.objects["x/a"] = b"x"

    def throttle(request):
        tree({"cpu.stat": f"nr_throttled {50 + periods}"})
        time.sleep(0.3)

    s3.on("get", throttle)
    [run] = iobench.get("s3://bucket/x", existing=True, **s3.options).runs
    assert ("client-bound" in codes(run), run.bottleneck.kind == "client-cpu") == (bound, bound)
    assert ("quota ran out" in run.bottleneck.reason) == bound


@pytest.mark.parametrize(("pools", "busy"), [("pp", 1), ("pq", 0.5)])
def test_nodes_on_one_machine_have_their_own_cpus_unless_they_share_them(pools, busy):
    run = iobench.get("null:", size="4KiB", objects=4).runs[-1]
    evidence = replace(run.evidence, cpus=2, worker_busy=[0.25] * 4)
    run = replace(run, seconds=1, cpu_seconds=1, evidence=evidence)
    assert client_busy(merge_nodes({"one": run, "two": run}, "aa", pools)) == busy


def refusal(call, *arguments, **options):
    with pytest.raises(iobench.IobenchError) as caught:
        call(*arguments, **options)
    return f"{caught.value.cause}\n{caught.value.remedy}"


def test_the_refusal_names_the_limit_and_the_highest_concurrency_that_fits(tree, target):
    tree({"memory.max": 128 * MIB, "memory.stat": f"anon {32 * MIB}"})
    words = refusal(iobench.get, target)
    assert "128 MiB of buffers do not fit within a cgroup's memory limit of 128 MiB" in words
    assert not any(target.iterdir())
    most = int(re.search(r"--concurrency to (\d+)", words)[1])
    assert most == 19  # of 4 MiB, in 80% of 96 MiB
    assert "do not fit" in refusal(iobench.get, target, concurrency=most + 1)
    assert "only 32 MiB of buffers" in iobench.get(target, concurrency=most, dry_run=True).plan[2]


@pytest.mark.parametrize("request_size", ["1MiB", "64KiB"])
def test_the_buffers_that_iobench_chooses_stay_within_the_limit(tree, target, request_size):
    tree({"memory.max": 64 * MIB})
    options = {"size": "4MiB", "objects": 2, "concurrency": 16, "request_size": request_size}
    written, read = iobench.get(target, threads=1, **options).runs
    assert written.evidence.buffer_bytes == 16 * MIB >= read.evidence.buffer_bytes


def test_memory_that_is_taken_after_planning_stops_the_next_run(tree, s3):
    tree({"memory.max": GIB})
    s3.on("put", lambda request: request.from_engine and tree({"memory.stat": f"anon {GIB}"}))
    words = refusal(iobench.get, "s3://bucket/x", size="4KiB", objects=1, **s3.options)
    assert "memory limit of 1 GiB (0 B can be spared)" in words and not s3.objects


def test_files_in_memory_count_against_the_limit(tree, mount, target):
    tree({"memory.max": 256 * MIB})
    memory, options = mount("tmpfs", "size=1g"), {"size": "1MiB", "dry_run": True}
    cause = "(128 MiB free within a cgroup's memory limit)\nStore less"
    assert cause in refusal(iobench.put, memory, objects=200, **options)
    assert "of buffers do not" in refusal(
        iobench.put, memory, objects=99, concurrency=128, **options
    )
    assert iobench.put(target, objects=200, concurrency=128, **options).plan


def fits(concurrency, request_bytes, sharers, endpoint="http://a"):
    point = Point(request_bytes, 2, concurrency=concurrency, threads=1)
    config = RunConfig(op=GET, point=point, concurrency=concurrency, objects=2, data=DataSpec())
    check = MemoryCheck([TargetFacts(target="", endpoints=[endpoint])])
    return check.fits(config, ObjectStats(FileBackend(), 2, request_bytes), sharers)


def test_only_the_nodes_within_a_cgroup_share_its_limit(tree):
    tree({"job/memory.max": 3 * GIB // 2, "job/task/memory.max": GIB}, "0::/job/task")
    job, task = (limit.group for limit in cgroups.memory_limits())

    def sharers(machine, *groups):
        own = SimpleNamespace(machine="a", memory_groups=[job, task])
        nodes = [own, SimpleNamespace(machine=machine, memory_groups=groups)]
        return Cluster.memory_sharers(SimpleNamespace(nodes=nodes), 2)[0]

    assert fits(192, 4 * MIB, sharers("a", 1)) and fits(192, 4 * MIB, sharers("b", job, task))
    assert not fits(192, 4 * MIB, sharers("a", job, 1))
    assert fits(128, 4 * MIB, sharers("a", job, 1))
    assert not fits(128, 4 * MIB, sharers("a", job, task))


def test_the_buffers_of_tls_count(tree):
    tree({"memory.max": GIB})
    assert fits(2048, 256 * KIB, {}) and not fits(2048, 256 * KIB, {}, "https://a")
