import os
import tempfile
from pathlib import Path

import pytest
from support.vm.guest import booted


@pytest.fixture(scope="session")
def guest():
    """One guest for all the tests, each of which leaves it as it was."""
    parent = os.environ.get("IOBENCH_TEST_DIR", "/var/tmp")
    with (
        tempfile.TemporaryDirectory(prefix="test-", dir=parent) as folder,
        booted(Path(folder)) as running,
    ):
        yield running
