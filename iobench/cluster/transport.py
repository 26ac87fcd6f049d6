"""Moves bytes and heartbeats between rank 0 and the other ranks.

The main thread makes every MPI call, and none that blocks, while the work goes on in another. So
heartbeats flow whatever the work is waiting for, and an idle rank sleeps.
"""

from __future__ import annotations

import math
import queue
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from iobench.cluster.job import Timeouts, abort_at_exit, not_joined

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request

T = TypeVar("T")

HEARTBEAT_SECONDS = 0.5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
_MESSAGE, _LAST_MESSAGE, _HEARTBEAT = range(3)
# The pause between polls is this share of the time since the last message, so that a prompt answer
# is seen at once.
_PAUSE_SHARE, _SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 0.0002, 0.025


class _RunningClock:
    """Counts seconds, but not those for which this process was paused and could hear nothing."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a signal handler reads the clock too
        self._seconds, self._read_at = 0.0, time.monotonic()

    def __call__(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            self._seconds += min(self._read_at - before, 2 * HEARTBEAT_SECONDS)
            return self._seconds


class MpiTransport:
    def __init__(self, world: Intracomm, timeouts: Timeouts) -> None:
        self.rank, self.size, self.timeouts = world.rank, world.size, timeouts
        # Not SimpleQueue: before Python 3.13, its `get` may wait for ever if the thread is held up
        # for longer than the timeout.
        self.received: queue.Queue[tuple[int, bytearray]] = queue.Queue()
        self.interrupted = False
        self.now = _RunningClock()
        self.clock = time.pthread_getcpuclockid(threading.get_ident())
        self._to_send: queue.Queue[tuple[int, bytes, int]] = queue.Queue()
        self._sending: list[tuple[Request, int, bytes]] = []
        self._receiving: dict[int, deque[tuple[Request, bytearray, int]]] = defaultdict(deque)
        self._comm = self._own_communicator(world)
        self._polled_at = self._active_at = self._heartbeat_at = self.now()
        peers = [0] if self.rank else range(1, self.size)
        self._heard_at = dict.fromkeys(peers, self._polled_at)  # only peers that may still send
        self._recipients = set(peers)  # those that have not been sent their last message
        self._lost: set[int] = set()
        self._hold_unless_heard_after = -math.inf
        self._held: list[tuple[int, bytes, int]] = []

    def _own_communicator(self, world: Intracomm) -> Intracomm:
        """Return a communicator that a program which calls iobench does not use."""
        comm, request = world.Idup()
        deadline = self.now() + self.timeouts.start_seconds
        while not request.Test():
            if self.now() > deadline:
                abort_at_exit()
                raise not_joined(self.timeouts.start_seconds)
            time.sleep(10 * _SHORTEST_PAUSE_SECONDS)
        return comm

    def send(self, rank: int, data: bytes, *, last: bool = False) -> None:
        self._to_send.put((rank, data, _LAST_MESSAGE if last else _MESSAGE))

    def silent(self, extra_seconds: float = 0.0) -> list[int]:
        """Return the peers that have not been heard from within the timeout."""
        since = self.now() - self.timeouts.silence_seconds - extra_seconds
        return [rank for rank, heard_at in self._heard_at.copy().items() if heard_at < since]

    def give_up_on(self, rank: int) -> None:
        self._lost.add(rank)

    def run(self, work: Callable[[], T], watch: Callable[[], None] = lambda: None) -> T:
        """Run `work` in a thread, and move messages until it and every peer have finished.

        `watch` may raise, to abandon work that hangs.
        """
        outcome: Future[T] = Future()

        def run_work() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        def interrupt(_number: int, _frame: object) -> None:
            self.interrupted = True
            # It is also how MPICH's launcher says that some rank has died, and a send to that one
            # may never return. So rank 0 waits to hear from each again.
            if not self.rank:
                self._hold_unless_heard_after = self.now() + HEARTBEAT_SECONDS / 2

        # Launchers differ in which of these they pass on for Ctrl-C.
        before = {number: signal.signal(number, interrupt) for number in _STOP_SIGNALS}
        try:
            threading.Thread(target=run_work, name="iobench-node", daemon=True).start()
            while not (outcome.done() and self._drained()):
                self._poll()
                watch()
        except BaseException:
            abort_at_exit()
            raise
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
        if self._lost:
            abort_at_exit()
        else:
            self._comm.Free()
        return outcome.result()

    def _drained(self) -> bool:
        self._lost.update(self.silent())
        awaited = {*self._heard_at, *(rank for _, rank, _ in self._sending)}
        awaited.update(rank for rank, _, _ in self._held)
        return self._to_send.empty() and not awaited - self._lost

    def _poll(self) -> None:
        from mpi4py import MPI

        self._polled_at = now = self.now()
        if any(self._receiving.values()) or any(data for _, _, data in self._sending):
            self._active_at = max(self._active_at, now - 0.02)  # data moves only in polls
        pause = _PAUSE_SHARE * (now - self._active_at)
        pause = min(max(pause, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        # A fault of the transport shows as the silence of the rank that it concerns.
        with suppress(queue.Empty, MPI.Exception):
            held, self._held = self._held, []
            for message in held:
                self._start_send(*message)
            self._start_send(*self._to_send.get(timeout=pause))
            while True:
                self._start_send(*self._to_send.get_nowait())
        with suppress(MPI.Exception):
            self._queue_heartbeats()
        with suppress(MPI.Exception):
            self._receive()
        with suppress(MPI.Exception):
            self._sending = [sent for sent in self._sending if not sent[0].Test()]

    def _start_send(self, rank: int, data: bytes, tag: int) -> None:
        if rank not in self._recipients or rank in self._lost:
            return
        if self._heard_at.get(rank, math.inf) < self._hold_unless_heard_after:
            self._held.append((rank, data, tag))
            return
        if data:
            self._active_at = self.now()
        if tag == _LAST_MESSAGE:
            self._recipients.remove(rank)
        self._sending.append((self._comm.Isend(data, rank, tag), rank, data))

    def _queue_heartbeats(self) -> None:
        if self._polled_at - self._heartbeat_at >= HEARTBEAT_SECONDS:
            self._heartbeat_at = self._polled_at
            for rank in self._recipients - {rank for _, rank, _ in self._sending}:
                self._to_send.put((rank, b"", _HEARTBEAT))

    def _receive(self) -> None:
        from mpi4py import MPI

        status = MPI.Status()
        # MPICH takes in one message for each probe that finds none, and shows it to the next.
        while message := self._comm.Improbe(status=status) or self._comm.Improbe(status=status):
            data = bytearray(status.Get_count())
            self._receiving[status.source].append((message.Irecv(data), data, status.tag))
        for rank, pending in list(self._receiving.items()):
            while pending and pending[0][0].Test():
                _, data, tag = pending.popleft()
                self._heard_at[rank] = self.now()
                if tag != _HEARTBEAT:
                    self._active_at = self.now()
                    self.received.put((rank, data))
                if tag == _LAST_MESSAGE:
                    del self._heard_at[rank]
            if not pending:
                del self._receiving[rank]
