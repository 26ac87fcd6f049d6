"""Every rank but rank 0 is a worker: it answers the leader's calls."""

import pickle
import queue
import time
from contextlib import suppress

from iobench.cluster.job import host_name
from iobench.cluster.messages import Finish, ToLeader, ToWorker, code_version
from iobench.cluster.transport import HEARTBEAT_SECONDS, MpiTransport
from iobench.errors import IobenchError, NodeLost
from iobench.listener import Advanced, Counted, Event, Listener, Noted, Sample
from iobench.system.calls import Call


class Worker(Listener):
    """As its node's Listener, it passes notes and progress on to rank 0."""

    def __init__(self, transport: MpiTransport) -> None:
        self._transport = transport
        self._progress_sent_at = 0.0

    def serve(self, node: object) -> object:
        """Call the methods of `node` that rank 0 asks for, and return the job's outcome."""
        self._transport.send(0, f"{code_version()} {host_name()}".encode())
        try:
            while not isinstance(message := self._receive(), Finish):
                if isinstance(message, Call):  # a Halt is dropped, since its call has ended
                    self._send(message.apply(node))
            return message.outcome
        finally:
            self._transport.send(0, b"", last=True)

    @property
    def stop_requested(self) -> bool:
        # During a call, any message means that it should end.
        transport = self._transport
        return transport.interrupted or not transport.received.empty() or bool(transport.silent())

    def handle(self, event: Event) -> None:
        if isinstance(event, Noted | Sample):
            self._send(event)
        progress_is_due = time.monotonic() - self._progress_sent_at >= HEARTBEAT_SECONDS / 2
        if isinstance(event, Advanced | Counted) and progress_is_due:
            self._progress_sent_at = time.monotonic()
            self._send(event)

    def _send(self, message: ToLeader) -> None:
        self._transport.send(0, pickle.dumps(message))

    def _receive(self) -> ToWorker:
        while not self._transport.silent():
            with suppress(queue.Empty):
                if not (data := self._transport.received.get(timeout=HEARTBEAT_SECONDS)[1]):
                    return Finish(IobenchError("rank 0 runs another version of iobench"))
                message: ToWorker = pickle.loads(data)
                return message
        self._transport.give_up_on(0)
        raise NodeLost(
            f"{host_name()} (rank {self._transport.rank}) has heard nothing from rank 0 for "
            f"{self._transport.timeouts.silence_seconds:g} s",
            "Check the first host and the network, then remove what is left with `iobench clean`.",
        )
