"""The ways between storage and memory, and which of them work here."""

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
        """By way of the page cache and ordinary memory, as most loaders do it."""
        return self.name == "pageable"

    @property
    def staged(self) -> bool:
        """Whether bytes pass through a buffer that is not their destination."""
        return self.name in ("bounce", "pageable")

    @property
    def by_cufile(self) -> bool:
        return bool(self.gpus) and self.name in CUFILE_PATHS

    @property
    def has_destination(self) -> bool:
        return self.staged or self.by_cufile

    def copies_per_byte(self, protocol: str, *, tls: bool) -> int:
        """By construction: how often a byte is copied after a drive or a card has delivered it."""
        in_kernel = protocol == "s3" or (protocol == "file" and self.buffered)
        in_cufile = self.name == "compat"
        in_cuda = self.buffered and bool(self.gpus)  # the driver stages pageable memory once more
        return in_kernel + self.staged + in_cufile + in_cuda + 2 * tls


@dataclass(frozen=True)
class Storage:
    """What the targets allow."""

    protocol: str
    no_direct_io: str | None  # why not


def _obstacle(path: MemoryPath, storage: Storage) -> str | None:
    if path.name in ("mapped", "compat") and not path.gpus:
        return "it needs a GPU"
    if path.name == "direct" and path.gpus and storage.protocol == "s3":
        return "it would need S3 over RDMA, which iobench does not speak"
    if path.by_cufile and storage.protocol != "file":
        return "cuFile works only on files"
    if storage.no_direct_io and not path.buffered:
        return storage.no_direct_io
    return cufile.obstacle(compat=path.name == "compat") if path.by_cufile else None


def path_for(device: str, name: str | None, storage: Storage) -> MemoryPath:
    """Never a substitute: the path that was named, or the device's default, or an error."""
    gpus = cuda.devices_named(device)
    path = MemoryPath(name or ("bounce" if gpus else "direct"), gpus)
    if obstacle := _obstacle(path, storage):
        usable = ",".join(working_paths(device, storage)[0])
        raise IobenchError(
            f"the memory path {path.name} cannot run on {device}: {obstacle}",
            f"Here, use --memory-path {usable}.",
        )
    return path


def skipping(name: str, device: str, obstacle: str) -> str:
    return f"Skipping the memory path {name} on {device}: {obstacle}."


def working_paths(device: str, storage: Storage) -> tuple[list[str], list[str]]:
    """The paths that `all` stands for, and a line for each that it leaves out."""
    gpus = cuda.devices_named(device)
    obstacles = {name: _obstacle(MemoryPath(name, gpus), storage) for name in PATHS_IN_ALL}
    return [name for name, obstacle in obstacles.items() if not obstacle], [
        skipping(name, device, obstacle) for name, obstacle in obstacles.items() if obstacle
    ]


def require_kernels(device: str) -> None:
    """Compiles them now, so that what is missing shows before anything is written."""
    for gpu in cuda.devices_named(device):
        cupy_arrays.kernel_addresses(gpu)
