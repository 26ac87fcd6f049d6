import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import hypothesis
import pytest
from support import kernel, needs, servers
from support.cli import Cli
from support.scripted_fs import scripted_fs
from support.scripted_s3 import scripted_s3

kernel.enter_mount_namespace()
kernel.restore_signals()
servers.isolate_from_aws()
os.environ.pop("IOBENCH_TARGET", None)
os.environ["COLUMNS"] = "100"  # so that lines wrap alike in any terminal, and in xdist's workers
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # hundreds of children would each compile iobench
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only tests that need a GPU may skip in CI: {report.longrepr}"
    return report


@pytest.fixture
def disk():
    """A folder on a real drive, which /tmp often is not."""
    folder = tempfile.mkdtemp(prefix="test-", dir=os.environ.get("IOBENCH_TEST_DIR", "/var/tmp"))
    yield Path(folder).resolve()
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def module_disk():
    folder = tempfile.mkdtemp(prefix="test-", dir=os.environ.get("IOBENCH_TEST_DIR", "/var/tmp"))
    yield Path(folder).resolve()
    shutil.rmtree(folder)


@pytest.fixture
def target(disk):
    (disk / "target").mkdir()
    return disk / "target"


@pytest.fixture(params=["io_uring", "aio"])
def engine(request):
    kernel.require_engine(request.param)
    return request.param


@pytest.fixture
def cli(request, disk):
    (disk / "home").mkdir()
    is_new = any(map(request.node.get_closest_marker, ("gpu", "new_interpreter")))
    runner = Cli(disk / "home", forks=not is_new)
    yield runner
    runner.stop_all()


@pytest.fixture
def stack(cli, disk):
    with contextlib.ExitStack() as exits:
        yield exits


@pytest.fixture
def set_variables(monkeypatch):
    def apply(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return apply


@pytest.fixture
def fs(stack, disk):
    return stack.enter_context(scripted_fs(disk / "scripted"))


@pytest.fixture
def s3():
    with scripted_s3() as server:
        yield server


@pytest.fixture
def mount(stack, disk):
    return lambda kind, *options, **more: stack.enter_context(
        kernel.mounted(disk / kind, kind, *options, **more)
    )


@pytest.fixture
def small_ext4(stack, disk, mount):
    """Mounts a filesystem of 64 MiB."""

    def make(options=""):
        image = disk / "image"
        image.touch()
        os.truncate(image, 64 << 20)
        device = stack.enter_context(kernel.loop_device(image))
        needs.require_programs("mkfs.ext4", package="e2fsprogs")
        subprocess.run(["mkfs.ext4", "-q", "-m0", "-b4096", "-N2048", device], check=True)
        return mount("ext4", options, source=device)

    return make
