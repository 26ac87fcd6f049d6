"""What the GPU tests share. They start programs, since CUDA is chosen as a process starts."""

import subprocess
import sys

SMALL = ("--device=cuda:0", "--objects=6", "--size=20000", "--request-size=8K", "--concurrency=4")


def measured(done):
    return {run["memory_path"]: run for run in done.result["runs"] if run["phase"] == "measure"}


def program(text, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", text, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
