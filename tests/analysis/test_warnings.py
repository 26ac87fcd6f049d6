"""Each warning fires on its evidence, and is silent without it."""

import dataclasses
import errno
import os
import re
import time

import pytest
from support import kernel
from support.cli import codes
from support.scripted_fs import scripted_fs

import iobench
from iobench.analysis.warnings import warnings_for
from iobench.spec.commands import COMMANDS
from iobench.spec.options import OPTIONS

pytestmark = pytest.mark.alone
MIB = 2**20
SMALL = {"objects": 8, "size": "1MiB", "concurrency": 2}


def delay(filesystem, seconds):
    filesystem.on_objects("read", lambda _: filesystem.ending.wait(seconds))


def test_a_sound_run_has_no_warnings(cli, fs, engine):
    delay(fs, 0.02)
    done = cli(
        *("get", fs.path, "--objects=64", "--size=64K", "--request-size=4K", "--concurrency=4"),
        *("--duration=3s", "--engine", engine),
    )
    assert done.warnings == {}


def test_real_data_on_a_drive_is_not_cached_even_when_the_page_cache_has_it(target, engine):
    assert all("cached" not in codes(r) for r in iobench.get(target, engine=engine, **SMALL).runs)
    (target / "file").write_bytes(os.urandom(8 * MIB))
    assert "cached" not in codes(iobench.get(target / "file", engine=engine).runs[0])


@pytest.mark.parametrize("make", [os.ftruncate, lambda fd, size: os.posix_fallocate(fd, 0, size)])
def test_holes_and_unwritten_extents_are_cached(target, engine, make):
    with (target / "file").open("wb") as file:
        make(file.fileno(), 64 * MIB)
    (run,) = iobench.get(target / "file", engine=engine).runs
    assert "cached" in codes(run) and run.evidence.device_bytes < MIB


def test_the_padding_of_tiny_files_does_not_hide_holes(target):
    for number in range(300):
        (target / str(number)).write_bytes(b"xy")
    os.truncate(target / "0", MIB)
    assert "cached" in codes(iobench.get(target, existing=True).runs[0])
    (target / "0").unlink()
    assert "cached" not in codes(iobench.get(target, existing=True).runs[0])


def test_tmpfs_is_cached_even_as_one_target_of_many(cli, mount, target):
    drives = [target / str(number) for number in range(15)]
    for folder in drives:
        folder.mkdir()
    done = cli("get", mount("tmpfs"), *drives, "--objects=16", "--size=64K")
    assert "tmpfs is a filesystem in memory" in done.warnings["cached"]
    assert "get (cached)" in done.out and "not from storage" in done.out


def test_device_bytes_are_unknown_where_the_kernel_does_not_count_them(cli, fs):
    done = cli("get", fs.path, "--objects=4", "--size=4K")
    assert done.run["evidence"]["device_bytes"] is None and "cached" not in done.warnings


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [False]),
        ({"repeat": 2}, [False, True]),
        ({"warmup": 0.05}, [True]),
        ({"working_set": "4MiB"}, [True]),
        ({"working_set": "4MiB", "cache_size": "2MiB"}, [False]),
    ],
)
def test_reread_needs_a_second_reading_and_a_cache_that_could_hold_it(target, options, expected):
    put, *gets = iobench.get(target, **SMALL, **options).runs
    assert ["reread" in codes(run) for run in gets] == expected
    assert "reread" not in codes(put)


def test_a_thread_that_never_waits_is_client_bound(target):
    (target / "holes").touch()
    os.truncate(target / "holes", 64 * MIB)
    options = {"request_size": "64K", "threads": 1, "duration": 0.5}
    assert "client-bound" in codes(iobench.get(target / "holes", **options).runs[0])
    assert "client-bound" not in codes(
        iobench.get(target / "holes", rate="50/s", **options).runs[0]
    )


def test_more_threads_than_cpus_is_client_bound_even_when_idle(target, monkeypatch):
    monkeypatch.setattr("iobench.system.machine.usable_cpus", lambda: 1)
    run = iobench.get(target, **SMALL, rate="50/s", duration=0.1, threads=2).runs[-1]
    assert any("2 threads shared 1 CPU," in warning.message for warning in run.warnings)


def test_too_little_work_is_underfilled_unless_the_run_is_paced(target, engine):
    options = {"objects": 2, "size": "1MiB", "concurrency": 32, "engine": engine}
    run = iobench.get(target, **options).runs[-1]
    assert "underfilled" in codes(run) and run.evidence.mean_in_flight <= 2
    assert "underfilled" not in codes(iobench.get(target, rate="100/s", **options).runs[-1])


@pytest.mark.parametrize(("at_device", "expected"), [(1.0, True), (20.0, False), (None, False)])
def test_requests_that_queue_above_the_device_are_underfilled(target, at_device, expected):
    run = iobench.get(target, **SMALL).runs[-1]
    assert run.evidence.device_mean_in_flight != 0
    evidence = dataclasses.replace(run.evidence, mean_in_flight=32, device_mean_in_flight=at_device)
    run = dataclasses.replace(run, evidence=evidence, concurrency=32, seconds=10)
    assert any(warning.code == "underfilled" for warning in warnings_for(run)) == expected
    copy = dataclasses.replace(run, op="stage")  # whose requests may be waiting for the source
    assert not any(warning.code == "underfilled" for warning in warnings_for(copy))


@pytest.mark.parametrize("pacing", [[], ["--duration=1s"], ["--rate=100/s"], ["--concurrency=1"]])
@pytest.mark.parametrize("other_seconds", [0.01, 0.06])
def test_only_a_slow_target_is_a_straggler(cli, fs, stack, disk, pacing, other_seconds):
    other = stack.enter_context(scripted_fs(disk / "other"))
    delay(fs, 0.01)
    delay(other, other_seconds)
    depth = [] if "--concurrency=1" in pacing else ["--concurrency=4"]
    done = cli("get", fs.path, other.path, "--objects=64", "--size=4K", *depth, *pacing)
    if other_seconds == 0.01:
        assert "straggler" not in done.warnings
    else:
        assert done.warnings["straggler"].startswith(f"{other.path} ")


def test_a_target_with_less_or_smaller_work_is_no_straggler(cli, fs, stack, disk):
    other = stack.enter_context(scripted_fs(disk / "other"))
    fs.add_file("0", bytes(MIB))
    for number in range(32):
        other.add_file(str(number), bytes(512))
    for filesystem in (fs, other):
        delay(filesystem, 0.02)
    words = ("get", fs.path, other.path, "--request-size=16K", "--threads=1", "--concurrency=8")
    assert "straggler" not in cli(*words, "--existing").warnings
    assert "straggler" not in cli(*words, "--objects=3", "--size=256K").warnings


def test_a_brief_run_is_short(target):
    assert "short-run" in codes(iobench.get(target, **SMALL).runs[-1])


def test_storage_that_slows_down_is_unsteady(cli, fs):
    times = []

    def tire(_):
        times.append(time.monotonic())
        fs.ending.wait(0.005 if times[-1] - times[0] < 1.2 else 0.03)

    fs.on_objects("read", tire)
    done = cli("get", fs.path, "--size=4K", "--concurrency=4", "--duration=2.5s")
    assert "throughput fell" in done.warnings["unsteady"]


@pytest.mark.parametrize(
    ("per_second", "expected"),
    [
        ([100, 104, 97, 101, 95, 103], None),
        ([50, 60, 100, 100, 100, 100], "rose"),
        ([100, 20, 100, 20, 100, 20], "swung"),
    ],
)
def test_unsteady_tells_drift_from_swings_from_noise(target, per_second, expected):
    run = iobench.get(target, **SMALL).runs[-1]
    points = [count for count in per_second for _ in range(10)] + [1]
    timeline = dataclasses.replace(run.timeline, bytes=points, requests=points)
    run = dataclasses.replace(run, timeline=timeline, seconds=6.01, requests=sum(points))
    found = [w.message.split()[1] for w in warnings_for(run) if w.code == "unsteady"]
    assert found == ([expected] if expected else [])
    run = dataclasses.replace(run, evidence=dataclasses.replace(run.evidence, stalled_seconds=1))
    assert not any("storage" in w.remedy for w in warnings_for(run) if w.code == "unsteady")


@pytest.mark.parametrize(
    ("error_number", "cause"), [(errno.EPERM, "seccomp"), (errno.ENOSYS, "filter hides it")]
)
def test_blocked_io_uring_falls_back_aloud_and_only_when_allowed(cli, target, error_number, cause):
    words = ("get", target, "--objects=4", "--size=1M")
    blocked = {"preexec_fn": kernel.without_io_uring(error_number)}
    done = cli(*words, **blocked)
    assert (done.run["engine"], done.run["bytes"]) == ("aio", 4 * MIB)
    assert cause in done.warnings["fallback-engine"] and "fallback-engine" in done.err
    assert "fallback-engine" not in cli(*words, "--engine=aio", **blocked).warnings
    assert cause in cli(*words, "--engine=io_uring", status=2, **blocked).err
    done = cli(*words)
    assert done.run["engine"] == "io_uring" and "fallback-engine" not in done.warnings


def test_an_ordinary_memlock_limit_leaves_large_buffers_unpinned(cli, target):
    user = {"preexec_fn": kernel.ordinary_user(memlock_bytes=8 * MIB)}
    done = cli("get", target, "--objects=8", "--size=4M", "--verify", **user)
    assert (done.run["engine"], done.run["bytes"]) == ("io_uring", 32 * MIB)
    assert "8 MiB" in done.warnings["unpinned"] and not done.run["evidence"]["pinned"]

    done = cli("get", target, "--size=4K", "--threads=2", "--repeat=20", **user)
    assert all(run["evidence"]["pinned"] for run in done.result["runs"])
    assert done.run["evidence"]["registered_files"] and "unpinned" not in done.err


def troubled(run):
    """Yield copies of a run that raise the warnings whose remedies name options."""
    replace = dataclasses.replace
    evidence = replace(run.evidence, mean_in_flight=0.1, worker_busy=[1.0], per_device=[])
    run = replace(run, evidence=evidence, memory_path="pageable", retries=1)
    if run.op == "stage" or run.requested.existing:
        run = replace(run, per_target=[replace(t, zero_bytes=t.bytes) for t in run.per_target])
    yield replace(run, seconds=0.1)
    if run.op == "save":
        yield replace(run, tls=False, passes=1000)
    for rates in ([50, 60, 100, 100, 100, 100], [100, 20] * 3, [100] * 4 + [0] * 2):
        points = [count for count in rates for _ in range(10)] + [1]
        line = replace(run.timeline, interval_seconds=0.1, bytes=points, requests=points)
        total = sum(points)
        yield replace(run, timeline=line, seconds=6.01, requests=total, bytes_per_second=total / 6)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("coldstart", {"size": "64KiB"}),
        ("checkpoint", {"size": "64KiB"}),
        ("metadata", {"objects": 8}),
        ("kvcache", {"model": "8b", "context": 8, "chunk_tokens": 4, "duration": 0.01}),
        ("train", {"size": "4KiB", "step_time": "1ms", "objects": 8}),
        ("stage", {"compare_tiers": True}),
    ],
)
def test_remedies_name_only_options_that_the_command_takes(target, disk, command, options):
    (target / "a").write_bytes(b"x" * 4096)
    places = [target, disk / "hot"] if command == "stage" else [target]
    runs = getattr(iobench, command)(*places, **options).runs
    # A node's share of a run lacks what the workload adds to the whole.
    runs += [dataclasses.replace(run, coldstart=None, checkpoint=None) for run in runs]
    found = [warning for run in runs for each in troubled(run) for warning in warnings_for(each)]
    assert {"short-run", "unsteady"} <= {warning.code for warning in found}
    taken = {name for name in OPTIONS if OPTIONS[name].is_for(command)}
    taken -= set(COMMANDS[command].refuses)
    for warning in found:
        flags = re.findall(r"--([a-z-]+)", re.sub("`.*?`", "", warning.remedy))
        assert {flag.replace("-", "_") for flag in flags} <= taken, warning


def test_metadata_that_does_not_fit_is_not_told_to_cycle(target):
    with pytest.raises(iobench.IobenchError, match="do not fit") as caught:
        iobench.metadata(target, objects=10**8, size="1MiB", dry_run=True)
    assert caught.value.remedy.endswith(", or lower --objects.")
    assert "--working-set" not in caught.value.remedy
