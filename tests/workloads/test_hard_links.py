"""Many names for one file are one file's worth of data."""

import os
import random

import pytest
from support.cli import codes

import iobench
from iobench.analysis.notes import _notes_on
from iobench.targets.files.target import PathTarget

SIZE = 8192


def link(folder, original, count):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        os.link(original, folder / f"{original.name}-{number:03}")
    return folder


@pytest.fixture
def original(disk):
    (disk / "original").write_bytes(random.Random(1).randbytes(SIZE))
    return disk / "original"


def test_each_file_counts_once(target, original):
    link(target, original, 40)
    result = iobench.get(target, existing=True, cache_size=2 * SIZE)
    [run] = result.runs
    assert (run.bytes, run.working_set, run.passes) == (40 * SIZE, SIZE, 40)
    assert run.evidence.times_read == 40 and "reread" in codes(run)
    assert any("the 40 names lead to 1 file (8 KiB)" in line for line in result.plan)
    assert any(note.endswith("since hard links lead to the same files") for note in _notes_on(run))


def test_only_the_names_that_are_read_count(target, original):
    (link(target, original, 40) / "a").write_bytes(bytes(100))
    [run] = iobench.get(target, existing=True, objects=4).runs
    assert (run.bytes, run.working_set) == (100 + 3 * SIZE, 100 + SIZE)


def test_a_file_whose_other_names_are_elsewhere_is_an_ordinary_one(target, original):
    result = iobench.get(link(target, original, 1), existing=True)
    assert result.runs[0].evidence.times_read == 1 and "reread" not in codes(result.runs[0])
    assert not any("Hard links" in line for line in result.plan)


def test_links_are_found_across_targets(disk, original):
    folders = [link(disk / name, original, 1) for name in "ab"]
    [run] = iobench.get(*folders, original, existing=True).runs
    assert (run.working_set, run.evidence.times_read) == (SIZE, 3)


def test_links_are_found_across_nodes(target, original):
    runs = iobench.get(link(target, original, 6), existing=True, nodes=[1, 2]).runs
    assert [(run.working_set, run.evidence.times_read) for run in runs] == [(SIZE, 6), (SIZE, 12)]


def test_training_on_links_has_a_small_dataset(target, original):
    options = {"workload": "resnet50", "batch": 2, "step_time": "1ms", "cache_size": 2 * SIZE}
    [run] = iobench.train(link(target, original, 40), existing=True, duration=0.1, **options).runs
    assert run.working_set == SIZE and {"reread", "small-dataset"} <= codes(run)
    assert run.training.sample_bytes == SIZE


def test_a_stage_makes_separate_files_of_them(disk, target, original):
    prices = {"source_price": 1e12, "dest_price": 1e12}
    result = iobench.stage(link(target, original, 5), disk / "hot", compare_tiers=True, **prices)
    fill, source, destination = result.runs
    assert [run.working_set for run in result.runs] == [5 * SIZE, SIZE, 5 * SIZE]
    assert (source.evidence.times_read, destination.evidence.times_read) == (10, 1)
    payoff = destination.staging.payoff
    assert fill.staging.linked_bytes == 4 * SIZE
    assert payoff.source_cost_per_month == pytest.approx(SIZE)
    assert payoff.destination_cost_per_month == pytest.approx(5 * SIZE)
    assert any("the 5 names lead to 1 file" in line for line in result.plan)


def test_ordinary_files_take_no_memory_for_this(target):
    for number in range(10):
        (target / str(number)).write_bytes(b"x")
    folder = PathTarget(str(target))
    found = folder.existing(None)
    folder.close()
    assert found.objects.count == 10 and not found.linked.identities
