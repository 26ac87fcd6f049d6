"""Reads the name of a source."""

import os
import re
from typing import Any

from iobench.errors import IobenchError, printable
from iobench.spec.parse import parse_targets
from iobench.spec.s3 import names_bucket


def bucket_and_name_of(source: Any) -> tuple[str | None, bytes]:
    """Return the bucket and the key, or None and the path."""
    (name,) = parse_targets([[source]])
    if names_bucket(name):
        from iobench.targets.s3.target import split_url  # boto3 is slow to import

        bucket, key = split_url(name)
        if not key:
            raise IobenchError(f"there is no object s3://{bucket}", "Name one as s3://bucket/key.")
        return bucket, key.encode()
    if scheme := re.match(r"(\w+)://", name):
        raise IobenchError(
            f"iobench cannot read {printable(scheme[1])}:// sources",
            "A source is a path or s3://bucket/key. An S3 server goes in `endpoint`.",
        )
    try:
        return None, os.fsencode(name)
    except UnicodeEncodeError:
        raise IobenchError(f"{name!a} is not a path", "Check how it was decoded.") from None
