"""One rank of a job. As a program, it is what iobench starts under mpiexec."""

import base64
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar, cast

import msgspec

from iobench import __version__
from iobench.cluster import job, launch, processes
from iobench.cluster.leader import Leader
from iobench.cluster.member import Member
from iobench.cluster.rpc import Rpc
from iobench.cluster.transport import HEARTBEAT_SECONDS, MpiTransport
from iobench.errors import IobenchError, NodeLost, unexpected
from iobench.listener import Activity, Listener
from iobench.node.node import Node
from iobench.results.model import Result, Run
from iobench.workloads.command import run_command

T = TypeVar("T")

_LAUNCH_PATIENCE = 10


class _ToLeader(Listener):
    def __init__(self, member: Member) -> None:
        self._member = member

    @property
    def stop_requested(self) -> bool:  # type: ignore[override]
        return self._member.halted

    def noted(self, text: str) -> None:
        self._member.note(text)

    def advanced(self, size_bytes: int, requests: int) -> None:
        self._member.report(size_bytes, requests)


def _lead(leader: Leader[Node], lead: Callable[[Rpc[Node]], T]) -> T:
    verdict: object = None
    try:
        with closing(leader.own):
            leader.greet()
            verdict = outcome = lead(leader)
        return outcome
    except BaseException as error:
        known = isinstance(error, IobenchError) or not isinstance(error, Exception)
        verdict = error if known else IobenchError("rank 0 has failed")
        raise
    finally:
        leader.dismiss(verdict)


def _serve(post: MpiTransport, listener: Listener) -> Any:
    member = Member(post)
    try:
        with closing(Node(_ToLeader(member), post.clock)) as node:
            verdict = member.serve(node)
    except NodeLost:
        # Ending kills the whole job. If rank 0 is only cut off, it needs time to save and tidy.
        time.sleep(post.patience.start_seconds)
        raise
    listener.muted = True  # rank 0 has said it
    if isinstance(verdict, BaseException):
        raise verdict
    return verdict


def take_part(size: int, timeout: float, listener: Listener, lead: Callable[[Rpc[Node]], T]) -> T:
    """Rank 0 calls `lead`, and every rank ends as that does."""
    patience = job.Patience.from_timeout(timeout)
    post = MpiTransport(job.join(size, patience.start_seconds), patience)
    if post.rank:
        return cast(T, post.carry(lambda: _serve(post, listener)))
    leader = Leader(Node(listener, post.clock), post, listener.noted)
    return post.carry(lambda: _lead(leader, lead), leader.watch_own_call)


class _Relay(Listener):
    """Passes everything on to the process that launched the job."""

    def __init__(self) -> None:
        self._events = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(2, 1)

    def send(self, event: str, content: object = None) -> None:
        with self._lock, suppress(OSError):
            self._events.write(launch.MARK + msgspec.json.encode([event, content]) + b"\n")
            self._events.flush()

    def end(self, error: BaseException | None) -> None:
        known = error if isinstance(error, IobenchError) else IobenchError("")
        self.send(
            launch.ENDED,
            {
                "interrupted": isinstance(error, KeyboardInterrupt),
                "cause": known.cause,
                "remedy": known.remedy,
                "failure": known.is_failure,
            },
        )

    def result_opened(self, result: Result) -> None:
        self.send("open", result)

    def plan_extended(self, line: str) -> None:
        self.send("add_to_plan", line)

    def run_kept(self, run: Run) -> None:
        self.send("keep", run)

    def noted(self, text: str) -> None:
        self.send("noted", text)

    def began(self, activity: Activity) -> None:
        self.send("began", activity)

    def advanced(self, size_bytes: int, requests: int) -> None:
        self.send("advanced", (size_bytes, requests))

    def ended(self) -> None:
        self.send("rested")


def _stay_in_touch(relay: _Relay) -> None:
    def beat() -> None:
        while True:
            relay.send(launch.ALIVE)
            time.sleep(HEARTBEAT_SECONDS)

    def listen() -> None:
        while os.read(0, 4096):
            pass
        relay.stop_requested = True

    for task in (beat, listen):
        threading.Thread(target=task, daemon=True).start()


def _work(relay: _Relay, size: int, timeout: float) -> None:
    def lead(rpc: Rpc[Node]) -> None:
        try:
            with open(0, "rb", closefd=False) as orders:
                spec = pickle.loads(base64.b64decode(orders.readline()))
            _stay_in_touch(relay)
            try:
                run_command(spec, rpc, relay)
            except KeyboardInterrupt:
                rpc.ask(Node.echo, [()] * size)  # the signal may have meant that a rank died
                raise
        except (IobenchError, KeyboardInterrupt) as error:
            relay.end(error)
        except Exception as error:
            relay.end(rpc.attributed([(0, unexpected(error))]))
        else:
            relay.end(None)

    if size > 1:
        # The process that launched us knows which ranks are missing, so it must give up first.
        job.join(size, _LAUNCH_PATIENCE * job.Patience.from_timeout(timeout).start_seconds)
        take_part(size, timeout, relay, lead)
    else:
        with closing(Node(relay)) as node:
            lead(Rpc(node))


def main(version: str, timeout: str, folder: str) -> None:
    processes.end_with_parent(signal.SIGKILL)
    relay, place = _Relay(), job.membership()
    relay.send(launch.STARTED, (place.rank, job.host_name()))
    with suppress(OSError):  # targets do not depend on it, but a relative --ca-bundle does
        os.chdir(folder)
    try:
        if version != __version__:
            raise IobenchError(
                f"it has iobench {__version__}, and the host that launched it {version}",
                "Install the same version on every host.",
            )
        _work(relay, place.size, float(timeout))
    except IobenchError as error:
        if not relay.muted:
            label = f"{job.host_name()} (rank {place.rank})"
            error.cause = error.cause if label in error.cause else f"{label}: {error.cause}"
            relay.end(error)


if __name__ == "__main__":
    main(*sys.argv[1:4])
