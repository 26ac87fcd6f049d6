"""stat and list beside their floors and boto3. A Sample's amount is in objects here."""

import contextlib
import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import nginx
from benchmarks.interleave import Sample, compiled, on_cpus, run_peer
from benchmarks.s3 import SMALL, sdks

import iobench

FILES = 10_000


def ours(function, target, **options):
    run = function(target, threads=1, **options).runs[-1]
    return Sample(run.objects, run.seconds, run.cpu_seconds)


def file_cases(folder, options):
    program = compiled("stat_loop.c", folder)
    iobench.put(folder, dataset="empty", size=0, objects=FILES, no_fsync=True)
    data = Path(folder, "iobench-empty/size-0")
    words = program, data, FILES, len(os.listdir(data)), options.seconds
    stat = partial(ours, iobench.metadata, folder, dataset="empty", ops="stat")
    yield (
        f"stat of {FILES:,} cached files",
        {
            "iobench": partial(stat, duration=options.seconds),
            "a bare C loop": lambda: Sample(*map(float, run_peer(*words)[0].split())),
        },
    )


def s3_cases(_, options):
    with contextlib.ExitStack() as stack:
        memory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        nginx.add_bucket(memory, SMALL.bucket, SMALL.objects, SMALL.size)
        with on_cpus(options.server_cpus):
            server, _ = stack.enter_context(nginx.serve(memory))
        settings = {"existing": True, "concurrency": SMALL.depth, "duration": options.seconds}
        measure = partial(ours, target=f"s3://{SMALL.bucket}", **settings, **server)
        yield (
            f"S3 HEAD, depth {SMALL.depth}",
            {
                "iobench": partial(measure, iobench.metadata, ops="stat"),
                "iobench, GET of 4 KiB": partial(measure, iobench.get),
            },
        )
        job = {"bucket": SMALL.bucket, "prefix": "", "source": None, "lists": True}
        yield (
            f"S3 listing in pages of {SMALL.objects:,}, depth {SMALL.depth}",
            {
                "iobench": partial(measure, iobench.metadata, ops="list"),
                "boto3": sdks(server, SMALL, options, **job)["boto3"],
            },
        )
