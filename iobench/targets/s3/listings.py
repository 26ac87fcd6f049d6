"""The objects in a page of ListObjectsV2. The engine reads those, and boto3 the rest of a page."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from iobench.engine import _core

OBJECTS = "Objects"  # the field of a page that takes the place of boto3's "Contents"


class ListedObjects(NamedTuple):
    """Each field has an item for each object, since a record for each would cost more than all."""

    keys: Sequence[str] = ()
    sizes: Sequence[int] = ()
    archived: Sequence[bool] = ()
    modified: Sequence[str] = ()  # as the server wrote it, or ""
    etags: Sequence[str] = ()

    def one(self, index: int) -> "ListedObjects":
        columns: list[Any] = [column[index : index + 1] for column in self]
        return ListedObjects(*columns)


def take_objects(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """Answer boto3's `before-parse`. XML that is damaged stays, for boto3 to ask for it again."""
    if response_dict["status_code"] < 300 and (found := _core.split_listing(response_dict["body"])):
        response_dict["body"], columns = found
        if (objects := ListedObjects(*columns)).keys:
            customized_response_dict[OBJECTS] = objects


def objects_in(page: dict[str, Any]) -> ListedObjects:
    objects: ListedObjects = page.get(OBJECTS, ListedObjects())
    return objects
