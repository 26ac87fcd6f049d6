"""Resolves endpoints to the addresses that accept connections, by each interface that is named."""

import socket
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from iobench.engine.locations import Server, in_turn
from iobench.errors import IobenchError, explained
from iobench.system import network
from iobench.targets.s3.clients import Endpoint
from iobench.targets.s3.remedies import VIRTUAL_HOST_REMEDY, unreachable_directly

# DNS may give a few of many addresses at a time, so each is kept for a while after it was given.
_KEPT_SECONDS = 300
_PROBE_SECONDS = 2
_PROBES_AT_ONCE = 16


def _refusal(server: Server) -> str | None:
    try:
        network.connect(server.address, server.port, server.interface, _PROBE_SECONDS).close()
    except OSError as error:
        return error.strerror or "no answer"
    return None


def _refusing(servers: Sequence[Server]) -> dict[Server, str]:
    """Return the servers that take no connection, each with the cause."""
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        causes = zip(servers, pool.map(_refusal, servers), strict=True)
        return {server: cause for server, cause in causes if cause}


class Addresses:
    def __init__(self, endpoints: Sequence[Endpoint], interfaces: Sequence[str] = ()) -> None:
        self._endpoints, self._interfaces = endpoints, interfaces
        self._last_seen: list[dict[Server, float]] = [{} for _ in endpoints]
        self.unreachable: dict[Server, str] = {}  # with the cause
        self._probed_at: dict[Server, float] = {}  # of the addresses that DNS no longer gives

    @property
    def dropped(self) -> frozenset[Server]:
        return frozenset(self._probed_at)

    def _unreached(self, tried: Iterable[Server]) -> IobenchError:
        first = min(tried, key=str)
        return IobenchError(
            f"cannot connect to {first}: {self.unreachable[first]}",
            f"Check `ip route get {first.address} oif {first.interface}`, and that the server "
            "answers on that network. Cards on one subnet need the sysctls arp_ignore=1, "
            "arp_announce=2 and rp_filter=2. Of a bond or a bridge, name the whole.",
        )

    def _look_up(self, endpoint: Endpoint, last_seen: dict[Server, float]) -> None:
        remedy = unreachable_directly(endpoint.url)
        remedy += f" {VIRTUAL_HOST_REMEDY}" if endpoint.bucket_label else ""
        with explained(f"resolve {endpoint.name}", remedy):
            records = socket.getaddrinfo(endpoint.name, endpoint.port, type=socket.SOCK_STREAM)
        found = {
            Server(endpoint.url, endpoint.host, endpoint.name, address, endpoint.port, interface)
            for address in (str(record[4][0]) for record in records)
            for interface in self._interfaces or [""]
        }
        new = sorted(
            found - last_seen.keys() - self.unreachable.keys(),
            key=lambda server: (server.address, server.interface),
        )
        # The server of localhost, say, may listen on only one of its two addresses.
        if len(found) > 1 or self._interfaces:
            self.unreachable |= _refusing(new)
        if not (reached := found - self.unreachable.keys()):
            if self._interfaces:
                raise self._unreached(found)
            raise IobenchError(f"cannot connect to {endpoint.url}", remedy)
        now = time.monotonic()
        for server in [*last_seen, *new]:
            if server in reached:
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
        for server in gone.union(_refusing(due[:_PROBES_AT_ONCE])):
            del last_seen[server]
            self._probed_at.pop(server, None)

    def resolve(self) -> tuple[Server, ...]:
        """Return the servers, with the interfaces taking turns, and on each the endpoints."""
        for endpoint, last_seen in zip(self._endpoints, self._last_seen, strict=True):
            self._look_up(endpoint, last_seen)
        by_interface = [
            in_turn(
                [server for server in seen if server.interface == name] for seen in self._last_seen
            )
            for name in self._interfaces or [""]
        ]
        for name, servers in zip(self._interfaces, by_interface, strict=False):
            if not servers:
                raise self._unreached(each for each in self.unreachable if each.interface == name)
        return in_turn(by_interface)
