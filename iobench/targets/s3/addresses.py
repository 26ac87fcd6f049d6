"""Resolves endpoints to the addresses that accept connections."""

import itertools
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from iobench.engine.locations import Server
from iobench.errors import IobenchError, explained
from iobench.targets.s3.clients import Endpoint
from iobench.targets.s3.remedies import VIRTUAL_HOST_REMEDY, unreachable_directly

# DNS may give a few of many addresses at a time, so each is kept for a while after it was given.
_KEPT_SECONDS = 300
_PROBE_SECONDS = 2
_PROBES_AT_ONCE = 16


def _accepts(server: Server) -> bool:
    try:
        socket.create_connection((server.address, server.port), _PROBE_SECONDS).close()
    except OSError:
        return False
    return True


def _refusing(servers: Sequence[Server]) -> set[Server]:
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        accepted = pool.map(_accepts, servers)
        return {server for server, ok in zip(servers, accepted, strict=True) if not ok}


class Addresses:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = endpoints
        self._last_seen: list[dict[Server, float]] = [{} for _ in endpoints]
        self.unreachable: set[Server] = set()
        self._probed_at: dict[Server, float] = {}  # of the addresses that DNS no longer gives

    @property
    def dropped(self) -> frozenset[Server]:
        return frozenset(self._probed_at)

    def _look_up(self, endpoint: Endpoint, last_seen: dict[Server, float]) -> None:
        remedy = unreachable_directly(endpoint.url)
        remedy += f" {VIRTUAL_HOST_REMEDY}" if endpoint.bucket_label else ""
        with explained(f"resolve {endpoint.name}", remedy):
            records = socket.getaddrinfo(endpoint.name, endpoint.port, type=socket.SOCK_STREAM)
        found = {
            Server(endpoint.url, endpoint.host, endpoint.name, address, endpoint.port)
            for address in (str(record[4][0]) for record in records)
        }
        new = sorted(found - last_seen.keys() - self.unreachable, key=lambda server: server.address)
        if len(found) > 1:  # as for localhost, whose server may listen on one of its two
            self.unreachable |= _refusing(new)
        if not found - self.unreachable:
            raise IobenchError(f"cannot connect to {endpoint.url}", remedy)
        now = time.monotonic()
        for server in [*last_seen, *new]:
            if server in found - self.unreachable:
                last_seen[server] = now
                self._probed_at.pop(server, None)
        self._check_dropped([server for server in last_seen if server not in found], last_seen)

    def _check_dropped(self, dropped: list[Server], last_seen: dict[Server, float]) -> None:
        """Forget the addresses that DNS has not given for long, or that have been shut down."""
        now = time.monotonic()
        gone = {server for server in dropped if now - last_seen[server] > _KEPT_SECONDS}
        kept = [server for server in dropped if server not in gone]
        due = sorted(kept, key=lambda server: self._probed_at.setdefault(server, 0.0))
        self._probed_at |= dict.fromkeys(due[:_PROBES_AT_ONCE], now)
        for server in gone | _refusing(due[:_PROBES_AT_ONCE]):
            del last_seen[server]
            self._probed_at.pop(server, None)

    def resolve(self) -> tuple[Server, ...]:
        """Return the servers in an order such that the first connections reach every endpoint."""
        for endpoint, last_seen in zip(self._endpoints, self._last_seen, strict=True):
            self._look_up(endpoint, last_seen)
        rounds = itertools.zip_longest(*self._last_seen)
        return tuple(server for servers in rounds for server in servers if server)
