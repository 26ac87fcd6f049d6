"""Keeps an object in a child process, and calls its methods. cuFile has one mode per process."""

import math
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar, cast

from iobench.errors import IobenchError, NodeLost, unexpected
from iobench.listener import Listener
from iobench.system import children

T = TypeVar("T")

_POLL_SECONDS = 0.1
_STOP_SECONDS = 10.0
_STOP = None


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
        """`answers_interrupt`: after a Ctrl-C the method's answer says so, and is still wanted."""
        try:
            self._connection.send((method, arguments))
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
                    self._connection.send(_STOP)
                if self._connection.poll(_POLL_SECONDS):
                    is_answer, content = self._connection.recv()
                    if is_answer:
                        return content, interrupted
                    self._listener.advanced(*content)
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
    def stop_requested(self) -> bool:  # type: ignore[override]
        """During a call, the parent can only have sent a stop, or have gone."""
        return self._connection.poll()

    def advanced(self, size_bytes: int, requests: int) -> None:
        with suppress(OSError):
            self._connection.send((False, (size_bytes, requests)))


def _answer(own: object, method: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    try:
        return method(own, *arguments)
    except IobenchError as error:
        return error
    except Exception as error:
        return unexpected(error)


def serve(fd: int) -> None:
    """What the child does, until the parent closes the connection or dies."""
    connection = Connection(fd)
    with suppress(EOFError, OSError), closing(connection.recv()(_ToParent(connection))) as own:
        while True:
            if (call := connection.recv()) is not _STOP:
                connection.send((True, _answer(own, *call)))
