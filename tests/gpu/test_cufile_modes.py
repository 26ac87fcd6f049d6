"""The path `compat`, and the child process that runs it beside `direct`."""

import os
import signal
from pathlib import Path

import pytest
from gpu.programs import SMALL, measured, program
from support import needs
from support.cli import contents, wait_for_progress, wait_until

from iobench.memory.cufile_errors import in_words

BOTH = "--memory-path=compat,direct"


@pytest.mark.parametrize("op", ["get", "put"])
def test_compat_moves_the_right_bytes_and_is_never_shown_as_direct(
    cli, target, direct_io, no_compat, op
):
    needs.require(not no_compat, f"cuFile ({no_compat})")
    done = cli(op, target, *SMALL, "--verify", "--memory-path=bounce,compat")
    run = measured(done)["compat"]
    assert (run["bytes"], run["copies_per_byte"]) == (120_000, 1)
    assert run["evidence"]["cufile"]["path"] == "compat"
    assert run["evidence"]["cufile"]["counts"]["bytes"] >= 120_000
    assert "cuFile compat" in done.out and "Here the bounce costs" not in done.out


def test_compat_needs_a_gpu_and_files_and_is_no_part_of_all(cli, target, stand_in):
    assert "needs a GPU" in cli("get", target, "--memory-path=compat", status=2).err
    assert "only on files" in cli("get", "null:", *SMALL, "--memory-path=compat", status=2).err
    stand_in("no_gds=1")
    done = cli("get", target, *SMALL, "--memory-path=all")
    assert list(measured(done)) == ["bounce", "pageable", "mapped"]


def test_compat_that_went_straight_to_the_gpu_fails(cli, target, stand_in):
    stand_in("posix=0")
    done = cli("get", target, *SMALL, "--memory-path=compat", status=1)
    assert "100% of the requests straight to the GPU" in done.err


@pytest.mark.parametrize("words", [("put", "--verify"), ("mixed",), ("get", "--nodes=2")])
def test_compat_and_direct_are_compared_in_one_command(cli, target, stand_in, words):
    runs = cli(*words, target, *SMALL, BOTH, "--repeat=2").result["runs"]
    runs = [run for run in runs if run["phase"] == "measure"]
    assert [run["evidence"]["cufile"]["path"] for run in runs] == [r["memory_path"] for r in runs]
    assert {(run["memory_path"], run["repeat"]) for run in runs} == {
        (path, repeat) for path in ("compat", "direct") for repeat in (1, 2)
    }
    assert not contents(target)


def test_a_program_can_use_one_mode_after_the_other_on_existing_data(target, stand_in):
    for name in "abc":
        (target / name).write_bytes(os.urandom(8192))
    text = """
import iobench, os, sys
for path in ("compat", "direct", "compat"):
    run = iobench.get(sys.argv[1], existing=True, device="cuda", memory_path=path).runs[-1]
    print(run.evidence.cufile.path, run.bytes, "CUFILE" in str(os.environ))
"""
    assert program(text, target).split("\n")[:3] == [
        f"{path} 24576 False" for path in ("compat", "direct", "compat")
    ]


def test_a_child_that_crashes_fails_the_command_and_leaves_nothing(cli, target, stand_in):
    stand_in("crash=1")
    assert "ended with status 9" in cli("get", target, *SMALL, BOTH, status=1).err
    assert not contents(target)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_child_ends_with_its_parent(cli, target, stand_in, number):
    process = cli.start("get", target, *SMALL, BOTH, "--duration=1h")
    wait_for_progress(process, "get")
    (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    process.send_signal(number)
    if number == signal.SIGTERM:
        run = cli.finish(process, status=130).run
        assert (run["memory_path"], run["status"]) == ("compat", "interrupted") and run["bytes"]
    wait_until(lambda: not os.path.exists(f"/proc/{child}/cwd"))


def test_a_failure_quotes_cufiles_log(cli, target, stand_in):
    stand_in("cuFileHandleRegister=5030")
    done = cli("get", target, *SMALL, "--memory-path=direct", status=1)
    assert "internal error (its log says: cause of 5030)" in done.run["failures"][0]["message"]
    assert [path.name for path in cli.folder.iterdir()] == ["reports"]


def test_every_error_code_has_words():
    assert [code for code in range(5001, 5050) if ":" not in in_words(code)] == [5021, 5032]


def test_a_wheels_cufile_wins_over_the_systems(stand_in):
    text = "from iobench.memory import cufile; print(cufile._library()._name)"
    assert "/nvidia/cu13/lib/" in program(text)


@pytest.mark.parametrize("each_slot", [False, True])
def test_requests_start_on_a_gpu_page_however_buffers_are_registered(target, stand_in, each_slot):
    text = f"""
import iobench, sys
from iobench.memory import cufile
cufile.register_each_slot = {each_slot}
options = dict(device="cuda", memory_path="direct", verify=True, threads=1, concurrency=8)
print(iobench.get(sys.argv[1], size="40KiB", objects=16, **options).runs[-1].evidence.cufile.path)
"""
    assert program(text, target) == "direct\n"
