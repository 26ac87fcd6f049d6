"""The suite's own guards, each tried in a pytest of its own."""

import os
import signal
import subprocess
import sys

from support import needs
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
