"""The paths between storage and memory, and which of them work here."""

from collections.abc import Mapping
from dataclasses import dataclass

from iobench.errors import IobenchError
from iobench.memory import cuda, cufile, cupy_arrays
from iobench.spec.names import PATHS_IN_ALL

CUFILE_PATHS = frozenset({"direct", "compat"})


@dataclass(frozen=True)
class MemoryPath:
    name: str
    gpus: tuple[cuda.Device, ...]

    @property
    def buffered(self) -> bool:
        """Whether bytes pass through the page cache and ordinary memory, as in most loaders."""
        return self.name == "pageable"

    @property
    def indirect(self) -> bool:
        """Whether bytes pass through a buffer that is not their destination."""
        return self.name in ("bounce", "pageable")

    @property
    def by_cufile(self) -> bool:
        return bool(self.gpus) and self.name in CUFILE_PATHS

    @property
    def has_destination(self) -> bool:
        return self.indirect or self.by_cufile

    @property
    def copies_per_byte(self) -> int:
        """Return how often this path copies a byte, beyond the copies that the storage needs."""
        in_cufile = self.name == "compat"
        in_cuda = self.buffered and bool(self.gpus)  # the driver stages pageable memory once more
        return self.indirect + in_cufile + in_cuda


@dataclass(frozen=True)
class PathObstacles:
    """The reasons for which the storage rules out some paths."""

    of_cufile: Mapping[str, str]  # by the path's name
    no_direct_io: str | None


def _obstacle(path: MemoryPath, storage: PathObstacles) -> str | None:
    if path.name in ("mapped", "compat") and not path.gpus:
        return "it needs a GPU"
    if path.by_cufile and path.name in storage.of_cufile:
        return storage.of_cufile[path.name]
    if storage.no_direct_io and not path.buffered:
        return storage.no_direct_io
    return cufile.obstacle(compat=path.name == "compat") if path.by_cufile else None


def path_for(device: str, name: str | None, storage: PathObstacles) -> MemoryPath:
    """Return the named path, or the device's default. Raise if it cannot run: never substitute."""
    gpus = cuda.devices_named(device)
    path = MemoryPath(name or ("bounce" if gpus else "direct"), gpus)
    if obstacle := _obstacle(path, storage):
        usable = ",".join(working_paths(device, storage)[0])
        raise IobenchError(
            f"the memory path {path.name} cannot run on {device}: {obstacle}",
            f"Here, use --memory-path {usable}.",
        )
    return path


def skip_note(name: str, device: str, obstacle: str) -> str:
    return f"Skipping the memory path {name} on {device}: {obstacle}."


def working_paths(device: str, storage: PathObstacles) -> tuple[list[str], list[str]]:
    """Return the paths that `all` stands for, and a line for each that it leaves out."""
    gpus = cuda.devices_named(device)
    obstacles = {name: _obstacle(MemoryPath(name, gpus), storage) for name in PATHS_IN_ALL}
    return [name for name, obstacle in obstacles.items() if not obstacle], [
        skip_note(name, device, obstacle) for name, obstacle in obstacles.items() if obstacle
    ]


def require_kernels(device: str) -> None:
    """Compile the GPU kernels now, so that a failure shows before anything is written."""
    for gpu in cuda.devices_named(device):
        cupy_arrays.kernel_addresses(gpu)
