"""Builds parts of csrc/ on their own: to be called through ctypes, or as programs."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

from support import needs

ROOT = Path(__file__).parents[2]
FLAGS = ("-D_GNU_SOURCE", "-DOPENSSL_SUPPRESS_DEPRECATED", f"-I{ROOT / 'csrc'}")
LIBRARIES = ("-lssl", "-lcrypto", "-lm")


def build(folder, glue, *sources, libraries=(), optimise="-O2"):
    (folder / "glue.c").write_text(glue)
    subprocess.run(
        [
            *os.environ.get("CC", "cc").split(),
            *("-shared", "-fPIC", optimise, *FLAGS),
            *("-o", folder / "glue.so", folder / "glue.c"),
            *(ROOT / "csrc" / source for source in sources),
            *libraries,
        ],
        check=True,
    )
    return ctypes.CDLL(str(folder / "glue.so"))


def sources_in(*folders, without=()):
    found = (path for folder in folders for path in (ROOT / "csrc" / folder).glob("*.c"))
    return sorted(path for path in found if path.name not in without)


def _runs_sanitized(compiler, sanitizers, *launcher):
    """A compiler can come without its runtimes, and a runtime can refuse the kernel."""
    source = (
        b"int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return 0; }"
        if "fuzzer" in sanitizers
        else b"int main(void) { return 0; }"
    )
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "capture_output": True, "check": True}
        try:
            words = [compiler, f"-fsanitize={sanitizers}", "-xc", "-", "-o", "probe"]
            subprocess.run(words, input=source, **options)
            subprocess.run([*launcher, "./probe", "-runs=1"], **options)
        except (OSError, subprocess.CalledProcessError):
            return False
    return True


def require_thread_sanitizer():
    works = _runs_sanitized("gcc", "thread", "setarch", "--addr-no-randomize")
    needs.require(works, needs.THREAD_SANITIZER)


def build_sanitized(program, sources, sanitizers, *flags):
    needs.require(_runs_sanitized("clang", sanitizers), needs.CLANG)
    checks = (f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all")
    subprocess.run(
        ["clang", "-g", *checks, *FLAGS, *sources, *flags, *LIBRARIES, "-o", program],
        check=True,
    )
    return program
