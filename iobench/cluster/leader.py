"""Rank 0's side of a job: it decides everything, and is a node too."""

import math
import pickle
import queue
import time
from collections.abc import Callable
from typing import Any, TypeVar

from iobench import __version__
from iobench.cluster import job
from iobench.cluster.member import Kind, read_greeting
from iobench.cluster.rpc import Arguments, Rpc, never
from iobench.cluster.transport import HEARTBEAT_SECONDS, MpiTransport
from iobench.errors import IobenchError, NodeLost

N = TypeVar("N")
T = TypeVar("T")

_POLL_SECONDS = 0.1
_LAGGING_FACTOR = 10
_REMEDY = "Check that host, its network and its kernel log. If it was only busy, raise --timeout."


class _Lag:
    """Judges the nodes that have not yet answered a brief call by those that have."""

    def __init__(self, nodes: int, allowance_seconds: float) -> None:
        self._nodes, self._allowance_seconds = nodes, allowance_seconds
        self._start, self._limit = time.monotonic(), math.inf

    def verdict(self, answers: int) -> str | None:
        waited = time.monotonic() - self._start
        if answers:
            few = answers < self._nodes / 2  # which may have had the least to do
            allowance = self._allowance_seconds * (_LAGGING_FACTOR if few else 1)
            self._limit = min(self._limit, _LAGGING_FACTOR * waited + allowance)
        if waited > self._limit:
            return f"it hangs: it has not done in {waited:.0f} s what others have"
        return None


class Leader(Rpc[N]):
    def __init__(self, own: N, post: MpiTransport, note: Callable[[str], None]) -> None:
        super().__init__(own)
        self.size, self.mpi = post.size, job.library_version()
        self._post, self._note = post, note
        self._hosts = {0: job.host_name()}
        self._versions = {0: __version__}
        self._lost: dict[int, NodeLost] = {}
        self._awaited: set[int] = set()
        self._answers: dict[int, Any] = {}
        self._progress: dict[int, tuple[int, int]] = {}
        self._failed: Callable[[Any], bool] = never
        self._own_lag: _Lag | None = None

    @property
    def interrupted(self) -> bool:  # type: ignore[override]
        return self._post.interrupted

    def label(self, rank: int) -> str:
        return f"{self._hosts[rank]} (rank {rank})" if rank in self._hosts else f"rank {rank}"

    def greet(self) -> None:
        """Nothing is unpickled before every rank is known to run the same code."""
        self._awaited = set(range(1, self.size))
        while self._awaited:
            self._read(_POLL_SECONDS)
        if self._lost:
            raise self.attributed(list(self._lost.items()))
        for rank, version in self._versions.items():
            if version != __version__:
                raise IobenchError(
                    f"{self.label(rank)} has iobench {version}, and {self.label(0)} {__version__}",
                    "Install the same version on every host.",
                )

    def dismiss(self, verdict: object) -> None:
        same_code = pickle.dumps((Kind.END, verdict))
        for rank in range(1, self.size):
            alike = self._versions.get(rank) == __version__
            self._post.send(rank, same_code if alike else b"", last=True)

    def others_progress(self) -> tuple[int, int]:
        self._read(0)
        counts = self._progress.values()
        return sum(count[0] for count in counts), sum(count[1] for count in counts)

    def halt(self) -> None:
        if not self.halted:
            self.halted = True
            for rank in self._awaited:
                self._post.send(rank, pickle.dumps((Kind.HALT, None)))

    def gather(
        self,
        method: Callable[..., T],
        arguments: Arguments,
        *,
        brief: bool = False,
        failed: Callable[[T], bool] = never,
        meanwhile: Callable[[], None] | None = None,
    ) -> list[T | IobenchError]:
        self.halted, self._failed, self._progress = False, failed, {}
        self._answers = dict(self._lost)
        self._awaited = set(range(1, len(arguments))) - self._lost.keys()
        allowance = self._post.patience.start_seconds
        lag = self._own_lag = _Lag(len(arguments), allowance) if brief else None
        for rank in sorted(self._awaited):
            self._post.send(rank, pickle.dumps((Kind.CALL, (method, arguments[rank]))))
        try:
            self._accept(0, super().gather(method, arguments)[0])
        except BaseException:
            self.halt()
            raise
        finally:
            self._own_lag = None
            self._await_answers(lag, meanwhile)
        return [self._answers[rank] for rank in range(len(arguments))]

    def watch_own_call(self) -> None:
        """From the post's thread, since ours may be the one that hangs."""
        if (lag := self._own_lag) and (how := lag.verdict(self._post.inbox.qsize())):
            raise self.attributed([(0, NodeLost(how, _REMEDY))])

    def _await_answers(self, lag: _Lag | None, meanwhile: Callable[[], None] | None) -> None:
        while self._awaited:
            if lag and (how := lag.verdict(len(self._answers))):
                for rank in list(self._awaited):
                    self._lose(rank, how)
            self._read(_POLL_SECONDS)
            if meanwhile:
                meanwhile()

    def _read(self, seconds: float) -> None:
        try:
            self._open(*self._post.inbox.get(timeout=seconds))
            while True:
                self._open(*self._post.inbox.get_nowait())
        except queue.Empty:
            pass
        # A node that is cut off from us gives up first, and has stopped writing by now.
        for rank in self._post.silent(2 * HEARTBEAT_SECONDS):
            if rank not in self._lost:
                seconds = self._post.patience.silence_seconds
                self._lose(rank, f"silent for {seconds:g} s: it has died, hangs or is cut off")

    def _open(self, rank: int, letter: bytearray) -> None:
        if rank in self._lost or not letter:
            return
        if rank not in self._hosts:
            self._versions[rank], self._hosts[rank] = read_greeting(letter)
            self._awaited.discard(rank)
            return
        kind, content = pickle.loads(letter)
        if kind == Kind.PROGRESS:
            self._progress[rank] = content
        elif kind == Kind.NOTE:
            self._note(f"{self.label(rank)}: {content}")
        else:
            self._accept(rank, content)

    def _accept(self, rank: int, answer: object) -> None:
        self._awaited.discard(rank)
        self._answers[rank] = answer
        if isinstance(answer, IobenchError) or self._failed(answer):
            self.halt()

    def _lose(self, rank: int, how: str) -> None:
        self._post.give_up_on(rank)
        self._lost[rank] = NodeLost(how, _REMEDY)
        if rank in self._awaited:
            self._accept(rank, self._lost[rank])
