"""Descriptions of the clients, of the storage under test, and of their ceilings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from iobench import units
from iobench.analysis.ceilings import CeilingUse
from iobench.analysis.measurements import grouped
from iobench.reporting.document import Table
from iobench.reporting.phrases import gib, listed, named_runs
from iobench.results.hardware import Drive
from iobench.results.model import Result, System, TargetFacts
from iobench.spec.names import NULL_TARGET
from iobench.spec.ops import op_named

_MOST_NAMES = 4
_NOUNS = {"CPUs": " CPUs", "Memory": " of memory", "Network": " network"}


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= _MOST_NAMES:
        return ", ".join(distinct)
    return f"{', '.join(distinct[: _MOST_NAMES - 1])} and {len(distinct) - _MOST_NAMES + 1:,} more"


def _tally(things: Iterable[str]) -> str:
    return "; ".join(f"{count} x {thing}" for thing, count in Counter(things).items())


def _hardware(system: System) -> Iterator[tuple[str, str]]:
    yield "CPUs", f"{system.cpus:g} x {system.cpu_model or 'unknown model'}"
    # Identical machines differ by a few pages, which rounding hides.
    yield "Memory", f"{units.number(system.memory_bytes / units.GIB)} GiB"
    limits = [f"a CPU quota of {system.cpu_quota:g}"] if system.cpu_quota else []
    if system.memory_limit_bytes:
        limits.append(f"a memory limit of {units.size(system.memory_limit_bytes)}")
    yield "cgroup limits", ", ".join(limits)
    links = [link for link in system.network or () if not link.members and link.state != "down"]
    speeds = [link.bits_per_second for link in links if link.bits_per_second]
    yield "Network", _tally(f"{bits / 1e9:g} Gbit/s" for bits in speeds)
    yield "GPUs", _tally(gpu.name for gpu in system.cuda_gpus)
    yield "Kernel", f"Linux {system.kernel} on {system.architecture}"


def _alike_clients(result: Result) -> Iterable[list[System]]:
    return grouped(result.clients or [result.system], lambda c: tuple(_hardware(c))).values()


def clients_table(result: Result) -> Table:
    rows = []
    for group in _alike_clients(result):
        hosts = [client.host for client in group]
        shared = f" sharing {units.counted(len(set(hosts)), 'host')}"
        nodes = f"{len(hosts):,} client nodes{shared if len(set(hosts)) < len(hosts) else ', each'}"
        rows.append([nodes if hosts[1:] else "Client", _some(hosts)])
        rows += [[item, value] for item, value in _hardware(group[0]) if value]
    software = listed(f"iobench {result.iobench}", f"Python {result.system.python}", result.mpi)
    rows.append(["Software", software])
    return Table(["item", "value"], rows)


def clients_in_brief(result: Result) -> str:
    return "; ".join(
        f"{units.counted(len(group), 'node')}: "
        + ", ".join(
            value + _NOUNS.get(item, "")
            for item, value in _hardware(group[0])
            if value and item != "Kernel"
        )
        for group in _alike_clients(result)
    )


def notes(result: Result) -> list[tuple[str, str]]:
    """Return the notes in the order in which they were typed, which JSON may not keep."""
    command = result.command.replace("--note '", "--note ")
    return sorted(result.notes.items(), key=lambda note: (command.find(f"--note {note[0]}="), note))


def notes_in_brief(result: Result) -> str:
    return "; ".join(f"{key}: {text}" for key, text in notes(result))


def target_in_brief(target: TargetFacts) -> str:
    under = " on ".join(filter(None, (target.filesystem, target.block_device)))
    if target.fill is not None:
        under = listed(under, f"{target.fill:.0%} full")
    if target.endpoints:
        under = listed(target.server, target.region, _some(target.endpoints))
    under = "no storage" if target.target == NULL_TARGET else under
    return target.target + (f" ({under})" if under else "")


def targets_in_brief(result: Result) -> str:
    return _some(map(target_in_brief, result.system.targets))


def server_is_on_the_client(result: Result) -> bool:
    loopback = {link.name for link in result.system.network or () if link.loopback}
    return any(loopback.intersection(target.interfaces or ()) for target in result.system.targets)


def _drive(drive: Drive) -> str:
    size = drive.size_bytes and units.size(drive.size_bytes)
    firmware = drive.firmware and f"firmware {drive.firmware}"
    return listed(drive.model or "unknown model", size, firmware)


def storage_table(result: Result) -> Table:
    system = result.system
    rows = list(map(list, notes(result)))
    rows += [["Target", target_in_brief(target)] for target in system.targets]
    if drives := {drive.name: drive for target in system.targets for drive in target.drives or ()}:
        rows.append(["Drives", _tally(map(_drive, drives.values()))])
    if server_is_on_the_client(result):
        rows.append(["Route", "loopback: the server shares the client's machine"])
    return Table(["item", "value"], rows)


def ceilings_table(uses: Sequence[CeilingUse]) -> Table:
    def reached(use: CeilingUse) -> list[str]:
        if not (best := use.best):
            return ["no run makes this copy", "-", "-"]
        run = f"{op_named(best.example.op).title}, {named_runs(best.numbers)}"
        return [run, gib(best.bytes_per_second), f"{use.share:.0%}"]

    rows = [[use.ceiling.name, gib(use.ceiling.bytes_per_second), *reached(use)] for use in uses]
    return Table(["ceiling", "GiB/s", "run", "reached GiB/s", "share"], rows)


def about_ceilings(uses: Sequence[CeilingUse]) -> Iterator[str]:
    if any(not use.ceiling.measured for use in uses):
        yield "A link's ceiling is its line rate, before protocol overhead."
    if any(use.ceiling.measured for use in uses):
        yield "Copies were timed on the first client, and are set against the runs on it that copy."
    if any(use.is_exceeded for use in uses):
        yield "A share above 100% means that a cache helped, or that the figure is no true limit."
