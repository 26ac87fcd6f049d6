import functools
import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.native import ROOT

STAND_IN = Path(__file__).with_name("stand_in")


@pytest.fixture(scope="session")
def stand_in_libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-in")
    compile = ["cc", "-shared", "-fPIC", "-O2", "-pthread", f"-I{ROOT}/iobench/memory"]
    for source, library in [("cuda.c", "libcuda.so.1"), ("kernels.c", "libkernels.so")]:
        subprocess.run([*compile, STAND_IN / source, "-o", folder / library], check=True)
    (folder / "libcufile.so.0").symlink_to("libcuda.so.1")
    shutil.copy(STAND_IN / "cupy.py", folder)
    return folder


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
