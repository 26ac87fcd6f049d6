"""The numbers agree with sources outside iobench."""

import ctypes
import os
import resource
import signal
import time
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import kernel, native
from support.cli import object_files, wait_for_progress

import iobench
from iobench.analysis.latency import summarise
from iobench.engine import _core
from iobench.engine.plan import Generated

MIB = 2**20
GLUE = """
#include "data/shuffle.h"
#include "stats/histogram.h"
#include "stats/timeline.h"
unsigned fill(const uint64_t *values, unsigned count, uint64_t *middles, uint64_t *counts) {
    struct histogram halves[2] = {0};
    for (unsigned i = 0; i < count; i++)
        histogram_record(&halves[i % 2], values[i]);
    histogram_merge(&halves[0], &halves[1]);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        middles[i] = histogram_bucket_middle(i), counts[i] = halves[0].buckets[i];
    return HISTOGRAM_BUCKETS;
}
uint64_t spread(const uint64_t *times, unsigned count, uint64_t *bytes) {
    struct timeline halves[2] = {0};
    for (unsigned i = 0; i < count; i++)
        timeline_record(&halves[i % 2], times[i], 1);
    timeline_merge(&halves[0], &halves[1], 0);
    for (unsigned i = 0; i < halves[0].used; i++)
        bytes[i] = halves[0].points[i].bytes;
    return timeline_interval_ns(&halves[0]);
}
void permute(uint64_t *into, unsigned count, unsigned seed) {
    for (unsigned i = 0; i < count; i++)
        into[i] = shuffle(i, count, seed);
}
"""


@pytest.fixture(scope="module")
def stats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stats")
    library = native.build(folder, GLUE, "stats/histogram.c", "stats/timeline.c")
    library.spread.restype = ctypes.c_uint64
    return library


@pytest.mark.alone
def test_bytes_and_cpu_time_agree_with_the_kernel(target, engine):
    def cpu_of_other_threads():
        return sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) - time.thread_time()

    options = {"objects": 16, "size": "4MiB", "dataset": "d", "engine": engine, "concurrency": 8}
    io = kernel.process_io()
    (put,) = iobench.put(target, **options).runs
    assert put.bytes == 64 * MIB
    assert kernel.process_io()["write_bytes"] - io["write_bytes"] == pytest.approx(64 * MIB, 0.02)
    assert 0 < put.data_cpu_seconds < put.cpu_seconds

    io, cpu = kernel.process_io(), cpu_of_other_threads()
    (get,) = iobench.get(target, request_size="4K", order="random", duration=1, **options).runs
    assert kernel.process_io()["read_bytes"] - io["read_bytes"] == pytest.approx(get.bytes, 0.01)
    assert get.evidence.device_bytes == pytest.approx(get.bytes, 0.01)
    assert get.cpu_seconds == pytest.approx(cpu_of_other_threads() - cpu, rel=0.05, abs=0.01)
    assert get.bytes_per_second == get.bytes / get.seconds


@given(
    st.lists(st.integers(100, 3600 * 10**9) | st.integers(100, 10**6), min_size=1, max_size=3000)
)
def test_percentiles_are_within_one_percent_of_exact_ones(stats, values):
    samples, middles, counts = np.array(values, "u8"), np.zeros(4096, "u8"), np.zeros(4096, "u8")
    stats.fill(samples.ctypes, len(values), middles.ctypes, counts.ctypes)
    buckets = {int(m): int(count) for m, count in zip(middles, counts, strict=True) if count}
    latency = summarise(buckets, min(values), max(values), sum(values))
    for name, share in [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)]:
        exact = int(np.quantile(samples, share, method="inverted_cdf"))
        assert getattr(latency, name) == pytest.approx(exact, rel=0.01)


@given(st.lists(st.integers(0, 7 * 86400 * 10**9) | st.integers(0, 10**11), min_size=1))
def test_a_timeline_of_any_length_loses_nothing(stats, times):
    times, points = np.array(sorted(times), "u8"), np.zeros(1024, "u8")
    interval_ns = stats.spread(times.ctypes, len(times), points.ctypes)
    assert list(points) == list(np.bincount((times // interval_ns).astype(int), minlength=1024))


@given(st.integers(1, 5000), st.integers(0, 1000))
def test_random_order_is_a_permutation(stats, count, seed):
    order = np.zeros(count, "u8")
    stats.permute(order.ctypes, count, seed)
    assert sorted(order) == list(range(count))


@pytest.mark.parametrize(("rate", "seconds"), [("200/s", 0.5), ("1600KiB/s", 0.25)])
def test_a_paced_run_never_exceeds_its_rate_and_has_latencies(target, engine, rate, seconds):
    run = iobench.get(target, objects=100, size="4K", rate=rate, engine=engine, threads=3).runs[-1]
    assert run.requests == 100 and run.latency_ns.min > 0
    assert seconds <= run.seconds <= seconds + run.latency_ns.max / 1e9 + 1e-6


@pytest.mark.alone
def test_a_stopped_second_shows_in_the_latencies(cli, target, engine):
    process = cli.start(
        "get", target, "--size=4K", "--rate=1k/s", "--duration=3s", "--engine", engine
    )
    wait_for_progress(process, "get")
    process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    process.send_signal(signal.SIGCONT)
    run = cli.finish(process).run
    # A third of the requests fell due in that second, and waited for what was left of it.
    assert run["requests"] >= 2900
    assert run["latency_ns"]["max"] >= 0.95e9
    assert run["latency_ns"]["p90"] >= 0.6e9


@pytest.mark.alone
def test_a_stall_at_the_end_cannot_pass_a_latency_requirement(cli, target):
    words = ("--size=4K", "--rate=1k/s", "--duration=2s", "--require=p99<=500ms")
    process = cli.start("get", target, *words)
    wait_for_progress(process, "get")
    process.send_signal(signal.SIGSTOP)
    time.sleep(1.2)
    process.send_signal(signal.SIGCONT)
    done = cli.finish(process, status=1)
    assert done.run["requests"] + done.run["unsent_requests"] == 2000
    assert "never sent" in done.out and "NOT MET" in done.out


def flip_bit(path, offset):
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 0x10]), offset)


@pytest.mark.parametrize("offset", [0, 1_234_567, 4 * MIB + 513, 5 * MIB])
def test_verify_finds_one_flipped_bit_and_names_the_place(target, engine, offset):
    options = {"objects": 3, "size": 5 * MIB + 1, "dataset": "d", "engine": engine}
    iobench.put(target, **options)
    flip_bit(victim := object_files(target)[1], offset)
    with pytest.raises(
        iobench.IobenchError, match=f"wrong bytes in {victim} at offset {offset}\n"
    ) as e:
        iobench.get(target, verify=True, **options)
    (run,) = e.value.result.runs
    assert (run.status, run.errors, run.failures[0].offset) == ("failed", 1, offset)
    assert run.objects < 3 and run.bytes < 3 * options["size"]


@pytest.mark.parametrize("offset", [65536, 2 * 65536 - 1])
def test_both_ends_of_each_request_are_checked_without_verify(target, offset):
    iobench.put(target, objects=1, size="1M", dataset="d")
    flip_bit(object_files(target)[0], offset)
    with pytest.raises(iobench.IobenchError, match=f"at offset {offset}\n"):
        iobench.get(target, dataset="d", request_size="64K")


def documented_bytes(seed, size, index):
    """The formula of docs/datasets.md."""
    blocks = -(-size // 512)
    key = np.arange(blocks, dtype="u8") + np.uint64((seed + index * blocks) % 2**64)
    key = (key ^ key >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ key >> 27) * np.uint64(0x94D049BB133111EB)
    key = (key ^ key >> 31)[:, None]
    x = key.astype("u4") + np.arange(128, dtype="u4") * np.uint32(0x9E3779B9)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D) + (key >> 32).astype("u4")
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return (x ^ x >> 16).astype("<u4").tobytes()[:size]


@given(st.integers(0, 2**64 - 1), st.integers(1, 5000), st.integers(0, 10**9), st.data())
def test_data_follows_the_documented_formula_at_any_offset(seed, size, index, data):
    start = data.draw(st.integers(0, size - 1))
    end = data.draw(st.integers(start + 1, size))
    objects, made = Generated(size, seed, 1), bytearray(end - start)
    _core.make_data(made, objects, index, start)
    assert made == documented_bytes(seed, size, index)[start:end]
    assert _core.first_wrong_byte(made, objects, index, start) is None
    made[wrong := data.draw(st.integers(0, len(made) - 1))] ^= 1
    assert _core.first_wrong_byte(made, objects, index, start) == wrong


def test_written_data_neither_compresses_nor_deduplicates(target):
    for name in ("a", "b"):
        (target / name).mkdir()
    iobench.put(target / "a", target / "b", objects=8, size="1M,2M", dataset="d")
    data = b"".join(path.read_bytes() for name in "ab" for path in object_files(target / name))
    assert len({data[at : at + 512] for at in range(0, len(data), 512)}) == 24 * MIB // 512
    assert len(zlib.compress(data[: 4 * MIB], 9)) >= 4 * MIB
