"""Data that is not uniform, through whole commands."""

import json
import os
from collections import Counter
from dataclasses import replace
from itertools import accumulate

import pytest
from support import results

import iobench
from iobench import IobenchError
from iobench.analysis import acceptance
from iobench.analysis.comparison import compare
from iobench.analysis.next_command import again
from iobench.analysis.warnings import warnings_for
from iobench.reporting import terminal
from iobench.results.model import HotSet
from iobench.spec.parse import parse_option
from iobench.units import KIB

LIST = "4KiB:70%+64KiB:30%"


def manifest_of(target):
    return json.loads((target / "iobench-d" / "manifest.json").read_text())


def test_a_run_is_split_by_size_in_the_result_and_for_people(place):
    where, options = place
    result = iobench.get(where, size=LIST, objects=20, verify=True, **options)
    for run in result.runs:
        assert (run.size, run.requested.size, run.requested.size_mix) == (None, None, LIST)
        assert [(each.min_size, each.objects, each.bytes) for each in run.by_size] == [
            (4 * KIB, 14, 56 * KIB),
            (64 * KIB, 6, 384 * KIB),
        ]
        assert [sum(each.latency_ns.histogram.counts) for each in run.by_size] == [14, 6]
    assert "20 x 70% 4 KiB + 30% 64 KiB (440 KiB)" in " ".join(result.plan)
    for text in results.report_of(result), terminal.summary(result, 200):
        assert "GET of 70% 4 KiB + 30% 64 KiB" in text and "87.3%" in text


def test_only_a_dataset_that_needs_it_has_format_2(target):
    iobench.put(target, dataset="d", size=100, objects=2)
    plain = manifest_of(target)
    assert plain["iobench_dataset"] == 1
    assert list(plain["sets"][0]) == ["size", "objects", "folders", "seed", "complete"]
    iobench.put(target, dataset="d", size=LIST, objects=10)
    both = manifest_of(target)
    assert both["iobench_dataset"] == 2 and both["sets"][0] == plain["sets"][0]
    stored = Counter(path.stat().st_size for path in target.glob("iobench-d/size*/*/*"))
    assert stored == {100: 2, 4 * KIB: 7, 64 * KIB: 3}
    runs = iobench.get(target, dataset="d", verify=True).runs
    assert [(run.op, run.bytes) for run in runs] == [("get", 200), ("get", 220 * KIB)]
    iobench.clean(target, dataset="d")
    assert not any(target.iterdir())


def test_an_object_that_was_cut_short_is_named_with_its_own_size(target):
    iobench.put(target, dataset="d", size=LIST, objects=10)
    files = target.glob("iobench-d/sizes-*/*/*")
    os.truncate(next(path for path in files if path.stat().st_size == 4 * KIB), 1024)
    with pytest.raises(IobenchError, match=r"4,?096"):
        iobench.get(target, dataset="d")


def test_a_working_set_bounds_mixed_sizes_on_several_targets(target):
    targets = [target / "a", target / "b"]
    for each in targets:
        each.mkdir()
    runs = iobench.mixed(targets, size="1KiB..256KiB", working_set="2MiB", duration=0.02).runs
    assert all(768 * KIB < run.working_set <= 1024 * KIB for run in runs)
    assert all(sum(each.bytes for each in run.by_size) == run.bytes for run in runs)


def test_the_plan_says_when_a_rare_size_does_not_occur(target):
    def plan(objects):
        options = {"size": "1:99.9%+2:0.1%", "objects": objects, "dry_run": True}
        return " ".join(iobench.put(target, **options).plan)

    assert "(500 B)" in plan(500) and "do not occur. That takes 501." in plan(500)
    assert "(502 B)" in plan(501) and "do not occur" not in plan(501)


def test_a_resumed_command_recalls_its_mix(disk, target):
    options = {"size": LIST, "objects": 10, "compress_ratio": 2, "output": disk / "out"}
    first = iobench.put(target, **options)
    assert iobench.put(target, resume=True, **options).runs == first.runs


def test_training_samples_vary_only_when_asked_to(target):
    def plan(workload, **options):
        result = iobench.train(target, workload=workload, objects=50, dry_run=True, **options)
        return " ".join(result.plan)

    assert "50 x 2.70 MiB (" in plan("cosmoflow")
    assert "50 x 2.70 MiB +/- 69.6 KiB (" in plan("cosmoflow", size_spread=True)
    assert "--size-spread changes nothing" in plan("retinanet", size_spread=True)
    with pytest.raises(IobenchError, match="no --size"):
        plan("cosmoflow", size_spread=True, size="1MiB")
    with pytest.raises(iobench.IobenchError, match="--sample-size makes them shards"):
        plan("cosmoflow", size_spread=True, sample_size="1MiB")
    run = iobench.train(target, size=LIST, batch=2, step_time=0.001, objects=20).runs[-1]
    assert (run.training.steps, run.bytes, run.training.sample_bytes) == (10, 440 * KIB, 22 * KIB)


def test_a_suite_judges_its_own_mixed_sizes_only_under_a_scope(target):
    plan = iobench.suite(target, quick=True, dry_run=True, working_set="2GiB").plan
    assert [line.split()[0] for line in plan if " x 4 KiB to 64 MiB " in line] == ["get"]
    slow = results.run(gib=0.1, asked={"size_mix": "4KiB..64MiB"}, warns=["unsteady"])
    required = parse_option("require", ["throughput>=1GiB/s", "get:throughput>=1GiB/s"])

    def met(command):
        result = results.result([results.run(gib=2), slow], command=command, complete=True)
        return [each.met for each in acceptance.verdicts_on(result, required, ["unsteady"])]

    assert met("iobench suite /mnt") == [True, False, True]
    assert met("iobench suite /mnt --size 1MiB,4KiB..64MiB") == [False, False, False]
    assert met("iobench get /mnt --dataset d") == [False, False, False]


@pytest.mark.parametrize(
    "changed",
    [{"size": "4KiB:60%+64KiB:40%"}, {"compress_ratio": 2}, {"dedupe_ratio": 2}, {"order": "zipf"}],
)
def test_runs_whose_data_differs_are_never_compared(target, changed):
    options = {"size": LIST, "objects": 10}
    old, same, other = (iobench.get(target, **options | more) for more in ({}, {}, changed))
    old, same, other = (
        replace(each, runs=[replace(run, warnings=[]) for run in each.runs])
        for each in (old, same, other)
    )
    assert len(compare([old], same).settings) == 1 and not compare([old], other).settings


def blocks_in(objects):
    return [each[at : at + 4096] for each in objects for at in range(0, len(each), 4096)]


def test_zipf_is_not_passed_on_to_a_command_that_refuses_it(target):
    result = iobench.get(target, size="4KiB", objects=4, order="zipf")
    assert ["zipf" in again(result, run, {}) for run in result.runs] == [False, True]


def test_a_kept_dataset_remembers_how_it_reduces(target):
    iobench.put(target, dataset="d", size="64KiB", objects=12, compress_ratio="2:1", dedupe_ratio=3)
    blocks = blocks_in(path.read_bytes() for path in target.glob("iobench-d/size-*/*/*"))
    assert len(set(blocks)) == 64 and manifest_of(target)["iobench_dataset"] == 2
    assert all(2048 <= block.count(0) < 2100 for block in blocks)
    result = iobench.get(target, dataset="d", verify=True, cache_size="200KiB")
    [run] = result.runs
    assert (run.requested.compress_ratio, run.requested.dedupe_ratio) == (2, 3)
    assert "768 KiB of data (as little as 128 KiB once reduced)" in results.report_of(result)
    with pytest.raises(IobenchError, match="whose data compresses 2 to 1 and deduplicates 3 to 1"):
        iobench.get(target, dataset="d", compress_ratio=1)
    reads, writes = iobench.mixed(target, dataset="d").runs
    assert reads.ratios == writes.ratios == run.ratios
    iobench.put(target, dataset="d", size="64KiB", objects=12)
    assert manifest_of(target)["iobench_dataset"] == 1


def test_each_pass_of_a_put_writes_new_blocks_at_the_same_ratio(s3):
    options = {"size": "16KiB", "objects": 24, "working_set": "128KiB", "dedupe_ratio": 4}
    iobench.put("s3://bucket/x", **options, **s3.options)
    blocks = blocks_in(request.body for request in s3.seen("put"))
    assert (len(blocks), len(set(blocks))) == (96, 24)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 1000, "dedupe_ratio": 2}, "would dedupe 1 to 1, and not 2 to 1"),
        ({"size": "4KiB", "objects": 4, "dedupe_ratio": 8}, "would dedupe 4 to 1"),
        ({"size": 70, "compress_ratio": 4}, "would compress 2 to 1"),
        ({"size": 0, "compress_ratio": 4}, "would compress 1 to 1"),
        ({"compress_ratio": 0.5}, "from 1 to 50"),
        ({"compress_ratio": "50%"}, "is not a ratio"),
        ({"existing": True, "dedupe_ratio": 2}, "does not apply to data that already exists"),
    ],
)
def test_a_ratio_that_cannot_be_had_is_refused(target, options, words):
    with pytest.raises(IobenchError, match=words):
        iobench.get(target, **options)
    assert not any(target.iterdir())


@pytest.mark.parametrize("request_size", [None, 100])
def test_the_hot_set_is_what_the_server_saw(s3, request_size):
    options = {"size": 200, "objects": 150, "working_set": 10_000, "request_size": request_size}
    result = iobench.get("s3://bucket/x", order="zipf", verify=True, **options, **s3.options)
    run, unit_bytes = result.runs[-1], request_size or 200
    seen = Counter((each.key, each.headers.get("range")) for each in s3.seen("get"))
    assert (run.order, run.bytes, seen.total()) == ("zipf:1.2", 30_000, run.requests)
    taken = list(accumulate(sorted(seen.values(), reverse=True)))
    hot = next(n for n, reads in enumerate(taken, start=1) if reads >= 0.9 * run.requests)
    assert run.hot_set.bytes_90 == hot * unit_bytes
    assert run.hot_set.distinct_bytes == len(seen) * unit_bytes
    assert f"{hot * unit_bytes / 100:.1f}% of the data (" in results.report_of(result)


@pytest.mark.parametrize(
    ("cache_size", "words"),
    [("1GiB", "90% of the reads went"), ("100KiB", "50% of the reads went"), (0, None)],
)
def test_a_hot_set_that_fits_in_the_cache_is_warned_of_though_the_data_does_not(cache_size, words):
    hot = HotSet(unit="object", bytes_10=1, bytes_50=KIB, bytes_90=2**29, distinct_bytes=2**30)
    run = results.run(working_set=2**40, hot_set=hot)
    evidence = replace(
        run.evidence, times_read=0.005, cache_size=parse_option("cache_size", cache_size)
    )
    found = [
        each for each in warnings_for(replace(run, evidence=evidence)) if each.code == "reread"
    ]
    assert [each.message[:21] for each in found] == ([words] if words else [])


def test_only_reads_have_a_hot_set(target):
    reads, writes = iobench.mixed(target, size=100, objects=30, order="zipf:2").runs[-2:]
    assert (reads.order, writes.order, writes.hot_set) == ("zipf:2", "sequential", None)
    assert reads.hot_set.distinct_bytes < reads.bytes == 2100 and writes.objects == 9
    plan = iobench.suite(target, quick=True, order="zipf", dry_run=True, working_set="1GiB").plan
    assert {line.split()[0] for line in plan if "zipf:1.2 requests" in line} == {"get"}
    for command, order in (iobench.put, "zipf"), (iobench.get, "zipf:0"), (iobench.get, "zipfian"):
        with pytest.raises(IobenchError, match="zipf"):
            command(target, order=order)


def test_a_checksum_never_keeps_runs_apart_but_is_stated(s3, target):
    options = {"size": 9, "objects": 2} | s3.options
    plain, summed = (iobench.put("s3://bucket", checksum=c, **options) for c in (None, "CRC32C"))
    sent = [each.headers.get("x-amz-sdk-checksum-algorithm") for each in s3.seen("put")]
    assert sent == [None, None, "CRC32C", "CRC32C"]
    compared = compare([plain], summed)
    assert len(compared.settings) == 1
    assert ("PUT: checksum", "crc32c") in [(each.item, each.new) for each in compared.differences]
    assert "checksums differ: none in A, crc32c in B" in results.report_of(plain, summed)
    assert "did not confirm any of the checksums" in results.report_of(summed)
    with pytest.raises(IobenchError, match="--checksum is for S3"):
        iobench.put(target, checksum="crc32c")
