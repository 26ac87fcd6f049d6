"""Joins the results that have one label, since they describe one system."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

from iobench.analysis import differences
from iobench.analysis.matching import match_workloads
from iobench.analysis.measurements import grouped
from iobench.errors import IobenchError, printable
from iobench.results.model import Result, System, TargetFacts

_MOST_PARTS = 64


@dataclass(frozen=True)
class Combined:
    """One system. `result` has the runs of all its `parts`, in their order."""

    result: Result
    parts: Sequence[Result]
    kept_apart: str = ""  # why it is not joined to the others that have its label


def _storage(target: TargetFacts) -> tuple[object, ...]:
    return target.filesystem, target.block_device, frozenset(target.endpoints)


def _on_clients(result: Result) -> set[tuple[object, ...]]:
    clients = result.clients or [result.system]
    return {(client.cpu_model, client.cpus, client.kernel) for client in clients}


def _drives(result: Result) -> set[tuple[object, ...]]:
    drives = (drive for target in result.system.targets for drive in target.drives or ())
    return {(drive.model, drive.firmware) for drive in drives}


def _conflicts(one: Result, other: Result, ignored: Collection[str]) -> Iterator[str]:
    """Yield what would make a median, a curve or a best figure mix two different things."""
    ops = [{run.op for run in each.runs if run.asked_for} for each in (one, other)]
    storage = [set(map(_storage, each.system.targets)) for each in (one, other)]
    if ops[0] & ops[1] and storage[0] != storage[1]:
        yield "storage"
    shared = [
        match
        for match in match_workloads([one, other], ignored)
        if match.by_result.keys() == {0, 1}
    ]
    keys = [*differences.NEVER_MATCHED, *sorted(ignored)]
    for match in shared:
        first, second = (differences.settings_of(match.runs_of(n), keys) for n in (0, 1))
        yield from (key.replace("_", " ") for key in keys if first[key] != second[key])
        if match.runs_of(0)[0].targets != match.runs_of(1)[0].targets:
            yield "targets"
    if shared:
        yield from (
            f"note {k}" for k, text in one.notes.items() if other.notes.get(k, text) != text
        )
        yield from ["clients"] if _on_clients(one) != _on_clients(other) else []
        yield from ["drives"] if _drives(one) != _drives(other) else []


def _with_all_targets(client: System, parts: Sequence[Result]) -> System:
    """Describe a client with the targets of all the commands."""
    targets: dict[str, TargetFacts] = {}
    for part in parts:
        own = next((each for each in part.clients if each.host == client.host), part.system)
        targets |= {target.target: target for target in own.targets if target.target not in targets}
    return replace(client, targets=list(targets.values()))


def _clients(parts: Sequence[Result]) -> list[System]:
    """Return every client node once. Several nodes may share a host."""
    by_host: dict[str, list[System]] = {}
    for part in parts:
        for host, nodes in grouped(part.clients or [part.system], lambda c: c.host).items():
            by_host[host] = max(by_host.get(host, []), nodes, key=len)
    return [_with_all_targets(client, parts) for client in chain(*by_host.values())]


def _joined(parts: Sequence[Result]) -> Result:
    if not parts[1:]:
        return parts[0]
    # The copy rates that `suite` measures are those of its own first node.
    leading = next((part for part in parts if part.ceilings), parts[0])
    notes = grouped((note for part in parts for note in part.notes.items()), lambda note: note[0])
    clients = _clients(parts)
    return replace(
        leading,
        iobench=", ".join(dict.fromkeys(part.iobench for part in parts)),
        command="\n".join(dict.fromkeys(part.command for part in parts)),
        notes={key: "; ".join(dict.fromkeys(text for _, text in notes[key])) for key in notes},
        system=_with_all_targets(leading.system, parts),
        clients=clients if clients[1:] else [],
        mpi=next((part.mpi for part in parts if part.mpi), None),
        cuda=next((part.cuda for part in parts if part.cuda), None),
        compare_gpus=any(part.compare_gpus for part in parts),
        plan=[line for part in parts for line in part.plan],
        runs=[run for part in parts for run in part.runs],
        requirements=[
            replace(verdict, detail=f"command {number}: {verdict.detail}")
            for number, part in enumerate(parts, start=1)
            for verdict in part.requirements
        ],
        complete=all(part.complete for part in parts),
        failed_parts=[failed for part in parts for failed in part.failed_parts],
        resumed=[resumption for part in parts for resumption in part.resumed],
        resume_state=None,
    )


def by_label(results: Sequence[Result], ignored: Collection[str] = ()) -> list[Combined]:
    """Return the systems in the order given. A result without a label is a system of its own."""
    numbered = grouped(enumerate(results), lambda each: each[1].label or each[0])
    found: dict[int, Combined] = {}
    for group in numbered.values():
        if len(group) > _MOST_PARTS:
            raise IobenchError(
                f"{len(group):,} results have the label {printable(group[0][1].label or '')}, "
                f"and at most {_MOST_PARTS} are joined",
                "Follow them by date with --trend, or use --format csv.",
            )
        # A result that is given twice would pass for repeats that agree.
        distinct = [each for n, each in enumerate(group) if all(each[1] != r for _, r in group[:n])]
        parts = [result for _, result in distinct]
        pairs = combinations(parts, 2)
        conflicts = next(filter(None, (list(_conflicts(*pair, ignored)) for pair in pairs)), [])
        if not conflicts:
            found[group[0][0]] = Combined(_joined(parts), parts)
        for index, result in distinct if conflicts else ():
            found[index] = Combined(result, [result], ", ".join(dict.fromkeys(conflicts)))
    return [found[index] for index in sorted(found)]
