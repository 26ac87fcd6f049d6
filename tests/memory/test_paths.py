"""The paths into host memory, their comparison, and where threads are placed."""

import dataclasses
import os

import pytest
from support.cli import codes, object_files
from support.scripted_s3 import scripted_s3

import iobench
from iobench.memory.cuda import Device
from iobench.node.placement import Topology
from iobench.reporting.sections import paths

MIB = 2**20


@pytest.mark.parametrize("op", [iobench.get, iobench.put])
def test_every_host_path_moves_the_right_bytes(target, engine, op):
    sizes = [0, 1, 4 * MIB + 4099]
    result = op(
        target,
        objects=2,
        size=sizes,
        request_size="16M",
        concurrency=2,
        memory_path="all",
        verify=True,
        engine=engine,
    )
    runs = [run for run in result.runs if run.asked_for]
    assert [(run.memory_path, run.copies_per_byte, run.bytes) for run in runs] == [
        (path, copies, 2 * size)
        for size in sizes
        for copies, path in enumerate(["direct", "bounce", "pageable"])
    ]
    assert not runs[-1].evidence.pinned and "mapped on cpu: it needs a GPU" in result.plan[-1]


@pytest.mark.parametrize("op", [iobench.get, iobench.put])
def test_every_host_path_works_on_s3(op):
    with scripted_s3() as s3:
        result = op(
            "s3://bucket",
            objects=2,
            size=4 * MIB + 1,
            concurrency=2,
            memory_path="all",
            verify=True,
            **s3.options,
        )
    assert [run.copies_per_byte for run in result.runs if run.asked_for] == [1, 2, 2]
    assert {run.bytes for run in result.runs} == {8 * MIB + 2}


def test_buffered_passes_over_our_files_come_from_the_drive_but_others_cache_stays(target, engine):
    options = {"memory_path": "pageable", "engine": engine, "threads": 1, "concurrency": 2}
    runs = iobench.get(
        target, objects=24, working_set="32M", size="4M", repeat=2, dataset="d", **options
    ).runs
    assert not any("cached" in codes(run) for run in runs)
    (theirs := target / "theirs").write_bytes(os.urandom(8 * MIB))
    runs = iobench.get(theirs, repeat=2, **options).runs
    assert all("cached" in codes(run) and run.evidence.device_bytes < MIB for run in runs)
    assert "cached" in codes(
        iobench.put(target, objects=2, size="1M", no_fsync=True, **options).runs[0]
    )


def test_random_buffered_passes_come_from_the_drive_too(target):
    options = {"size": "1M", "request_size": "256K", "order": "random", "concurrency": 1}
    run = iobench.get(target, objects=40, working_set="4M", memory_path="pageable", **options).runs[
        -1
    ]
    assert "cached" not in codes(run)


def test_buffered_reads_of_others_data_on_a_remote_filesystem_are_not_trusted(cli, fs):
    fs.add_file("data", bytes(4096))
    runs = cli("get", fs.path / "data", "--memory-path=direct,pageable").result["runs"]
    assert ["cached" in str(run["warnings"]) for run in runs] == [False, True]


def test_verify_checks_the_destination_of_a_staged_path(target):
    iobench.put(target, objects=1, size=100_000, dataset="d")
    object_files(target)[0].write_bytes(bytes(100_000))
    with pytest.raises(iobench.IobenchError, match="wrong bytes"):
        iobench.get(target, dataset="d", memory_path="bounce", verify=True)


def test_without_direct_io_only_pageable_runs_and_is_never_a_substitute(cli, mount):
    words = ("get", mount("ramfs"), "--objects=2", "--size=5000")
    assert "use --memory-path pageable" in cli(*words, "--dry-run", status=2).err
    done = cli(*words, "--memory-path=all")
    assert [run["memory_path"] for run in done.result["runs"]] == ["pageable"] * 2
    assert "Skipping the memory path bounce" in done.err
    assert "needs a GPU" in cli(*words, "--memory-path=mapped", status=2).err


@pytest.mark.parametrize(
    ("bounce_speeds", "of_best", "effect"),
    [
        ([70, 80, 75], "0.75 (0.70 to 0.80)", "throughput was 25% lower."),
        ([90, 105, 95], "0.95 (0.90 to 1.00)", "within the spread of the repeats."),
        ([50], "0.50", "50% lower, which may be noise: use --repeat 5."),
    ],
)
def test_the_comparison_says_what_the_bounce_costs(target, bounce_speeds, of_best, effect):
    _, direct, bounce = iobench.get(target, objects=2, size="1M", memory_path="direct,bounce").runs
    runs = [
        dataclasses.replace(run, repeat=n, bytes=2**30, bytes_per_second=speed, cpu_seconds=cpu)
        for n, bounce_speed in enumerate(bounce_speeds)
        for run, speed, cpu in [(direct, 100, 0.01), (bounce, bounce_speed, 0.11)]
    ]
    (section,) = paths.sections(runs, [])
    assert section.title == "GET into host memory, by path"
    assert section.table.rows[1][4:] == ["0.110", "1.28", "1", of_best]
    assert "0.100 CPU-seconds per GiB (1.16 cores at 100 Gbit/s)" in section.conclusion
    assert section.conclusion.endswith(effect)


def test_cached_runs_give_no_ratio(cli, mount):
    done = cli("get", mount("tmpfs"), "--objects=2", "--size=1M", "--memory-path=all")
    assert "do not show what the bounce costs" in done.out
    assert "## Memory paths" in next(cli.folder.glob("reports/*/report.md")).read_text()


def test_drives_pair_with_their_nearest_gpu_and_threads_sit_on_its_node(tmp_path):
    bridges = {"10": "a/s1", "11": "a/s1", "20": "a/s2", "21": "a/s2", "80": "b/s3", "81": "b/s4"}
    (devices := tmp_path / "sys/bus/pci/devices").mkdir(parents=True)
    for name, place in bridges.items():
        (folder := tmp_path / "sys/devices" / place / name).mkdir(parents=True)
        (folder / "numa_node").write_text(str("ab".index(place[0])))
        (devices / name).symlink_to(folder)
    (node := tmp_path / "sys/devices/system/node/node1").mkdir(parents=True)
    (node / "cpulist").write_text(f"{(cpu := min(os.sched_getaffinity(0)))},9000-9001")
    gpus = [Device(n, "", name, False, False) for n, name in enumerate(["10", "20", "80"])]

    def sites(drives, gpus, threads=2):
        return [(s.node, s.targets) for s in Topology(drives, tmp_path).groups(gpus, threads)]

    assert sites(["81", "21", "11"], gpus) == [(0, (2,)), (0, (1,)), (1, (0,))]
    assert sites(["81", "21"], gpus) == [(0, (1,)), (0, (1,)), (1, (0,))]
    assert sites(["11", "81"], []) == [(0, (0,)), (1, (1,))]
    assert sites(["11", "21", "81"], []) == sites(["11", "81", None], []) == [(None, (0, 1, 2))]
    assert Topology([], tmp_path).cpus(1, threads=1) == (cpu,)
    assert Topology([], tmp_path).cpus(1, threads=2) == ()
