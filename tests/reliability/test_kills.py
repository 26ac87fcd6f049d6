"""After kill -9 at any step, `clean` leaves nothing of ours and everything of others'.

With IOBENCH_KILL_EVERYWHERE=1, every workload is killed at every step, which takes minutes.
"""

import errno
import itertools
import os
import threading

import pytest
from reliability.forker import forker
from support.cli import contents
from support.scripted_s3 import HANG_UP

import iobench

EVERYWHERE = bool(os.environ.get("IOBENCH_KILL_EVERYWHERE"))
ONE = {"objects": 1, "size": 4096, "concurrency": 1}
WORKLOADS = {
    "get": ("get", ONE),
    "overwrite": ("put", ONE | {"objects": 3, "working_set": 4096}),
    "mixed": ("mixed", ONE | {"objects": 2}),
    "train": ("train", ONE | {"objects": 2, "gpus": 1, "batch": 1, "step_time": "1ms"}),
    "checkpoint": ("checkpoint", {"ranks": 1, "size": 4096, "concurrency": 1}),
    "multipart": ("put", ONE | {"size": "5121KiB", "request_size": "5MiB"}),
    "kept": ("get", ONE | {"dataset": "d"}),
}
FILE_STEPS = ("mkdir", "create", "fallocate", "write", "read", "unlink", "rmdir")


@pytest.fixture(scope="module")
def call():
    with forker() as forked:
        yield forked


class Trap:
    """Kills the call at one of its steps, and then lets none take effect."""

    def __init__(self, call, step):
        self._call, self._left, self._lock = call, step, threading.Lock()

    def springs(self):
        with self._lock:
            self._left -= 1
            if self._left == -1:
                self._call.kill()
            return self._left < 0


def kill_on_files(call, fs, function, options, is_step):
    """Yields after each kill, the first at the first step, until the call outlives them."""
    for step in itertools.count():
        trap = Trap(call, step)

        def script(fs_call, trap=trap):
            if fs_call.name in FILE_STEPS and is_step(fs_call) and trap.springs():
                raise OSError(errno.EIO, "")

        fs.script = script
        killed = call(function, fs.path, **options)
        fs.script = lambda _: None
        if not killed:
            return
        yield


@pytest.mark.parametrize("workload", ["get", "overwrite", "mixed", "train", "checkpoint"])
def test_clean_removes_all_that_a_kill_leaves_in_a_folder(call, fs, workload):
    fs.add_file("0000000000", b"theirs")
    call("put", fs.path, dataset="kept", **ONE)
    before, left_something = fs.contents(), 0

    def is_step(fs_call):
        moves_data = fs_call.on_object and fs_call.name in ("read", "write")
        return EVERYWHERE or workload == "get" or moves_data

    for _ in kill_on_files(call, fs, *WORKLOADS[workload], is_step):
        left_something += fs.contents() != before
        call("clean", fs.path)
        assert fs.contents() == before
    assert left_something >= 2 and fs.contents() == before


def is_chosen(workload, request, s3):
    """For `get`, those with only a hold to leave behind. For the others, one in the load."""
    if workload == "get":
        keys = " ".join(s3.objects.copy())
        return "/holds/" in keys and "manifest.json" not in keys
    if workload == "overwrite":
        return request.from_engine and request.key in s3.objects
    return request.from_engine and request.kind in ("get", "complete")


@pytest.mark.parametrize("workload", WORKLOADS)
def test_clean_removes_all_that_a_kill_leaves_in_a_bucket(call, s3, workload):
    function, options = WORKLOADS[workload]
    s3.objects.update({"0000000000": b"theirs", "iobench-tmp-01234567/notes": b"theirs"})
    s3.uploads["theirs"] = "iobench-d2/upload", {}
    before, left_something = (dict(s3.objects), dict(s3.uploads)), 0
    for step in itertools.count():
        trap = Trap(call, step)

        def script(request, trap=trap):
            changes_or_loads = request.method != "GET" or request.from_engine
            chosen = EVERYWHERE or is_chosen(workload, request, s3)
            return changes_or_loads and chosen and trap.springs() and HANG_UP

        s3.script = script
        killed = call(function, "s3://bucket", **options, **s3.options)
        s3.script = lambda _: None
        if (s3.objects, s3.uploads) != before:
            left_something += killed
            iobench.clean("s3://bucket", dataset=options.get("dataset"), **s3.options)
            assert (s3.objects, s3.uploads) == before
        if not killed or not (EVERYWHERE or workload == "get"):
            break
    assert left_something


def test_a_kill_while_saving_leaves_the_earlier_result_whole(call, target, disk):
    iobench.put(target, output=disk / "out", **ONE)
    for step in (0, 1, 2):
        assert call("get", target, die_at_rename=step, output=disk / "out", **ONE)
        assert [run.op for run in iobench.load(disk / "out").runs] == ["put"]
        assert [cleaned.action for cleaned in iobench.clean(target)] == ["removed"]
        assert not contents(target)


def test_only_what_is_empty_and_has_a_made_up_name_goes_without_a_manifest(target):
    for name in ("tmp-0123abcd", "tmp-notes", "d", "tmp-11111111", "tmp-22222222"):
        (target / f"iobench-{name}").mkdir()
    (target / "iobench-tmp-11111111" / "data").touch()
    (target / "iobench-tmp-22222222" / "data").touch()
    (target / "iobench-tmp-22222222" / "manifest.json").touch()
    before = contents(target)
    assert "would-remove" in {cleaned.action for cleaned in iobench.clean(target, dry_run=True)}
    assert contents(target) == before
    iobench.clean(target)
    assert before.keys() - contents(target).keys() == {"iobench-tmp-0123abcd"}


def test_a_later_save_removes_what_a_killed_one_left(target, disk):
    options = {"objects": 1, "size": 1, "output": disk / "out"}
    with forker() as call:
        assert call("put", target, die_at_rename=0, **options)
    (left,) = (disk / "out").iterdir()
    os.utime(left, (0, 0))
    iobench.put(target, **options)
    assert sorted(os.listdir(disk / "out")) == ["report.md", "result.json"]
