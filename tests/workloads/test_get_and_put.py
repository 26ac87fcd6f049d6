"""get and put move exactly what was asked for, on both engines."""

import itertools
import os
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import kernel
from support.cli import contents, object_files
from support.scripted_fs import scripted_fs

import iobench

KIB, MIB = 2**10, 2**20


@pytest.mark.parametrize("size", [0, 1, 511, 512, 4095, 4096, 4097, 100_001, 4 * MIB, 9 * MIB + 3])
def test_any_size_is_written_and_read_exactly(target, engine, size):
    put, get = iobench.get(
        target, objects=5, size=size, engine=engine, dataset="d", verify=True
    ).runs
    requests = 5 * max(1, -(-size // (4 * MIB)))
    for run, op in [(put, "put"), (get, "get")]:
        assert (run.op, run.status, run.engine) == (op, "ok", engine)
        assert (run.objects, run.requests, run.bytes) == (5, requests, 5 * size)
        assert sum(run.latency_ns.histogram.counts) == sum(run.timeline.requests) == requests
        assert sum(run.timeline.bytes) == run.per_node[0].bytes == 5 * size
    assert [path.stat().st_size for path in object_files(target)] == [size] * 5


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    op=st.sampled_from([iobench.get, iobench.put]),
    size=st.integers(0, 70_000),
    request_size=st.sampled_from([4 * KIB, 12 * KIB, 64 * KIB]),
    objects=st.integers(3, 30),
    stored=st.integers(3, 30),
    concurrency=st.integers(1, 40),
    threads=st.integers(1, 5),
    folders=st.integers(1, 3),
    order=st.sampled_from(["sequential", "random"]),
)
def test_counts_are_exact_for_any_mix_of_settings(
    target, engine, op, size, request_size, objects, stored, folders, **options
):
    targets = [target / str(number) for number in range(folders)]
    for folder in targets:
        folder.mkdir(exist_ok=True)
    result = op(
        targets,
        size=size,
        request_size=request_size,
        objects=objects,
        working_set=max(1, size) * stored,
        engine=engine,
        verify=True,
        **options,
    )
    (run,) = [run for run in result.runs if run.phase == "measure"]
    assert (run.objects, run.bytes) == (objects, objects * size)
    assert run.requests == objects * max(1, -(-size // request_size))
    assert run.working_set == min(objects, stored) * size
    shares = [share.objects for share in run.per_target]
    assert sum(shares) == objects and max(shares) - min(shares) <= 1
    assert not list(target.glob("*/*"))


def test_a_request_larger_than_a_slot_streams_through_one(target, engine):
    size = 21 * MIB + 5
    put, get = iobench.put(
        target, objects=2, size=size, request_size="16M", concurrency=2, engine=engine, verify=True
    ).runs
    assert (put.requests, put.bytes, put.evidence.buffer_bytes) == (4, 2 * size, 8 * MIB)
    assert (get.phase, get.bytes, get.verify) == ("read-back", 2 * size, "all")
    run = iobench.get(target, objects=2, size=size, request_size="1G", engine=engine).runs[-1]
    assert (run.requests, run.request_size, run.bytes) == (2, size, 2 * size)


def test_buffers_of_more_than_one_slab_are_registered_and_work(target):
    run = iobench.get(
        target,
        objects=400,
        working_set="12MiB",
        size="3MiB",
        concurrency=400,
        threads=1,
        verify=True,
    ).runs[-1]
    assert run.status == "ok" and run.requests >= 400
    assert run.evidence.buffer_bytes > 2**30


@pytest.mark.parametrize("op", ["get", "put"])
@pytest.mark.parametrize("order", ["sequential", "random"])
def test_the_storage_sees_each_block_once_in_the_order_asked_for(cli, fs, engine, op, order):
    cli(
        *(op, fs.path, "--objects=4", "--size=256K", "--request-size=4K", "--concurrency=1"),
        *("--order", order, "--engine", engine),
    )
    calls = fs.object_calls("read" if op == "get" else "write")
    seen = [(int(call.path[-10:]), call.offset) for call in calls]
    assert sorted(seen) == list(itertools.product(range(4), range(0, 256 * KIB, 4 * KIB)))
    in_step = sum(b == (a[0], a[1] + 4 * KIB) for a, b in itertools.pairwise(seen))
    assert in_step == 4 * 63 if order == "sequential" else in_step < 20


@pytest.mark.parametrize(
    ("op", "call"), [("get", "open"), ("get", "read"), ("put", "fsync"), ("put", "flush")]
)
def test_one_thread_keeps_its_whole_depth_in_flight_at_every_step(cli, fs, engine, op, call):
    all_there = threading.Barrier(24, timeout=5)
    fs.on_objects(call, lambda _: all_there.wait())
    words = ("--objects=24", "--size=4K", "--concurrency=24", "--threads=1", "--engine", engine)
    cli(op, fs.path, *words)
    assert fs.peak[call] == 24


def test_a_put_flushes_each_object_and_its_name_after_the_last_write(cli, fs, engine):
    done = cli(
        "put", fs.path, "--objects=3", "--size=10000", "--request-size=4K", "--engine", engine
    )
    assert done.run["fsync"] is True
    for name in {call.path for call in fs.object_calls("create")}:
        steps = [
            c.name for c in fs.calls if c.path == name and c.name not in ("getattr", "release")
        ]
        assert steps == ["create", "fallocate", *["write"] * 3, "setattr", "fsync", "flush"]
    assert sum(call.name == "fsyncdir" and call.path.endswith("/00") for call in fs.calls) == 3


def test_no_fsync_flushes_nothing_and_says_so(cli, fs, engine):
    done = cli("put", fs.path, "--objects=3", "--size=4K", "--no-fsync", "--engine", engine)
    assert len(fs.object_calls("write")) == 3 and not fs.object_calls("fsync")
    assert done.run["fsync"] is False and "not flushed" in done.out


@pytest.mark.alone
def test_a_timed_put_overwrites_with_new_bytes_and_says_so(cli, fs, engine):
    versions = set()

    def remember(call):
        versions.update(bytes(n.data) for n in list(fs.nodes.values()) if n.path == call.path)

    fs.on_objects("fsync", remember)
    done = cli(
        *("put", fs.path, "--objects=2", "--size=4K", "--duration=300ms", "--concurrency=1"),
        *("--engine", engine),
    )
    assert len(fs.object_calls("create")) == 2
    assert len(versions) == done.run["objects"] > 2
    assert done.run["overwritten_bytes"] == done.run["bytes"] - 8 * KIB
    assert "overwrote objects in place" in done.out


@pytest.mark.alone
def test_a_timed_run_drains_and_counts_what_was_in_flight(cli, fs, engine):
    fs.on_objects("read", lambda _: fs.ending.wait(0.4))
    run = cli(
        *("get", fs.path, "--objects=4", "--size=4K", "--concurrency=4", "--duration=100ms"),
        *("--engine", engine),
    ).run
    assert run["requests"] == len(fs.object_calls("read")) == 4
    assert run["seconds"] >= 0.4 and run["latency_ns"]["min"] >= 4e8


@pytest.mark.alone
def test_warm_up_is_not_counted_and_timed_runs_go_on_where_the_last_ended(cli, fs):
    fs.add_file("0", bytes(4 * MIB))
    fs.on_objects("read", lambda _: fs.ending.wait(0.005))
    done = cli(
        *("get", fs.path / "0", "--request-size=4K", "--concurrency=1", "--order=random"),
        *("--warmup=200ms", "--duration=200ms", "--repeat=2"),
    )
    offsets = [call.offset for call in fs.object_calls("read")]
    assert [run["phase"] for run in done.result["runs"]] == ["measure"] * 2
    assert 0 < sum(run["requests"] for run in done.result["runs"]) < len(offsets)
    assert len(set(offsets)) == len(offsets) and "reread" not in done.warnings


def test_slow_repeats_on_several_threads_read_no_small_object_twice(s3):
    s3.objects.update({f"{number:03}": b"x" * 100 for number in range(256)})
    load = {"threads": 2, "rate": "100/s", "duration": 0.1, "repeat": 12}
    runs = iobench.get("s3://bucket", existing=True, **load, **s3.options).runs
    keys = [request.key for request in s3.requests if request.method == "GET" and request.key]
    assert 12 < sum(run.objects for run in runs) <= len(set(keys))
    assert not any(run.warns("reread") for run in runs)


def test_repeats_that_skip_parts_of_large_objects_and_come_round_again_are_rereads(target):
    for name in "abcd":
        (target / name).write_bytes(os.urandom(1 << 20))
    load = {"threads": 2, "request_size": "4KiB", "rate": "100/s", "duration": 0.1, "repeat": 4}
    runs = iobench.get(target, existing=True, **load).runs
    assert sum(run.bytes for run in runs) < 1 << 20
    assert not runs[0].warns("reread") and runs[-1].warns("reread")


def test_lists_give_every_combination_and_repeats_are_interleaved(target):
    result = iobench.get(target, objects=8, size="4K,8K", concurrency=[1, 2], repeat=2)
    assert [(run.op, run.size) for run in result.runs[:2]] == [("put", 4096), ("put", 8192)]
    assert [(run.repeat, run.size, run.concurrency) for run in result.runs[2:]] == list(
        itertools.product([1, 2], [4096, 8192], [1, 2])
    )


def test_the_dataset_is_written_whole_whatever_the_reads_ask_for(target):
    put, get = iobench.get(
        target, objects=4, size="1M", request_size="4K", order="random", rate="1k/s", duration=0.2
    ).runs
    assert (put.phase, put.objects, put.requests) == ("dataset", 4, 4)
    assert (put.order, put.rate, put.requested.duration) == ("sequential", None, None)
    assert (get.order, get.rate.requests_per_second, get.request_size) == ("random", 1000, 4096)


@pytest.mark.alone
def test_concurrency_auto_finds_how_many_requests_the_storage_serves_at_once(cli, fs):
    four_at_once = threading.Semaphore(4)

    def serve(_):
        with four_at_once:
            fs.ending.wait(0.03)

    fs.add_file("0", bytes(4 * MIB))
    fs.on_objects("read", serve)
    run = cli("get", fs.path / "0", "--request-size=4K", "--concurrency=auto", "--duration=.1").run
    assert run["requested"]["concurrency"] == "auto"
    assert run["concurrency"] in (4, 8)  # 8 only if noise made it over 5% better
    assert [probe["concurrency"] for probe in run["concurrency_search"]][:5] == [1, 2, 4, 8, 16]


def test_every_target_is_busy_at_once(cli, fs, disk, stack):
    other = stack.enter_context(scripted_fs(disk / "other"))
    both = threading.Barrier(2, timeout=10)
    for filesystem in (fs, other):
        filesystem.on_objects("read", lambda call: call.offset == 0 and both.wait())
    run = cli(
        *("get", fs.path, other.path, "--objects=2", "--size=64K", "--request-size=4K"),
        *("--concurrency=2", "--threads=1"),
    ).run
    assert [(share["target"], share["bytes"]) for share in run["per_target"]] == [
        (str(fs.path), 64 * KIB),
        (str(other.path), 64 * KIB),
    ]


def test_an_existing_tree_is_read_whole_and_left_as_it_was(target, engine):
    sizes = {"empty": 0, "one": 1, "a b/é\n/deep": 70_001, "a b/big": 5 * MIB + 1, "\udcff": 4096}
    for name, size in sizes.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(os.urandom(size))
    (target / "link").symlink_to("one")
    os.mkfifo(target / "pipe")
    before = contents(target)
    for name in sizes:
        os.utime(target / name, (1, 1))
    for order in ("sequential", "random"):
        result = iobench.get(target, existing=True, engine=engine, order=order, request_size="64K")
        (run,) = result.runs
        assert (run.objects, run.bytes, run.size) == (5, sum(sizes.values()), None)
        assert (run.requests, run.verify) == (1 + 1 + 2 + 81 + 1, "length")
        assert "not read: 2 of them" in result.plan[1]
    assert {(target / name).stat().st_atime for name in sizes} == {1}
    assert contents(target) == before


def test_a_block_device_is_read_to_its_end_and_never_written(disk, stack, engine):
    data = os.urandom(5 * MIB + 512)
    (disk / "image").write_bytes(data)
    device = stack.enter_context(kernel.loop_device(disk / "image"))
    result = iobench.get(device, engine=engine)
    assert [(run.objects, run.bytes) for run in result.runs] == [(1, len(data))]
    assert result.system.targets[0].block_device == Path(device).name
    with pytest.raises(iobench.IobenchError, match="never writes to a file or a device"):
        iobench.put(device)
    assert Path(device).read_bytes() == data


@pytest.mark.parametrize("order", ["sequential", "random"])
def test_many_files_need_only_a_few_descriptors(cli, target, engine, order):
    runs = cli(
        *("get", target, "--objects=3000", "--size=8K", "--request-size=4K", "--no-fsync"),
        *("--threads=2", "--engine", engine, "--order", order),
        preexec_fn=kernel.ordinary_user(open_files=64),
    ).result["runs"]
    assert [run["objects"] for run in runs] == [3000, 3000]


def test_random_reads_open_each_file_once_per_thread(target, engine):
    run = iobench.get(
        target, objects=4, size="1M", request_size="4K", order="random", threads=2, engine=engine
    ).runs[-1]
    assert run.requests == 1024 and run.evidence.opens <= 8


def test_calls_leak_no_descriptors_or_threads(target, engine):
    def held():
        names = Counter(path.read_text() for path in Path("/proc/self/task").glob("*/comm"))
        return len(os.listdir("/proc/self/fd")), names["iobench-worker\n"]

    before = held()[0]
    for _ in range(10):
        iobench.get(target, objects=4, size=5000, request_size="4K", engine=engine, order="random")
    assert held()[0] <= before  # an earlier test's sockets may close meanwhile
    assert held()[1] <= 2  # the last ones may still be on their way out


def test_memory_follows_neither_objects_nor_requests(target):
    program = (
        "import iobench, resource, sys\n"
        "run = iobench.get(sys.argv[1], objects=sys.argv[2], size=0, no_fsync=True).runs[-1]\n"
        "peak = int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024\n"
        "print(peak - run.evidence.buffer_bytes)"
    )
    few, many = (
        int(subprocess.check_output([sys.executable, "-c", program, target, count]))
        for count in ("6k", "60k")
    )
    assert many < 100 * MIB and many - few < 2 * MIB
