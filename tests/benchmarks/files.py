"""iobench beside fio, which gets io_uring, direct I/O, fixed buffers and batches."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.interleave import Sample, on_cpus, ours, run_peer

import iobench
from iobench.units import GIB, MIB


def fio(depth, *words, whole=False):
    """Its own figures, like those of iobench, leave out starting and setting up."""
    common = ["--name=peer", "--ioengine=io_uring", "--direct=1", "--fixedbufs"]
    batches = [f"--iodepth_batch_submit={depth // 4}", f"--iodepth_batch_complete_max={depth}"]
    words = [*common, f"--iodepth={depth}", *batches, *words, "--output-format=json"]
    printed, *whole_times = run_peer("fio", "--group_reporting", *words)
    job = json.loads(printed)["jobs"][0]
    side = max(job["read"], job["write"], key=lambda side: side["io_bytes"])
    if whole:
        return Sample(side["io_bytes"], *whole_times)
    cpu_seconds = (job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] / 1000
    return Sample(side["io_bytes"], side["runtime"] / 1000, cpu_seconds)


def fio_path(path):
    return str(path).replace(":", r"\:")  # or fio takes it for a list


def fio_read(path, order, size, depth, seconds, threads=1):
    return fio(
        depth // threads,
        *("--thread", f"--numjobs={threads}"),
        *(f"--filename={fio_path(path)}", "--readonly", f"--rw={order}", f"--bs={size}"),
        *("--norandommap", "--registerfiles", "--time_based", f"--runtime={seconds}"),
    )


def fio_write(folder, *words, files=32, whole=False):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        return fio(
            32,
            *(f"--directory={fio_path(scratch)}", "--rw=write", "--bs=4M", f"--nrfiles={files}"),
            *("--filesize=64M", "--file_service_type=sequential", "--end_fsync=1", *words),
            whole=whole,
        )


def put_command(folder, files):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        words = "put", scratch, "--objects", files, "--size", "64MiB", "--threads", 1
        _, *times = run_peer(sys.executable, "-m", "iobench", *words, cwd=scratch)
        return Sample(files * 64 * MIB, *times)


def cases(folder, options):
    for size, objects in [("1GiB", 1), ("4MiB", 256)]:
        iobench.put(folder, dataset="d", size=size, objects=objects, threads=1)
    (file,) = Path(folder).glob(f"iobench-d/size-{GIB}/*/*")
    get = partial(ours, iobench.get, duration=options.seconds)
    small = {"concurrency": 64, "request_size": "4K", "order": "random"}
    yield (
        "file reads of 4 MiB, depth 8",
        {
            "iobench": partial(get, file, concurrency=8),
            "iobench, 4 MiB objects": partial(get, folder, dataset="d", size="4M", concurrency=8),
            "iobench, AIO": partial(get, file, concurrency=8, engine="aio"),
            "fio": partial(fio_read, file, "read", "4M", 8, options.seconds),
        },
    )
    yield (
        "random file reads of 4 KiB, depth 64",
        {
            "iobench": partial(get, file, **small),
            "iobench, AIO": partial(get, file, engine="aio", **small),
            "fio": partial(fio_read, file, "randread", "4K", 64, options.seconds),
        },
    )
    with on_cpus(options.all_cpus):
        theirs = partial(fio_read, file, "randread", "4K", 64, options.seconds)
        yield (
            "the same, free to use every CPU",
            {
                "iobench, 2 threads": partial(get, file, threads=2, **small),
                "iobench, 1 thread": partial(get, file, **small),
                "fio, 2 threads": partial(theirs, threads=2),
                "fio, 1 thread": theirs,
            },
        )
    yield (
        "writes of 32 files of 64 MiB, depth 32",
        {
            "iobench": partial(ours, iobench.put, folder, objects=32),
            "fio": partial(fio_write, folder, "--fsync_on_close=1"),
            "fio, new data": partial(fio_write, folder, "--fsync_on_close=1", "--refill_buffers"),
            "fio, one flush at the end": partial(fio_write, folder),
        },
    )
    yield (
        "writes of 128 files, as whole commands",
        {
            "iobench": partial(put_command, folder, 128),
            "fio": partial(fio_write, folder, "--fsync_on_close=1", files=128, whole=True),
        },
    )
