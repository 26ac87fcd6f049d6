"""A client with two network cards and a server, each in a network namespace of its own.

The calling thread, and whatever it starts, is on the client for as long as they exist. Neither has
a way out of the machine.
"""

import contextlib
import os
import subprocess
from pathlib import Path

from support import kernel, needs
from support.hosts import CLONE_NEWNET, TCP_PAYLOAD_SHARE

CARDS = ("card0", "card1")
BOTH = ",".join(CARDS)
_OWN_NAMESPACE = "/proc/thread-self/ns/net"


def _enter(namespace):
    return kernel.libc.setns(namespace.fileno(), CLONE_NEWNET) == 0


def run(*lines):
    for line in lines:
        subprocess.run(line.split(), check=True)


def set_sysctls(**values):
    """They are those of the calling thread's namespace, for all its interfaces."""
    for name, value in values.items():
        Path("/proc/sys/net/ipv4/conf/all", name).write_text(str(value))


class Cards:
    """Each cardN on the client is linked to portN on the server."""

    def __init__(self, client, server):
        self._client, self._server = client, server
        peer = f"/proc/{os.getpid()}/fd/{server.fileno()}"
        for n, card in enumerate(CARDS):
            run(f"ip link add {card} up type veth peer name port{n} netns {peer}")
        with self.on_server():
            run("ip link set port0 up", "ip link set port1 up")

    @contextlib.contextmanager
    def on_server(self):
        assert _enter(self._server)
        try:
            yield
        finally:
            assert _enter(self._client)

    @staticmethod
    def _address(device, prefix, host):
        # BBR paces by an estimate, which a busy machine spoils. Reno keeps a link's queue full.
        run(
            f"ip address add {prefix}{host}/24 dev {device} noprefixroute",
            f"ip route append {prefix}0/24 dev {device} congctl reno",
        )
        return f"{prefix}{host}"

    def on_one_subnet(self, prefix="198.18.0."):
        """Join the server's ports by a switch, and return the server's one address in a list."""
        set_sysctls(arp_ignore=1, arp_announce=2, rp_filter=2)
        for n, card in enumerate(CARDS):
            self._address(card, prefix, n + 2)
        with self.on_server():
            run("ip link add switch up type bridge mcast_snooping 0")
            run("ip link set port0 master switch", "ip link set port1 master switch")
            return [self._address("switch", prefix, 1)]

    def on_separate_subnets(self, prefixes=("198.18.1.", "198.18.2.")):
        """Return the server's address on each. It answers for each only on its own link."""
        for card, prefix in zip(CARDS, prefixes, strict=True):
            self._address(card, prefix, 2)
        with self.on_server():
            set_sysctls(arp_ignore=1)
            return [self._address(f"port{n}", prefix, 1) for n, prefix in enumerate(prefixes)]

    def behind_gateways(self):
        """Give the second card a routing table by source address, as clouds do."""
        first, second = self.on_separate_subnets()
        with self.on_server():
            run("ip address add 198.19.0.1/32 dev lo")
        run(
            f"ip route add 198.19.0.1 via {first} congctl reno",
            f"ip route add 198.19.0.1 via {second} table 101 congctl reno",
            "ip rule add from 198.18.2.2 table 101",
        )
        return ["198.19.0.1"]

    def limit(self, *megabits):
        """Shape each link both ways, and return their rates as TCP payload."""
        for n, rate in enumerate(megabits):
            shape = f"root tbf rate {rate}mbit burst 64k limit 4m"
            run(f"tc qdisc replace dev card{n} {shape}")
            with self.on_server():
                run(f"tc qdisc replace dev port{n} {shape}")
        return [rate * 1e6 / 8 * TCP_PAYLOAD_SHARE for rate in megabits]


@contextlib.contextmanager
def two_cards():
    with contextlib.ExitStack() as stack:
        outside = stack.enter_context(open(_OWN_NAMESPACE))
        # The root of a user namespace could leave the machine's network, but never come back.
        needs.require(_enter(outside), needs.ROOT_USER)
        needs.require_programs("ip", "tc", package="iproute2")
        stack.callback(_enter, outside)
        namespaces = []
        for _ in ("server", "client"):
            needs.require(kernel.libc.unshare(CLONE_NEWNET) == 0, needs.ROOT_USER)
            namespaces.append(stack.enter_context(open(_OWN_NAMESPACE)))
            run("ip link set lo up")
        yield Cards(*reversed(namespaces))
