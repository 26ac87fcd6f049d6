"""Checkpoints that are saved during `train`."""

import shlex
import signal
import time
from dataclasses import replace

import pytest
from support.cli import contents, object_files, wait_until
from support.results import report_of
from support.scripted_s3 import error

import iobench
from iobench.analysis.next_command import again
from iobench.reporting.sections import saves, training
from iobench.results.model import RunWarning

KIB = 2**10
JOB = {"batch": 2, "step_time": "5ms", "concurrency": 8}
SAVES = {"checkpoint_size": "80KiB", "checkpoint_every": "50ms", "duration": 0.15}
OWN = JOB | SAVES | {"size": "4KiB", "objects": 8}


def is_save(request):
    return request.from_engine and request.kind == "put" and "size-10240/" in request.key


@pytest.mark.parametrize(("place", "mode"), [("file", "sync"), ("s3", "async")], indirect=["place"])
def test_saves_are_one_more_run_and_leave_nothing(place, mode):
    where, options = place
    result = iobench.train(where, **OWN, checkpoint_mode=mode, **options)
    _, train, save = result.runs
    saving = train.training.saving
    assert (train.op, save.op, len(saving.saves), saving.every_steps) == ("train", "save", 3, 10)
    assert (save.bytes, save.objects, save.overwritten_bytes) == (3 * 80 * KIB, 24, 0)
    assert sum(save.timeline.bytes) == save.bytes and sum(save.latency_ns.histogram.counts) == 24
    assert save.seconds == pytest.approx(sum(cost.seconds for cost in saving.saves))
    assert (save.checkpoint.total_bytes, save.checkpoint.ranks) == (80 * KIB, 8)
    assert save.fsync is (None if options else True) and save.requested.checkpoint_mode == mode
    assert train.training.compute_seconds == pytest.approx(0.15)
    lost = sum(cost.lost_seconds for cost in saving.saves)
    assert lost <= train.training.stall_seconds + 1e-6
    assert mode == "async" or all(cost.waited_seconds >= cost.seconds for cost in saving.saves)
    assert shlex.split(save.bottleneck.next)[1] in ("checkpoint", "put", "doctor")


def test_a_slow_save_holds_the_gpus_and_is_not_blamed_on_the_reads(s3):
    s3.script = lambda request: time.sleep(0.25 if is_save(request) else 0)
    options = OWN | {"step_time": "25ms", "duration": 0.1, "prefetch": 8} | s3.options
    with pytest.raises(iobench.IobenchError, match=r"not met: utilization>=90%") as caught:
        iobench.train("s3://b", **options, require=["utilization>=90%", "save:time<=0.49s"])
    result = caught.value.result
    train, save = result.runs[1:]
    assert train.gpu_utilization < 0.05 / 0.25 and save.seconds >= 0.5
    assert [verdict.met for verdict in result.requirements] == [
        False,
        save.checkpoint.longest_seconds <= 0.49,
    ]
    assert training.sections([train])[0].conclusion.startswith("Saving checkpoints holds 1 GPU")
    assert train.bottleneck.next.startswith("iobench checkpoint s3://b --size 80KiB")
    assert "costs the GPUs" in saves.sections([train, save])[0].conclusion
    assert "Blocking saves of 80 KiB, for every 0.05 s of training" in report_of(result)
    cached = replace(save, warnings=[RunWarning(code="cached", message="", remedy="")])
    assert "were cached" in saves.sections([train, cached])[0].conclusion


def test_existing_data_gets_no_saves_beside_it_unasked(target, s3):
    for index in range(4):
        (target / f"{index}.bin").write_bytes(b"x" * 64 * KIB)
    before, options = contents(target), JOB | SAVES | {"existing": True}
    for where in (target, target / "0.bin"):
        with pytest.raises(iobench.IobenchError, match="with --checkpoint-to"):
            iobench.train(where, **options | {"existing": where == target})
    with pytest.raises(iobench.IobenchError, match="is not a folder"):
        iobench.train(target, **options, checkpoint_to=target / "0.bin")
    options |= {"sample_size": 1000, "request_size": "4KiB", "checkpoint_to": "s3://b/saves"}
    iobench.train(target, **options, **s3.options, dry_run=True)
    assert not s3.seen("put")
    train, save = iobench.train(target, **options, **s3.options).runs
    assert (train.targets, save.targets) == ([str(target)], ["s3://b/saves"])
    puts = [request for request in s3.requests if request.kind == "put"]
    assert len({request.key for request in puts if is_save(request)}) == 24
    assert any(
        "manifest" in request.key for request in puts[: puts.index(next(filter(is_save, puts)))]
    )
    assert contents(target) == before and not s3.objects


@pytest.mark.parametrize("existing", [False, True])
def test_options_for_s3_belong_to_the_saves_if_only_those_go_there(target, s3, existing):
    (target / "sample").write_bytes(b"x" * 4096)
    options = JOB | SAVES | {"existing": True} if existing else OWN
    result = iobench.train(
        target, **options, checkpoint_to="s3://b", checksum="crc32c", **s3.options
    )
    assert result.runs[-1].checksum == "crc32c"
    assert ("--endpoint" in again(result, result.runs[0], {})) == existing


def test_a_kept_dataset_stays_and_its_saves_do_not(target):
    result = iobench.train(target, **OWN, dataset="kept", warmup=0.01, gpus=[1, 2])
    assert [run.op for run in result.runs] == ["put", "train", "save", "train", "save"]
    assert [path.name for path in target.iterdir()] == ["iobench-kept"]


@pytest.mark.parametrize("failing", ["put", "get"])
def test_a_failure_on_either_side_ends_both(s3, failing):
    def script(request):
        is_late = sum(map(is_save, s3.requests)) > 8 or failing == "get"
        if request.from_engine and request.kind == failing and is_late:
            return error(403, "AccessDenied")

    s3.script = script
    with pytest.raises(iobench.IobenchError, match=f"cannot {failing} ") as caught:
        iobench.train("s3://b", **OWN | {"duration": 40}, **s3.options)
    train, save = caught.value.result.runs[1:]
    assert (train.status, save.status) == ("failed", "failed") and not s3.objects
    assert save.objects == (8 if failing == "put" else 0)
    assert all(8 <= int(failure.object[-10:]) < 16 for failure in save.failures)


def test_ctrl_c_during_a_save_leaves_nothing(cli, s3):
    s3.script = lambda request: time.sleep(0.3 if is_save(request) else 0)
    words = [f"--{name.replace('_', '-')}={value}" for name, value in OWN.items()]
    running = cli.start("train", "s3://b", *words, "--duration=40", "--endpoint", s3.endpoint)
    wait_until(lambda: any(map(is_save, s3.requests)))
    running.send_signal(signal.SIGINT)
    runs = cli.finish(running, status=130).result["runs"]
    assert [run["status"] for run in runs[1:]] == ["interrupted"] * 2 and not s3.objects


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"checkpoint_every": None}, "--checkpoint-size needs --checkpoint-every"),
        ({"checkpoint_size": None}, "--checkpoint-every needs --checkpoint-size"),
        ({"checkpoint_mode": "lazy"}, "sync, async"),
        ({"checkpoint_every": "1h"}, "at least one --checkpoint-every"),
        ({"duration": "auto"}, "at least one --checkpoint-every"),
        ({"duration": "1h"}, "72,000 saves in a run"),
        ({"checkpoint_size": "500TiB"}, "keeps its 3 checkpoints, and 1.46 PiB of objects do not"),
        ({"checkpoint_to": "/dev/null"}, "is not a folder"),
        ({"compare_gpus": True}, "cannot project"),
        (dict.fromkeys(SAVES) | {"require": "save:time<=1s"}, "makes no save runs"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(target, options, words):
    with pytest.raises(iobench.IobenchError) as caught:
        iobench.train(target, **OWN | options)
    assert words in str(caught.value) and not any(target.iterdir())


def test_a_killed_run_is_resumed_and_its_saves_are_removed(cli, target, disk):
    (place := disk / "saves").mkdir()
    words = [f"--{name.replace('_', '-')}={value}" for name, value in OWN.items()]
    words += ["--duration=0.5", "--repeat=2", "--checkpoint-to", place, "--output", disk / "out"]
    running = cli.start("train", target, *words)
    saved = disk / "out" / "result.json"
    wait_until(
        lambda: saved.exists() and len(iobench.load(saved).runs) == 3 and object_files(place)
    )
    running.kill()
    running.communicate()
    assert any(place.iterdir())
    cli("train", target, *words, "--resume")
    runs = [(run.op, run.repeat) for run in iobench.load(saved).runs if run.asked_for]
    assert runs == [("train", 1), ("save", 1), ("train", 2), ("save", 2)]
    assert not any(place.iterdir()) and not any(target.iterdir())
