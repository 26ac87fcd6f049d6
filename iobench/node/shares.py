"""Describes each target's, server's, network interface's and GPU's share of a run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from iobench.engine.locations import Server
from iobench.engine.plan import IoTotals, ThreadPlacement
from iobench.memory.cuda import Device
from iobench.results.model import AddressShare, EndpointShare, GpuShare, InterfaceShare, TargetShare
from iobench.targets.base import Target
from iobench.units import per


def mean_latency_ns(shares: Sequence[IoTotals]) -> float | None:
    return per(sum(s.in_flight_ns for s in shares), sum(s.requests for s in shares)) or None


def target_share(target: Target, share: IoTotals) -> TargetShare:
    sampled = share.sampled_bytes
    return TargetShare(
        target=target.name,
        objects=share.objects,
        requests=share.requests,
        bytes=share.bytes,
        seconds=share.elapsed_ns / 1e9,
        bytes_per_second=per(share.bytes, share.elapsed_ns / 1e9),
        mean_latency_ns=mean_latency_ns([share]),
        zero_bytes=share.bytes * share.zero_bytes // sampled if sampled else None,
    )


def _endpoint_share(endpoint: str, by_address: Mapping[str, Sequence[IoTotals]]) -> EndpointShare:
    shares = [share for of_address in by_address.values() for share in of_address]
    size_bytes, seconds = sum(s.bytes for s in shares), max(s.elapsed_ns for s in shares) / 1e9
    return EndpointShare(
        endpoint=endpoint,
        requests=sum(share.requests for share in shares),
        bytes=size_bytes,
        seconds=seconds,
        bytes_per_second=per(size_bytes, seconds),
        retries=sum(share.retries for share in shares),
        mean_latency_ns=mean_latency_ns(shares),
        per_address=[
            AddressShare(
                address=address,
                requests=sum(share.requests for share in own),
                bytes=sum(share.bytes for share in own),
                retries=sum(share.retries for share in own),
                mean_latency_ns=mean_latency_ns(own),
            )
            for address, own in by_address.items()
        ],
    )


def _gpu_share(gpu: Device, shares: Sequence[IoTotals]) -> GpuShare:
    size_bytes, seconds = sum(s.bytes for s in shares), max(s.elapsed_ns for s in shares) / 1e9
    return GpuShare(
        device=str(gpu),
        name=gpu.name,
        requests=sum(share.requests for share in shares),
        bytes=size_bytes,
        seconds=seconds,
        bytes_per_second=per(size_bytes, seconds),
        mean_latency_ns=mean_latency_ns(shares),
    )


def gpu_shares(
    gpus: Sequence[Device], placements: Sequence[ThreadPlacement], by_thread: Sequence[IoTotals]
) -> list[GpuShare]:
    threads = list(zip(placements, by_thread, strict=True))
    return [
        _gpu_share(gpu, [share for placement, share in threads if placement.gpu == gpu.ordinal])
        for gpu in gpus
    ]


def endpoint_shares(servers: Mapping[Server, IoTotals]) -> list[EndpointShare]:
    endpoints: dict[str, dict[str, list[IoTotals]]] = defaultdict(dict)
    for server, share in servers.items():
        endpoints[server.endpoint].setdefault(server.address, []).append(share)
    return [_endpoint_share(*item) for item in endpoints.items()]


def _interface_share(
    name: str, shares: Sequence[IoTotals], counted: float | None
) -> InterfaceShare:
    size_bytes, seconds = sum(s.bytes for s in shares), max(s.elapsed_ns for s in shares) / 1e9
    return InterfaceShare(
        interface=name,
        requests=sum(share.requests for share in shares),
        bytes=size_bytes,
        seconds=seconds,
        bytes_per_second=per(size_bytes, seconds),
        retries=sum(share.retries for share in shares),
        mean_latency_ns=mean_latency_ns(shares),
        confirmed_bytes=None if counted is None else max(0, min(size_bytes, int(counted))),
    )


def interface_shares(
    servers: Mapping[Server, IoTotals], kernel: Mapping[str, float], *, sent: bool
) -> list[InterfaceShare]:
    """Return the share of each of --interfaces, given the kernel's counts over the run."""
    by_name = defaultdict(list)
    for server, share in servers.items():
        by_name[server.interface].append(share)
    return [
        _interface_share(name, shares, kernel.get(f"{name} {'sent' if sent else 'received'}"))
        for name, shares in by_name.items()
        if name
    ]
