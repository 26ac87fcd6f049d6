"""What a store honours, as far as reading shows it."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from iobench.errors import IobenchError
from iobench.results.diagnosis import BucketFacts, Support
from iobench.targets.s3.bucket_api import NOT_IMPLEMENTED, BucketApi
from iobench.targets.s3.errors import Refused
from iobench.targets.s3.paging import IncompleteListing

_FEW_KEYS = 16


def _support(works: Callable[[], bool | None]) -> Support:
    try:
        answer = works()
    except IncompleteListing:
        return "no"
    except Refused as refusal:
        if refusal.status in NOT_IMPLEMENTED:
            return "no"
        return "denied" if refusal.status == 403 else "unknown"
    except IobenchError:
        return "unknown"
    return "unknown" if answer is None else "yes" if answer else "no"


def survey(api: BucketApi, prefix: str, where: str) -> BucketFacts:
    key, retention = None, None
    with suppress(IobenchError):
        first = islice(api.entries(prefix, page_size=_FEW_KEYS), _FEW_KEYS)
        key = next((entry.key for entry in first if entry.size > 1 and not entry.archived), None)

    def locks() -> bool:
        nonlocal retention
        enabled, retention = api.object_lock()
        return enabled

    def lists(operation: str) -> bool:
        return bool(next(api.pages(operation, prefix)))

    def continues() -> bool | None:
        keys = [entry.key for entry in islice(api.entries(prefix, page_size=1), 2)]
        return keys[0] != keys[1] if keys[1:] else None

    def answers(status: int, **arguments: str) -> bool | None:
        return api.status_of_read(key, Range="bytes=0-0", **arguments) == status if key else None

    with suppress(IobenchError):
        api.detect_versioning()
    object_lock = _support(locks)
    return BucketFacts(
        target=where,
        versioning=api.versioning or "unknown",
        object_lock=object_lock,
        default_retention=retention,
        lists_versions=_support(lambda: lists("list_object_versions")),
        lists_uploads=_support(lambda: lists("list_multipart_uploads")),
        continues_listings=_support(continues),
        ranges=_support(lambda: answers(206)),
        if_match=_support(lambda: answers(412, IfMatch=f'"{"0" * 32}"')),
    )
