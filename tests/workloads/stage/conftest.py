import contextlib

import pytest
from support.scripted_s3 import scripted_s3
from support.tiers import Tier


@pytest.fixture
def tier(disk):
    """Makes a folder, or a prefix on a server of its own."""
    with contextlib.ExitStack() as stack:
        yield lambda kind, name: Tier(
            disk / name, stack.enter_context(scripted_s3()) if kind == "s3" else None
        )


@pytest.fixture(params=["file", "s3"])
def lake(request, tier):
    return tier(request.param, "lake")


@pytest.fixture(params=["file", "s3"])
def hot(request, tier):
    return tier(request.param, "hot")


@pytest.fixture(params=["file-s3", "s3-file"])
def crossed(request, tier):
    """Each kind once as the source and once as the destination."""
    return list(map(tier, request.param.split("-"), ["lake", "hot"]))


@pytest.fixture
def folders(tier):
    return tier("file", "lake").fill({"a": 10, "sub/b": 5000}), tier("file", "hot")
