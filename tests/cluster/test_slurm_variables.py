"""What iobench makes of Slurm's variables. test_slurm.py has the same under Slurm itself."""

import os
import pty
import shlex
import subprocess
import sys

import pytest
from support.cli import COMMAND

import iobench
from iobench.cluster import job, mpiexec, slurm
from iobench.spec.parse import make_spec

TASK = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}
PRINT_SIZE = "from iobench.cluster import job; print(job.membership().size)"
SIZE = shlex.join([sys.executable, "-c", PRINT_SIZE])


@pytest.mark.parametrize(
    ("line", "terminal", "size"),
    [
        pytest.param(f"set -m; {SIZE}", True, 1, id="typed"),
        pytest.param(f"set -m; MPI_LOCALRANKID=0 {SIZE}", True, 2, id="under a typed mpiexec"),
        pytest.param(SIZE, True, 2, id="in a script that is the task"),
        pytest.param(f"timeout 60 {SIZE}", False, 2, id="under a typed srun"),
    ],
)
def test_only_a_command_typed_in_the_shell_of_srun_pty_is_no_rank(line, terminal, size):
    variables = TASK | {"SLURM_PTY_PORT": "1", "PMI_SIZE": "2", "PMI_RANK": "0"}
    words = ["setsid", "--wait", *["--ctty"] * terminal, "sh", "-c"]
    words.append(f"export SLURM_TASK_PID=$$; {line}; true")
    ours, theirs = pty.openpty()
    with open(ours), open(theirs):
        out = subprocess.check_output(words, stdin=theirs, env=os.environ | variables, timeout=60)
    assert int(out) == size


def test_what_an_outer_steps_mpi_option_left_is_not_believed(set_variables):
    set_variables(TASK | {"SLURM_STEP_ID": "1", "SLURM_PROCID": "1"})
    set_variables({"PMI_JOBID": "7.0", "PMI_SIZE": "8", "PMI_RANK": "0"})
    set_variables({"PMIX_NAMESPACE": "slurm.pmix.7.1"})
    assert job.membership() == job.JobRank(1, 2)
    assert sorted(slurm.stale_variables()) == ["PMI_JOBID", "PMI_RANK", "PMI_SIZE"]
    set_variables({"PMI_JOBID": "7.1", "PMIX_NAMESPACE": "slurm.pmix.7.0"})
    assert slurm.stale_variables() == ["PMIX_NAMESPACE"]


@pytest.mark.parametrize(
    ("listed", "names"),
    [
        ("slurm", "slurm"),
        ("gpu[08-10,12],login", "gpu08 gpu09 gpu10 gpu12 login"),
        ("r[1-2]n[9-10]-ib", "r1n9-ib r1n10-ib r2n9-ib r2n10-ib"),
        ("nid[0000999-0001000]", "nid0000999 nid0001000"),
    ],
)
def test_hosts_slurm_are_those_of_the_allocation(listed, names, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NODELIST", listed)
    spec = make_spec("get", ["null:"], {"hosts": "slurm"})
    assert (list(spec.load.hosts), spec.load.nodes) == (names.split(), (len(names.split()),))
    assert spec.command_line.endswith("--hosts slurm")


@pytest.mark.parametrize("listed", ["c[01-", "c[3-1]", " ", "(null)", "c[1-2000]"])
def test_a_bad_allocation_is_blamed_on_its_variable(listed, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NODELIST", listed)
    with pytest.raises(iobench.IobenchError, match=r"SLURM_JOB_NODELIST, which .*\n.*Name the"):
        make_spec("get", ["null:"], {"hosts": "slurm"})


def test_hosts_slurm_is_refused_outside_an_allocation(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_NODELIST", raising=False)
    with pytest.raises(iobench.IobenchError, match=r"needs a Slurm allocation.*\n.*sbatch"):
        make_spec("get", ["null:"], {"hosts": "slurm"})


def test_mpiexec_inherits_neither_the_binding_of_a_shell_nor_a_limit_on_local_ranks(set_variables):
    set_variables(TASK | {"SLURM_CPU_BIND": "mask_cpu:0x1", "SLURM_CPU_BIND_LIST": "0x1"})
    assert not any(name.startswith("SLURM_") for name in mpiexec.environment(()))
    remote = mpiexec.environment(["a"])
    assert "SLURM_CPU_BIND_LIST" not in remote
    assert [remote[f"SLURM_{name}"] for name in ("JOB_ID", "CPU_BIND")] == ["7", "none"]


@pytest.mark.parametrize(("option", "variables"), [("pmix", {"PMIX_RANK": "0"}), ("none", {})])
def test_an_mpi_option_that_does_not_suit_the_library_is_explained(option, variables, disk):
    environment = os.environ | TASK | variables
    words = [*COMMAND, "get", "null:"]
    done = subprocess.run(words, env=environment, cwd=disk, capture_output=True, text=True)
    assert done.returncode
    assert f"not join the tasks of srun --mpi={option}\n  Give srun --mpi=pmi2" in done.stderr
