"""Starts `python -m iobench` by forking an interpreter that has already done the imports.

Imports are most of a short command's CPU time, and the suite runs over a thousand commands. The
command still is a child of the test, with its own arguments, environment, folder and pipes.
"""

import atexit
import ctypes
import gc
import importlib
import json
import os
import resource
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path

PRELOADED = (
    "iobench.cli.main",
    "iobench.cli.commands",
    "iobench.measuring",
    "iobench.reporting.charts.drawing",
    "iobench.results.files",
    "iobench.targets.s3.target",
    "iobench.workloads.command",
    "iobench.api",
    "iobench.cluster.launch",
    "pydantic.type_adapter",
    "typer",
)
# The dynamic linker, the interpreter or an import reads these, so a fork cannot change them.
READ_AT_START = ("HOME", "LANG", "LC_", "LD_", "MPL", "PYTHON", "TZ", "XDG_")
CONSTANTS = "TEST_CONSTANTS"  # a variable with JSON that shortens the waits of forked commands
MOST_SERVERS = 3
PR_SET_CHILD_SUBREAPER = 36

_servers = {}


def _inherited_state():
    """A server is reused only while a new process would begin as it did."""
    return (
        tuple(sorted(item for item in os.environ.items() if item[0].startswith(READ_AT_START))),
        tuple(os.readlink(f"/proc/thread-self/ns/{kind}") for kind in ("mnt", "net", "uts")),
        frozenset(os.sched_getaffinity(0)),
        tuple(resource.getrlimit(limit) for limit in range(resource.RLIMIT_RTTIME + 1)),
        tuple(signal.getsignal(number) == signal.SIG_IGN for number in range(1, 32)),
        Path("/proc/self/cgroup").read_text(),
    )


class _Server:
    def __init__(self):
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen([sys.executable, __file__], stdin=theirs)

    def fork(self, words, folder, out, err):
        # The command is forked twice over. As its parent exits, the kernel makes it our child.
        prctl = ctypes.CDLL(None).prctl
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            request = json.dumps([words, str(folder), dict(os.environ)])
            socket.send_fds(self.channel, [request.encode()], [out, err])
            return int(self.channel.recv(32))
        finally:
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)

    def stop(self):
        self.channel.close()
        self.process.kill()
        self.process.wait()


@atexit.register
def _stop_servers(keep=0):
    while len(_servers) > keep:
        _servers.pop(next(iter(_servers))).stop()


def _server():
    state = _inherited_state()
    server = _servers.pop(state, None)
    if server and server.process.poll() is not None:  # the time limit kills a test's processes
        server.stop()
        server = None
    _stop_servers(keep=MOST_SERVERS - 1)
    _servers[state] = server or _Server()
    return _servers[state]


class ForkedCommand(subprocess.Popen):
    """Is `Popen([python, "-m", "iobench", *words])` with text pipes for its output."""

    def __init__(self, words, folder):
        self._folder = folder
        super().__init__(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def _get_handles(self, *streams):
        self._handles = super()._get_handles(*streams)
        return self._handles

    def _execute_child(self, words, *_):
        _, _, _, out, _, err = self._handles
        self.pid = _server().fork(words, self._folder, out, err)
        self._child_created = True
        self._close_pipe_fds(*self._handles)


def _serve():
    """Returns only in a forked command, with what that is to run."""
    channel = socket.socket(fileno=0)
    while True:
        request, pipes, _, _ = socket.recv_fds(channel, 1 << 20, 2)
        if not request:
            sys.exit()
        read_end, write_end = os.pipe()
        if not (parent := os.fork()):
            if command := os.fork():
                os.write(write_end, b"%d" % command)
                os._exit(0)
            channel.detach()
            for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *pipes]):
                os.dup2(descriptor, number)
                os.close(descriptor)
            os.close(read_end)
            os.close(write_end)
            return json.loads(request)
        os.waitpid(parent, 0)
        channel.send(os.read(read_end, 32))
        for descriptor in (read_end, write_end, *pipes):
            os.close(descriptor)


def _main():
    del sys.path[0]  # this folder
    gc.disable()
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    words, folder, environment = _serve()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    # The old streams took their buffering and their position from other files.
    sys.stdout = sys.__stdout__ = _reopened(sys.stdout, line_buffering=False)
    sys.stderr = sys.__stderr__ = _reopened(sys.stderr, line_buffering=True)
    sys.argv[1:] = words
    for name, value in json.loads(os.environ.get(CONSTANTS, "{}")).items():
        module, _, attribute = name.rpartition(".")
        setattr(importlib.import_module(module), attribute, value)
    runpy.run_module("iobench", run_name="__main__", alter_sys=True)


def _reopened(stream, line_buffering):
    settings = {"encoding": stream.encoding, "errors": stream.errors, "closefd": False}
    return open(stream.fileno(), "w", buffering=1 if line_buffering else -1, **settings)


if __name__ == "__main__":
    _main()
