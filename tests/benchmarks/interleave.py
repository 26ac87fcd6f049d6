"""Measures contenders in turn, so that a noisy machine treats them alike."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from iobench import units


class Sample(NamedTuple):
    bytes: float
    seconds: float
    cpu_seconds: float


class PeerFailed(Exception):
    pass


@contextlib.contextmanager
def on_cpus(cpus):
    """What is started within stays on them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def run_peer(*words, **options):
    """Returns what it printed, with its seconds and CPU seconds from start to exit."""

    def cpu_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    cpu_before, start = cpu_seconds(), time.monotonic()
    done = subprocess.run(list(map(str, words)), **options)
    if done.returncode:
        raise PeerFailed(f"exit status {done.returncode}: {done.stderr.strip()[-300:]}")
    return done.stdout, time.monotonic() - start, cpu_seconds() - cpu_before


def compiled(name, folder):
    """Builds one of this folder's C programs."""
    source, program = Path(__file__).with_name(name), Path(folder, name).with_suffix("")
    run_peer(*os.environ.get("CC", "cc").split(), "-O2", "-D_GNU_SOURCE", source, "-o", program)
    return program


def ours(function, target, **options):
    run = function(target, **{"threads": 1} | options).runs[-1]
    if run.warns("cached"):
        sys.exit("error: that folder is not on a drive\n  Name another with --folder.")
    return Sample(run.bytes, run.seconds, run.cpu_seconds)


class Table:
    def __init__(self, rounds, unit="MiB", scale=units.MIB):
        self.rounds, self.rows, self.failures = rounds, [], []
        self.unit, self.scale = unit, scale

    def measure(self, case, contenders):
        """The first contender is the one whose figures are divided by the others'."""
        print(f"{case}: {'; '.join(contenders)}", file=sys.stderr, flush=True)
        samples = {name: [] for name in contenders}
        for number in range(self.rounds):
            names = list(samples)
            # Each round starts with another, so that none always follows the same one.
            for name in names[number % len(names) :] + names[: number % len(names)]:
                try:
                    samples[name].append(contenders[name]())
                except PeerFailed as failure:
                    self.failures.append(f"{case}, {name}: {failure}")
                    del samples[name]
        first = None
        for name, taken in samples.items():
            speed = statistics.median(each.bytes / each.seconds for each in taken)
            thrift = statistics.median(each.bytes / each.cpu_seconds for each in taken)
            ratios = [f"{first[0] / speed:.2f}", f"{first[1] / thrift:.2f}"] if first else ["", ""]
            figures = [units.number(figure / self.scale) for figure in (speed, thrift)]
            self.rows.append(
                ["" if first else case, name, figures[0], ratios[0], figures[1], ratios[1]]
            )
            first = first or (speed, thrift)

    def __str__(self):
        headers = [
            "case",
            "client",
            f"{self.unit}/s",
            "ratio",
            f"{self.unit} per CPU-second",
            "ratio",
        ]
        alignment = ["left", "left", *["right"] * 4]
        return tabulate(self.rows, headers, "pipe", colalign=alignment, disable_numparse=True)
