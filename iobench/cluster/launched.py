"""What a rank does when iobench has started it. launch.py is the other end of its pipes."""

import base64
import os
import pickle
import signal
import sys
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import msgspec

from iobench.cluster import job, messages, processes, roles
from iobench.cluster.messages import Alive, Ended, JobOutcome, Started, code_version
from iobench.cluster.roles import MakeNode, N
from iobench.cluster.rpc import Rpc
from iobench.cluster.transport import HEARTBEAT_SECONDS
from iobench.errors import IobenchError, internal_error
from iobench.listener import Listener

Task = TypeVar("Task")

# The launcher knows which ranks are missing, so it must be the first to give up on them.
_JOIN_TIMEOUT_FACTOR = 10


class _Pipes(Listener):
    """Standard output carries messages to the launcher, and standard input carries its task."""

    stop_requested = False

    def __init__(self) -> None:
        self._output, self._lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
        os.dup2(2, 1)  # so that nothing else is printed among the messages

    def handle(self, message: messages.ToLauncher) -> None:
        with self._lock, suppress(OSError):
            self._output.write(messages.MARK + msgspec.json.encode(message) + b"\n")
            self._output.flush()

    def end(self, error: BaseException | None) -> None:
        outcome = JobOutcome(interrupted=isinstance(error, KeyboardInterrupt))
        if isinstance(error, IobenchError):
            outcome = JobOutcome(cause=error.cause, remedy=error.remedy, failure=error.is_failure)
        self.handle(Ended(outcome))

    def receive_task(self) -> bytes:
        """Return the task, which the launcher sends once it has had the first heartbeat."""
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        with open(0, "rb", closefd=False) as stdin:
            task = zlib.decompress(base64.b64decode(stdin.readline()))
        threading.Thread(target=self._await_stop, daemon=True).start()
        return task

    def _send_heartbeats(self) -> None:
        while True:
            self.handle(Alive())
            time.sleep(HEARTBEAT_SECONDS)

    def _await_stop(self) -> None:
        os.read(0, 1)
        self.stop_requested = True


def _ping(_node: object) -> None: ...


def _lead(run: Callable[[Task, Rpc[N], Listener], None], pipes: _Pipes, rpc: Rpc[N]) -> None:
    try:
        task: Task = pickle.loads(pipes.receive_task())
        try:
            run(task, rpc, pipes)
        except KeyboardInterrupt:
            rpc.ask(_ping, [()] * rpc.size)  # the signal may have meant that a rank died
            raise
    except (IobenchError, KeyboardInterrupt) as error:
        pipes.end(error)
    except Exception as error:
        pipes.end(rpc.name_nodes_in([(0, internal_error(error))]))
    else:
        pipes.end(None)


def main(make_node: MakeNode[N], run: Callable[[Task, Rpc[N], Listener], None]) -> None:
    """Run one rank of the job. Rank 0 calls `run` with the launcher's task."""
    version, timeout, folder = sys.argv[1], float(sys.argv[2]), sys.argv[3]
    processes.end_with_parent(signal.SIGKILL)
    pipes, own = _Pipes(), job.membership()
    pipes.handle(Started((own.rank, job.host_name())))
    with suppress(OSError):  # targets do not depend on it, but a relative --ca-bundle does
        os.chdir(folder)
    lead = partial(_lead, run, pipes)
    try:
        if version != code_version():
            raise IobenchError(
                f"it has iobench {code_version()}, and the host that launched it {version}",
                messages.VERSION_REMEDY,
            )
        if own.size > 1:
            job.join(_JOIN_TIMEOUT_FACTOR * job.Timeouts.from_option(timeout).start_seconds)
            roles.run_in_job(make_node, lead, pipes, timeout)
        else:
            roles.run_alone(make_node, lead, pipes)
    except IobenchError as error:
        if not pipes.muted:
            label = f"{job.host_name()} (rank {own.rank})"
            error.cause = error.cause if label in error.cause else f"{label}: {error.cause}"
            pipes.end(error)
