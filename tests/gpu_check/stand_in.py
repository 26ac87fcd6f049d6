"""Builds the stand-in for the CUDA driver, cuFile and CuPy."""

import shutil
import subprocess
from importlib import resources
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "gpu" / "stand_in"


def build(folder):
    """A program gets the stand-in when this folder leads its LD_LIBRARY_PATH and PYTHONPATH."""
    compile = [
        "cc",
        "-shared",
        "-fPIC",
        "-O2",
        "-pthread",
        f"-I{resources.files('iobench.memory')}",
    ]
    for source, library in [("cuda.c", "libcuda.so.1"), ("kernels.c", "libkernels.so")]:
        subprocess.run([*compile, SOURCES / source, "-o", folder / library], check=True)
    (wheel := folder / "nvidia" / "cu13" / "lib").mkdir(parents=True)
    for place in (folder, wheel):
        (place / "libcufile.so.0").symlink_to(folder / "libcuda.so.1")
    shutil.copy(SOURCES / "cupy.py", folder)
    return folder
