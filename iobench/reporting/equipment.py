"""What measured and what was measured, as tables of plain text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from iobench import units
from iobench.analysis.ceilings import Reach
from iobench.reporting import content
from iobench.results.hardware import Drive
from iobench.results.model import Result, System, TargetFacts
from iobench.spec.names import NULL_TARGET

_MOST_NAMES = 4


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
    links = [link for link in system.network or () if not link.members and link.state != "down"]
    speeds = [link.bits_per_second for link in links if link.bits_per_second]
    yield "Network", _tally(f"{bits / 1e9:g} Gbit/s" for bits in speeds)
    yield "GPUs", _tally(gpu.name for gpu in system.cuda_gpus)
    yield "Kernel", f"Linux {system.kernel} on {system.architecture}"


def client_groups(result: Result) -> list[list[System]]:
    groups = defaultdict(list)
    for client in result.clients or [result.system]:
        groups[tuple(_hardware(client))].append(client)
    return list(groups.values())


def clients_table(result: Result) -> content.Table:
    rows = []
    for group in client_groups(result):
        hosts = [client.host for client in group]
        shared = f" sharing {units.counted(len(set(hosts)), 'host')}"
        nodes = f"{len(hosts):,} client nodes{shared if len(set(hosts)) < len(hosts) else ', each'}"
        rows.append([nodes if hosts[1:] else "Client", _some(hosts)])
        rows += [[item, value] for item, value in _hardware(group[0]) if value]
    software = [f"iobench {result.iobench}", f"Python {result.system.python}", result.mpi]
    rows.append(["Software", ", ".join(filter(None, software))])
    return ["item", "value"], rows


def clients_in_brief(result: Result) -> str:
    return "; ".join(
        f"{units.counted(len(group), 'node')}: "
        + ", ".join(value for item, value in _hardware(group[0]) if value and item != "Kernel")
        for group in client_groups(result)
    )


def notes(result: Result) -> list[tuple[str, str]]:
    """In the order in which they were typed, which the command keeps and JSON may not."""
    command = result.command.replace("--note '", "--note ")
    return sorted(result.notes.items(), key=lambda note: (command.find(f"--note {note[0]}="), note))


def target_in_brief(target: TargetFacts) -> str:
    under = " on ".join(filter(None, (target.filesystem, target.block_device)))
    if target.fill is not None:
        under = ", ".join(filter(None, (under, f"{target.fill:.0%} full")))
    if target.endpoints:
        under = ", ".join(filter(None, (target.server, target.region, _some(target.endpoints))))
    under = "no storage" if target.target == NULL_TARGET else under
    return target.target + (f" ({under})" if under else "")


def _drive(drive: Drive) -> str:
    size = drive.size_bytes and units.size(drive.size_bytes)
    firmware = drive.firmware and f"firmware {drive.firmware}"
    return ", ".join(part for part in (drive.model or "unknown model", size, firmware) if part)


def system_table(result: Result) -> content.Table:
    system = result.system
    rows = list(map(list, notes(result)))
    rows += [["Target", target_in_brief(target)] for target in system.targets]
    if drives := {drive.name: drive for target in system.targets for drive in target.drives or ()}:
        rows.append(["Drives", _tally(map(_drive, drives.values()))])
    loopback = {link.name for link in system.network or () if link.loopback}
    if any(loopback.intersection(target.interfaces or ()) for target in system.targets):
        rows.append(["Route", "loopback: the server shares the client's machine"])
    return ["item", "value"], rows


def ceilings_table(reaches: Sequence[Reach]) -> content.Table:
    def reached(reach: Reach) -> list[str]:
        if not (best := reach.best):
            return ["no run makes this copy", "-", "-"]
        run = f"{best.example.op.upper()}, {content.numbered(best.numbers)}"
        return [run, units.number(best.bytes_per_second / units.GIB), f"{reach.share:.0%}"]

    return ["ceiling", "GiB/s", "run", "reached GiB/s", "share"], [
        [
            reach.ceiling.name,
            units.number(reach.ceiling.bytes_per_second / units.GIB),
            *reached(reach),
        ]
        for reach in reaches
    ]


def about_ceilings(reaches: Sequence[Reach]) -> str:
    sentences = {
        "A link's ceiling is its line rate, before protocol overhead.": any(
            not reach.ceiling.measured for reach in reaches
        ),
        "Copies were timed on the first client, and are set against the runs on it that copy.": any(
            reach.ceiling.measured for reach in reaches
        ),
        "A share above 100% means that a cache helped, or that the figure is no true limit.": any(
            reach.share > 1 for reach in reaches
        ),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
