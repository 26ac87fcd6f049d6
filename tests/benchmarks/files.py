"""iobench beside fio on one CPU, interleaved: cd tests; python -m benchmarks.files [FOLDER]"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.interleave import compare

import iobench

SECONDS = 2


def fio(*words):
    common = ["--name=peer", "--ioengine=io_uring", "--direct=1", "--fixedbufs"]
    output = subprocess.check_output(["fio", *common, *words, "--output-format=json"])
    job = json.loads(output)["jobs"][0]
    side = max(job["read"], job["write"], key=lambda side: side["io_bytes"])
    cpu_seconds = (job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] / 1000
    return side["io_bytes"], side["runtime"] / 1000, cpu_seconds


def fio_read(path, order, size, depth):
    return fio(
        *(f"--filename={path}", "--readonly", f"--rw={order}", f"--bs={size}", "--norandommap"),
        *(f"--iodepth={depth}", f"--iodepth_batch_submit={depth // 4}", "--registerfiles"),
        *(f"--iodepth_batch_complete_max={depth}", f"--runtime={SECONDS}", "--time_based"),
    )


def fio_write(folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        return fio(
            *(f"--directory={scratch}", "--rw=write", "--bs=4M", "--iodepth=32", "--nrfiles=64"),
            *("--filesize=64M", "--file_service_type=sequential", "--end_fsync=1"),
        )


def ours(function, target, **options):
    run = function(target, threads=1, **options).runs[-1]
    if run.warns("cached"):
        sys.exit("this folder is not on a drive")
    return run.bytes, run.seconds, run.cpu_seconds


def main(folder):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for size, objects in [("1GiB", 1), ("64MiB", 16), ("4MiB", 256)]:
        put = iobench.put(folder, dataset="d", size=size, objects=objects, threads=1).runs[0]
    print(f"put makes data at {put.bytes / put.data_cpu_seconds / 2**30:.1f} GiB per CPU-second")
    (file,) = Path(folder).glob(f"iobench-d/size-{2**30}/*/*")
    large = {"concurrency": 8, "duration": SECONDS}
    small = {"concurrency": 64, "duration": SECONDS, "request_size": "4K", "order": "random"}
    get, kept = iobench.get, {"dataset": "d", **large}
    compare(
        {
            "4 MiB reads, depth 8": {
                "fio": lambda: fio_read(file, "read", "4M", 8),
                "iobench, one file": lambda: ours(get, file, **large),
                "iobench, 64 MiB objects": lambda: ours(get, folder, size="64M", **kept),
                "iobench, 4 MiB objects": lambda: ours(get, folder, size="4M", **kept),
                "iobench on AIO": lambda: ours(get, file, engine="aio", **large),
            },
            "4 KiB random reads, depth 64": {
                "fio": lambda: fio_read(file, "randread", "4K", 64),
                "iobench": lambda: ours(get, file, **small),
                "iobench on AIO": lambda: ours(get, file, engine="aio", **small),
            },
            "64 MiB writes, depth 32": {
                "fio": lambda: fio_write(folder),
                "iobench": lambda: ours(iobench.put, folder),
            },
        }
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else "/var/tmp") as scratch:
        main(scratch)
