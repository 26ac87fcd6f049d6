"""The ways between storage and memory, and which of them work here."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobench.errors import IobenchError

ALL = "all"
DEFAULT_PATH = "direct"


@dataclass(frozen=True)
class MemoryPath:
    name: str
    staged: bool  # bytes pass through a buffer that is not their destination
    buffered: bool  # by way of the page cache and ordinary memory, as most loaders do it

    def copies_per_byte(self, *, on_files: bool, tls: bool) -> int:
        """By construction, and only those that a CPU makes: a device's DMA is none."""
        in_kernel = self.buffered or not on_files
        return in_kernel + self.staged + 2 * tls


HOST_PATHS = {
    path.name: path
    for path in (
        MemoryPath("direct", staged=False, buffered=False),
        MemoryPath("bounce", staged=True, buffered=False),
        MemoryPath("pageable", staged=True, buffered=True),
    )
}
PATH_NAMES = (*HOST_PATHS, "mapped")


def _obstacle(name: str, no_direct_io: str | None) -> str | None:
    if name not in HOST_PATHS:
        return "it needs a GPU"
    return None if HOST_PATHS[name].buffered else no_direct_io


def require_path(name: str | None, no_direct_io: str | None) -> MemoryPath:
    name = name or DEFAULT_PATH
    if obstacle := _obstacle(name, no_direct_io):
        usable = ",".join(other for other in PATH_NAMES if not _obstacle(other, no_direct_io))
        raise IobenchError(
            f"the memory path {name} cannot run: {obstacle}", f"Here, use --memory-path {usable}."
        )
    return HOST_PATHS[name]


def expand_all(
    names: Sequence[str | None], no_direct_io: str | None
) -> tuple[tuple[str | None, ...], list[str]]:
    """The names with `all` spelled out, and a line for each path that this leaves out."""
    obstacles = {name: _obstacle(name, no_direct_io) for name in PATH_NAMES if ALL in names}
    working = [name for name, obstacle in obstacles.items() if not obstacle]
    chosen = (each for name in names for each in (working if name == ALL else [name]))
    skipped = [f"Skipping the memory path {name}: {why}." for name, why in obstacles.items() if why]
    return tuple(dict.fromkeys(chosen)), skipped
