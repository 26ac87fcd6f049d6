"""A command's dataset, over all nodes: the first holds a shared one, or each holds its own."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from iobench.errors import IobenchError
from iobench.spec.parse import TEMPORARY_PREFIX
from iobench.targets.manifest import SetRecord
from iobench.workloads.across_nodes.fleet import Fleet
from iobench.workloads.across_nodes.layout import Layout
from iobench.workloads.across_nodes.objects import Objects
from iobench.workloads.on_node.custody import Custody, clean_command
from iobench.workloads.on_node.node import Node
from iobench.workloads.on_node.parts import Part, deal_generated, own_portions

T = TypeVar("T")


class Holdings:
    def __init__(self, fleet: Fleet, name: str) -> None:
        self._fleet, self._name = fleet, name

    def _ask(self, method: Callable[..., T], arguments: list[tuple[object, ...]]) -> list[T]:
        calls = [(self._name, method, *own) for own in arguments]
        return self._fleet.crew.ask(Node.on_custody, calls, brief=False)

    def _portions(self, total: int, nodes: int) -> list[list[int]]:
        owners, targets = self._fleet.owners(nodes), len(self._fleet.targets)
        return [own_portions(total, owner, owners, targets) for owner in range(owners)]

    def _objects(
        self,
        find: Callable[..., list[SetRecord]],
        layout: Layout,
        nodes: int,
        writers: int | None,
    ) -> Objects:
        stored = self._portions(layout.stored, nodes)
        records = self._ask(find, [(layout.size, counts) for counts in stored])
        if not self._fleet.local:
            return Objects(
                lambda among: deal_generated(
                    self._name, records[0], layout.stored, layout.objects, among, writers
                )
            )
        hands = [
            [Part(*part, dataset=self._name) for part in zip(*own, strict=True)]
            for own in zip(records, stored, self._portions(layout.objects, nodes), strict=True)
        ]
        return Objects(lambda _: hands)

    def begin(self, layout: Layout, nodes: int) -> Objects:
        """Objects to be written, in place of any earlier ones of their size."""
        return self._objects(Custody.begin, layout, nodes, None)

    def finished(self, layout: Layout, writers: int) -> Objects:
        """Objects to be read. In local folders, only those nodes can that wrote them."""
        return self._objects(Custody.finished, layout, writers, writers)

    def complete(self, layout: Layout, nodes: int, *, flushed: bool) -> None:
        if not flushed and not self._fleet.local:
            self._fleet.ask(Node.flush, self._name, nodes=nodes, brief=False)
        self._ask(Custody.complete, [(layout.size, flushed)] * self._fleet.owners(nodes))

    def discard(self, layout: Layout, nodes: int) -> None:
        self._ask(Custody.discard, [(layout.size,)] * self._fleet.owners(nodes))


def _release(fleet: Fleet, name: str, owners: int, earlier: BaseException | None) -> None:
    arguments = [(name, earlier is not None and not rank) for rank in range(owners)]
    problems = []
    for rank, answer in enumerate(fleet.crew.gather(Node.release, arguments)):
        if isinstance(answer, IobenchError):
            advice = f"On that node, remove what is left with `iobench clean` ({name})."
            answer = [IobenchError(answer.cause, advice)]
        problems += [fleet.crew.attributed([(rank, problem)]) for problem in answer]
    if problems and earlier is None:
        earlier = problems.pop(0)
        earlier.remedy += "".join(f"\n  {problem.remedy}" for problem in problems)
        raise earlier
    for problem in problems:
        if isinstance(earlier, IobenchError):
            earlier.remedy += f"\n  {problem.remedy}"
        else:
            fleet.watcher.noted(str(problem))


@contextmanager
def hold(fleet: Fleet, kept_name: str | None, nodes: int, *, change: bool) -> Iterator[Holdings]:
    name, owners = kept_name or TEMPORARY_PREFIX + secrets.token_hex(4), fleet.owners(nodes)
    # Nodes on one host may have the same local folder.
    names = [name + (f"-{rank}" if rank and not kept_name else "") for rank in range(owners)]
    target = fleet.targets[0]
    if (
        change and fleet.crew.size > 1 and target.stores_data
    ):  # a launcher may leave no time to tidy
        fleet.watcher.noted(
            f"writing {target.dataset_path(name)}; if the job is killed, remove it"
            f"{' on each node' if fleet.local else ''} with: {clean_command(target, kept_name)}"
        )
    earlier = None
    try:
        calls = [(name, own, not kept_name, change) for own in names]
        fleet.crew.ask(Node.hold, calls)
        yield Holdings(fleet, name)
    except BaseException as error:
        earlier = error
        raise
    finally:
        _release(fleet, name, owners, earlier)
