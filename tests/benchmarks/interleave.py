"""Measures contenders in turn, so that a noisy machine treats them alike."""

import statistics

from tabulate import tabulate

ROUNDS, MIB = 7, 2**20


def compare(cases):
    """Each case's first contender is the one that the others are measured against."""
    rows = []
    for case, contenders in cases.items():
        samples = {name: [] for name in contenders}
        for _ in range(ROUNDS):
            for name, measure in contenders.items():
                samples[name].append(measure())
        first = None
        for name, taken in samples.items():
            speed = statistics.median(size / seconds for size, seconds, _ in taken) / MIB
            thrift = statistics.median(size / cpu for size, _, cpu in taken) / MIB
            first = first or (speed, thrift)
            ratios = f"{speed / first[0]:.2f}", f"{thrift / first[1]:.2f}"
            rows.append([case, name, f"{speed:,.0f}", ratios[0], f"{thrift:,.0f}", ratios[1]])
    headers = ["case", "client", "MiB/s", "ratio", "MiB per CPU-second", "ratio"]
    print(tabulate(rows, headers, "github", disable_numparse=True))
