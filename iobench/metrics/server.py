"""The process that answers scrapes. In the measuring process, they would count as the load's CPU.

It is told only what it may show, so it knows no target, object, header or error message.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from multiprocessing.connection import Connection
from operator import add

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
)
from prometheus_client.registry import Collector

from iobench import __version__
from iobench.listener import LATENCY_BOUNDS_NS, Activity, ActivityEnded, Buckets, Sample
from iobench.metrics.messages import Opened, RunEnded, ToServer

_COUNTERS = {
    "bytes": "Payload bytes of the requests that have succeeded.",
    "requests": "Requests that have succeeded.",
    "objects": "Objects transferred in full, examined, listed or deleted.",
    "errors": "Requests that have failed, after any retries.",
    "retries": "Attempts that were repeated.",
}
_HISTOGRAMS = {
    "request_duration_seconds": "The latency of the requests that have succeeded, on all nodes.",
    "first_byte_seconds": "The time to the first byte of S3 replies, on all nodes.",
}
_BOUNDS = [*(str(bound / 1e9) for bound in LATENCY_BOUNDS_NS), "+Inf"]


class Totals(Collector):
    """All that the nodes have reported since the command began."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._opened: Opened | None = None
        self._activity = Activity("", None, None)
        self._is_running = False
        self._counts: dict[tuple[str, str, int], Counter[str]] = defaultdict(Counter)
        self._buckets: dict[str, dict[tuple[str, str], Buckets]] = {n: {} for n in _HISTOGRAMS}
        self._runs = Counter({"ok": 0, "failed": 0, "interrupted": 0})

    def add(self, message: ToServer) -> None:
        with self._lock:
            match message:
                case Opened():
                    self._opened = message
                case Activity():
                    self._activity, self._is_running = message, True
                case ActivityEnded():
                    self._is_running = False
                case RunEnded(status):
                    self._runs[status] += 1
                case Sample():
                    self._add_sample(message)

    def _add_sample(self, sample: Sample) -> None:
        key = sample.op, self._activity.phase
        self._counts[(*key, sample.rank)].update(sample.counts)
        for name, new in zip(_HISTOGRAMS, (sample.latency, sample.first_byte), strict=True):
            if old := self._buckets[name].get(key):
                new = Buckets(list(map(add, old.counts, new.counts)), old.sum_ns + new.sum_ns)
            if any(new.counts):
                self._buckets[name][key] = new

    def _about_the_command(self, opened: Opened) -> Iterator[Metric]:
        facts = {"version": __version__, "command": opened.command, "label": opened.label}
        yield InfoMetricFamily("iobench", "The command that is running.", facts)
        yield GaugeMetricFamily("iobench_nodes", "Client nodes in the job.", len(opened.hosts))
        running = GaugeMetricFamily(
            "iobench_running", "1 for the run that is in progress.", labels=["run", "phase"]
        )
        if self._is_running:
            running.add_metric([self._activity.title, self._activity.phase], 1)
        yield running
        runs = CounterMetricFamily("iobench_runs", "Runs that have ended.", labels=["status"])
        for status, count in self._runs.items():
            runs.add_metric([status], count)
        yield runs

    def _about_requests(self, opened: Opened) -> Iterator[Metric]:
        for name, text in _COUNTERS.items():
            counter = CounterMetricFamily(
                f"iobench_{name}", text, labels=["op", "phase", "rank", "host"]
            )
            for (op, phase, rank), counts in self._counts.items():
                counter.add_metric([op, phase, str(rank), opened.hosts[rank]], counts[name])
            yield counter
        for name, text in _HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"iobench_{name}", text, labels=["op", "phase"])
            for labels, buckets in self._buckets[name].items():
                cumulative = list(zip(_BOUNDS, accumulate(buckets.counts), strict=True))
                histogram.add_metric(labels, cumulative, buckets.sum_ns / 1e9)
            yield histogram

    def collect(self) -> list[Metric]:
        with self._lock:
            opened = self._opened
            return (
                [*self._about_the_command(opened), *self._about_requests(opened)] if opened else []
            )


def serve(fd: int) -> None:
    """Listen where the parent says, and add up its messages until it closes the connection."""
    connection, totals, registry = Connection(fd), Totals(), CollectorRegistry()
    registry.register(totals)
    with suppress(EOFError, OSError):
        address, port = connection.recv()
        totals.add(connection.recv())
        try:
            start_http_server(port, address, registry)
        except OSError as error:
            connection.send(error)
            return
        connection.send(None)
        while True:
            totals.add(connection.recv())
