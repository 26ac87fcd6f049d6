"""The rules of S3. Unlike most of this folder, it does not need boto3."""

import errno
import html
import math
import os
import re
from collections.abc import Mapping
from typing import ClassVar

from iobench import units
from iobench.engine import _core
from iobench.engine.locations import Bucket, Location
from iobench.engine.plan import Fault
from iobench.errors import IobenchError, remedy_for
from iobench.targets.backend import Backend
from iobench.targets.s3 import remedies

_LARGEST_DEFAULT_PUT_BYTES = 128 * units.MIB
_DEFAULT_PART_BYTES = 64 * units.MIB
_LARGEST_PART_BYTES = 5 * units.GIB
_MOST_PARTS = 10_000
_LONGEST_PREFIX_BYTES = 1024


def split_url(url: str) -> tuple[str, str]:
    bucket, _, path = url.partition("://")[2].partition("/")
    # Ceph's tenant:name must not be taken for host:port, or for the start of KEY:SECRET@bucket.
    has_keys = ":" in bucket and "@" in path and not bucket.islower()
    if has_keys or not re.fullmatch(
        r"(\w{0,255}:(?!\d+$))?[A-Za-z0-9][\w.-]{0,254}", bucket, re.ASCII
    ):
        raise IobenchError(
            "an S3 target is s3://bucket or s3://bucket/prefix, and this one has no bucket's name",
            "The server goes in --endpoint, and keys in the environment or an AWS profile.",
        )
    if not path.isprintable() or len(path.encode()) > _LONGEST_PREFIX_BYTES:
        raise IobenchError(
            f"the prefix in bucket {bucket} is too long or is not text", "Retype it."
        )
    return bucket, path.removesuffix("/")


def _part_bytes(asked: int | None, size: int) -> int:
    least = max(units.SMALLEST_S3_PART_BYTES, math.ceil(size / _MOST_PARTS / units.MIB) * units.MIB)
    default = size if size <= _LARGEST_DEFAULT_PUT_BYTES else max(_DEFAULT_PART_BYTES, least)
    part_bytes = min(asked or default, size)
    if least > _LARGEST_PART_BYTES:
        raise IobenchError(
            f"{units.size(size)} do not fit in S3's {_MOST_PARTS:,} parts of 5 GiB", "Lower --size."
        )
    too_small = part_bytes < min(size, max(units.SMALLEST_S3_PART_BYTES, size / _MOST_PARTS))
    if too_small or part_bytes > _LARGEST_PART_BYTES:
        raise IobenchError(
            f"S3 cannot take {units.size(size)} in requests of {units.size(part_bytes)}: an upload "
            f"has up to {_MOST_PARTS:,} parts, of 5 MiB to 5 GiB",
            f"Give --request-size from {units.exact_size(least)} to 5GiB, or leave it out.",
        )
    return part_bytes


class S3Backend(Backend):
    protocol = Bucket.protocol
    slot_headroom_bytes = _core.S3_SLOT_HEADROOM_BYTES
    write_piece_bytes = 256 * units.KIB  # still in the core's cache when the kernel copies it
    listing_buffer_bytes = 128 * units.KIB
    confirms_deletion = False
    cufile_obstacles: ClassVar[Mapping[str, str]] = {
        **Backend.cufile_obstacles,
        "direct": "it would need S3 over RDMA, which iobench does not speak",
    }
    shard_request_bytes = 8 * units.MIB  # as the AWS SDKs cut a download
    index_reads = units.MIB, 32
    not_read, not_copied = "Folder markers and archived objects", "Folder markers, archived objects"

    def request_bytes(self, asked: int | None, largest_bytes: int, *, write: bool) -> int:
        if write:
            return _part_bytes(asked, largest_bytes)
        return min(asked or largest_bytes, largest_bytes)

    def copies_per_byte(self, location: Location, *, buffered: bool) -> int:
        assert location.route
        return 1 + 2 * location.route.tls  # out of the socket, and into and out of OpenSSL

    def explain(self, fault: Fault) -> tuple[str, str] | None:
        if not (who := fault.server):
            return None
        if fault.cause == "refused":
            cause, remedy = remedies.explain_refusal(
                fault.status,
                fault.code,
                fault.request_id,
                fault.detail,
                html.unescape(fault.message),
            )
            return f"{who} answered {cause}", remedy
        if fault.cause == "connection":
            why = os.strerror(fault.error_number) if fault.error_number else "it hung up"
            ours = fault.error_number == errno.EMFILE
            remedy = (
                remedy_for(fault.error_number)
                if ours
                else remedies.unreachable_directly(who.endpoint)
            )
            return f"the connection to {who} failed: {why}", remedy
        return {
            "certificate": (
                f"the certificate of {who} is not trusted ({fault.detail})",
                remedies.UNTRUSTED_REMEDY,
            ),
            "tls": (f"TLS with {who} failed ({fault.detail})", remedies.NOT_HTTP_REMEDY),
            "not-http": (f"the answer of {who} is not valid HTTP", remedies.NOT_HTTP_REMEDY),
            "decompressed": (
                f"it is stored with Content-Encoding: gzip, and {who} sends it only decompressed",
                "Set Cache-Control: no-transform on it, or remove its Content-Encoding.",
            ),
            "wrong-range": (
                f"{who} did not return the range that was asked for (status {fault.status})",
                "Leave out --request-size to read whole objects.",
            ),
        }.get(fault.cause)
