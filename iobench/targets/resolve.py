"""Resolves the names that the user gave: those of targets, and of the sources of a Reader."""

import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

from iobench.errors import IobenchError, printable
from iobench.listener import Listener
from iobench.results.diagnosis import BucketFacts
from iobench.results.model import TargetFacts
from iobench.spec.model import Spec
from iobench.spec.names import NULL_TARGET
from iobench.spec.options import ConnectionSpec
from iobench.spec.parse import make_spec, parse_targets
from iobench.spec.s3 import names_bucket
from iobench.targets.base import Target
from iobench.targets.files.target import PathTarget
from iobench.targets.null import NullTarget
from iobench.targets.progress import Progress
from iobench.targets.s3.backend import split_url


def _open_target(
    name: str, spec: Spec, connection: ConnectionSpec, progress: Progress, *, only_read: bool
) -> Target:
    if name == NULL_TARGET:
        return NullTarget()
    if names_bucket(name):
        from iobench.targets.s3.target import BucketTarget  # boto3 is slow to import

        return BucketTarget(name, connection, progress, only_read=only_read)
    if scheme := re.match(r"(\w+)://", name):
        raise IobenchError(
            f"iobench cannot measure {scheme[1]}:// targets",
            "A target is a path or s3://bucket/prefix. An S3 server goes in --endpoint.",
        )
    is_destination = spec.command.copies and not only_read
    path = os.path.join(spec.folder, name)
    return PathTarget(path, progress, connection.timeout, may_be_missing=is_destination)


def _open_tiers(spec: Spec, progress: Progress, stack: ExitStack) -> list[Target]:
    given, stage = spec.connection, spec.stage
    to_source = replace(
        given, create_bucket=False, header=stage.source_sse_c_key, sign_payload=False
    )
    to_destination = replace(
        given,
        endpoint=stage.dest_endpoint or given.endpoint,
        profile=stage.dest_profile or given.profile,
        region=stage.dest_region or given.region,
        header=given.header + stage.dest_sse_c_key,
        anonymous=given.anonymous and not stage.dest_profile,
    )
    source = _open_target(spec.targets[0], spec, to_source, progress, only_read=True)
    stack.enter_context(closing(source))
    destination = _open_target(spec.targets[1], spec, to_destination, progress, only_read=False)
    stack.enter_context(closing(destination))
    if not destination.holds_datasets:
        raise IobenchError(
            f"{destination.name} is not a folder, and iobench overwrites nothing",
            "Name a folder as the destination.",
        )
    return [source, destination]


@contextmanager
def open_targets(spec: Spec, listener: Listener | None = None) -> Iterator[list[Target]]:
    progress = Progress(listener)
    with ExitStack() as stack:
        if spec.command.copies:
            yield _open_tiers(spec, progress, stack)
            return
        targets: dict[Hashable, Target] = {}
        for name in spec.targets or ["."]:
            target = _open_target(
                name, spec, spec.connection, progress, only_read=spec.data.existing
            )
            stack.enter_context(closing(target))
            if (twin := targets.setdefault(target.identity, target)) is not target:
                raise IobenchError(
                    f"{twin.name} and {target.name} are the same target", "Name it once."
                )
        yield list(targets.values())


def describe_targets(
    names: Sequence[str], connection: Mapping[str, object]
) -> list[tuple[TargetFacts, BucketFacts | None]]:
    """Return the facts of each target. With no load to share, paths and buckets may be mixed."""
    buckets = [name for name in names if names_bucket(name)]
    paths = [name for name in names if name not in buckets]
    if paths and buckets:
        timeout = {"timeout": connection.get("timeout")}
        return describe_targets(paths, timeout) + describe_targets(buckets, connection)
    with open_targets(make_spec("get", names, {"existing": True, **connection})) as opened:
        return [(target.facts(), target.bucket_facts()) for target in opened]


def bucket_and_name_of(source: Any) -> tuple[str | None, bytes]:
    """Return the bucket and the key, or None and the path."""
    (name,) = parse_targets([[source]])
    if names_bucket(name):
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
