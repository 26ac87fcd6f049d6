"""Every other rank's side of a job: it does what rank 0 asks."""

import enum
import pickle
import queue
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from iobench import __version__
from iobench.cluster.job import host_name
from iobench.cluster.transport import HEARTBEAT_SECONDS, MpiTransport
from iobench.errors import IobenchError, NodeLost, printable, unexpected


class Kind(enum.IntEnum):
    CALL = enum.auto()
    HALT = enum.auto()
    END = enum.auto()
    ANSWER = enum.auto()
    PROGRESS = enum.auto()
    NOTE = enum.auto()


def read_greeting(letter: bytearray) -> tuple[str, str]:
    """The version and the host. Every version must greet in this way."""
    version, _, host = printable(bytes(letter)).partition(" ")
    return version, host


class Member:
    def __init__(self, post: MpiTransport) -> None:
        self._post = post
        self._reported_at = 0.0

    @property
    def halted(self) -> bool:
        """During a call, any letter means that it should end."""
        post = self._post
        return post.interrupted or not post.inbox.empty() or bool(post.silent())

    def note(self, text: str) -> None:
        self._send(Kind.NOTE, text)

    def report(self, size_bytes: int, requests: int) -> None:
        if time.monotonic() - self._reported_at >= HEARTBEAT_SECONDS / 2:
            self._reported_at = time.monotonic()
            self._send(Kind.PROGRESS, (size_bytes, requests))

    def serve(self, node: object) -> Any:
        """Returns rank 0's verdict on the whole job."""
        self._post.send(0, f"{__version__} {host_name()}".encode())
        try:
            while True:
                kind, content = self._next_letter()
                if kind == Kind.END:
                    return content
                if kind == Kind.CALL:
                    self._send(Kind.ANSWER, _answer(node, *content))
        finally:
            self._post.send(0, b"", last=True)

    def _send(self, kind: Kind, content: object) -> None:
        self._post.send(0, pickle.dumps((kind, content)))

    def _next_letter(self) -> tuple[Kind, Any]:
        while not self._post.silent():
            with suppress(queue.Empty):
                if not (letter := self._post.inbox.get(timeout=HEARTBEAT_SECONDS)[1]):
                    return Kind.END, IobenchError("rank 0 runs another version of iobench")
                return pickle.loads(letter)  # type: ignore[no-any-return]
        self._post.give_up_on(0)
        raise NodeLost(
            f"{host_name()} (rank {self._post.rank}) has heard nothing from rank 0 for "
            f"{self._post.patience.silence_seconds:g} s",
            "Check the first host and the network, then remove what is left with `iobench clean`.",
        )


def _answer(node: object, method: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    try:
        return method(node, *arguments)
    except IobenchError as error:
        return error
    except Exception as error:
        return unexpected(error)
