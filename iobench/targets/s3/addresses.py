"""The addresses behind endpoints."""

import itertools
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from iobench.engine.locations import Server
from iobench.errors import IobenchError, explained
from iobench.targets.s3.clients import Destination
from iobench.targets.s3.refusals import UNREACHABLE_REMEDY

# DNS may give a few of many addresses at a time, so each is kept for a while after it was given.
_KEPT_SECONDS = 300
_PROBE_SECONDS = 2


def _accepts(server: Server) -> bool:
    try:
        socket.create_connection((server.address, server.port), _PROBE_SECONDS).close()
    except OSError:
        return False
    return True


class Addresses:
    def __init__(self, destinations: Sequence[Destination]) -> None:
        self._destinations = destinations
        self._last_seen: list[dict[Server, float]] = [{} for _ in destinations]
        self.unreachable: set[Server] = set()

    def _look_up(self, destination: Destination, last_seen: dict[Server, float]) -> None:
        with explained(f"resolve {destination.name}", UNREACHABLE_REMEDY):
            records = socket.getaddrinfo(
                destination.name, destination.port, type=socket.SOCK_STREAM
            )
        found = {
            Server(
                destination.endpoint, destination.host, destination.name, address, destination.port
            )
            for address in (str(record[4][0]) for record in records)
        }
        new = sorted(found - last_seen.keys() - self.unreachable, key=lambda server: server.address)
        if len(found) > 1:  # as for localhost, whose server may listen on one of its two
            with ThreadPoolExecutor(16) as pool:
                accepted = list(pool.map(_accepts, new))
            self.unreachable |= {server for server, ok in zip(new, accepted, strict=True) if not ok}
        if not found - self.unreachable:
            raise IobenchError(f"cannot connect to {destination.endpoint}", UNREACHABLE_REMEDY)
        now = time.monotonic()
        for server in [*last_seen, *new]:
            if server in found - self.unreachable:
                last_seen[server] = now
            elif server in last_seen and now - last_seen[server] > _KEPT_SECONDS:
                del last_seen[server]

    def resolve(self) -> tuple[Server, ...]:
        """In an order such that the first few connections reach every endpoint."""
        for destination, last_seen in zip(self._destinations, self._last_seen, strict=True):
            self._look_up(destination, last_seen)
        rounds = itertools.zip_longest(*self._last_seen)
        return tuple(server for servers in rounds for server in servers if server)
