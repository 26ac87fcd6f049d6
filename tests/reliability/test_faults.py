"""Faults and signals give a true result or a clear error, and leave others' files alone."""

import errno
import itertools
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import kernel, needs
from support.cli import contents, object_files, wait_for_progress, wait_until

import iobench

MIB = 2**20


def fail_with(error_number, times=None, object_number=None):
    attempts = itertools.count()

    def action(call):
        chosen = object_number is None or int(call.path[-10:]) == object_number
        if chosen and (times is None or next(attempts) < times):
            raise OSError(error_number, "")

    return action


def test_a_missing_target_is_not_created(cli, target):
    assert "does not exist" in cli("put", target / "typo", status=2).err
    assert not contents(target) and not contents(cli.folder)


def test_a_read_only_target_is_refused_for_writing_but_can_be_read(cli, mount, target):
    assert "read-only" in cli("get", mount("tmpfs", flags=kernel.MS_RDONLY), status=2).err
    (target / "data").write_bytes(b"x")
    target.chmod(0o555)
    user = {"preexec_fn": kernel.ordinary_user()}
    refusal = cli("put", target, status=2, **user).err
    assert "--existing" in refusal and f"user {os.geteuid()} may not" in refusal
    assert cli("get", target, "--existing", **user).run["bytes"] == 1
    target.chmod(0o755)


def test_files_of_another_owner_are_read_or_named_as_unreadable(cli, target, engine):
    for name in "ab":
        (target / name).write_bytes(b"x")
        try:
            os.chown(target / name, 65534, 65534)
        except OSError:
            needs.require(False, needs.ROOT_USER)
    words, user = ("get", target, "--existing", "--engine", engine), kernel.ordinary_user()
    assert cli(*words, preexec_fn=user).run["objects"] == 2
    (target / "b").chmod(0o600)
    assert f"open {target}/b: Permission denied" in cli(*words, status=1, preexec_fn=user).err


def test_a_dataset_that_does_not_fit_is_refused_with_a_working_set_that_does(cli, small_ext4):
    folder = small_ext4()
    before = contents(folder)
    err = cli("get", folder, "--objects=100", "--size=1M", status=2).err
    assert "100 MiB of objects do not fit" in err and "MiB free" in err
    assert contents(folder) == before
    advice = err.split("--working-set ")[1].split(",")[0]
    assert (
        cli("get", folder, "--objects=100", "--size=1M", "--working-set", advice).run["objects"]
        == 100
    )
    assert "inodes free" in cli("put", folder, "--objects=5000", "--size=0", status=2).err


def test_targets_on_one_filesystem_share_its_space(cli, small_ext4):
    folder = small_ext4()
    for name in "ab":
        (folder / name).mkdir()
    assert (
        "do not fit"
        in cli("put", folder / "a", folder / "b", "--objects=80", "--size=1M", status=2).err
    )


def test_with_no_target_a_working_set_is_chosen_and_announced(cli, small_ext4):
    cli.folder = small_ext4()
    done = cli("get", "--objects", "1000", "--size", "1MiB")
    assert "stores a working set" in done.err.splitlines()[0]
    assert "which iobench chose" in done.out
    assert (done.run["objects"], done.run["bytes"]) == (1000, 1000 * MIB)
    assert done.run["working_set"] <= 16 * MIB and not list(cli.folder.glob("iobench-*"))


@pytest.mark.alone
def test_a_target_that_fills_up_fails_the_run_and_is_cleaned(cli, small_ext4, engine):
    cli.folder = folder = small_ext4()
    process = cli.start("put", ".", "--objects=30", "--size=1M", "--rate=20/s", "--engine", engine)
    wait_until(lambda: object_files(folder))
    with pytest.raises(OSError, match="No space"), (folder / "theirs").open("wb", 0) as theirs:
        for at in itertools.count(0, 4096):
            os.posix_fallocate(theirs.fileno(), at, 4096)
    done = cli.finish(process, status=1)
    assert "No space left on device" in done.err
    assert done.run["status"] == "failed" and 0 < done.run["objects"] < 30
    assert sorted(path.name for path in folder.iterdir()) == ["lost+found", "reports", "theirs"]


def test_a_file_size_limit_is_an_error_not_a_crash(cli, target, engine):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    done = cli(
        "put", target, "--objects=2", "--size=8M", "--engine", engine, status=1, preexec_fn=limit
    )
    assert "File too large" in done.err and not contents(target)


@pytest.mark.parametrize("kind", ["ramfs", "journalled"])
def test_a_filesystem_without_direct_io_is_refused(cli, mount, small_ext4, kind):
    # With data=journal, ext4 accepts O_DIRECT and then uses the page cache.
    folder = mount("ramfs") if kind == "ramfs" else small_ext4("data=journal")
    (folder / "data").write_bytes(b"theirs")
    before = contents(folder)
    for words in (["put", "--size=4K"], ["get", "--existing"]):
        assert "does not do O_DIRECT" in cli(*words, folder, status=2).err
    assert contents(folder) == before


@pytest.mark.parametrize("new_size", [0, 4096, 5000])
def test_a_file_that_shrinks_fails_the_run(cli, target, engine, new_size):
    (file := target / "data").write_bytes(os.urandom(MIB))
    process = cli.start("get", file, "--request-size=64K", "--duration=30", "--engine", engine)
    process.stderr.readline()
    os.truncate(file, new_size)
    done = cli.finish(process, status=1)
    assert f"{file} has no data at offset" in done.err
    assert done.run["bytes"] == done.run["requests"] * 65536 and done.run["errors"] > 0


def test_a_kept_object_that_is_missing_or_longer_fails_the_run(target, engine):
    iobench.put(target, objects=2, size=100, dataset="d")
    object_files(target)[1].write_bytes(object_files(target)[1].read_bytes() + b"!")
    with pytest.raises(iobench.IobenchError, match="has grown past its 100 bytes"):
        iobench.get(target, dataset="d", engine=engine)
    object_files(target)[1].unlink()
    with pytest.raises(iobench.IobenchError, match="0000000001: No such file"):
        iobench.get(target, dataset="d", engine=engine)


@pytest.mark.parametrize(
    ("op", "call", "verb"),
    [
        ("get", "open", "open"),
        ("get", "read", "read"),
        ("put", "create", "open"),
        ("put", "fallocate", "allocate"),
        ("put", "write", "write"),
        ("put", "setattr", "truncate"),
        ("put", "fsync", "flush"),
        ("put", "flush", "close"),
    ],
)
def test_an_error_at_any_step_fails_the_run_and_its_object_does_not_count(
    cli, fs, engine, op, call, verb
):
    fs.on_objects(call, fail_with(errno.EIO, object_number=2))
    done = cli(
        *(op, fs.path, "--objects=5", "--size=10000", "--request-size=4K", "--concurrency=1"),
        *("--engine", engine),
        status=1,
    )
    assert (done.run["status"], done.run["objects"], done.run["errors"]) == ("failed", 2, 1)
    assert f"error: cannot {verb} {fs.path}/" in done.err
    assert "0000000002" in done.err and "Input/output error" in done.err
    assert "FAILED" in done.out and not fs.nodes[1].children


def test_a_filesystem_without_fallocate_works(cli, fs, engine):
    fs.on_objects("fallocate", fail_with(errno.EOPNOTSUPP))
    words = ("--objects=2", "--size=10000", "--request-size=4K", "--verify", "--engine", engine)
    assert [run["bytes"] for run in cli("put", fs.path, *words).result["runs"]] == [20000] * 2


def test_short_reads_are_completed_and_counted_once(cli, fs, engine):
    fs.on_objects("read", lambda call: setattr(call, "size", min(call.size, 4096)))
    run = cli("get", fs.path, "--objects=2", "--size=64K", "--verify", "--engine", engine).run
    assert (run["requests"], run["bytes"]) == (2, 2**17)
    assert len(fs.object_calls("read")) == 32


def test_passing_errors_are_retried_and_shown_until_the_retries_run_out(cli, fs, engine):
    words = ("get", fs.path, "--objects=1", "--size=4K", "--engine", engine)
    fs.on_objects("read", fail_with(errno.ETIMEDOUT, times=2))
    done = cli(*words)
    assert (done.run["retries"], done.run["errors"], done.run["bytes"]) == (2, 0, 4096)
    assert done.run["latency_ns"]["min"] > 75e6 and "retries" in done.warnings
    fs.on_objects("read", fail_with(errno.ETIMEDOUT, times=2))
    run = cli(*words, "--retries=1", status=1).run
    assert (run["retries"], run["errors"], run["bytes"]) == (1, 1, 0)
    assert run["latency_ns"]["p50"] is None and run["bytes_per_second"] == 0


@pytest.mark.parametrize(("op", "call"), [("get", "read"), ("put", "fsync")])
def test_a_request_that_stalls_fails_even_if_it_completes_later(cli, fs, engine, op, call):
    fs.on_objects(call, lambda _: fs.ending.wait(0.8))
    done = cli(
        op, fs.path, "--objects=1", "--size=4K", "--timeout=300ms", "--engine", engine, status=1
    )
    assert "no answer for 300 ms" in done.err
    assert (done.run["objects"], done.run["bytes"]) == (0, 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("op", ["get", "put"])
@pytest.mark.alone
def test_a_signal_stops_the_load_then_saves_and_cleans_up(cli, target, engine, op, number):
    process = cli.start(op, target, "--objects=8", "--size=1M", "--duration=1h", "--engine", engine)
    wait_for_progress(process, op)
    process.send_signal(number)
    signalled = time.monotonic()
    done = cli.finish(process, status=130)
    assert time.monotonic() - signalled < 2
    assert done.run["status"] == "interrupted" and done.run["bytes"] > 0
    assert "INTERRUPTED" in done.out and not contents(target)


@pytest.mark.alone
def test_a_pause_of_our_own_is_not_the_storages_timeout(cli, target, engine):
    words = ("--size=4K", "--duration=2.5s", "--timeout=500ms", "--engine", engine)
    process = cli.start("get", target, *words)
    wait_for_progress(process, "get")
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.8)
    process.send_signal(signal.SIGCONT)
    assert cli.finish(process).run["errors"] == 0


@pytest.mark.alone
def test_a_signal_saves_the_result_even_when_the_storage_hangs(cli, fs, engine):
    fs.add_file("0", bytes(65536))
    fs.on_objects("read", lambda call: call.offset == 8192 and fs.ending.wait())
    process = cli.start("get", fs.path / "0", "--request-size=4K", "--engine", engine)
    wait_for_progress(process, "get")
    process.terminate()
    wait_until(lambda: list(cli.folder.glob("reports/*/report.md")), seconds=2)
    fs.ending.set()
    run = cli.finish(process, status=130).run
    assert (run["requests"], run["objects"]) == (15, 0) and run["seconds"] > 1


def bytes_read_by(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split("read_bytes:")[1].split()[0])


def test_ctrl_c_in_a_program_cleans_up_and_reaches_the_program(target, disk):
    program = (
        "import iobench, sys\n"
        "try: iobench.get(sys.argv[1], objects=4, size='1M', duration='1h', output=sys.argv[2])\n"
        "except KeyboardInterrupt: sys.exit(7)"
    )
    with subprocess.Popen([sys.executable, "-c", program, target, disk / "out"]) as process:
        try:
            wait_until((disk / "out" / "report.md").exists)  # the dataset is written
            at_rest = bytes_read_by(process)
            wait_until(lambda: bytes_read_by(process) > at_rest + 2**25)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 7
    assert iobench.load(disk / "out").runs[-1].status == "interrupted" and not contents(target)


def test_a_reader_that_goes_away_costs_neither_the_result_nor_the_clean_up(cli, target):
    reader, writer = os.pipe()
    os.close(reader)
    process = cli.start("get", target, "--objects=4", "--size=4K", stdout=writer, stderr=writer)
    os.close(writer)
    assert cli.finish(process).run["status"] == "ok" and not contents(target)
