"""The CRCs by each method that a CPU may have. Other CPUs than this one are emulated."""

import subprocess

import pytest
from support import needs
from support.native import FLAGS, ROOT


def checked(folder, compiler, *launcher):
    sources = ROOT / "tests/native/crc/check.c", ROOT / "csrc/data/crc.c"
    linking = ["-static"] if launcher else []
    words = [compiler, "-O2", "-pthread", *linking, *FLAGS, *sources, "-o", folder / "check"]
    subprocess.run(words, check=True)
    return subprocess.run([*launcher, folder / "check"], capture_output=True, text=True).stdout


def test_every_method_of_this_cpu_follows_the_definition(tmp_path):
    assert checked(tmp_path, "cc").endswith(", 0 wrong\n")


@pytest.mark.lab("cpus")
@pytest.mark.parametrize(
    ("machine", "cpu", "method"),
    [("aarch64", "neoverse-n1", 1), ("x86_64", "Haswell", 1), ("x86_64", "core2duo", 0)],
)
def test_other_cpus_get_the_best_method_that_they_have(tmp_path, machine, cpu, method):
    compiler, emulator = f"{machine}-linux-gnu-gcc", f"qemu-{machine}"
    needs.require_programs(compiler, package=f"gcc-{machine.replace('_', '-')}-linux-gnu")
    needs.require_programs(emulator, package="qemu-user")
    assert checked(tmp_path, compiler, emulator, "-cpu", cpu) == f"method {method}, 0 wrong\n"
