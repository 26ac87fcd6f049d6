"""Builds the C engine.

IOBENCH_WERROR=1 turns warnings in csrc/ into errors. IOBENCH_SANITIZE is passed to -fsanitize.
Either of them turns on the assertions in csrc/, which are otherwise compiled out.
"""

import os
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError

# What is needed, a header that proves it, and its package on Debian and on Red Hat.
PREREQUISITES = [
    ("a C compiler", None, "build-essential", "gcc"),
    ("the C library's headers", "pthread.h", "libc6-dev", "glibc-devel"),
    ("the Linux headers", "linux/io_uring.h", "linux-libc-dev", "kernel-headers"),
    ("Python's headers", "Python.h", "python3-dev", "python3-devel"),
    ("the headers of OpenSSL 3", "openssl/core.h", "libssl-dev", "openssl-devel"),
]
FLAGS = ["-std=gnu11", "-O3", "-pthread", "-fvisibility=hidden", "-Wall", "-Wextra"]
STRICT_FLAGS = ["-Werror", "-Wshadow", "-Wconversion", "-Wstrict-prototypes"]
SANITIZERS = os.environ.get("IOBENCH_SANITIZE")
SANITIZE_FLAGS = (
    [f"-fsanitize={SANITIZERS}", "-fno-sanitize-recover=all", "-Og", "-g1"] if SANITIZERS else []
)


class BuildEngine(build_ext):
    def build_extension(self, extension: Extension) -> None:
        self.check_prerequisites()
        strict_flags = STRICT_FLAGS if os.environ.get("IOBENCH_WERROR") else []
        assertion_flags = ["-UNDEBUG" if strict_flags or SANITIZERS else "-DNDEBUG"]
        # Compiled apart from Cython's output, which is not ours to hold to the strict flags.
        extension.extra_objects = self.compiler.compile(
            sorted(map(str, Path("csrc").rglob("*.c"))),
            output_dir=self.build_temp,
            include_dirs=extension.include_dirs,
            macros=extension.define_macros,
            extra_postargs=FLAGS + strict_flags + assertion_flags + SANITIZE_FLAGS,
        )
        super().build_extension(extension)

    def check_prerequisites(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            for what, header, debian, red_hat in PREREQUISITES:
                probe.write_text(f"#include <{header}>\n" if header else "int probe;\n")
                try:
                    self.compiler.compile([str(probe)], output_dir=folder)
                except (CCompilerError, ExecError, OSError):
                    raise SystemExit(
                        f"error: building iobench needs {what}\n"
                        f"  Debian, Ubuntu: apt install {debian}\n"
                        f"  RHEL, Fedora:   dnf install {red_hat}"
                    ) from None


engine = Extension(
    "iobench.engine._core",
    ["iobench/engine/_core.pyx"],
    include_dirs=["csrc"],
    # Signing uses SHA256_*: OpenSSL's newer interface allocates for each hash.
    define_macros=[("_GNU_SOURCE", "1"), ("OPENSSL_SUPPRESS_DEPRECATED", "1")],
    depends=sorted(map(str, Path("csrc").rglob("*.[ch]"))),
    libraries=["ssl", "crypto", "dl", "m"],
    extra_compile_args=SANITIZE_FLAGS,
    extra_link_args=["-pthread", *SANITIZE_FLAGS],
)
setup(
    ext_modules=cythonize([engine], build_dir="build/cython", language_level=3),
    cmdclass={"build_ext": BuildEngine},
)
