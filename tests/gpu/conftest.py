import contextlib
import functools
import importlib.util
import os

import pytest
from gpu_check import obstacles
from gpu_check import stand_in as stand_in_files
from support import needs

from iobench.targets.files.target import PathTarget


@pytest.fixture(scope="session")
def stand_in_libraries(tmp_path_factory):
    return stand_in_files.build(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture
def stand_in(stand_in_libraries, tmp_path, monkeypatch):
    """Programs started by the test get the stand-in. Call it to set its switches."""
    log = tmp_path / "violations"
    log.touch()
    for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        monkeypatch.setenv(name, str(stand_in_libraries), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_VIOLATIONS", str(log))
    switch = functools.partial(monkeypatch.setenv, "STAND_IN")
    switch.violations = log
    yield switch
    assert log.read_text() == ""


@pytest.fixture(params=["stand-in", pytest.param("hardware", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    else:
        present = os.path.exists("/dev/nvidiactl") and importlib.util.find_spec("cupy")
        needs.require(present, needs.GPU)
    return request.param


@pytest.fixture
def no_compat(gpu):
    """Why cuFile does not open in compatibility mode, or None. It can hang, as under gVisor."""
    return obstacles.of_opening(compat=True) if gpu == "hardware" else None


@pytest.fixture
def direct_io(target):
    """GPU nodes may lack it, and the tests on S3 and `null:` still try their paths there."""
    with contextlib.closing(PathTarget(str(target))) as folder:
        cause = folder.no_direct_io()
    needs.require(not cause, f"direct I/O ({cause}: set IOBENCH_TEST_DIR)")
