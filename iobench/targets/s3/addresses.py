"""Resolves endpoints to the addresses that accept connections."""

import itertools
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from iobench.engine.locations import Server
from iobench.errors import IobenchError, explained
from iobench.targets.s3.clients import Endpoint
from iobench.targets.s3.remedies import UNREACHABLE_REMEDY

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
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = endpoints
        self._last_seen: list[dict[Server, float]] = [{} for _ in endpoints]
        self.unreachable: set[Server] = set()

    def _look_up(self, endpoint: Endpoint, last_seen: dict[Server, float]) -> None:
        with explained(f"resolve {endpoint.name}", UNREACHABLE_REMEDY):
            records = socket.getaddrinfo(endpoint.name, endpoint.port, type=socket.SOCK_STREAM)
        found = {
            Server(endpoint.url, endpoint.host, endpoint.name, address, endpoint.port)
            for address in (str(record[4][0]) for record in records)
        }
        new = sorted(found - last_seen.keys() - self.unreachable, key=lambda server: server.address)
        if len(found) > 1:  # as for localhost, whose server may listen on one of its two
            with ThreadPoolExecutor(16) as pool:
                accepted = list(pool.map(_accepts, new))
            self.unreachable |= {server for server, ok in zip(new, accepted, strict=True) if not ok}
        if not found - self.unreachable:
            raise IobenchError(f"cannot connect to {endpoint.url}", UNREACHABLE_REMEDY)
        now = time.monotonic()
        for server in [*last_seen, *new]:
            if server in found - self.unreachable:
                last_seen[server] = now
            elif server in last_seen and now - last_seen[server] > _KEPT_SECONDS:
                del last_seen[server]

    def resolve(self) -> tuple[Server, ...]:
        """Return the servers in an order such that the first connections reach every endpoint."""
        for endpoint, last_seen in zip(self._endpoints, self._last_seen, strict=True):
            self._look_up(endpoint, last_seen)
        rounds = itertools.zip_longest(*self._last_seen)
        return tuple(server for servers in rounds for server in servers if server)
