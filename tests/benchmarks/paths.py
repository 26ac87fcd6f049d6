"""What the bounce costs, against a plain copy.

On the host it should cost no more CPU than the direct path plus 1.2 plain copies. `make gpu-check`
measures it on a GPU.
"""

import statistics
import time

import numpy

import iobench
from iobench.units import GIB, MIB

PIECE = 4 * MIB


def plain_copy_cpu_per_gib():
    source, destination = numpy.ones((2, 16, PIECE), "u1")
    start = time.thread_time()
    for piece in range(2 * GIB // PIECE):
        destination[piece % 16] = source[piece % 16]
    return (time.thread_time() - start) / 2


def on_host(folder, rounds, seconds):
    options = {"dataset": "b", "objects": 16, "threads": 1, "concurrency": 8, "duration": seconds}
    samples = []
    for _ in range(rounds):
        runs = iobench.get(folder, memory_path="direct,bounce", **options).runs[-2:]
        direct, bounce = (run.cpu_seconds / run.bytes * GIB for run in runs)
        copy = plain_copy_cpu_per_gib()
        samples.append((direct, bounce, copy, (bounce - direct) / copy))
    return (
        "CPU s/GiB: direct {:.4f}, bounce {:.4f}, a plain copy {:.4f}. "
        "The bounce costs {:.2f} plain copies."
    ).format(*map(statistics.median, zip(*samples, strict=True)))
