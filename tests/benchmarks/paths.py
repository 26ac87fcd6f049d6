"""What the bounce costs, against a plain copy: cd tests; python -m benchmarks.paths [cuda:0]

On the host it should cost no more CPU than the direct path plus 1.2 plain copies. On a GPU, from
a source in memory, it should reach 0.9 of the rate of a pinned copy.
"""

import statistics
import sys
import tempfile
import time

import numpy
from benchmarks.interleave import ROUNDS

import iobench

GIB, PIECE = 2**30, 4 * 2**20


def plain_copy_cpu_per_gib():
    source, destination = numpy.ones((2, 16, PIECE), "u1")
    start = time.thread_time()
    for piece in range(2 * GIB // PIECE):
        destination[piece % 16] = source[piece % 16]
    return (time.thread_time() - start) / 2


def on_host(folder):
    options = {"dataset": "d", "objects": 16, "threads": 1, "concurrency": 8, "duration": 2}
    rounds = []
    for _ in range(ROUNDS):
        runs = iobench.get(folder, memory_path="direct,bounce", **options).runs[-2:]
        direct, bounce = (run.cpu_seconds / run.bytes * GIB for run in runs)
        copy = plain_copy_cpu_per_gib()
        rounds.append((direct, bounce, copy, (bounce - direct) / copy))
    medians = map(statistics.median, zip(*rounds, strict=True))
    print("CPU s/GiB: direct {:.4f}, bounce {:.4f}, copy {:.4f}; {:.2f} copies".format(*medians))


def on_gpu(folder, device):
    options = {"dataset": "d", "objects": 32, "concurrency": 64, "threads": 8, "duration": 2}
    ratios = []
    for _ in range(ROUNDS):
        ceilings = {rate.device: rate for rate in iobench.doctor(folder).ceilings.gpu_copy}
        run = iobench.get(folder, device=device, memory_path="bounce", **options).runs[-1]
        ratios.append(run.bytes_per_second / ceilings[device].pinned_bytes_per_second)
    print(f"bounce reaches {statistics.median(ratios):.2f} of the pinned copy rate")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm" if sys.argv[1:] else "/var/tmp") as scratch:
        on_gpu(scratch, sys.argv[1]) if sys.argv[1:] else on_host(scratch)
