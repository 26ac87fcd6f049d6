"""Finds out whether a bucket will let iobench remove its data, before any is written."""

import secrets
from contextlib import suppress

from iobench.errors import IobenchError, printable
from iobench.spec.names import TEMPORARY_PREFIX
from iobench.spec.options import ConnectionSpec
from iobench.targets.base import Undeletable
from iobench.targets.manifest import FOLDER_PREFIX
from iobench.targets.s3 import leases
from iobench.targets.s3.bucket_api import BucketApi, Entry
from iobench.targets.s3.errors import Refused
from iobench.targets.s3.paging import IncompleteListing

_ALLOW = "To write all the same, and pay for what stays, add --allow-undeletable."


def _lock_in(connection: ConnectionSpec) -> str | None:
    for name, value in connection.header:
        holds = name == "x-amz-object-lock-legal-hold" and value.upper() != "OFF"
        if holds or name == "x-amz-object-lock-mode":
            return f"--header {name} locks each object"
    return None


def check_lock(api: BucketApi, connection: ConnectionSpec, where: str) -> str | None:
    """Refuse a lock that shows without writing. If it is allowed, return a line for the plan."""
    if not (lock := _lock_in(connection)):
        with suppress(Refused):  # asking takes a right that nothing else needs
            if retention := api.object_lock()[1]:
                lock = f"Object Lock keeps each new object ({retention})"
    if lock and not connection.allow_undeletable:
        raise IobenchError(
            f"iobench could not remove what it would write to {where}: {lock}",
            f"Use a bucket without the lock, or write a --dataset once and reread it. {_ALLOW}",
        )
    return lock and f"All that is written to {where} stays there: {lock}."


def _why_it_stays(api: BucketApi, key: str, version: str | None) -> str | None:
    try:
        api.delete(key)
    except Undeletable as refusal:
        return f"deleting is refused ({refusal.answer})"
    except (Refused, IncompleteListing) as refusal:
        with suppress(IobenchError):
            api.delete_entry(Entry(key, 0, 0, version=version))
        return refusal.cause
    if api.has_any(key[: key.rindex("/") + 1]):  # a directory bucket lists only whole folders
        return "the server still lists an object that it says it has deleted"
    if version and not api.versioned and api.has_version(key, version):
        with suppress(IobenchError):
            api.delete_entry(Entry(key, 0, 0, version=version))
        return "the server keeps deleted objects as versions, and cannot list those"
    return None


def try_removal(api: BucketApi, prefix: str, where: str) -> None:
    """Write one tiny object and remove it as a dataset's would be, or refuse.

    It is an ended lease in a temporary folder of its own, so `clean` knows it if it stays.
    """
    key = leases.new_key(f"{prefix}{FOLDER_PREFIX}{TEMPORARY_PREFIX}{secrets.token_hex(4)}/")
    api.detect_versioning()
    try:
        version = api.write(key, leases.ENDED)
    except BaseException as error:
        if api.reachable and (not isinstance(error, Refused) or error.may_have_taken_effect):
            with suppress(IobenchError):
                api.delete(key)
        raise
    if why := _why_it_stays(api, key, version):
        raise IobenchError(
            f"iobench could not remove what it would write to {where}: {why}",
            f"It tried with one tiny object, {printable(key)}, which `iobench clean` removes once "
            "it may. Check for Object Lock, and that the keys have the rights that docs/s3.md "
            f"lists. {_ALLOW}",
        )
