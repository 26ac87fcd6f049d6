"""Messages between rank 0 and the others.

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

from iobench.cluster.job import Patience, abort_at_exit, not_joined

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request

T = TypeVar("T")

HEARTBEAT_SECONDS = 0.5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
_LETTER, _LAST_LETTER, _HEARTBEAT = range(3)
# The pause between looks is this share of the time since the last letter, so that an answer to a
# letter is seen at once.
_PAUSE_SHARE, _SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 0.0002, 0.025


class MpiTransport:
    def __init__(self, world: Intracomm, patience: Patience) -> None:
        self.rank, self.size, self.patience = world.rank, world.size, patience
        self.inbox: queue.SimpleQueue[tuple[int, bytearray]] = queue.SimpleQueue()
        self.interrupted = False
        self.clock = time.pthread_getcpuclockid(threading.get_ident())
        self._outbox: queue.SimpleQueue[tuple[int, bytes, int]] = queue.SimpleQueue()
        self._sending: list[tuple[Request, int, bytes]] = []
        self._receiving: dict[int, deque[tuple[Request, bytearray, int]]] = defaultdict(deque)
        self._comm = self._own_communicator(world)
        self._looked_at = self._letter_at = self._beat_at = time.monotonic()
        peers = [0] if self.rank else range(1, self.size)
        self._heard_at = dict.fromkeys(peers, self._looked_at)  # of those that may yet write
        self._listeners = set(peers)
        self._lost: set[int] = set()
        self._doubted_until = -math.inf
        self._held: list[tuple[int, bytes, int]] = []

    def _own_communicator(self, world: Intracomm) -> Intracomm:
        """Keeps our letters apart from those of a program that calls iobench."""
        comm, request = world.Idup()
        deadline = time.monotonic() + self.patience.start_seconds
        while not request.Test():
            if time.monotonic() > deadline:
                abort_at_exit()
                raise not_joined(self.patience.start_seconds)
            time.sleep(10 * _SHORTEST_PAUSE_SECONDS)
        return comm

    def send(self, rank: int, letter: bytes, *, last: bool = False) -> None:
        self._outbox.put((rank, letter, _LAST_LETTER if last else _LETTER))

    def silent(self, extra_seconds: float = 0.0) -> list[int]:
        since = time.monotonic() - self.patience.silence_seconds - extra_seconds
        return [rank for rank, heard_at in self._heard_at.copy().items() if heard_at < since]

    def give_up_on(self, rank: int) -> None:
        self._lost.add(rank)

    def carry(self, work: Callable[[], T], watch: Callable[[], None] = lambda: None) -> T:
        """Delivers letters until `work` has ended and every peer has sent its last.

        `watch` may raise, to abandon work that hangs.
        """
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        def interrupt(_number: int, _frame: object) -> None:
            self.interrupted = True
            # It is also how MPICH's launcher says that some rank has died, and a send to that one
            # may never return. So rank 0 waits to hear from each again.
            if not self.rank:
                self._doubted_until = time.monotonic() + HEARTBEAT_SECONDS / 2

        # Launchers differ in which of these they pass on for Ctrl-C.
        before = {number: signal.signal(number, interrupt) for number in _STOP_SIGNALS}
        try:
            threading.Thread(target=run, name="iobench-node", daemon=True).start()
            while not (outcome.done() and self._settled()):
                self._look()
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

    def _settled(self) -> bool:
        self._lost.update(self.silent())
        awaited = {*self._heard_at, *(rank for _, rank, _ in self._sending)}
        awaited.update(rank for rank, _, _ in self._held)
        return self._outbox.empty() and not awaited - self._lost

    def _look(self) -> None:
        from mpi4py import MPI

        now = time.monotonic()
        if (away := now - self._looked_at) > 2 * HEARTBEAT_SECONDS:  # we were the silent one
            self._heard_at = {rank: at + away for rank, at in self._heard_at.items()}
        self._looked_at = now
        if any(self._receiving.values()) or any(letter for _, _, letter in self._sending):
            self._letter_at = max(self._letter_at, now - 0.02)  # a long one moves only as we look
        pause = _PAUSE_SHARE * (now - self._letter_at)
        pause = min(max(pause, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        # A fault of the transport shows as the silence of the rank that it concerns.
        with suppress(queue.Empty, MPI.Exception):
            self._release_held()
            self._dispatch(*self._outbox.get(timeout=pause))
            while True:
                self._dispatch(*self._outbox.get_nowait())
        with suppress(MPI.Exception):
            self._beat()
        with suppress(MPI.Exception):
            self._collect()
        with suppress(MPI.Exception):
            self._sending = [sent for sent in self._sending if not sent[0].Test()]

    def _release_held(self) -> None:
        held, self._held = self._held, []
        for each in held:
            self._dispatch(*each)

    def _dispatch(self, rank: int, letter: bytes, tag: int) -> None:
        if rank not in self._listeners or rank in self._lost:
            return
        if self._heard_at.get(rank, math.inf) < self._doubted_until:
            self._held.append((rank, letter, tag))
            return
        if letter:
            self._letter_at = time.monotonic()
        if tag == _LAST_LETTER:
            self._listeners.remove(rank)
        self._sending.append((self._comm.Isend(letter, rank, tag), rank, letter))

    def _beat(self) -> None:
        if self._looked_at - self._beat_at >= HEARTBEAT_SECONDS:
            self._beat_at = self._looked_at
            for rank in self._listeners - {rank for _, rank, _ in self._sending}:
                self._outbox.put((rank, b"", _HEARTBEAT))

    def _collect(self) -> None:
        from mpi4py import MPI

        status = MPI.Status()
        while message := self._comm.Improbe(status=status):
            letter = bytearray(status.Get_count())
            self._receiving[status.source].append((message.Irecv(letter), letter, status.tag))
        for rank, letters in list(self._receiving.items()):
            while letters and letters[0][0].Test():
                _, letter, tag = letters.popleft()
                self._heard_at[rank] = time.monotonic()
                if tag != _HEARTBEAT:
                    self._letter_at = time.monotonic()
                    self.inbox.put((rank, letter))
                if tag == _LAST_LETTER:
                    del self._heard_at[rank]
            if not letters:
                del self._receiving[rank]
