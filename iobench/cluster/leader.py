"""Rank 0 is the leader: it makes every call, watches the workers, and is a node too."""

import math
import pickle
import queue
from collections.abc import Callable
from typing import TypeVar, cast

from iobench.cluster import job, messages
from iobench.cluster.messages import Finish, code_version
from iobench.cluster.rpc import Arguments, Rpc, never
from iobench.cluster.transport import HEARTBEAT_SECONDS, MpiTransport
from iobench.errors import IobenchError, NodeLost, printable
from iobench.listener import Advanced, Counted, CountEnded, Listener, Noted, Sample
from iobench.system.calls import Answer, Call, Halt

N = TypeVar("N")
T = TypeVar("T")

_POLL_SECONDS = 0.1
_LAGGING_FACTOR = 10
_REMEDY = "Check that host, its network and its kernel log. If it was only busy, raise --timeout."


class _Deadline:
    """The deadline of a brief call, which is set by how soon the first nodes answer."""

    def __init__(self, nodes: int, allowance_seconds: float, now: Callable[[], float]) -> None:
        self._nodes, self._allowance_seconds = nodes, allowance_seconds
        self._now, self._start, self._limit = now, now(), math.inf

    def overdue(self, answers: int) -> str | None:
        """Return what to say of the nodes that have not answered, if their time is up."""
        waited = self._now() - self._start
        if answers:
            few = answers < self._nodes / 2  # those may have had the least to do
            allowance = self._allowance_seconds * (_LAGGING_FACTOR if few else 1)
            self._limit = min(self._limit, _LAGGING_FACTOR * waited + allowance)
        if waited > self._limit:
            return f"it hangs: it has not done in {waited:.0f} s what others have"
        return None


class Leader(Rpc[N]):
    def __init__(self, own: N, transport: MpiTransport, listener: Listener) -> None:
        super().__init__(own)
        self.size, self.mpi = transport.size, job.library_version()
        self._transport, self._listener = transport, listener
        self._hosts = {0: job.host_name()}
        self._versions = {0: code_version()}
        self._lost: dict[int, NodeLost] = {}
        self._awaited: set[int] = set()
        self._answers: dict[int, object] = {}
        self._progress: dict[int, Advanced] = {}
        self._counting_rank: int | None = None  # the worker whose listing or removal is shown
        self._failed: Callable[..., bool] = never
        self._own_deadline: _Deadline | None = None

    @property
    def interrupted(self) -> bool:
        return self._transport.interrupted

    def label(self, rank: int) -> str:
        return f"{self._hosts[rank]} (rank {rank})" if rank in self._hosts else f"rank {rank}"

    def await_greetings(self) -> None:
        """Check that every rank runs the same code. Nothing is unpickled before this."""
        self._awaited = set(range(1, self.size))
        while self._awaited:
            self._receive(_POLL_SECONDS)
        if self._lost:
            raise self.name_nodes_in(list(self._lost.items()))
        for rank, version in self._versions.items():
            if version != (own := code_version()):
                raise IobenchError(
                    f"{self.label(rank)} has iobench {version}, and {self.label(0)} {own}",
                    messages.VERSION_REMEDY,
                )

    def finish(self, outcome: object) -> None:
        """Send each worker its last message, which is empty if it could not unpickle ours."""
        data = pickle.dumps(Finish(outcome))
        for rank in range(1, self.size):
            same_code = self._versions.get(rank) == code_version()
            self._transport.send(rank, data if same_code else b"", last=True)

    def others_progress(self) -> Advanced:
        self._receive(0)
        return sum(self._progress.values(), Advanced(0, 0))

    def halt(self) -> None:
        if not self.halted:
            self.halted = True
            for rank in self._awaited:
                self._send(rank, Halt())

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
        allowance, now = self._transport.timeouts.start_seconds, self._transport.now
        deadline = self._own_deadline = _Deadline(len(arguments), allowance, now) if brief else None
        for rank in sorted(self._awaited):
            self._send(rank, Call(method, arguments[rank]))
        try:
            self._accept(0, super().gather(method, arguments)[0])
        except BaseException:
            self.halt()
            raise
        finally:
            self._own_deadline = None
            self._await_answers(deadline, meanwhile)
        return [cast("T | IobenchError", self._answers[rank]) for rank in range(len(arguments))]

    def watch_own_call(self) -> None:
        """Raise if rank 0's own call hangs. Call this from the main thread, which never blocks."""
        deadline = self._own_deadline
        if deadline and (cause := deadline.overdue(self._transport.received.qsize())):
            raise self.name_nodes_in([(0, NodeLost(cause, _REMEDY))])

    def _send(self, rank: int, message: messages.ToWorker) -> None:
        self._transport.send(rank, pickle.dumps(message))

    def _await_answers(
        self, deadline: _Deadline | None, meanwhile: Callable[[], None] | None
    ) -> None:
        while self._awaited:
            if deadline and (cause := deadline.overdue(len(self._answers))):
                for rank in list(self._awaited):
                    self._lose(rank, cause)
            self._receive(_POLL_SECONDS)
            if meanwhile:
                meanwhile()

    def _receive(self, seconds: float) -> None:
        try:
            self._handle(*self._transport.received.get(timeout=seconds))
            while True:
                self._handle(*self._transport.received.get_nowait())
        except queue.Empty:
            pass
        # A node that is cut off from us gives up first, and has stopped writing by now.
        for rank in self._transport.silent(2 * HEARTBEAT_SECONDS):
            if rank not in self._lost:
                seconds = self._transport.timeouts.silence_seconds
                self._lose(rank, f"silent for {seconds:g} s: it has died, hangs or is cut off")

    def _handle(self, rank: int, data: bytearray) -> None:
        if rank in self._lost or not data:
            return
        if rank not in self._hosts:
            self._versions[rank], _, self._hosts[rank] = printable(bytes(data)).partition(" ")
            self._awaited.discard(rank)
            return
        message: messages.ToLeader = pickle.loads(data)
        match message:
            case Advanced():
                self._progress[rank] = message
            case Counted(title, objects, total, seconds) if self._counting_rank in (None, rank):
                self._counting_rank = rank
                title = f"{self.label(rank)}: {title}"
                self._listener.handle(Counted(title, objects, total, seconds))
            case Sample():
                message.rank = rank
                self._listener.handle(message)
            case Noted(text):
                self._listener.noted(f"{self.label(rank)}: {text}")
            case Answer(value):
                self._accept(rank, value)

    def _accept(self, rank: int, answer: object) -> None:
        self._awaited.discard(rank)
        self._answers[rank] = answer
        if rank == self._counting_rank:
            self._counting_rank = None
            self._listener.handle(CountEnded())
        if isinstance(answer, IobenchError) or self._failed(answer):
            self.halt()

    def _lose(self, rank: int, cause: str) -> None:
        self._transport.give_up_on(rank)
        self._lost[rank] = NodeLost(cause, _REMEDY)
        if rank in self._awaited:
            self._accept(rank, self._lost[rank])
