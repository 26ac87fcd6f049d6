"""Ranks whose code differs must refuse each other, even if they have the same version number."""

import json
import os
import re
import subprocess
import sys

import msgspec
import pytest
from support.cli import COMMAND, contents
from support.hosts import MPIEXEC, on_rank

import iobench
from iobench.cluster import messages

# The first release stated its version without a digest.
AS_RELEASED = "import iobench.cluster.messages as m; m.code_version = lambda: '0.1.0'"


def test_a_refusal_keeps_the_form_that_every_version_reads():
    words = [sys.executable, "-m", "iobench.rank", "0.1.0", "30", "/"]
    lines = subprocess.check_output(words, timeout=60).splitlines()
    started, ended = (line.removeprefix(b"@iobench ") for line in lines)
    assert json.loads(started) == ["started", [0, os.uname().nodename]]
    name, outcome = json.loads(ended)
    assert (name, list(outcome)) == ("ended", ["interrupted", "cause", "remedy", "failure"])
    assert outcome["cause"].endswith("the host that launched it 0.1.0")
    assert msgspec.json.decode(ended, type=messages.ToLauncher).outcome.cause == outcome["cause"]


@pytest.mark.parametrize("rank", [0, 1])
def test_other_code_of_the_same_version_is_refused(rank, set_variables, tmp_path, target, job):
    set_variables(on_rank(rank, AS_RELEASED, tmp_path))
    with pytest.raises(iobench.IobenchError, match=rf"\(rank {rank}\): it has iobench 0\.1\.0,"):
        iobench.get(target, nodes=2)
    words = [MPIEXEC, "-n", "2", *COMMAND, "get", target]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, cwd=target)
    assert done.returncode == 2 and re.search(r"\(rank 1\) has iobench .*, and ", done.stderr)
    assert contents(target) == {}
    job.require_ended()
