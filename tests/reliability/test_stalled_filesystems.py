"""A filesystem that stops answering ends the command, which says what to remove later."""

import itertools
import json
import shutil
import signal
import threading
import time

import pytest
from support.cli import contents, wait_until
from support.fork_server import CONSTANTS

from iobench.system.filesystems import leads_off_machine
from iobench.watchdog import Stalled, Watchdog

SHORT_WAITS = {
    "iobench.watchdog.LEAST_SECONDS": 0.3,
    "iobench.supervisor._EXIT_SECONDS": 0.1,
    "iobench.node.execute._GRACE_AFTER_FAILURE_SECONDS": 0.1,
    "iobench.node.execute._GRACE_AFTER_SIGNAL_SECONDS": 0.1,
}
ONE = ("--objects=1", "--size=4K", "--concurrency=1")
TIMEOUT = "--timeout=1s"


class Stall:
    """From the first chosen call on, no call is answered until the block ends."""

    def __init__(self, fs, is_first):
        self._fs, self._is_first = fs, is_first
        self.began, self._ended = threading.Event(), threading.Event()
        self.call = None

    def _script(self, call):
        if not self.began.is_set() and self._is_first(call):
            self.call = call
            self.began.set()
        if self.began.is_set():
            self._ended.wait()

    def __enter__(self):
        self._fs.script = self._script
        return self

    def __exit__(self, *_):
        self._fs.script = lambda call: None
        self._ended.set()


def at(name, ending="", skip=0):
    seen = itertools.count()
    return lambda call: call.name == name and call.path.endswith(ending) and next(seen) >= skip


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setenv(CONSTANTS, json.dumps(SHORT_WAITS))


def clean_as_advised(cli, fs, err, before):
    """Follow the advice, and see that nothing was left without any."""
    advice = err.partition("later with: iobench ")[2].partition("\n")[0].split()

    def is_clean():  # the process that was stuck may take a moment to go
        if advice and fs.contents() != before:
            cli.start(*advice).communicate()
        return fs.contents() == before

    wait_until(is_clean, seconds=10)


PHASES = {
    "set-up": ("statfs", "", 1),
    "folder": ("mkdir", ""),
    "manifest": ("write", "manifest.json"),
    "lay-out": ("mkdir", "size-4096"),
    "writing": ("write", "0000000000"),
    "reading": ("read", "0000000000"),
    "removal": ("unlink", "00"),
    "last-step": ("rmdir", "", 2),
}


@pytest.mark.parametrize("phase", PHASES)
def test_a_stall_in_any_phase_ends_the_command_and_clean_removes_the_rest(cli, fs, phase):
    fs.add_file("0000000000", b"theirs")
    before = fs.contents()
    with Stall(fs, at(*PHASES[phase])):
        done = cli("get", fs.path, *ONE, TIMEOUT, status=1)
    assert f"{fs.path} has not answered for" in done.err or "no answer for 1" in done.err
    assert (f"later with: iobench clean {fs.path}\n" in done.err) == (phase != "set-up")
    if phase in ("removal", "last-step"):
        assert done.run["bytes"] == 4096
    clean_as_advised(cli, fs, done.err, before)


@pytest.mark.parametrize(
    ("phase", "number"),
    [("set-up", signal.SIGINT), ("manifest", signal.SIGTERM), ("reading", signal.SIGINT)],
)
def test_a_signal_ends_a_stalled_command_long_before_its_timeout(cli, fs, phase, number):
    before = fs.contents()
    with Stall(fs, at(*PHASES[phase])) as stall:
        process = cli.start("get", fs.path, *ONE, "--timeout=1h")
        wait_until(stall.began.is_set)
        process.send_signal(number)
        done = cli.finish(process, status=130)
    clean_as_advised(cli, fs, done.err, before)


def test_the_empty_folder_of_a_kept_dataset_goes_only_by_name(cli, fs):
    before = fs.contents()
    with Stall(fs, at("mkdir")):
        done = cli("put", fs.path, *ONE, "--dataset=d", TIMEOUT, status=1)
    wait_until(lambda: "/iobench-d" in fs.contents())
    assert "stays until `iobench clean --dataset d`" in cli("clean", fs.path).out
    assert "/iobench-d" in fs.contents()
    clean_as_advised(cli, fs, done.err, before)


def test_a_stalled_output_folder_costs_neither_the_table_nor_the_clean_up(cli, fs, target):
    with Stall(fs, at("fsync")):
        done = cli("put", target, *ONE, TIMEOUT, "--output", fs.path / "out", status=1)
    assert f"{fs.path}/out has not answered" in done.err and "not saved" in done.err
    assert "put" in done.out and not contents(target)


def test_the_default_output_folder_may_be_the_only_one_that_stalls(cli, fs, target):
    (cli.folder / "reports").symlink_to(fs.path)
    with Stall(fs, at("fsync")):
        assert "not saved" in cli("put", target, *ONE, TIMEOUT, status=1).err


def test_a_save_that_stalls_too_does_not_hide_what_was_left(cli, fs):
    cli.folder = fs.path
    with Stall(fs, at("write", "0000000000")):
        done = cli("put", *ONE, TIMEOUT, status=1)
    assert "error: no answer for 1" in done.err and "Saving failed too" in done.err
    assert f"later with: iobench clean {fs.path}\n" in done.err


def test_a_stalled_folder_for_checkpoints_ends_the_command(cli, fs, target):
    before = fs.contents()
    saves = ("--checkpoint-size=32K", "--checkpoint-every=100ms", "--checkpoint-to", fs.path)
    with Stall(fs, at(*PHASES["manifest"])):
        words = (*ONE, "--batch=1", "--step-time=10ms", "--duration=1s", TIMEOUT)
        done = cli("train", target, *words, *saves, status=1)
    assert f"{fs.path} has not answered" in done.err and not contents(target)
    clean_as_advised(cli, fs, done.err, before)


@pytest.mark.parametrize("command", ["clean", "doctor"])
def test_clean_and_doctor_end_too(cli, fs, command):
    with Stall(fs, lambda call: True):
        assert "has not answered for 1 s" in cli(command, fs.path, TIMEOUT, status=1).err


def test_a_stalled_clean_dies_of_sigterm(cli, fs):
    with Stall(fs, lambda call: True) as stall:
        process = cli.start("clean", fs.path, "--timeout=1h")
        wait_until(stall.began.is_set)
        process.terminate()
        cli.finish(process, status=-signal.SIGTERM)


def test_slow_work_that_advances_is_awaited_and_a_stuck_call_changes_no_more(disk, monkeypatch):
    monkeypatch.setattr("iobench.watchdog.LEAST_SECONDS", 0.3)
    watchdog, steps, released = Watchdog(disk, "here", 0.3), [], threading.Event()

    def work(wait):
        for _ in range(50):
            wait()
            watchdog.tick()
            steps.append(None)

    watchdog.call(lambda: work(lambda: time.sleep(0.01)))
    watchdog.call(lambda: time.sleep(0.5), may_be_slow=True)
    for call in (lambda: work(released.wait), steps.clear):
        with pytest.raises(Stalled, match="here has not answered"):
            watchdog.call(call)
    released.set()
    wait_until(lambda: watchdog.recover() or not watchdog.cause)
    assert watchdog.call(lambda: len(steps)) == 50


def test_a_path_is_known_to_be_remote_without_a_call(fs, disk, monkeypatch):
    (disk / "link").symlink_to("scripted/sub")
    (disk / "loop").symlink_to("loop")
    monkeypatch.chdir(disk)
    remote = [f"{fs.path}", f"{fs.path}/new/er", "link", f"{disk}/link/x", "home/../scripted"]
    assert all(map(leads_off_machine, remote))
    assert not any(map(leads_off_machine, [".", "loop", "scripted-2", "scripted/..", "no/such"]))
    assert {call.name for call in fs.calls} <= {"init"}


COMMANDS = {
    "get": ("get", *ONE),
    "aio": ("get", *ONE, "--engine=aio"),
    "buffered": ("get", *ONE, "--memory-path=pageable"),
    "kept": ("put", *ONE, "--dataset=d"),
    "existing": ("get", "--existing"),
    "saving": ("put", *ONE),
    "doctor": ("doctor",),
    "stage": ("stage",),
}


@pytest.mark.lab("stalls")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_stall_at_every_call(cli, fs, target, name):
    fs.add_file("0000000000", bytes(4096))
    (target / "data").write_bytes(bytes(4096))
    command, *words = COMMANDS[name]
    places = [target, fs.path] if name == "stage" else [fs.path]
    words += ["--output", fs.path / "out"] if name == "saving" else []
    before = fs.contents()
    for step in itertools.count():
        calls = itertools.count()
        with Stall(fs, lambda _, calls=calls, step=step: next(calls) >= step) as stall:
            process = cli.start(command, *places, *words, "--timeout=300ms")
            err = process.communicate(timeout=20)[1]
        print(step, stall.call, process.returncode, err)
        assert "Traceback" not in err and process.returncode in (0, 1)
        if not stall.call:
            break
        time.sleep(0.1)
        shutil.rmtree(fs.path / "out", ignore_errors=True)
        (fs.path / "data").unlink(missing_ok=True)
        if name == "kept" and "/iobench-d/size-4096/00/0000000000" in fs.contents():
            err += f"\nlater with: iobench clean {fs.path} --dataset d"
        clean_as_advised(cli, fs, err, before)
    assert step > 1
