"""The Reader, and the ones that are kept for `read_into`."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from iobench.engine import _core
from iobench.errors import IobenchError, printable
from iobench.loading import arrays
from iobench.loading.stores import Stores
from iobench.spec.keywords import ConnectionOptions, PathName, Time
from iobench.spec.names import AUTO
from iobench.spec.parse import make_spec
from iobench.targets.resolve import bucket_and_name_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Read = (
    tuple[object, PathName]
    | tuple[object, PathName, int]
    | tuple[object, PathName, int, int | None]
)

_MOST_SHARED_READERS = 8


class ReaderOptions(ConnectionOptions, total=False):
    """The options of a Reader. Each means what it does for `get`, and takes a single value."""

    concurrency: int | str | None
    threads: int | str | None
    engine: str | None
    timeout: Time | None
    retries: int | str | None


class Reader:
    """Reads files and S3 objects into arrays, and keeps its threads, buffers and connections.

    It takes `concurrency`, `threads`, `engine`, `timeout`, `retries` and the options with which
    `get` reaches S3. Threads may share it, and it may be inherited through a fork or pickled, as a
    DataLoader does. Use it in a `with` block, or call `close`.
    """

    def __init__(self, **options: Unpack[ReaderOptions]) -> None:
        if unknown := options.keys() - ReaderOptions.__annotations__.keys():
            raise IobenchError(
                f"Reader has no option named {printable(min(unknown))}",
                f"Its options are {', '.join(ReaderOptions.__annotations__)}.",
            )
        self._options = options
        self._spec = make_spec("get", ["s3://any"], {"existing": True, **options})
        load = self._spec.load
        if load.concurrency[1:] or load.threads[1:] or load.engine[1:] or AUTO in load.concurrency:
            raise IobenchError(
                "a Reader takes one concurrency, one number of threads and one engine",
                "To compare settings, use iobench.get with existing=True.",
            )
        self._closed = False
        self._begin_in_this_process()

    def _begin_in_this_process(self) -> None:
        self._stores = stores = Stores(self._spec)
        self._release = weakref.finalize(self, stores.close)  # also at exit

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._options), ()

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release everything. A read that another thread has begun still runs to its end."""
        self._closed = True
        self._release()

    def read_into(
        self, array: object, source: PathName, offset: int = 0, size: int | None = None
    ) -> int:
        """Read a source, or a range of it, into the start of an array. See `iobench.read_into`."""
        return self.read_many([(array, source, offset, size)])[0]

    def read_many(self, reads: Iterable[Read]) -> list[int]:
        """Make many reads at once, and return the number of bytes of each.

        Each is (array, source), to which an offset and then a size may be added. If one fails, the
        others are stopped, and their arrays may hold any part of their bytes.
        """
        if self._closed:
            raise IobenchError("the Reader is closed", "Make a new one.")
        if self._stores.pid != os.getpid():
            self._begin_in_this_process()
        if type(reads) is not list and not isinstance(reads, Iterable):
            raise IobenchError(
                f"read_many cannot take this {type(reads).__name__}",
                "Give it a list of (array, source).",
            )
        listed = list(reads)
        counts = [0] * len(listed)
        batches = _core.batches_of(listed, arrays.memory_of, bucket_and_name_of)
        for (bucket, gpu), batch in batches.items():
            if batch.streams:
                arrays.wait_for(batch.streams)
            self._stores.read(bucket, gpu, batch, counts)
        return counts


_shared_readers: dict[str, Reader] = {}


def shared_reader(connection: Mapping[str, Any]) -> Reader:
    """Return the Reader that is kept for these options. One that is dropped closes itself."""
    key = repr(connection)
    if not (reader := _shared_readers.get(key)):
        for oldest in list(_shared_readers)[: 1 - _MOST_SHARED_READERS]:
            _shared_readers.pop(oldest, None)
        reader = _shared_readers.setdefault(key, Reader(**connection))
    return reader
