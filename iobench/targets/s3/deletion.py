"""Deletes all that a listing gives, past the objects that are refused, and counts those."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from iobench.errors import printable
from iobench.targets.base import ObjectCount, Undeletable
from iobench.targets.s3.paging import IncompleteListing
from iobench.targets.s3.quoting import quoted

if TYPE_CHECKING:
    from iobench.targets.s3.bucket_api import Entry

BATCH = 1000


class KeyRefusal(NamedTuple):
    """The server's reason for not deleting one entry."""

    code: str
    message: str = ""

    def __str__(self) -> str:
        return printable(self.code[:64]) + quoted(self.message)


class Deletion:
    """One pass over a listing. `delete_batch` returns the answer for each entry that stays."""

    def __init__(
        self, delete_batch: Callable[[list[Entry]], dict[Entry, KeyRefusal]], url: str
    ) -> None:
        self._delete_batch, self._url = delete_batch, url
        self._refused_keys: set[str] = set()
        self._left, self._first_refusal = ObjectCount(), ("", "", "")
        self.first_deleted: set[tuple[str, str | None]] = set()
        self.cut_short: IncompleteListing | None = None

    def note_refusal(self, entry: Entry, refusal: KeyRefusal) -> None:
        if not self._refused_keys:
            self._first_refusal = printable(self._url + entry.key), str(refusal), refusal.code
        self._refused_keys.add(entry.key)
        self._left += ObjectCount(1, entry.size)

    def _delete(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        while batch := list(itertools.islice(entries, BATCH)):
            refused = self._delete_batch(batch)
            for entry, refusal in refused.items():
                self.note_refusal(entry, refusal)
            deleted = [entry for entry in batch if entry not in refused]
            self.first_deleted = self.first_deleted or {(e.key, e.version) for e in deleted}
            yield from deleted

    def run(self, listing: Iterable[Entry]) -> Iterator[Entry]:
        """Yield each entry once it is deleted."""
        markers = []

        def objects() -> Iterator[Entry]:
            try:
                for entry in listing:
                    if entry.is_delete_marker:
                        markers.append(entry)
                    else:
                        yield entry
            except IncompleteListing as error:
                self.cut_short = error

        yield from self._delete(objects())
        # Without its marker, a version that stays would come back into view.
        yield from self._delete(each for each in markers if each.key not in self._refused_keys)

    def require_complete(self) -> None:
        if self.cut_short:
            raise self.cut_short
        if self._refused_keys:
            raise Undeletable(self._left, *self._first_refusal)
