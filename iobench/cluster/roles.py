"""Gives this process its role: the only node, the leader of an MPI job, or a worker in one.

`make_node` makes the object whose methods are called. It is given a Listener, and the CPU clock of
a thread whose time is not the load's, or 0. `lead` runs on the first node, and makes the calls.
"""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Protocol, TypeVar, cast

from iobench.cluster import job
from iobench.cluster.leader import Leader
from iobench.cluster.rpc import Rpc
from iobench.cluster.transport import MpiTransport
from iobench.cluster.worker import Worker
from iobench.errors import IobenchError, NodeLost
from iobench.listener import Listener


class Closeable(Protocol):
    def close(self) -> None: ...


N = TypeVar("N", bound=Closeable)
T = TypeVar("T")
MakeNode = Callable[[Listener, int], N]


def run_alone(make_node: MakeNode[N], lead: Callable[[Rpc[N]], T], listener: Listener) -> T:
    with closing(make_node(listener, 0)) as node:
        return lead(Rpc(node))


def run_in_job(
    make_node: MakeNode[N], lead: Callable[[Rpc[N]], T], listener: Listener, timeout: float
) -> T:
    """Join the MPI job. Rank 0 calls `lead`, and every rank returns or raises what that does."""
    if threading.current_thread() is not threading.main_thread():
        raise IobenchError("MPI can be used only from the main thread", "Call iobench from there.")
    timeouts = job.Timeouts.from_option(timeout)
    transport = MpiTransport(job.join(timeouts.start_seconds), timeouts)
    if transport.rank:
        return cast(T, transport.run(lambda: _serve(make_node, transport, listener)))
    leader = Leader(make_node(listener, transport.clock), transport, listener)
    return transport.run(lambda: _lead(leader, lead), leader.watch_own_call)


def _lead(leader: Leader[N], lead: Callable[[Rpc[N]], T]) -> T:
    outcome: object = None
    try:
        with closing(leader.own):
            leader.await_greetings()
            outcome = returned = lead(leader)
        return returned
    except BaseException as error:
        expected = isinstance(error, IobenchError) or not isinstance(error, Exception)
        outcome = error if expected else IobenchError("rank 0 has failed")
        raise
    finally:
        leader.finish(outcome)


def _serve(make_node: MakeNode[N], transport: MpiTransport, listener: Listener) -> object:
    worker = Worker(transport)
    try:
        with closing(make_node(worker, transport.clock)) as node:
            outcome = worker.serve(node)
    except NodeLost:
        # Exiting kills the whole job. If rank 0 is only cut off, it needs time to save and tidy.
        time.sleep(transport.timeouts.start_seconds)
        raise
    listener.muted = True
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
