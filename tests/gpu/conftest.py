import functools
import importlib.util
import os

import pytest
from gpu_check import stand_in as stand_in_files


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
    elif not os.path.exists("/dev/nvidiactl") or not importlib.util.find_spec("cupy"):
        pytest.skip("needs an NVIDIA GPU and CuPy")
    return request.param
