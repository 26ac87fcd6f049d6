"""From the names that the user gave to open targets."""

import os
import re
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from iobench.errors import IobenchError
from iobench.spec.model import Spec
from iobench.spec.names import NULL_TARGET
from iobench.spec.s3 import names_bucket
from iobench.targets.base import Target
from iobench.targets.files.target import PathTarget
from iobench.targets.null import NullTarget


def _open_target(name: str, spec: Spec, *, may_be_missing: bool = False) -> Target:
    if name == NULL_TARGET:
        return NullTarget()
    if names_bucket(name):
        from iobench.targets.s3.target import BucketTarget  # boto3 is slow to import

        return BucketTarget(name, spec)
    if scheme := re.match(r"(\w+)://", name):
        raise IobenchError(
            f"iobench cannot measure {scheme[1]}:// targets",
            "A target is a path or s3://bucket/prefix. An S3 server goes in --endpoint.",
        )
    return PathTarget(os.path.join(spec.folder, name), may_be_missing=may_be_missing)


def _open_tiers(spec: Spec, stack: ExitStack) -> list[Target]:
    lake = replace(spec, existing=True, create_bucket=False, header=(), sign_payload=False)
    tier = replace(
        spec,
        endpoint=spec.dest_endpoint or spec.endpoint,
        profile=spec.dest_profile or spec.profile,
        region=spec.dest_region or spec.region,
        anonymous=spec.anonymous and not spec.dest_profile,
    )
    source = stack.enter_context(closing(_open_target(spec.targets[0], lake)))
    destination = _open_target(spec.targets[1], tier, may_be_missing=True)
    stack.enter_context(closing(destination))
    if not destination.holds_datasets:
        raise IobenchError(
            f"{destination.name} is not a folder, and iobench overwrites nothing",
            "Name a folder as the destination.",
        )
    return [source, destination]


@contextmanager
def open_targets(spec: Spec) -> Iterator[list[Target]]:
    with ExitStack() as stack:
        if spec.op == "stage":
            yield _open_tiers(spec, stack)
            return
        targets: dict[Hashable, Target] = {}
        for name in spec.targets or ["."]:
            target = stack.enter_context(closing(_open_target(name, spec)))
            if (twin := targets.setdefault(target.identity, target)) is not target:
                raise IobenchError(
                    f"{twin.name} and {target.name} are the same target", "Name it once."
                )
        yield list(targets.values())
