"""The GPU paths where only the target and the reports are writable, as in a container."""

import pytest
from gpu.programs import program

NO_TEMPORARY_FOLDER = """
import tempfile
tempfile._candidate_tempdir_list = lambda: ["/proc/none"]
from iobench.memory import cufile
print(cufile.obstacle(compat=True))
"""
IMPORT = """
import os
from iobench.memory.cupy_arrays import require_cupy
require_cupy()
print(os.path.isdir(os.environ["CUPY_CACHE_DIR"]), os.getenv("CUPY_CACHE_IN_MEMORY"))
"""


def test_cufile_asks_for_a_temporary_folder():
    assert "set TMPDIR" in program(NO_TEMPORARY_FOLDER)


@pytest.mark.parametrize(("variables", "in_memory"), [({}, "1"), ({"CUPY_CACHE_DIR": "."}, "None")])
def test_cupy_caches_in_memory_for_want_of_a_folder(stand_in, set_variables, variables, in_memory):
    set_variables({"HOME": "/proc/none"} | variables)
    assert program(IMPORT).strip() == f"True {in_memory}"
