"""A deadline for a call that holds the GIL, during which no thread or handler of ours can run."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from iobench.errors import IobenchError

_PROGRAM = """
import os, select, sys
if not select.select([0], [], [], float(sys.argv[1]))[0]:
    print(sys.argv[2], file=sys.stderr, flush=True)
    os.kill(os.getppid(), 9)
"""


@contextmanager
def killed_after(seconds: float, error: IobenchError) -> Iterator[None]:
    """Print `error` and kill this process if the block takes too long. Ctrl-C kills it too."""
    with ExitStack() as stack:
        words = [sys.executable, "-IS", "-c", _PROGRAM, str(seconds), f"error: {error}"]
        stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, start_new_session=True))
        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(number, signal.SIG_DFL)
            stack.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        yield
