"""Incomplete results, --resume, and the parts of a suite that fail."""

import gzip
import json
import os
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from support.cli import COMMAND, contents, wait_until
from support.hosts import MPIEXEC, Job
from support.scripted_s3 import error

import iobench
from iobench import measuring
from iobench.errors import NodeLost
from iobench.listener import Activity, Listener, Noted, RunKept
from iobench.results import files
from iobench.spec.parse import make_spec
from iobench.targets.base import Space
from iobench.workloads.get import Get

SWEEP = {"size": "4KiB,8KiB", "objects": 4, "concurrency": 2, "repeat": 2}
SUITE = {"quick": True, "size": "4KiB,8KiB", "working_set": "12MiB", "duration": 0.02}
SUITE |= {"concurrency": 2, "gpus": 1, "memory_path": "direct"}
RELEASED = Path(__file__).parents[1] / "released" / "0.1.0" / "results"


@pytest.fixture(autouse=True)
def nothing_slow(monkeypatch):
    monkeypatch.setattr("iobench.reporting.output.charts_of", lambda _: [])
    monkeypatch.setattr("iobench.workloads.suite.ceilings", lambda _: (None, None))


@pytest.fixture
def out(disk):
    return disk / "out"


@pytest.fixture
def job(monkeypatch):
    for name, value in (started := Job()).environment.items():
        monkeypatch.setenv(name, value)
    yield
    started.kill()


class Watcher(Listener):
    """Presses Ctrl-C once a number of runs have been kept."""

    def __init__(self, runs=None):
        self.left, self.titles, self.notes = runs, [], []

    @property
    def stop_requested(self):
        return self.left is not None and self.left <= 0

    def handle(self, event):
        if isinstance(event, Activity):
            self.titles.append(event.title)
        elif isinstance(event, Noted):
            self.notes.append(event.text)
        elif isinstance(event, RunKept) and self.left:
            self.left -= 1


def stopped(runs, command, *targets, **options):
    with pytest.raises(KeyboardInterrupt):
        measuring.measure(make_spec(command, targets, options), Watcher(runs))
    result = iobench.load(options["output"])
    assert not result.complete
    return result


def resumed(command, *targets, **options):
    watcher = Watcher()
    result = measuring.measure(make_spec(command, targets, options | {"resume": True}), watcher)
    assert result.complete and iobench.load(options["output"]).complete
    return result, watcher


def cut(out, runs):
    """Leave the result as a kill would have, once it had this many runs."""
    whole = iobench.load(out)
    earlier = replace(whole, runs=whole.runs[:runs], complete=False)
    (out / "result.json").write_bytes(files.to_json(earlier))
    return earlier


def planned(result):
    runs = (run for run in result.runs if run.phase != "dataset")
    return sorted((run.title, run.phase, run.size, run.nodes, run.repeat) for run in runs)


@pytest.mark.parametrize(
    ("command", "options", "runs", "kept"),
    [
        ("get", SWEEP, 3, 3),
        ("put", SWEEP, 3, 3),
        ("put", SWEEP | {"verify": True}, 3, 2),
        ("mixed", SWEEP, 5, 4),
        ("checkpoint", {"size": "16KiB", "ranks": 2, "repeat": 3}, 3, 2),
        ("train", SWEEP | {"batch": 1, "step_time": "1ms"}, 4, 4),
    ],
)
def test_whole_measurements_are_kept_and_the_rest_made(target, out, command, options, runs, kept):
    options = options | {"output": out}
    whole = getattr(iobench, command)(target, **options)
    earlier = cut(out, runs)
    result, _ = resumed(command, target, **options)
    assert not contents(target)
    assert planned(result) == planned(whole) and result.command == whole.command
    assert [run for run in earlier.runs if run in result.runs] == result.runs[:kept]
    assert [each.kept_runs for each in result.resumed] == [kept]
    report = (out / "report.md").read_text()
    assert "was resumed at" in report and "incomplete" not in report


def test_a_killed_command_is_incomplete_and_its_own_dataset_alone_is_removed(cli, s3, out):
    words = ["get", "s3://bucket", "--endpoint", s3.endpoint, "--size", "4KiB,8KiB"]
    words += ["--objects", 2, "--require", "requests>=1/s"]
    held = threading.Event()

    def hold(request):
        if "size-8192" in request.key:
            held.set()
            s3.ending.wait()

    s3.on("get", hold)
    for folder in (out.with_name("another"), out):
        others = set(s3.objects)
        held.clear()
        process = cli.start(*words, "--output", folder, "--concurrency", 1)
        wait_until(held.is_set)
        process.kill()
        process.communicate()
    killed = json.loads((out / "result.json").read_text())
    assert killed["complete"] is False and {run["status"] for run in killed["runs"]} == {"ok"}
    assert [(v["met"], "incomplete" in v["detail"]) for v in killed["requirements"]] == [
        (False, True)
    ]
    assert "**The result is incomplete**" in (out / "report.md").read_text()

    s3.script, s3.requests = lambda _: None, []
    done = cli(*words, "--output", out, "--concurrency", 1, "--resume")
    assert "Resuming: 1 of 2 measurements" in done.err and "was resumed at" in done.out
    assert "which was left behind" in done.err and "holds 1 temporary dataset" in done.err
    assert set(s3.objects) == others
    assert all("size-8192" in request.key for request in s3.seen("put", "get"))
    assert [verdict.met for verdict in iobench.load(out).requirements] == [True]


def test_a_failed_run_is_measured_again_and_remembered(s3, out):
    options = SWEEP | s3.options | {"output": out}
    s3.on("get", lambda request: error(403, "AccessDenied") if "8192" in request.key else None)
    with pytest.raises(iobench.IobenchError) as caught:
        iobench.get("s3://bucket", **options)
    assert not caught.value.result.complete
    s3.script = lambda _: None
    result, _ = resumed("get", "s3://bucket", **options, timeout="1m")
    assert {run.status for run in result.runs} == {"ok"} and len(planned(result)) == 4
    assert "AccessDenied" in result.resumed[0].earlier_failures[0]
    assert "Before that, a GET failed" in (out / "report.md").read_text()


@pytest.mark.parametrize(
    ("command", "search"),
    [
        ("get", {"concurrency": "auto"}),
        ("train", {"gpus": "auto", "batch": 1, "step_time": "1ms", "rate": "2k/s"}),
    ],
)
def test_later_repeats_use_what_the_search_found(target, out, monkeypatch, command, search):
    def found(run):
        return run.concurrency, run.gpus, run.concurrency_search or run.training.gpu_search

    monkeypatch.setattr("iobench.analysis.knee.TRIAL_SECONDS", 0.02)
    options = {"size": 4096, "objects": 8, "duration": 0.03, "repeat": 2, "output": out} | search
    first = stopped(2, command, target, **options).runs[-1]
    result, watcher = resumed(command, target, **options)
    assert not any("trying" in title for title in watcher.titles)
    assert result.runs[-1].repeat == 2 and found(result.runs[-1]) == found(first)


def test_reads_before_the_stop_count_as_rereads_and_changed_data_is_refused(target, out):
    (target / "a").write_bytes(b"x" * 4096)
    options = {"existing": True, "repeat": 3, "output": out}
    stopped(2, "get", target, **options)
    (target / "b").write_bytes(b"x" * 4096)
    with pytest.raises(iobench.IobenchError, match="the data or the memory paths have changed"):
        resumed("get", target, **options)
    (target / "b").unlink()
    result, _ = resumed("get", target, **options)
    assert [run.evidence.times_read for run in result.runs] == [1, 2, 3]


def test_a_dataset_that_was_to_be_kept_is_there_in_the_end(target, out):
    options = SWEEP | {"dataset": "d", "output": out}
    iobench.put(target, **options)
    cut(out, 4)
    assert not resumed("put", target, **options)[1].titles
    cut(out, 4)
    iobench.clean(target, dataset="d")
    assert len(resumed("put", target, **options)[1].titles) == 2
    assert [run.phase for run in iobench.get(target, dataset="d").runs] == ["measure"] * 2


def test_amounts_that_were_chosen_from_free_space_stay_or_are_refused(target, out, monkeypatch):
    def free(mib):
        space = Space(0, mib * 2**20, None, 4096)
        monkeypatch.setattr("iobench.targets.files.target.PathTarget.space", lambda _: space)

    options = {"workload": "cosmoflow", "duration": 0.02, "repeat": 2, "output": out}
    free(24)
    stored = stopped(2, "train", target, **options).runs[-1].working_set
    free(8)
    with pytest.raises(iobench.IobenchError, match=r"cannot resume .* do not fit"):
        resumed("train", target, **options)
    free(100)
    assert resumed("train", target, **options)[0].runs[-1].working_set == stored < 12 * 2**20


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"objects": 5}, "--objects was 4, and is now 5"),
        ({"verify": True}, "--verify was left out, and is now given"),
        ({"repeat": None}, "--repeat was 2, and is now left out"),
        ({"command": "put"}, "from `iobench get`, and this is `iobench put`"),
        ({"target": ".."}, "its target was"),
        ({"saved": {"iobench": "0.0.9"}}, "from iobench 0.0.9"),
        ({"system": {"host": "elsewhere"}}, "its client was elsewhere"),
        ({"released": True}, "had no --resume"),
    ],
)
def test_anything_else_is_refused_by_name_with_nothing_lost(target, out, change, named):
    options, change = SWEEP | {"output": out}, dict(change)
    stopped(3, "get", target, **options)
    saved = json.loads((out / "result.json").read_text()) | change.pop("saved", {})
    saved["system"] |= change.pop("system", {})
    if change.pop("released", False):
        saved = json.loads(gzip.decompress((RELEASED / "get.json.gz").read_bytes()))
    (out / "result.json").write_text(json.dumps(saved))
    before = contents(out)
    command, where = change.pop("command", "get"), target / change.pop("target", "")
    with pytest.raises(iobench.IobenchError, match=named) as caught:
        resumed(command, where, **options | change)
    assert caught.value.result is None and contents(out) == before and not contents(target)


def test_a_refusal_gives_the_whole_command_that_resumes(target, out):
    stopped(3, "get", target, **SWEEP, output=out)
    with pytest.raises(iobench.IobenchError) as caught:
        resumed("get", target, **SWEEP | {"objects": 5}, output=out)
    assert f" --output {out} --resume\n" in caught.value.remedy


def test_no_result_a_dry_run_and_a_complete_result(target, out):
    options = SWEEP | {"output": out}
    with pytest.raises(iobench.IobenchError, match="--resume needs --output"):
        iobench.get(target, resume=True)
    first, watcher = resumed("get", target, **options)
    assert not first.resumed and "no result" in watcher.notes[0]
    before = contents(out)
    again, watcher = resumed("get", target, **options | {"size": [4096, 8192]})
    assert again == first and not watcher.titles and contents(out) == before
    cut(out, 3)
    before = contents(out)
    plan = iobench.get(target, **options, resume=True, dry_run=True).plan
    assert plan[-1].startswith("Resuming: 1 of 4") and contents(out) == before
    assert len(resumed("get", target, **options)[0].runs) == 8


def test_stage_keeps_a_finished_copy(target, disk, out):
    (target / "a").write_bytes(b"x" * 4096)
    os.utime(target / "a", (1e9, 1e9))
    options = {"compare_tiers": True, "output": out}
    copy = stopped(1, "stage", target, disk / "hot", **options).runs[0]
    result, watcher = resumed("stage", target, disk / "hot", **options)
    assert result.runs[0] == copy and len(watcher.titles) == 2
    assert result.runs[2].staging.payoff and result.runs[2].staging.copied_bytes == 4096
    cut(out, 2)
    (disk / "hot" / "a").unlink()
    assert len(resumed("stage", target, disk / "hot", **options)[1].titles) == 3


def test_a_long_result_is_resumed_on_two_nodes(target, out, job):
    options = {"size": 4096, "objects": 8, "nodes": [1, 2], "output": out}
    iobench.get(target, **options)
    earlier = cut(out, 2)
    earlier.plan.append(os.urandom(300_000).hex())  # more than mpiexec holds for a rank
    (out / "result.json").write_bytes(files.to_json(earlier))
    result, _ = resumed("get", target, **options)
    one, two = (run for run in result.runs if run.asked_for)
    assert one == earlier.runs[1] and not any(target.iterdir())
    assert two.scaling_efficiency == pytest.approx(two.bytes_per_second / 2 / one.bytes_per_second)


def test_a_failed_part_of_a_suite_stops_no_other(s3, out):
    options = SUITE | s3.options | {"objects": 4, "output": out}
    s3.on("get", lambda request: error(403, "AccessDenied") if "4096" in request.key else None)
    with pytest.raises(iobench.IobenchError, match=r"get 4 KiB failed: .*AccessDenied"):
        iobench.suite("s3://bucket", **options)
    failed = iobench.load(out)
    assert [each.part for each in failed.failed_parts] == ["get 4 KiB"] and not failed.complete
    assert failed.runs[-1].op == "delete" and not s3.objects
    assert "1 part of the suite failed (get 4 KiB)" in (out / "report.md").read_text()

    s3.script = lambda _: None
    result, watcher = resumed("suite", "s3://bucket", **options)
    assert watcher.titles == ["put 4 KiB (dataset)", "get 4 KiB direct"]
    assert planned(result) == planned(failed) and not result.failed_parts and not s3.objects


def test_data_that_a_failed_part_could_not_remove_is_removed_later(s3, out):
    refused = []

    def script(request):
        if "delete" in request.query and b"/size-" in request.read_body() and not refused:
            refused.append(request)
            return error(409, "OperationAborted")

    s3.script = script
    with pytest.raises(iobench.IobenchError, match="put 4 KiB failed") as caught:
        iobench.suite("s3://bucket", **SUITE, **s3.options, objects=4)
    assert caught.value.result.runs[-1].op == "delete" and not s3.objects


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), NodeLost("rank 1: silent")])
def test_ctrl_c_and_a_lost_node_stop_a_suite(target, out, monkeypatch, stop):
    def write(*_):
        raise stop

    monkeypatch.setattr(Get, "_write", write)
    with pytest.raises(type(stop)):
        iobench.suite(target, **SUITE, objects=4, output=out)
    result = iobench.load(out)
    assert (len(result.runs), result.complete, result.failed_parts) == (1, False, [])
    assert not any(target.iterdir())


def test_a_suite_on_two_nodes_outlives_a_part_and_resumes_in_the_users_job(cli, s3, out, job):
    words = ["suite", "s3://bucket", "--endpoint", s3.endpoint, "--quick", "--size", "4KiB"]
    words += ["--working-set", "12MiB", "--duration", "20ms", "--concurrency", 2, "--gpus", 1]
    words += ["--memory-path", "direct", "--objects", 4, "--nodes", 2, "--output", out]
    s3.on("get", error(403, "AccessDenied"), times=1)
    done = cli(*words, status=1)
    assert "error: get 4 KiB failed" in done.err and "add --resume" in done.err
    assert iobench.load(out).runs[-1].op == "delete" and not s3.objects
    line = [MPIEXEC, "-n", 2, *COMMAND, *words, "--resume"]
    again = subprocess.run(list(map(str, line)), capture_output=True, text=True, timeout=60)
    assert again.returncode == 0 and "Resuming: 7 of 8" in again.stderr, again.stderr
    assert iobench.load(out).complete and not s3.objects
