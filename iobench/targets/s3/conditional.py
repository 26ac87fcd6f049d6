"""Tries whether a store honours `If-None-Match: *`, by writing an object of ours over itself.

Whatever the store does, no new name comes of it, and the object keeps its content.
"""

from collections.abc import Callable

from iobench.engine.plan import Support
from iobench.targets.s3.bucket_api import BucketApi
from iobench.targets.s3.errors import Refused


def _support(overwrite: Callable[[], None]) -> Support:
    try:
        overwrite()
    except Refused as refusal:
        if refusal.status == 412 or refusal.code == "PreconditionFailed":
            return "honoured"
        if refusal.status == 501 or refusal.code == "NotImplemented":
            return "refused"
        if refusal.status not in (400, 404, 409):  # these prove nothing, so the safe way is taken
            raise
    return "ignored"


def try_whole(api: BucketApi, key: str, content: bytes) -> Support:
    return _support(lambda: api.write_if_absent(key, content))


def try_multipart(api: BucketApi, key: str, content: bytes) -> Support:
    upload_id = api.begin_upload(key)
    etag = api.write_part(key, upload_id, content)
    support = _support(lambda: api.complete_if_absent(key, upload_id, etag))
    api.abort(key, upload_id)
    return support
