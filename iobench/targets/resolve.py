"""From the names that the user gave to open targets."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from iobench.errors import IobenchError
from iobench.targets.base import Target
from iobench.targets.files.target import PathTarget


def _open_target(name: str) -> Target:
    if scheme := re.match(r"(\w+)://", name):
        raise IobenchError(
            f"iobench cannot measure {scheme[1]}:// targets",
            "A target is a folder, a file or a block device.",
        )
    return PathTarget(name)


@contextmanager
def open_targets(names: Sequence[str]) -> Iterator[list[Target]]:
    with ExitStack() as stack:
        targets: dict[Hashable, Target] = {}
        for name in names or ["."]:
            target = stack.enter_context(closing(_open_target(name)))
            if (twin := targets.setdefault(target.identity, target)) is not target:
                raise IobenchError(
                    f"{twin.name} and {target.name} are the same target", "Name it once."
                )
        yield list(targets.values())
