"""Calls a method on each node's own object."""

import copy
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from iobench.errors import IobenchError, Stopped
from iobench.listener import Advanced

N = TypeVar("N")
T = TypeVar("T")
Arguments = Sequence[tuple[object, ...]]  # one tuple for each rank that is to be called


def never(_value: object) -> bool:
    return False


def _seriousness(error: IobenchError) -> tuple[bool, bool]:
    """A node that was stopped must not hide the error for which it was."""
    return error.is_failure, not isinstance(error, Stopped)


class Rpc(Generic[N]):
    """Serves a single node, and needs no MPI. Leader extends it to several."""

    size = 1
    mpi: str | None = None
    halted = False  # a node has failed during this call, so the others should stop too

    def __init__(self, own: N) -> None:
        self.own = own

    @property
    def interrupted(self) -> bool:
        return False

    def label(self, rank: int) -> str:
        """Return a node's name for messages, which is empty if it is the only node."""
        return ""

    def others_progress(self) -> Advanced:
        """Return the other nodes' progress in this call, and notice their failures."""
        return Advanced(0, 0)

    def halt(self) -> None:
        """Ask every node to end this call early."""

    def gather(
        self,
        method: Callable[..., T],
        arguments: Arguments,
        *,
        brief: bool = False,
        failed: Callable[[T], bool] = never,
        meanwhile: Callable[[], None] | None = None,
    ) -> list[T | IobenchError]:
        """Return each node's answer or error. An error, or an answer that `failed`, halts the rest.

        A `brief` call takes about as long on every node, so one that lags far behind has hung.
        `meanwhile` is called again and again while the first node waits for the others.
        """
        try:
            return [method(self.own, *arguments[0])]
        except IobenchError as error:
            return [error]

    def ask(self, method: Callable[..., T], arguments: Arguments, *, brief: bool = True) -> list[T]:
        """Return each node's answer, or raise the error of one."""
        answers = self.gather(method, arguments, brief=brief)
        errors = [(rank, a) for rank, a in enumerate(answers) if isinstance(a, IobenchError)]
        if errors:
            raise self.name_nodes_in(errors)
        return [answer for answer in answers if not isinstance(answer, IobenchError)]

    def name_nodes_in(self, errors: Sequence[tuple[int, IobenchError]]) -> IobenchError:
        """Return the most serious of these ranks' errors, with its node named in it."""
        rank, error = max(errors, key=lambda pair: _seriousness(pair[1]))
        if not self.label(rank):
            return error
        alike = sum(other.cause == error.cause for _, other in errors) - 1
        error = copy.copy(error)
        error.cause = f"{self.label(rank)}{f' and {alike} more' if alike else ''}: {error.cause}"
        return error
