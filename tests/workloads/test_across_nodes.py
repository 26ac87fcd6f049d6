"""train, mixed and checkpoint on two nodes, in one launch of the suite."""

import csv

import pytest
from support.hosts import Job

import iobench
from iobench.reporting import spreadsheet
from iobench.spec.sizes import SizeMix, total


def test_every_workload_adds_up_over_the_nodes(target, monkeypatch):
    for name, value in (job := Job()).environment.items():
        monkeypatch.setenv(name, value)
    options = {"size": "16KiB", "working_set": "12MiB", "duration": 0.05, "concurrency": 4}
    try:
        result = iobench.suite(target, quick=True, nodes=[1, 2], gpus=2, verify=True, **options)
    finally:
        job.kill()
    plain = [(r.op, r.nodes, r.memory_path) for r in result.runs if r.asked_for and r.is_plain]
    assert len(plain) == len(set(plain)) == 6
    runs = {(run.title, run.nodes): run for run in result.runs if run.asked_for}
    assert set(runs) == {
        *((title, 1) for title in ("PUT", "GET")),
        *((t, 2) for t in ("PUT", "GET", "mixed GET", "mixed PUT", "TRAIN", "SAVE", "RESTORE")),
    }
    assert all(run.bytes == sum(share.bytes for share in run.per_node) for run in runs.values())
    train = runs["TRAIN", 2]
    assert train.bytes == train.training.samples_read * 2_828_486
    assert train.gpu_utilization == pytest.approx(
        sum(share.gpu_utilization for share in train.per_node) / 2
    )
    assert train.samples_per_second == pytest.approx(4 / 0.0035 * train.gpu_utilization)
    assert [share.objects for share in runs["RESTORE", 2].per_node] == [8, 8]
    rows = {row["op"]: row for row in csv.DictReader(spreadsheet.to_csv([result]).splitlines())}
    assert float(rows["train"]["stall_seconds"]) == train.training.stall_seconds
    assert rows["save"]["checkpoint_ranks"] == "16"
    assert not any(target.iterdir())


def test_data_that_varies_adds_up_over_the_nodes(target, set_variables):
    set_variables((job := Job()).environment)
    options = {"size": "1KiB..64KiB", "objects": 41, "compress_ratio": 2, "dedupe_ratio": 2}
    try:
        written, read = iobench.get(target, nodes=2, order="zipf", verify=True, **options).runs
    finally:
        job.kill()
    assert written.bytes == read.working_set == total(SizeMix("1KiB..64KiB"), 41)
    for run in written, read:
        assert sum(each.objects for each in run.by_size) == run.objects == 41
        assert sum(each.bytes for each in run.by_size) == run.bytes
    assert read.hot_set.bytes_90 < read.hot_set.distinct_bytes < min(read.bytes, written.bytes)
