"""Follows a listing from page to page, to its end or to an error.

boto3's paginator stops without a word at a page that is truncated and has no token.
"""

from collections.abc import Callable, Iterator
from typing import Any

from iobench.errors import IobenchError
from iobench.targets.s3.listings import objects_in

Page = dict[str, Any]

# The argument that continues each kind of listing, by the field of the reply that holds it.
_MARKERS = {
    "list_objects_v2": {"NextContinuationToken": "ContinuationToken"},
    "list_object_versions": {
        "NextKeyMarker": "KeyMarker",
        "NextVersionIdMarker": "VersionIdMarker",
    },
    "list_multipart_uploads": {
        "NextKeyMarker": "KeyMarker",
        "NextUploadIdMarker": "UploadIdMarker",
    },
}


class IncompleteListing(IobenchError):
    def __init__(self, action: str) -> None:
        super().__init__(
            f"cannot {action}: the server says that there is more, and gives no way to get it",
            "This is a fault of the server, or of a proxy before it. A narrower prefix may fit on "
            "one page.",
        )


def _require_listing(page: Page, action: str) -> None:
    # boto3 takes an empty answer, or a web page, for a listing of nothing.
    # It finds "Contents" only if the engine has refused them.
    if page.keys() <= {"ResponseMetadata", "RequestCharged"} or "Contents" in page:
        raise IobenchError(
            f"cannot {action}: the answer is not a listing",
            "Check that --endpoint is the S3 service, and that no proxy answers in its place.",
        )


def _names(page: Page) -> tuple[list[str], list[str]]:
    keys = list(objects_in(page).keys)
    return keys, [item["Prefix"] for item in page.get("CommonPrefixes", ())]


def _start_after(page: Page) -> dict[str, str]:
    """Return the argument that asks for the keys after a page, if that page is in order."""
    keys, folders = _names(page)
    if keys != sorted(keys) or folders != sorted(folders) or not keys + folders:
        return {}
    last = max(keys + folders)
    # "0" follows "/", so this passes over all that is in the last folder.
    return {"StartAfter": f"{last[:-1]}0" if last in folders else last}


def pages(
    fetch: Callable[[dict[str, str]], Page], operation: str, action: str, *, is_sorted: bool
) -> Iterator[Page]:
    """Yield every page. `fetch` takes the arguments that say where its page begins."""
    start: dict[str, str] = {}
    seen: set[tuple[str, ...]] = set()
    while True:
        page = fetch(start)
        _require_listing(page, action)
        after = start.get("StartAfter")
        if after and any(name <= after for names in _names(page) for name in names):
            raise IncompleteListing(action)
        yield page
        start = {
            name: page[field] for field, name in _MARKERS[operation].items() if page.get(field)
        }
        if not page.get("IsTruncated", bool(start)):
            return
        if not start and is_sorted:
            start = _start_after(page)
        if not start or tuple(start.values()) in seen:
            raise IncompleteListing(action)
        seen.add(tuple(start.values()))
