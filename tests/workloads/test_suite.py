import re
from dataclasses import replace

import pytest

import iobench
from iobench.analysis.comparison import compare
from iobench.reporting.charts import sweeps

SMALL = {"quick": True, "size": "4KiB,16KiB,64KiB", "working_set": "12MiB", "duration": 0.05}


def test_the_forecast_allows_for_runs_that_never_settle(target):
    plan = iobench.suite(target, **SMALL | {"duration": "auto"}, dry_run=True).plan
    assert re.match(r"Expected time: up to .*, or about .* if every run is steady", plan[0])


def test_a_suite_ends_with_a_whole_report(disk, target, monkeypatch):
    monkeypatch.setattr("iobench.analysis.knee.TRIAL_SECONDS", 0.02)
    monkeypatch.setattr("iobench.reporting.charts.drawing.svg", lambda _: "<svg/>")  # slow to draw
    iobench.suite(target, **SMALL, label="Acme X1", output=disk / "out")
    result = iobench.load(disk / "out")
    assert re.match(r"Expected time: about .*\nSpace: at most 12", "\n".join(result.plan))
    runs = [run for run in result.runs if run.asked_for]
    assert {(run.op, run.size) for run in runs if run.is_plain} == {
        (op, kib * 1024) for op in ("get", "put") for kib in (4, 16, 64)
    }
    assert {run.memory_path for run in runs} == {"direct", "bounce", "pageable"}
    assert [run.title for run in runs if not run.is_plain] == [
        *("mixed GET", "mixed PUT", "TRAIN", "SAVE", "RESTORE", "STAT", "LIST", "DELETE")
    ]
    assert any(run.concurrency_search for run in runs) and result.ceilings.memory_copy
    report = (disk / "out" / "report.md").read_text()
    assert re.findall(r"(?m)^#{1,2} (.*)", report) == [
        *("Acme X1", "Summary", "Findings", "Results", "Training", "Checkpoints"),
        *("Reads and writes at once", "Metadata", "Memory paths", "Bottlenecks", "Ceilings"),
        *("Warnings", "System under test", "Clients", "Every run", "Method", "To reproduce"),
    ]
    assert "<h2>Summary</h2>" in (disk / "out" / "report.html").read_text()
    assert "rojected" not in report and not any(target.iterdir())
    assert all((disk / "out" / name).exists() for name in re.findall(r"\((\S+svg)\)", report))
    assert not compare([result], result).failures
    by_size, *_ = sweeps.charts({"A": runs, "B": [replace(run, nodes=4) for run in runs]})
    assert "B, GET, client nodes 4" in [line.label for line in by_size.panels[0].lines]


def test_options_override_its_choices(target):
    plan = iobench.suite(
        target,
        size="1MiB",
        duration="7s",
        concurrency=5,
        memory_path="bounce",
        workload="retinanet",
        gpus=2,
        reads="10%",
        working_set="1GiB",
        repeat=1,
        dry_run=True,
    ).plan
    loads = [line for line in plan if " in flight " in line]
    assert [line.split()[0] for line in loads] == [
        *("put", "get", "get", "train", "save", "stat", "list", "delete", "load", "run")
    ]
    assert all(" 5 in flight" in line for line in loads)
    assert all("path bounce on" in line for line in loads[:5])
    assert all("7.00 s of" in line and "runs" not in line for line in loads[:4])
    assert "10% of the requests" in (text := " ".join(plan)) and "retinanet on B200 GPUs (2" in text


def test_paths_and_a_working_set_that_are_given_reach_every_part(target):
    options = {"quick": True, "dry_run": True, "working_set": "2GiB"}
    plan = iobench.suite(target, **options, memory_path="pageable,bounce").plan
    assert all("memory path pageable" in line for line in plan if " of buffers" in line)
    assert any(line.startswith("train on 759 x") for line in plan)


def test_a_full_suite_plans_within_half_of_the_free_space(target, monkeypatch):
    space = iobench.targets.base.Space(0, 100 * 2**30, None, 4096)
    monkeypatch.setattr("iobench.targets.files.target.PathTarget.space", lambda _: space)
    monkeypatch.setattr("iobench.system.machine.total_memory_bytes", lambda: 2**40)
    plan = iobench.suite(target, dry_run=True).plan
    assert plan[1].startswith("Space: at most 50 GiB") and not any(target.iterdir())
    assert all(f" x {size} " in " ".join(plan) for size in ("4 KiB", "64 MiB", "1 GiB"))


@pytest.mark.parametrize("free_mib", [256, 1536, 6144])
def test_what_has_no_room_is_skipped_aloud(target, monkeypatch, free_mib):
    space = iobench.targets.base.Space(0, free_mib * 2**20, None, 4096)
    monkeypatch.setattr("iobench.targets.files.target.PathTarget.space", lambda _: space)
    plan = "\n".join(iobench.suite(target, dry_run=True).plan)
    assert "Skipping objects of 1 GiB: that takes 4 GiB, and its share of the free" in plan
    assert ("Skipping unet3d" in plan) == (free_mib == 256) and "\nsave 8 x" in plan


def test_only_a_full_suite_serves_a_model_and_it_shrinks_to_fit(target):
    def plan(**options):
        return "\n".join(iobench.suite(target, dry_run=True, **options).plan)

    assert "load the 8b model (15.0 GiB in 4 shards)" in plan(working_set="16GiB")
    small = plan(working_set="1GiB")
    assert "load a model (1 GiB in 1 shard)" in small and "with contexts of 1,024 tokens" in small
    assert "Skipping KV-cache contexts of 8,192 tokens: that takes 2 GiB" in small
    assert "model" not in plan(quick=True)
    with pytest.raises(iobench.IobenchError, match="makes no kvcache runs"):
        plan(quick=True, require="restore-p99<=1s")
