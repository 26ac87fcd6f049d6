"""Datasets are reused only when whole, and nothing is removed that a manifest does not name."""

import json
import shutil
from pathlib import Path

import pytest
from support.cli import contents, object_files, wait_for_progress, wait_until

import iobench

SMALL = {"objects": 4, "size": "8KiB"}


def ops(result):
    return [run.op for run in result.runs]


def abandon(cli, target, *words):
    process = cli.start("put", target, "--objects=100", "--size=8K", "--rate=50/s", *words)
    wait_until(lambda: len(object_files(target)) > 2)
    process.kill()
    process.communicate()


def test_a_temporary_dataset_goes_and_everything_else_stays(target):
    (target / "iobench-notes").mkdir()
    (target / "iobench-notes" / "0000000000").write_text("theirs")
    before = contents(target)
    iobench.get(target, **SMALL)
    iobench.put(target, **SMALL)
    assert contents(target) == before


def test_the_manifest_is_durable_before_any_object_exists(cli, fs):
    cli("put", fs.path, "--objects=1", "--size=4K")
    steps = [(call.name, call.path.rpartition("/")[2]) for call in fs.calls]
    assert steps[: steps.index(("create", "0000000000"))].count(("fsync", "manifest.json")) == 2


def test_a_kept_dataset_is_reused_when_it_matches(target):
    assert ops(iobench.get(target, dataset="d", **SMALL)) == ["put", "get"]
    before = contents(target)
    for options, objects in [(SMALL, 4), ({"objects": 2}, 2), ({}, 4)]:
        (run,) = iobench.get(target, dataset="d", verify=True, **options).runs
        assert (run.op, run.objects, run.size) == ("get", objects, 8192)
    assert contents(target) == before


def test_another_size_joins_a_kept_dataset_and_more_objects_replace_their_size(target):
    iobench.put(target, dataset="d", **SMALL)
    assert ops(iobench.get(target, dataset="d", objects=4, size="4K,8K")) == ["put", "get", "get"]
    result = iobench.get(target, dataset="d", objects=6, size="8K")
    assert ops(result) == ["put", "get"] and "replaced" in result.plan[-1]
    assert sorted(p.stat().st_size for p in object_files(target)) == [4096] * 4 + [8192] * 6


def test_a_get_never_shrinks_a_kept_dataset(target, disk):
    iobench.put(target, dataset="d", **SMALL)
    before = contents(target)
    with pytest.raises(iobench.IobenchError, match="would lose some"):
        iobench.get(target, disk, dataset="d", **SMALL)
    assert contents(target) == before


def test_a_half_written_dataset_is_never_reused(cli, target):
    abandon(cli, target, "--dataset=d")
    assert ops(iobench.get(target, dataset="d", objects=2, size="8K", verify=True)) == [
        "put",
        "get",
    ]
    assert len(object_files(target)) == 2


def test_a_put_that_runs_out_of_time_keeps_nothing(cli, target):
    words = ("put", target, "--size=8K", "--dataset=d", "--rate=20/s", "--duration=200ms")
    assert "half-written" in cli(*words, status=1).err and not contents(target)
    assert "--verify cannot check" in cli(*words, "--verify", status=1).err


def test_a_dataset_of_format_1_still_opens(target):
    shutil.copytree(
        Path(__file__).parents[1] / "data" / "iobench-format-1", target / "iobench-format-1"
    )
    (run,) = iobench.get(target, dataset="format-1", verify=True).runs
    assert (run.objects, run.bytes) == (3, 3 * 1100)
    assert [cleaned.objects for cleaned in iobench.clean(target, dataset="format-1")] == [3]


def test_clean_removes_what_a_killed_run_left_but_not_a_kept_dataset(cli, target):
    abandon(cli, target)
    count = len(object_files(target))
    iobench.put(target, dataset="d", **SMALL)
    before = contents(target)
    assert f"({count} objects" in cli("clean", target, "--dry-run").out
    assert contents(target) == before
    out = cli("clean", target).out
    assert f"removed {target}/iobench-tmp-" in out and "iobench clean --dataset d" in out
    assert [path.name for path in target.iterdir()] == ["iobench-d"]
    assert "(4 objects, 32 KiB)" in cli("clean", target, "--dataset=d").out
    assert cli("clean", target).out == "nothing to remove\n" and not contents(target)
    assert "there is no iobench-d" in cli("clean", target, "--dataset=d", status=2).err


def test_a_live_run_is_left_alone(cli, target):
    iobench.put(target, dataset="d", **SMALL)
    runs = [
        cli.start("get", target, "--size=8K", "--duration=1h", "--rate=50/s", *words)
        for words in ([], ["--dataset=d"])
    ]
    for process in runs:
        wait_for_progress(process, "get")
    before = contents(target)
    assert [cleaned.action for cleaned in iobench.clean(target)] == ["left", "left"]
    for change in (iobench.clean, lambda *a, **k: iobench.put(*a, **k, **SMALL)):
        with pytest.raises(iobench.IobenchError, match="in use"):
            change(target, dataset="d")
    assert ops(iobench.get(target, dataset="d")) == ["get"]
    assert contents(target) == before
    for process in runs:
        process.terminate()
        assert "error" not in cli.finish(process, status=130).err


def test_clean_spares_names_that_the_manifest_does_not_give(target):
    iobench.put(target, dataset="d", **SMALL)
    strangers = ["notes", "size-8192/00/0000000004", "size-8192/00/1", "size-8192/01/0000000001"]
    for name in strangers:
        (target / "iobench-d" / name).parent.mkdir(exist_ok=True)
        (target / "iobench-d" / name).write_text("theirs")
    (cleaned,) = iobench.clean(target, dataset="d")
    assert cleaned.objects == 4 and "remain" in cleaned.reason
    left = contents(target / "iobench-d")
    assert {name for name, data in left.items() if data} == set(strangers)


@pytest.mark.parametrize("link", ["size-8192", "size-8192/00", "size-8192/00/0000000001"])
def test_links_planted_in_a_dataset_lead_nowhere(target, disk, link):
    iobench.put(target, dataset="d", **SMALL)
    (outside := disk / "outside").mkdir()
    (target / "iobench-d" / link).rename(outside / "moved")
    (target / "iobench-d" / link).symlink_to(outside / "moved")
    before = contents(outside)
    with pytest.raises(iobench.IobenchError, match="did not write"):
        iobench.put(target, dataset="d", **SMALL)
    iobench.clean(target)
    assert contents(outside) == before


def test_a_folder_that_only_looks_like_a_dataset_is_never_touched(cli, target):
    abandon(cli, target)
    (ours,) = target.iterdir()
    manifest = json.loads((ours / "manifest.json").read_text())
    ours.rename(target / "iobench-renamed")
    (target / "iobench-link").symlink_to(target / "iobench-renamed")
    for name, text in [
        ("bare", None),
        ("foreign", '{"files": ["data"]}'),
        ("cut", json.dumps(manifest)[:50]),
        ("newer", json.dumps(manifest | {"name": "newer", "iobench_dataset": 3})),
    ]:
        (target / f"iobench-{name}").mkdir()
        (target / f"iobench-{name}" / "data").write_text("theirs")
        if text:
            (target / f"iobench-{name}" / "manifest.json").write_text(text)
    before = contents(target)
    assert {cleaned.action for cleaned in iobench.clean(target)} == {"left"}
    for name in ("renamed", "link", "bare", "foreign", "cut", "newer"):
        for function in (iobench.clean, iobench.put):
            with pytest.raises(iobench.IobenchError, match="is not a dataset that this iobench"):
                function(target, dataset=name)
    assert contents(target) == before


@pytest.mark.parametrize(
    ("right", "wrong", "place"),
    [
        ('"size": 8192', '"size": -1', "$.sets[0].size"),
        ('"objects": 4', '"objects": -1', "$.sets[0].objects"),
        ('"iobench_dataset": 1', '"iobench_dataset": "1"', "$.iobench_dataset"),
        ('"iobench_dataset": 1', '"iobench_dataset": 0', "$.iobench_dataset"),
        ('"iobench_dataset": 1', '"iobench_dataset": 1,', "line 2"),
    ],
)
def test_damage_to_a_manifest_is_refused_with_its_place(target, right, wrong, place):
    iobench.put(target, dataset="d", **SMALL)
    path = target / "iobench-d" / "manifest.json"
    path.write_text(path.read_text().replace(right, wrong))
    with pytest.raises(iobench.IobenchError, match="is damaged") as refusal:
        iobench.get(target, dataset="d")
    assert place in refusal.value.cause


def test_put_never_writes_to_a_file_that_exists(cli, target):
    (target / "data").write_text("theirs")
    cli("put", target / "data", status=2)
    cli("put", target, "--existing", status=2)
    assert contents(target) == {"data": b"theirs"}
