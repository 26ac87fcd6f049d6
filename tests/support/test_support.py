"""The suite's own guards, each tried in a pytest of its own."""

import os
import re
import signal
import subprocess
import sys

import pytest

from support import needs
from support.cli import Cli
from support.fork_server import ForkedCommand
from support.native import ROOT


def run_tests(folder, text, *words, ci="", **options):
    (folder / "test_it.py").write_text(text)
    plugins = ["-p", "conftest", "-p", "support.time_limit"]
    added = {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CI": ci}
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, *words],
        cwd=folder,
        env=os.environ | added,
        capture_output=True,
        text=True,
        **options,
    )


HANGS = """
import subprocess

def test_waits_for_a_child():
    with subprocess.Popen(["sh", "-c", "sleep 3600; true"], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.read()
        finally:
            child.stdout.read()  # which the grandchild holds open

def test_next():
    pass
"""
STUCK_IN_C = """
import ctypes
from support import time_limit

time_limit.GRACE_SECONDS = 0.1

def test_deadlocks():
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
"""
INTERRUPTS = """
import signal, subprocess

def test_interrupts_a_child():
    assert subprocess.run(["sh", "-c", "kill -INT $$"]).returncode == -signal.SIGINT
"""
SKIPS = """
from support import needs

def test_lacks():
    needs.require_programs("no-such-program", package="its-package")

def test_has():
    needs.require_programs("sh", package="dash")
"""


def test_a_test_that_hangs_fails_and_the_next_one_runs(tmp_path):
    out = run_tests(tmp_path, HANGS, "-o", "time_limit=2").stdout
    assert "time limit of 2 s" in out and "1 failed, 1 passed" in out


def test_a_test_that_is_stuck_in_c_ends_the_process_and_is_named(tmp_path):
    done = run_tests(tmp_path, STUCK_IN_C, "-o", "time_limit=2")
    assert done.returncode == 1 and "in test_deadlocks" in done.stderr


def test_programs_hear_ctrl_c_when_pytest_is_started_in_the_background(tmp_path):
    done = run_tests(
        tmp_path, INTERRUPTS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)
    )
    assert done.returncode == 0, done.stdout


def test_skips_are_added_up_over_runs_and_fail_in_ci(tmp_path):
    assert run_tests(tmp_path, SKIPS, "--junit-xml=run.xml").returncode == 0
    line = needs.closing_line([tmp_path / "run.xml"] * 2)
    assert line.endswith(": 2 for no-such-program (apt install its-package).")
    assert "1 failed, 1 passed" in run_tests(tmp_path, SKIPS, ci="true").stdout


LAB = """
import pytest

@pytest.mark.lab("vm")
@pytest.mark.parametrize("sector", [512, 4096, 520])
def test_a_drive_is_read(sector):
    assert sector != 520

@pytest.mark.lab("slurm")
def test_a_job_runs():
    pytest.skip("no Slurm")

@pytest.mark.lab("ceph")
def test_is_in_another_part():
    assert False

def test_is_not_in_the_lab():
    assert False
"""


def test_the_lab_runs_the_chosen_parts_and_ends_with_one_table(tmp_path):
    out = run_tests(tmp_path, LAB, "-p", "support.lab", "--lab", "vm", "--lab", "slurm").stdout
    assert out.partition("= the lab =")[2].splitlines()[1:4] == [
        "Part   Outcome             What was tried",
        "slurm  1 skipped           a job runs",
        "vm     1 FAILED, 2 passed  a drive is read",
    ]
    assert "2 deselected" in out


@pytest.mark.parametrize("words", [("get", "--dry-run"), ("get", "--size", "x"), ("--version",)])
def test_a_forked_command_ends_as_a_new_one_does(words, disk, target, monkeypatch):
    Cli(disk, forks=True)("--version")  # so that the server is older than the variable
    monkeypatch.setenv("IOBENCH_TARGET", str(target.relative_to(disk)))
    forked, new = (Cli(disk, forks=forks).start(*words) for forks in (True, False))
    assert isinstance(forked, ForkedCommand)
    without_figures = [re.sub(r"[\d.,]+", "", "".join(p.communicate())) for p in (forked, new)]
    assert without_figures[0] == without_figures[1] != ""
    assert forked.returncode == new.returncode
