"""Times TCP handshakes with a server. Its kernel answers them, so only the network delays them."""

import ipaddress
import socket
import statistics
import struct
import threading
from contextlib import suppress

from iobench.system import network

_TCP_INFO_RTT = struct.Struct("68xI")  # tcpi_rtt, in microseconds
_TIMEOUT_SECONDS = 0.9  # short of the second after which a lost SYN is sent again
# They thin out, so that a long run is sampled throughout by a dozen connections.
_WAITS_SECONDS = (0.1, 0.1, 0.1, 0.3, 0.5, 1, 2, 4, 8, 16, 32, 64)
_FEWEST_SAMPLES = 3


def _handshake_ns(address: str, port: int, interface: str) -> int | None:
    """Return the kernel's own timing, which a busy client does not lengthen."""
    with suppress(OSError), network.connect(address, port, interface, _TIMEOUT_SECONDS) as peer:
        info = peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO_RTT.size)
        return int(_TCP_INFO_RTT.unpack(info)[0]) * 1000 or None
    return None


class RoundTrips:
    """Takes one round trip when it is made, and more while its `with` block runs."""

    def __init__(self, address: str, port: int, interface: str) -> None:
        self._server = address, port, interface
        is_remote = not ipaddress.ip_address(address).is_loopback
        self.idle_ns = _handshake_ns(*self._server) if is_remote else None
        self._loaded_ns: list[int] = []
        self._ended = threading.Event()

    def __enter__(self) -> None:
        if self.idle_ns:
            threading.Thread(target=self._sample, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self._ended.set()

    def _sample(self) -> None:
        for seconds in _WAITS_SECONDS:
            if self._ended.wait(seconds):
                return
            if took_ns := _handshake_ns(*self._server):
                self._loaded_ns.append(took_ns)

    @property
    def loaded_ns(self) -> int | None:
        enough = len(self._loaded_ns) >= _FEWEST_SAMPLES
        return statistics.median_low(self._loaded_ns) if enough else None
