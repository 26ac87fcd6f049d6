"""Calls a method on each node's own object. One node is a rpc of one, and needs no MPI."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from iobench.errors import IobenchError

N = TypeVar("N")
T = TypeVar("T")
Arguments = Sequence[tuple[Any, ...]]  # for each of the first ranks


def never(_value: object) -> bool:
    return False


class Rpc(Generic[N]):
    size = 1
    mpi: str | None = None
    interrupted = False
    halted = False  # a node has failed during this call, so the others should stop too

    def __init__(self, own: N) -> None:
        self.own = own

    def label(self, rank: int) -> str:
        """Empty where there is only one node."""
        return ""

    def others_progress(self) -> tuple[int, int]:
        """Their bytes and requests in this call. Asking also deals with their failures."""
        return 0, 0

    def halt(self) -> None:
        """Asks every node to end this call early."""

    def gather(
        self,
        method: Callable[..., T],
        arguments: Arguments,
        *,
        brief: bool = False,
        failed: Callable[[T], bool] = never,
        meanwhile: Callable[[], None] | None = None,
    ) -> list[T | IobenchError]:
        """Each node's answer, or its error. One that has `failed` halts the rest.

        A `brief` call takes about as long on every node, so one that lags far behind has hung.
        """
        try:
            return [method(self.own, *arguments[0])]
        except IobenchError as error:
            return [error]

    def ask(self, method: Callable[..., T], arguments: Arguments, *, brief: bool = True) -> list[T]:
        """As `gather`, but raises the first error."""
        answers = self.gather(method, arguments, brief=brief)
        errors = [(rank, a) for rank, a in enumerate(answers) if isinstance(a, IobenchError)]
        if errors:
            raise self.attributed(errors)
        return [answer for answer in answers if not isinstance(answer, IobenchError)]

    def attributed(self, errors: Sequence[tuple[int, IobenchError]]) -> IobenchError:
        rank, error = max(errors, key=lambda pair: pair[1].is_failure)
        if not self.label(rank):
            return error
        alike = sum(other.cause == error.cause for _, other in errors) - 1
        error = copy.copy(error)
        error.cause = f"{self.label(rank)}{f' and {alike} more' if alike else ''}: {error.cause}"
        return error
