"""Finds the names in a listing that are hard links to one file."""

import os
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class LinkedFiles:
    """The entries of a listing whose file has several names. Other entries take no memory."""

    indexes: "array[int]" = field(default_factory=lambda: array("Q"))
    identities: "array[int]" = field(default_factory=lambda: array("q"))  # within one machine
    sizes: "array[int]" = field(default_factory=lambda: array("Q"))

    def add(self, index: int, status: os.stat_result) -> None:
        if status.st_nlink > 1:
            self.indexes.append(index)
            self.identities.append(hash((status.st_dev, status.st_ino, status.st_size)))
            self.sizes.append(status.st_size)


@dataclass(frozen=True)
class Duplicates:
    """The names that lead to a file which an earlier name has led to."""

    objects: int = 0
    bytes: int = 0

    def __add__(self, other: "Duplicates") -> "Duplicates":
        return Duplicates(self.objects + other.objects, self.bytes + other.bytes)


def duplicates_among(listings: Iterable[tuple[LinkedFiles, int]]) -> Duplicates:
    """Count them over one machine's listings, each given with how many of its entries are used."""
    seen: set[int] = set()
    objects = size_bytes = 0
    for linked, used in listings:
        for index, identity, size in zip(
            linked.indexes, linked.identities, linked.sizes, strict=True
        ):
            if index >= used:
                break
            if identity in seen:
                objects, size_bytes = objects + 1, size_bytes + size
            seen.add(identity)
    return Duplicates(objects, size_bytes)
