"""Which interface leads to an address. The kernel is asked, and no packet leaves the machine."""

import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

_RTM_NEWROUTE, _RTM_GETROUTE, _NLM_F_REQUEST = 24, 26, 1
_RTA_DST, _RTA_OIF = 1, 4
_HEADER, _ROUTE, _ATTRIBUTE = struct.Struct("IHHII"), struct.Struct("BB10x"), struct.Struct("HH")


def addresses_of(endpoints: Iterable[str]) -> list[str]:
    """Return the endpoints' IP addresses. Only a host that is given by name is looked up."""
    found: set[str] = set()
    for host in {urlsplit(endpoint).hostname for endpoint in endpoints}:
        with suppress(OSError):
            records = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            found.update(str(record[4][0]) for record in records)
    return sorted(found)


def _ask_for_route(address: str) -> bytes:
    """Ask as `ip route get` does. /proc/net/route misses local addresses and policy routing."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    packed = socket.inet_pton(family, address.partition("%")[0])
    body = _ROUTE.pack(family, 8 * len(packed))
    body += _ATTRIBUTE.pack(_ATTRIBUTE.size + len(packed), _RTA_DST) + packed
    header = _HEADER.pack(_HEADER.size + len(body), _RTM_GETROUTE, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(1)
        kernel.send(header + body)
        return kernel.recv(8192)


def interface_to(address: str) -> str | None:
    with suppress(OSError, struct.error):
        reply = _ask_for_route(address)
        end, kind, *_ = _HEADER.unpack_from(reply)
        at = _HEADER.size + _ROUTE.size
        while kind == _RTM_NEWROUTE and at < end:
            length, attribute = _ATTRIBUTE.unpack_from(reply, at)
            if attribute == _RTA_OIF:
                (index,) = struct.unpack_from("I", reply, at + _ATTRIBUTE.size)
                return socket.if_indextoname(index)
            at += max(_ATTRIBUTE.size, -(-length // 4) * 4)
    return None
