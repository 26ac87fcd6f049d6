"""Where a target's objects are, as the engine needs to know it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import ClassVar, Protocol, TypeVar

Header = tuple[str, str]
T = TypeVar("T")


def in_turn(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    """Return the first of each group, then the second, and so on, as connections are dealt out."""
    return tuple(item for items in zip_longest(*groups) for item in items if item is not None)


@dataclass(frozen=True)
class Folder:
    protocol: ClassVar[str] = "file"
    route: ClassVar[None] = None
    servers: ClassVar[tuple[()]] = ()

    path: str
    fd: int
    alignment: int
    block_bytes: int  # the least that the device moves for a file's tail
    remote: bool
    no_direct_io: str | None  # why not
    sync_names: bool = False
    synchronous: bool = False  # direct I/O holds the thread that submits it
    follows_links: bool = False  # in reading


@dataclass(frozen=True)
class Server:
    """One address of one endpoint, as it is reached by one network interface."""

    endpoint: str
    host: str  # the Host header
    name: str  # in the certificate
    address: str
    port: int
    interface: str = ""  # empty for the one that the routes choose

    def __str__(self) -> str:
        address = "" if self.address == self.name else f" ({self.address})"
        return self.endpoint + address + (f" by {self.interface}" if self.interface else "")


@dataclass(frozen=True, repr=False)
class Keys:
    """S3 credentials. They are all empty for unsigned requests."""

    access_key: str = ""
    secret_key: str = ""
    token: str = ""


@dataclass(frozen=True)
class Access:
    keys: Keys
    servers: tuple[Server, ...]
    dropped: frozenset[Server] = frozenset()  # those of them that DNS no longer gives


class Feed(Protocol):
    """Keeps `access` current during a run. Using it never blocks."""

    access: Access

    def renew(self) -> None: ...


@dataclass(frozen=True)
class Route:
    region: str
    service: str
    token_header: str
    tls: bool
    ca_file: str | None  # None: trust any certificate
    sign_payload: bool
    headers_always: tuple[Header, ...] = field(repr=False)
    headers_creating: tuple[Header, ...] = field(repr=False)
    checksum: str | None = None  # that goes with each upload


@dataclass
class PendingUploads:
    """The uploads that a run left unfinished, which the dataset's owner must abort."""

    used_multipart: bool = False
    open_uploads: list[tuple[bytes, str]] = field(default_factory=list)  # names and ids
    unanswered_writes: bool = False


@dataclass(frozen=True)
class Bucket:
    protocol: ClassVar[str] = "s3"
    alignment: ClassVar[int] = 1
    no_direct_io: ClassVar[None] = None

    path: str  # s3://bucket/prefix/, to which an object's name is appended
    url_path: str
    route: Route
    feed: Feed
    pending_uploads: PendingUploads = field(default_factory=PendingUploads)
    prefix: str = ""  # with which every key here begins
    root_path: str = "/"  # of the bucket itself, in a URL

    @property
    def servers(self) -> tuple[Server, ...]:
        return self.feed.access.servers


@dataclass(frozen=True)
class Null:
    """No storage at all: every request completes at once."""

    protocol: ClassVar[str] = "null"
    alignment: ClassVar[int] = 1
    no_direct_io: ClassVar[None] = None
    route: ClassVar[None] = None
    servers: ClassVar[tuple[()]] = ()

    path: str


Location = Folder | Bucket | Null
