"""iobench as a user runs it."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from support.fork_server import ForkedCommand

COMMAND = [sys.executable, "-m", "iobench"]


def _refuse_constant(name):
    raise AssertionError(f"{name} in a result")


@dataclass
class Finished:
    status: int
    out: str
    err: str
    folder: Path

    @property
    def result(self):
        newest = max(self.folder.glob("reports/*/result.json"), key=lambda p: p.stat().st_mtime_ns)
        return json.loads(newest.read_text(), parse_constant=_refuse_constant)

    @property
    def run(self):
        return self.result["runs"][-1]

    @property
    def warnings(self):
        return {warning["code"]: warning["message"] for warning in self.run["warnings"]}


class Cli:
    """Runs the command line. With `forks`, a command given no options of Popen is forked."""

    def __init__(self, folder, forks=False):
        self.folder, self.forks, self.started = folder, forks, []

    def start(self, *words, **options):
        words = [str(word) for word in words]
        # A job's processes are found by their first environment, which in a fork is the server's.
        if self.forks and not options and "IOBENCH_TEST_JOB" not in os.environ:
            process = ForkedCommand(words, self.folder)
        else:
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
            process = subprocess.Popen([*COMMAND, *words], cwd=self.folder, **options)
        self.started.append(process)
        return process

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=60)
        assert "Traceback" not in (err or "")
        assert process.returncode == status, err
        return Finished(process.returncode, out, err, self.folder)

    def __call__(self, *words, status=0, **options):
        return self.finish(self.start(*words, **options), status)

    def stop_all(self):
        for process in self.started:
            if process.returncode is None:
                process.kill()
                process.communicate()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def wait_for_progress(process, title):
    assert any(line.startswith(title) and "%" in line for line in process.stderr)


def contents(folder):
    """Everything under a folder, to compare before and after."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def object_files(folder):
    return sorted(folder.glob("iobench-*/size-*/??/[0-9]*"), key=lambda path: path.name)


def codes(run):
    return {warning.code for warning in run.warnings}
