"""The known limits on a run's throughput, and how near to each the storage came."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from iobench import units
from iobench.analysis.measurements import Measurement, by_op, fastest, measurements, trusted
from iobench.results.model import BottleneckKind, Result, Run, System

_NEAR_SHARE = 0.85


@dataclass(frozen=True)
class Ceiling:
    name: str
    bytes_per_second: float
    kind: BottleneckKind
    measured: bool = False  # False if the hardware states it


@dataclass(frozen=True)
class CeilingUse:
    """How much of a ceiling the best run of one operation used."""

    ceiling: Ceiling
    best: Measurement | None  # None: no trusted run passed through it

    @property
    def share(self) -> float:
        return self.best.bytes_per_second / self.ceiling.bytes_per_second if self.best else 0

    @property
    def is_exceeded(self) -> bool:
        return self.share > 1


def _with_targets_of(run: Run, system: System) -> System:
    """Leave out the targets of other commands, which a result that was joined by label has."""
    own = [target for target in system.targets if target.target in run.targets]
    return replace(system, targets=own) if own else system


def _machines(result: Result, run: Run) -> list[System]:
    """Return one node of each machine that took part, or none unless all are described."""
    described = {client.host: client for client in (result.system, *result.clients)}
    hosts = list(dict.fromkeys(share.host for share in run.per_node)) or [result.system.host]
    hosts = hosts[:1] if run.machines == 1 else hosts
    if len(hosts) != run.machines or not all(host in described for host in hosts):
        return []
    return [_with_targets_of(run, described[host]) for host in hosts]


def _network_links(run: Run, system: System) -> list[float | None]:
    if not all(target.interfaces for target in system.targets) or run.warns("other-interface"):
        return []
    bits = {link.name: link.bits_per_second for link in system.network or () if not link.loopback}
    names = dict.fromkeys(name for target in system.targets for name in target.interfaces or ())
    unused = {share.interface for share in run.per_interface if not share.requests}
    return [(bits.get(name) or 0) / 8 or None for name in names if name not in unused]


def _drive_links(system: System) -> list[float | None]:
    """Return the speed of each link. Drives behind one controller or slow bridge share one."""
    if not all(target.drives for target in system.targets):
        return []
    links: dict[str, float | None] = {}
    for drive in (drive for target in system.targets for drive in target.drives or ()):
        if not drive.pci or not drive.pci.slowest_link or drive.transport not in (None, "pcie"):
            return []
        now, top = drive.pci.slowest_link, drive.pci.slowest_link_at_top_speed
        place = drive.pci.slowest_link_at if top in (None, now) else None
        links[place or drive.pci.address] = (top or now).bytes_per_second
    return list(links.values())


def _links(machines: Sequence[System], of: Callable[[System], list[float | None]]) -> list[float]:
    """Return every link's speed, or none if any is unknown, since the sum would be too low."""
    each = list(map(of, machines))
    known = [link for links in each for link in links if link and link > 0]
    return known if all(each) and len(known) == sum(map(len, each)) else []


def _link_ceilings(result: Result, run: Run) -> Iterator[Ceiling]:
    machines = _machines(result, run)
    where = f" on {len(machines):,} machines" if machines[1:] else ""
    if links := _links(machines, partial(_network_links, run)):
        name = f"{units.counted(len(links), 'network link')}{where}, {sum(links) * 8e-9:g} Gbit/s"
        yield Ceiling(name, sum(links), "network")
    # The drives that a node sees under a shared filesystem are not its own.
    if (run.machines == 1 or run.sharing == "local") and (links := _links(machines, _drive_links)):
        name = f"{units.counted(len(links), 'PCIe link')} to the drives{where}"
        yield Ceiling(name, sum(links), "pcie")


def _memory_copy(result: Result) -> Ceiling | None:
    rates = result.ceilings.memory_copy if result.ceilings else []
    widest = max(rates, key=lambda rate: rate.threads, default=None)
    if not widest or not widest.bytes_per_second:
        return None
    name = f"memory copy on {units.counted(widest.threads, 'thread')}"
    return Ceiling(name, widest.bytes_per_second, "client-memory", measured=True)


def _gpu_copy(result: Result, devices: Sequence[str], *, pinned: bool) -> Ceiling | None:
    rates = {
        rate.device: rate.pinned_bytes_per_second if pinned else rate.pageable_bytes_per_second
        for rate in (result.ceilings.gpu_copy if result.ceilings else [])
    }
    if not all(rates.get(device, 0) > 0 for device in devices):
        return None
    to = f"{len(devices)} GPUs, each measured alone" if devices[1:] else devices[0]
    name = f"{'pinned' if pinned else 'pageable'} copy to {to}"
    return Ceiling(name, sum(rates[device] for device in devices), "gpu-copy", measured=True)


def _copy_ceiling(result: Result, run: Run) -> Ceiling | None:
    """Return the rate of the copy that a run makes. It is known for the first machine only."""
    if [machine.host for machine in _machines(result, run)] != [result.system.host]:
        return None
    if run.device == "cpu":
        return _memory_copy(result) if run.copies_per_byte else None
    if run.writes or run.memory_path not in ("bounce", "pageable"):
        return None
    devices = list(dict.fromkeys(share.device for share in run.per_gpu)) or [run.device]
    return _gpu_copy(result, devices, pinned=run.memory_path == "bounce")


def _ceilings_of(result: Result, run: Run) -> Iterator[Ceiling]:
    return filter(None, (*_link_ceilings(result, run), _copy_ceiling(result, run)))


def reached(result: Result, run: Run) -> Ceiling | None:
    """Return the lowest ceiling that a run came near. One that it went well past was no limit."""
    near = (
        ceiling
        for ceiling in _ceilings_of(result, run)
        # A measured ceiling is itself uncertain by a few percent.
        if _NEAR_SHARE
        <= run.bytes_per_second / ceiling.bytes_per_second
        <= 1 + ceiling.measured / 10
    )
    return min(near, key=lambda ceiling: ceiling.bytes_per_second, default=None)


def requests_without_storage(result: Result, run: Run) -> float | None:
    """Return the first node's rate of small requests to `null:` on as many threads, if known."""
    rates = result.ceilings.requests if result.ceilings else []
    return next((rate.requests_per_second for rate in rates if rate.threads == run.threads), None)


def ceiling_uses(result: Result) -> list[CeilingUse]:
    """Return the best trusted transfer of each operation under each ceiling."""
    under = defaultdict(list)
    for measured in trusted(measurements(result.runs)):
        if (run := measured.example).is_plain:
            for ceiling in _ceilings_of(result, run):
                under[ceiling].append(measured)
    found = [CeilingUse(ceiling, fastest(of)) for ceiling in under for of in by_op(under[ceiling])]
    if (copy := _memory_copy(result)) and copy not in under:
        found.append(CeilingUse(copy, None))
    return sorted(found, key=lambda use: use.ceiling.measured)


def likely_limit(uses: Sequence[CeilingUse]) -> CeilingUse | None:
    """Return the ceiling that a run came nearest to, if it came near enough to be limited by it."""
    near = [use for use in uses if use.share >= _NEAR_SHARE and not use.is_exceeded]
    return max(near, key=lambda use: use.share, default=None)
