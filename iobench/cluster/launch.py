"""Starts an MPI job, and watches over it until no process of it is left.

The ranks write messages to their standard output. Rank 0 reads its task from its standard input,
and stops when more comes or that closes. launched.py is their end of these pipes.
"""

import base64
import os
import pickle
import re
import selectors
import signal
import subprocess
import sys
import time
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import IO

import msgspec

from iobench.cluster import messages, mpiexec, processes
from iobench.cluster.job import SAME_MPI_REMEDY, Timeouts
from iobench.cluster.messages import Alive, Ended, JobOutcome, Started, ToLauncher
from iobench.errors import IobenchError, NodeLost, explained, printable
from iobench.listener import Event, Listener, ResultOpened

_POLL_SECONDS = 0.1
_EXIT_SECONDS = 5.0
_KILL_SECONDS = 2.0
_KEPT_LINES = 12
_MAX_NAMED_RANKS = 8
_START_REMEDY = (
    "Each host must be reachable by ssh without a prompt, reach this one in turn, and have this "
    "Python at the same path. If it is only slow, raise --timeout."
)
_ENDED_TOO_SOON = (
    "mpiexec ended before the nodes had finished: `iobench clean` removes what is left"
)


class Launch:
    """Runs `module` in `folder` on each rank. The module must call `launched.main`."""

    def __init__(
        self, module: str, ranks: int, hosts: Sequence[str], timeout: float, folder: str
    ) -> None:
        self._names = list(hosts[:ranks]) or ["localhost"] * ranks
        self._timeouts = Timeouts.from_option(timeout)
        self._started: dict[int, str] = {}
        self._last_lines: deque[str] = deque(maxlen=_KEPT_LINES)  # to quote in an error
        self._joined = False  # every rank has joined in MPI
        self._may_have_written = False  # if so, Ctrl-C must leave the job time to tidy
        self._descendants: set[processes.Process] = set()
        version = messages.code_version()
        program = [sys.executable, "-m", module, version, str(timeout), folder or "/"]
        words = [*mpiexec.command(ranks, hosts), *program]
        with explained(f"run {printable(words[0])}", _START_REMEDY):
            self._process = subprocess.Popen(
                words,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env=mpiexec.environment(hosts),
                start_new_session=True,  # on Ctrl-C, mpiexec leaves its ranks no time to tidy
                preexec_fn=lambda: processes.end_with_parent(signal.SIGTERM),
            )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin = self._process.stdin
        self._streams = {self._process.stdout: bytearray(), self._process.stderr: bytearray()}

    def run(self, task: object, listener: Listener) -> None:
        """Give `task` to rank 0, pass its events to `listener`, and raise its error, if any."""
        outcome = None
        try:
            outcome = self._follow(task, listener)
        finally:
            listener.ended()
            self._close(orderly=bool(outcome and not outcome.failure))
        if outcome.interrupted:
            raise KeyboardInterrupt
        if outcome.cause:
            raise (NodeLost if outcome.failure else IobenchError)(outcome.cause, outcome.remedy)

    def _follow(self, task: object, listener: Listener) -> JobOutcome:
        unsent = base64.b64encode(zlib.compress(pickle.dumps(task))) + b"\n"
        os.set_blocking(self._stdin.fileno(), False)
        heard_at, interrupted, polled_at = time.monotonic(), False, time.monotonic()
        while True:
            try:
                running, received = self._process.poll() is None, self._read(_POLL_SECONDS)
                # Time for which we were stopped, or busy, is not the job's silence.
                heard_at += max(0, time.monotonic() - polled_at - 10 * _POLL_SECONDS)
                polled_at = time.monotonic()
                for message in received:
                    heard_at = polled_at
                    if isinstance(message, Ended):
                        return message.outcome
                    self._handle(message, listener)
                interrupted = interrupted or listener.stop_requested
                if not running and not received:
                    if not (interrupted and self._may_have_written):
                        raise self._explain_exit()
                    listener.noted(_ENDED_TOO_SOON)  # Slurm signals every process of a job
                    return JobOutcome(interrupted=True)
                self._check_silence(polled_at - heard_at)
                # A task may be long, and mpiexec gives up on a rank that is not yet reading it.
                if unsent and self._joined:
                    with suppress(BrokenPipeError):
                        unsent = unsent[self._stdin.write(unsent) or 0 :]
                if interrupted:
                    self._request_stop()
            except KeyboardInterrupt:
                interrupted = True
            if interrupted and not self._may_have_written:
                raise KeyboardInterrupt

    def _request_stop(self) -> None:
        if not self._stdin.closed:
            with suppress(BrokenPipeError):
                self._stdin.write(b"\n")  # Open MPI 5 does not pass on the end of the input
            self._stdin.close()

    def _handle(self, message: Started | Alive | Event, listener: Listener) -> None:
        if isinstance(message, Started):
            rank, host = message.rank_and_host
            self._started[rank] = printable(host)
        elif not isinstance(message, Alive):
            self._may_have_written |= isinstance(message, ResultOpened)
            listener.handle(message)
        elif not self._joined:
            self._joined = True
            self._note_descendants()

    def _read(self, seconds: float) -> list[ToLauncher]:
        with closing(selectors.DefaultSelector()) as selector:
            for stream in self._streams:
                selector.register(stream, selectors.EVENT_READ, stream)
            ready = [key.data for key, _ in selector.select(seconds)]
        return [message for stream in ready for message in self._read_lines(stream)]

    def _read_lines(self, stream: IO[bytes]) -> Iterator[ToLauncher]:
        pending = self._streams[stream]
        if not (chunk := stream.read(2**20)):
            del self._streams[stream]
            stream.close()
        pending += chunk or b"\n"
        while (end := pending.find(b"\n")) >= 0:
            line = bytes(pending[:end])
            del pending[: end + 1]
            try:
                yield msgspec.json.decode(line.partition(messages.MARK)[2], type=ToLauncher)
            except msgspec.ValidationError:
                raise  # a fault of ours, which must not lose a run in silence
            except (msgspec.DecodeError, UnicodeError):
                if re.search(rb"\w", line):
                    self._last_lines.append(printable(line.strip(b"= \t\r"))[:200])

    def _label(self, rank: int) -> str:
        return f"{self._started.get(rank, self._names[rank])} (rank {rank})"

    def _quote(self) -> str:
        return "".join(f"\n  | {line}" for line in self._last_lines)

    def _explain_start(self, how: str) -> IobenchError:
        if not (missing := [rank for rank in range(len(self._names)) if rank not in self._started]):
            return IobenchError(
                f"the ranks started, but could not join in MPI{how}",
                f"Check the network between the hosts. {SAME_MPI_REMEDY}",
            )
        named = ", ".join(map(self._label, missing[:_MAX_NAMED_RANKS]))
        more = f" and {len(missing) - _MAX_NAMED_RANKS} more" if missing[_MAX_NAMED_RANKS:] else ""
        return IobenchError(f"{named}{more} did not start{how}", _START_REMEDY)

    def _check_silence(self, silent_seconds: float) -> None:
        timeouts = self._timeouts
        if self._joined and silent_seconds > timeouts.silence_seconds:
            raise NodeLost(
                f"{self._label(0)}: silent for {timeouts.silence_seconds:g} s: it has died, "
                f"hangs or is cut off{self._quote()}",
                "Check that host, its network and its kernel log.",
            )
        if not self._joined and silent_seconds > timeouts.start_seconds:
            raise self._explain_start(f" within {timeouts.start_seconds:g} s{self._quote()}")

    def _explain_exit(self) -> IobenchError:
        status = f"mpiexec ended with status {self._process.returncode}{self._quote()}"
        if self._joined:
            return NodeLost(f"a rank died, and {status}", "Check that host's kernel log.")
        return self._explain_start(f": {status}")

    def _note_descendants(self) -> None:
        if self._process.poll() is None:
            self._descendants |= processes.descendants(self._process.pid)

    def _close(self, *, orderly: bool) -> None:
        """End the job. mpiexec passes SIGTERM on, and a rank that it cannot reach ends itself."""
        self._stdin.close()
        try:
            if orderly and self._joined:  # before that, the others wait in MPI_Init
                self._await_exit(_EXIT_SECONDS)
            self._note_descendants()
            self._process.terminate()
            self._await_exit(_KILL_SECONDS)
        finally:
            self._process.kill()
            processes.kill(self._descendants)
            self._process.wait()
            for stream in self._streams:
                stream.close()

    def _await_exit(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._process.poll() is None and time.monotonic() < deadline:
            self._read(_POLL_SECONDS / 10)
