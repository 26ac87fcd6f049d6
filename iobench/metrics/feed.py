"""Starts the server of metrics, and passes it the events that it may show."""

import errno
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection, Pipe

from iobench.errors import IobenchError, explained
from iobench.listener import (
    Activity,
    ActivityEnded,
    Event,
    Listener,
    ResultOpened,
    RunKept,
    Sample,
)
from iobench.metrics import server
from iobench.metrics.messages import Opened, RunEnded, ToServer
from iobench.results.model import Result
from iobench.spec.model import Spec
from iobench.system import children


class MetricsFeed(Listener):
    """Passes every event on to another listener."""

    def __init__(self, spec: Spec, listener: Listener) -> None:
        self._spec, self._listener = spec, listener
        self._connection: Connection | None = None
        self.always_saves = listener.always_saves

    @property
    def stop_requested(self) -> bool:
        return self._listener.stop_requested

    def concluded(self, result: Result, folder: str | None) -> None:
        self._listener.concluded(result, folder)

    def _opened(self, hosts: list[str]) -> Opened:
        return Opened(self._spec.command.name, self._spec.results.label or "", hosts)

    def handle(self, event: Event) -> None:
        match event:
            case ResultOpened(result):
                self._send(self._opened([each.host for each in result.clients or [result.system]]))
            case RunKept(run):
                self._send(RunEnded(run.status))
            case Activity() | ActivityEnded() | Sample():
                self._send(event)
        self._listener.handle(event)

    def _send(self, message: ToServer) -> None:
        if not self._connection:
            return
        try:
            self._connection.send(message)
        except OSError:
            self._connection = None
            self._listener.noted("The server of --metrics has ended. The measurement goes on.")

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Serve until the block ends. Raise first if the address cannot be listened on."""
        assert self._spec.results.metrics
        address, port = self._spec.results.metrics
        place = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        ours, theirs = Pipe()
        with closing(ours):
            with closing(theirs), explained("start the server of --metrics", "Raise ulimit -u."):
                # In a session of its own, so that it outlasts Ctrl-C while the data is removed.
                process = children.start(
                    server.serve,
                    theirs.fileno(),
                    pass_fds=[theirs.fileno()],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            try:
                if error := self._listen(ours, address, port):
                    is_taken = error.errno in (errno.EADDRINUSE, errno.EACCES)
                    raise IobenchError(
                        f"cannot serve metrics on {place}: {error.strerror or error}",
                        "Give --metrics another port."
                        if is_taken
                        else "Give --metrics a port alone, or with an address of this machine.",
                    )
                self._connection = ours
                self._listener.noted(f"Metrics are at http://{place}/metrics")
                yield
            finally:
                self._connection = None
                children.kill(process)

    def _listen(self, connection: Connection, address: str, port: int) -> OSError | None:
        """Have the server listen, and return the error if it cannot."""
        try:
            connection.send((address, port))
            connection.send(self._opened([]))
            error: OSError | None = connection.recv()
        except (EOFError, OSError):
            return OSError("its server ended as it started")
        return error
