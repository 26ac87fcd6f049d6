"""Starts parts of iobench in a new Python. CUDA does not survive a fork without an exec."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def start(
    function: Callable[..., object], *arguments: int, **options: Any
) -> subprocess.Popen[bytes]:
    """Call a module-level function in a child process. The options are those of Popen."""
    module, call = function.__module__, f"{function.__name__}{arguments!r}"
    program = f"import sys; sys.path = sys.argv[1:]; import {module}; {module}.{call}"
    # -I keeps Python from importing modules from whatever folder the user is in.
    words = [sys.executable, "-I", "-c", program, *sys.path]
    return subprocess.Popen(words, stdin=subprocess.DEVNULL, **options)


def kill(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the kernel cannot die
        child.wait(1)
