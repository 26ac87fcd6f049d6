"""`make gpu-bundle`: packs all that `make gpu-check` needs on a GPU node with no network.

It is run by the version of Python that the node has, and uses the standard library alone.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 50 * 2**20
SOURCES = ["csrc", "iobench", "README.md", "pyproject.toml", "setup.py"]
FOR_THE_TESTS = ["csrc", "tests", "pyproject.toml"]
TEST_TOOLS = ["hypothesis", "pytest-benchmark", "pytest-xdist", "safetensors"]
# CuPy needs the first, and the node's pytest must keep its own parts.
ON_THE_NODE = ["numpy", "pytest", "pluggy", "iniconfig", "packaging", "pygments"]
KVIKIO = ["kvikio-cu{cuda}==26.10.*", "libkvikio-cu{cuda}==26.10.*", "rapids-logger==0.3.*"]
MAKEFILE = """\
PYTHON ?= python3

gpu-check:
	PYTHONPATH=tests:$$PYTHONPATH $(PYTHON) -m gpu_check.check $(CHECK)
"""


def pip(*words):
    options = ["--quiet", "--disable-pip-version-check"]
    return subprocess.run([sys.executable, "-m", "pip", *words, *options]).returncode == 0


def copy(names, folder):
    built = shutil.ignore_patterns("__pycache__", "*.so")
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=built)
        else:
            shutil.copy(ROOT / name, folder)


def keep_only_s3(botocore):
    """The models of AWS's other services would take a third of the bundle."""
    with zipfile.ZipFile(botocore) as whole:
        kept = {
            entry: whole.read(entry)
            for entry in whole.infolist()
            if not re.match("botocore/data/(?!s3/).*/", entry.filename)
        }
    with zipfile.ZipFile(botocore, "w") as smaller:
        for entry, content in kept.items():
            smaller.writestr(entry, content)


def fill(bundle, cuda):
    wheels = bundle / "wheels"
    with tempfile.TemporaryDirectory() as sources:  # so that nothing of an earlier build gets in
        copy(SOURCES, Path(sources))
        if not pip("wheel", "--wheel-dir", wheels, sources, *TEST_TOOLS):
            sys.exit("error: the wheels could not be built or fetched: see pip's message above")
    for name in ON_THE_NODE:
        for wheel in wheels.glob(f"{name}-*"):
            wheel.unlink()
    keep_only_s3(next(wheels.glob("botocore-*")))
    peer = [name.format(cuda=cuda) for name in KVIKIO]
    if not pip("download", "--no-deps", "--only-binary=:all:", "--dest", wheels, *peer):
        print("KvikIO could not be fetched, so the check will not compare iobench with it.")
    copy(FOR_THE_TESTS, bundle)
    (bundle / "Makefile").write_text(MAKEFILE)


def main(folder, cuda):
    bundle = Path(folder)
    bundle.mkdir(parents=True)
    fill(bundle, cuda)
    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    if size > MOST_BYTES:
        sys.exit(f"error: {bundle} takes {size / 2**20:.0f} MiB, and the limit is 50 MiB")
    print(
        f"Copy {bundle} ({size / 2**20:.0f} MiB) to the GPU node, and run `make gpu-check` in it."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
