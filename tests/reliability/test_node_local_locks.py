"""Where each node has locks of its own, `clean` spares a live run and removes a dead one's data.

Two mounts of one scripted filesystem are two nodes: neither sees the other's locks or caches.
Every file's time is 1970, as from a clock that is far out.
"""

import json
import os
import signal
from pathlib import Path

import pytest
from support.cli import contents, object_files, wait_until
from support.fork_server import CONSTANTS
from support.scripted_fs import scripted_fs

import iobench
from iobench.targets import leases
from iobench.targets.files.tree import LEASE_PREFIX

SHORT_WAITS = {
    "iobench.targets.leases.STALE_SECONDS": 1,
    "iobench.targets.files.leases.HEARTBEAT_SECONDS": 0.05,
}
LONG_RUN = ("--objects=2", "--size=4K", "--concurrency=1", "--rate=20/s", "--duration=1h")
ELSEWHERE = f"{LEASE_PREFIX}change-0123456789ab-{os.getpid()}-01234567"


@pytest.fixture
def on_other_node(cli, fs, stack, disk, monkeypatch):
    """Runs a command on the second mount, where the first one's process ids mean nothing."""
    other = stack.enter_context(scripted_fs(disk / "other"))
    other.share_storage(fs)
    (disk / "boot").write_text("another")
    monkeypatch.setenv(CONSTANTS, json.dumps(SHORT_WAITS))

    def run(command, *words, status=0):
        with monkeypatch.context() as patch:
            boot = {"iobench.targets.leases._BOOT_ID": str(disk / "boot")}
            patch.setenv(CONSTANTS, json.dumps(SHORT_WAITS | boot))
            return cli(command, *words, other.path, status=status)

    return run


def start_reading(cli, fs, *words):
    process = cli.start("get", fs.path, *LONG_RUN, *words)
    wait_until(lambda: fs.object_calls("read"))
    return process


def worker_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


def test_a_live_run_is_spared_and_a_killed_one_is_cleaned(cli, fs, on_other_node):
    before, process = fs.contents(), start_reading(cli, fs)
    names = fs.contents().keys()
    assert "a run is using it" in on_other_node("clean").out
    assert fs.contents().keys() == names and process.poll() is None
    process.kill()
    process.communicate()
    assert "(2 objects, 8 KiB)" in on_other_node("clean").out
    assert fs.contents() == before


def test_a_kept_dataset_that_is_being_read_may_be_read_but_not_changed(cli, fs, on_other_node):
    cli("put", fs.path, "--dataset=d", "--objects=2", "--size=4K")
    before, process = fs.contents(), start_reading(cli, fs, "--dataset=d")
    assert on_other_node("get", "--dataset=d").run["bytes"] == 8192
    for words in (["clean"], ["put", "--objects=1", "--size=4K"]):
        assert "is in use" in on_other_node(*words, "--dataset=d", status=2).err
    process.terminate()
    assert cli.finish(process, status=130).run["errors"] == 0
    assert fs.contents() == before


def test_a_live_stage_is_spared(cli, fs, target, on_other_node):
    (target / "data").write_bytes(bytes(4096))
    fs.script = lambda call: call.name == "write" and call.size == 4096 and fs.ending.wait()
    process = cli.start("stage", target, fs.path, "--engine=aio")
    wait_until(lambda: any(call.name == "write" and call.size == 4096 for call in fs.calls))
    assert "a stage is using it" in on_other_node("clean").out
    fs.ending.set()
    cli.finish(process)
    assert fs.contents() == {"": b"", "/data": bytes(4096)}


def test_a_stopped_run_is_spared_on_its_node_and_fails_if_another_cleans(cli, fs, on_other_node):
    process = start_reading(cli, fs)
    os.kill(worker := worker_of(process), signal.SIGSTOP)
    assert "a run is using it" in cli("clean", fs.path).out
    assert "removed" in on_other_node("clean").out
    os.kill(worker, signal.SIGCONT)
    fs.on_objects("read", lambda call: os.stat(""))  # as the server answers for a removed file
    done = cli.finish(process, status=1)
    assert done.run["status"] == "failed"


def test_a_run_that_has_lost_its_lease_changes_nothing_more(cli, target):
    process = cli.start("put", target, *LONG_RUN, "--dataset=d", "--working-set=8K")
    wait_until(lambda: len(object_files(target)) == 2)
    (lease,) = target.glob(f"*/{LEASE_PREFIX}*")
    lease.unlink()
    process.terminate()
    assert "lost its lease" in cli.finish(process, status=130).err
    assert len(object_files(target)) == 2


def test_one_wait_serves_all_dead_leases_whatever_their_times(target, monkeypatch):
    naps = []
    monkeypatch.setattr("iobench.targets.files.leases.time.sleep", naps.append)
    for number, seconds in enumerate([0, 2**32]):
        (folder := target / f"iobench-tmp-0000000{number}").mkdir()
        (folder / ELSEWHERE).touch()
        os.utime(folder / ELSEWHERE, (seconds, seconds))
    assert [each.action for each in iobench.clean(target)] == ["removed"] * 2
    assert sum(naps) == pytest.approx(leases.STALE_SECONDS, abs=0.2) and not contents(target)


def test_a_killed_container_on_a_local_drive_is_cleaned_at_once(cli, target, monkeypatch):
    process = cli.start("get", target, *LONG_RUN)
    wait_until(lambda: object_files(target))
    (lease,) = target.glob(f"*/{LEASE_PREFIX}*")
    process.kill()
    process.communicate()
    lease.rename(lease.with_name(ELSEWHERE))
    monkeypatch.setattr("iobench.targets.files.leases.time.sleep", pytest.fail)
    assert [each.action for each in iobench.clean(target)] == ["removed"]


def test_a_filesystem_without_locks_works(target, monkeypatch):
    def refuse(*_):
        raise OSError(38, "")  # ENOSYS, as from Lustre without -o flock

    monkeypatch.setattr("fcntl.flock", refuse)
    iobench.put(target, dataset="d", objects=1, size=4096)
    assert iobench.get(target, dataset="d").runs[-1].bytes == 4096
    assert iobench.clean(target, dataset="d")[0].objects == 1 and not contents(target)
