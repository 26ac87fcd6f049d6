"""The GPU paths where only the target and the reports are writable, as in a container."""

import pytest
from gpu.programs import program

NO_TEMPORARY_FOLDER = """
import tempfile
tempfile._candidate_tempdir_list = lambda: ["/proc/none"]
from iobench.memory import cufile
print(cufile.obstacle(compat=True))
"""
KERNELS = """
import os, sys, iobench
iobench.get(sys.argv[1], objects=1, size=4096, device="cuda", verify=True)
print(os.getenv("CUPY_CACHE_IN_MEMORY"))
"""


def test_cufile_asks_for_a_temporary_folder():
    assert "set TMPDIR" in program(NO_TEMPORARY_FOLDER)


@pytest.mark.parametrize(("variables", "in_memory"), [({}, "1"), ({"CUPY_CACHE_DIR": "."}, "None")])
def test_cupy_caches_in_memory_for_want_of_a_folder(
    target, stand_in, set_variables, variables, in_memory
):
    set_variables({"HOME": "/proc/none"} | variables)
    assert program(KERNELS, target).strip() == in_memory
