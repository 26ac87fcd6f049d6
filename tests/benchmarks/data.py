"""What data that varies costs the client, on `null:`, where nothing else can hide it.

With --earlier, it also sets plain `get` and `put` beside those of another checkout.
"""

import json
import os
import sys
from functools import partial

from benchmarks.interleave import Sample, ours, run_peer
from support.native import ROOT

import iobench

MEASURE = """
import iobench, json, sys
command, target, options = json.loads(sys.argv[1])
run = getattr(iobench, command)(target, threads=1, **options).runs[-1]
print(run.bytes, run.seconds, run.cpu_seconds)
"""


def in_checkout(checkout, *job):
    place = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout.resolve())}}
    printed = run_peer(sys.executable, "-c", MEASURE, json.dumps(job), **place)[0]
    return Sample(*map(float, printed.split()))


def against_earlier(folder, options):
    iobench.put(folder, dataset="earlier", size="256MiB", objects=1)
    small = {"size": "4KiB", "objects": 100_000}
    blocks = {"dataset": "earlier", "request_size": "4KiB", "order": "random"}
    for case, command, target, settings in [
        ("get of 4 KiB from null:", "get", "null:", small),
        ("put of 4 KiB to null:", "put", "null:", small),
        ("put of 64 MiB to null:", "put", "null:", {"concurrency": 4}),
        ("random file reads of 4 KiB", "get", str(folder), blocks),
    ]:
        job = command, target, settings | {"duration": options.seconds}
        checkouts = {"iobench": ROOT, "earlier": options.earlier}
        yield case, {name: partial(in_checkout, each, *job) for name, each in checkouts.items()}


def cases(folder, options):
    for size, objects, depth in ("64MiB", 64, 4), ("64MiB", 64, 32), ("4KiB", 100_000, 32):
        settings = {"size": size, "objects": objects, "concurrency": depth}
        put = partial(ours, iobench.put, "null:", duration=options.seconds, **settings)
        yield (
            f"making objects of {size}, depth {depth}",
            {
                "plain": put,
                "compressing 1.2 to 1": partial(put, compress_ratio=1.2),
                "compressing 4 to 1": partial(put, compress_ratio=4),
                "deduplicating 4 to 1": partial(put, dedupe_ratio=4),
                "both, 2 to 1": partial(put, compress_ratio=2, dedupe_ratio=2),
            },
        )
    get = partial(ours, iobench.get, "null:", objects=10**7, size=4096, duration=options.seconds)
    yield (
        "choosing reads of 4 KiB",
        {
            "random": partial(get, order="random"),
            "zipf": partial(get, order="zipf"),
            "random, of mixed sizes": partial(get, order="random", size="4000..4192"),
        },
    )
    if options.earlier:
        yield from against_earlier(folder, options)
