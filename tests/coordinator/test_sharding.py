"""Dividing the work, and putting the results together again."""

import sys
import tracemalloc
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iobench
from iobench.analysis import latency
from iobench.coordinator.merge import merge_nodes
from iobench.node.shards import split_generated
from iobench.results.model import Timeline
from iobench.spec.hosts import hosts
from iobench.targets.manifest import SetRecord


def objects_of(hand):
    return [
        (target, (part.first + index) % part.total)
        for target, part in enumerate(hand)
        for index in range(part.count)
    ]


@given(
    st.integers(1, 9), st.integers(0, 9), st.integers(1, 4), st.integers(0, 40), st.integers(0, 9)
)
def test_each_object_goes_to_one_node_which_did_not_write_it(nodes, more, targets, extra, again):
    writers = nodes + more
    stored, records = max(writers, targets) + extra, [SetRecord.new(1, 1, 1)] * targets
    written = list(map(objects_of, split_generated("d", records, stored, stored, writers, None)))
    hands = split_generated("d", records, stored, stored + again, nodes, writers)
    read = list(map(objects_of, hands))
    everything = sorted((index % targets, index // targets) for index in range(stored))
    for dealt in (written, read):
        assert sorted(each for own in dealt for each in own) == everything
        assert max(map(len, dealt)) - min(map(len, dealt)) <= 1
    transfers = [sum(part.transfers for part in hand) for hand in hands]
    assert sum(transfers) == stored + again and max(transfers) - min(transfers) <= 1
    assert nodes == 1 or not any(set(own) & set(written[node]) for node, own in enumerate(read))


def test_host_lists_as_people_write_them():
    assert hosts(["c[08-10,12], s{1...2}\nlast\n"]) == (
        "c08",
        "c09",
        "c10",
        "c12",
        "s1",
        "s2",
        "last",
    )


@pytest.fixture
def run(target):
    return iobench.get(target, size="4KiB", objects=50).runs[-1]


def merged(runs):
    return merge_nodes(
        {str(n): run for n, run in enumerate(runs)}, list(map(str, range(len(runs))))
    )


def test_percentiles_come_from_the_merged_histogram(run):
    fast = replace(run, latency_ns=latency.summarise({100: 980}, 100, 100, 98_000))
    slow = replace(run, latency_ns=latency.summarise({100: 5, 9000: 15}, 99, 9001, 135_500))
    assert merged([fast, slow]).latency_ns == latency.summarise(
        {100: 985, 9000: 15}, 99, 9001, 233_500
    )


def test_timelines_of_different_intervals_merge_exactly(run):
    fine = Timeline(interval_seconds=0.1, bytes=[1, 2, 3, 4, 5], requests=[1] * 5)
    coarse = Timeline(interval_seconds=0.4, bytes=[100], requests=[7])
    line = merged([replace(run, timeline=fine), replace(run, timeline=coarse)]).timeline
    assert line == Timeline(interval_seconds=0.4, bytes=[110, 5], requests=[11, 1])


def test_merging_1024_nodes_costs_in_proportion(run):
    def cost(nodes):
        calls = Counter()
        tracemalloc.start()
        sys.setprofile(lambda _frame, event, _argument: calls.update([event]))
        try:
            whole = merged([run] * nodes)
        finally:
            sys.setprofile(None)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert (whole.bytes, len(whole.per_node)) == (nodes * run.bytes, nodes)
        assert whole.latency_ns.p99 == run.latency_ns.p99
        return calls.total(), peak

    for many, few in zip(cost(1024), cost(128), strict=True):
        assert many <= 10 * few
