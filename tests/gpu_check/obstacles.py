"""What keeps cuFile from working here. Opening it can hang, so that is tried once for all steps."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from iobench.memory import cufile

_probe = cufile.obstacle


def _remembered(name, find, *, if_ended=None):
    if not (folder := os.environ.get("GPU_CHECK_FOLDER")):
        return find()
    if not (answer := Path(folder, f"{name}.log")).exists():
        if if_ended:
            answer.write_text(if_ended)
        answer.write_text(find() or "")
    return answer.read_text() or None


@functools.cache
def of_opening(*, compat):
    name = "opening-compat" if compat else "opening-direct"
    return _remembered(name, lambda: _probe(compat=compat))


def share_with_iobench():
    cufile.obstacle = of_opening


def of_compat(target, device):
    """Only a read shows whether cuFile serves a filesystem."""

    def read():
        words = ["get", target, f"--device={device}", "--memory-path=compat", "--size=4KiB"]
        with tempfile.TemporaryDirectory() as output:
            command = [sys.executable, "-m", "iobench", *words, "--objects=1", f"--output={output}"]
            done = subprocess.run(command, capture_output=True, text=True)
        cause = done.stderr.rpartition("error: ")[2].partition("\n")[0]
        return (cause or "cuFile crashed") if done.returncode else None

    if target == "null:":
        return "cuFile works only on files"
    hung = "a first read did not end in time"
    return of_opening(compat=True) or _remembered("reading-compat", read, if_ended=hung)
