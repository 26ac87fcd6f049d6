"""What Slurm's variables say about how this process was started."""

import os
from collections.abc import Mapping

from iobench.cluster import processes

STEP_SIZE = "SLURM_STEP_NUM_TASKS"
_HYDRA = "MPI_LOCALRANKID"  # which only MPICH's mpiexec sets
_MPIEXEC = (_HYDRA, "OMPI_COMM_WORLD_SIZE")


def _launcher_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {k: value for k, value in environment.items() if k.startswith(("PMI_", *_MPIEXEC))}


def typed_in_pty_shell() -> bool:
    """Say if this is a command of the shell of `srun --pty`, which has only inherited a rank.

    Such a shell has a terminal, and gives each command a process group. A script does neither.
    """
    task = os.environ.get("SLURM_TASK_PID", "")
    if "SLURM_PTY_PORT" not in os.environ or not task.isdecimal():
        return False
    if processes.terminal_group(int(task)) in (None, os.getpgrp()):
        return False
    # Otherwise a launcher that was typed there has made this a rank.
    return _launcher_variables(processes.environment(int(task))) == _launcher_variables(os.environ)


def stale_variables() -> list[str]:
    """Return those that the --mpi of an outer step has left, which would mislead this rank."""
    job, step = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_STEP_ID")
    pmi, pmix = os.environ.get("PMI_JOBID", ""), os.environ.get("PMIX_NAMESPACE", "")
    under_hydra, stale = _HYDRA in os.environ, []
    if pmi.startswith(f"{job}.") and pmi != f"{job}.{step}" and not under_hydra:
        stale.append("PMI_")
    if pmix.startswith("slurm.") and (under_hydra or not pmix.endswith(f".{job}.{step}")):
        stale.append("PMIX_")
    return [name for name in os.environ if name.startswith(tuple(stale))]


def mpi_option() -> str | None:
    """Return the --mpi of the srun that started this rank, or None under another launcher."""
    if STEP_SIZE not in os.environ or any(name in os.environ for name in _MPIEXEC):
        return None
    return "pmix" if "PMIX_RANK" in os.environ else "pmi2" if "PMI_RANK" in os.environ else "none"


def for_mpiexec(environment: dict[str, str], *, local: bool) -> dict[str, str]:
    """Return the variables for mpiexec, which in an allocation reaches other hosts with srun."""
    if "SLURM_JOB_ID" not in environment:
        return environment
    if local:  # Open MPI would start no more ranks here than the allocation has tasks
        return {k: value for k, value in environment.items() if not k.startswith("SLURM_")}
    # A shell's own step may hold the CPUs, and passes on its binding and its --mpi.
    kept = {k: value for k, value in environment.items() if not k.startswith("SLURM_CPU_BIND")}
    return kept | {"SLURM_OVERLAP": "1", "SLURM_CPU_BIND": "none", "SLURM_MPI_TYPE": "none"}
