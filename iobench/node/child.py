"""Keeps an object in a child process, and calls its methods. cuFile has one mode per process."""

import math
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar, cast

from iobench.errors import IobenchError, NodeLost
from iobench.listener import Advanced, Event, Listener, Sample
from iobench.system import children
from iobench.system.calls import Answer, Call, Halt

T = TypeVar("T")

_POLL_SECONDS = 0.1
_STOP_SECONDS = 10.0


class Child:
    """`make` is called in the child, with a Listener that reports to the one given here."""

    def __init__(self, make: Callable[[Listener], object], listener: Listener) -> None:
        self._listener = listener
        self._connection, theirs = Pipe()
        with closing(theirs):
            # In a session of its own, so that Ctrl-C reaches it only through us.
            self._process = children.start(
                serve,
                theirs.fileno(),
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._connection.send(make)

    def call(
        self, method: Callable[..., T], *arguments: object, answers_interrupt: bool = False
    ) -> T:
        """Return the method's answer. After Ctrl-C, raise instead, unless `answers_interrupt`."""
        try:
            self._connection.send(Call(method, arguments))
            answer, interrupted = self._await_answer()
        except (EOFError, OSError):
            self.close()
            raise NodeLost(
                f"the child process for cuFile ended with status {self._process.returncode}",
                "Check the GPU with nvidia-smi, or measure this memory path alone.",
            ) from None
        if interrupted and not answers_interrupt:
            raise KeyboardInterrupt
        if isinstance(answer, IobenchError):
            raise answer
        return cast(T, answer)

    def _await_answer(self) -> tuple[object, bool]:
        give_up_at, interrupted = math.inf, False
        while time.monotonic() < give_up_at:
            try:
                if give_up_at == math.inf and (interrupted or self._listener.stop_requested):
                    give_up_at = time.monotonic() + _STOP_SECONDS
                    self._connection.send(Halt())
                if self._connection.poll(_POLL_SECONDS):
                    message: Answer | Advanced | Sample = self._connection.recv()
                    if isinstance(message, Answer):
                        return message.value, interrupted
                    if isinstance(message, Sample):
                        self._listener.handle(message)
                    else:
                        self._listener.advanced(message)
            except KeyboardInterrupt:
                interrupted = True
        children.kill(self._process)
        raise KeyboardInterrupt

    def close(self) -> None:
        self._connection.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
        finally:
            children.kill(self._process)


class _ToParent(Listener):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def stop_requested(self) -> bool:
        # During a call, there is something to read only if the parent has sent Halt, or has gone.
        return self._connection.poll()

    def handle(self, event: Event) -> None:
        if isinstance(event, Advanced | Sample):
            with suppress(OSError):
                self._connection.send(event)


def serve(fd: int) -> None:
    """Answer calls in the child, until the parent closes the connection or dies."""
    connection = Connection(fd)
    with suppress(EOFError, OSError), closing(connection.recv()(_ToParent(connection))) as own:
        while True:
            message: Call | Halt = connection.recv()
            if isinstance(message, Call):
                connection.send(message.apply(own))
