"""The command that starts the ranks: mpiexec, in MPICH's or Open MPI's terms."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence

from iobench.cluster import slurm
from iobench.cluster.job import INSTALL_REMEDY
from iobench.errors import IobenchError, explained, printable

_VARIABLE = "IOBENCH_MPIEXEC"
_REMEDY = f"Name MPICH's or Open MPI's mpiexec in {_VARIABLE}, or start iobench under your own."
_VERSION_SECONDS = 20
# These are forwarded by name, since a value on the command line would show in ps.
_FORWARDED = (
    "AWS_",
    "CUDA_",
    "CUFILE_",
    "MPI4PY_",
    "OPENBLAS_",
    "PYTHON",
    "LD_LIBRARY_PATH",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_",
)
# Inside a job of one rank, these would make the new ranks try to join that job.
_OUTER_JOB = ("PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER", "OMPI_COMM_WORLD_")


def environment(hosts: Sequence[str]) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OUTER_JOB)}
    # NumPy's idle threads spin for a while, which would count as the load's CPU time.
    return {"OPENBLAS_NUM_THREADS": "1"} | slurm.for_mpiexec(kept, local=not hosts)


def _mpiexec() -> list[str]:
    try:
        named = shlex.split(os.environ.get(_VARIABLE, ""))
    except ValueError as problem:
        raise IobenchError(f"{_VARIABLE} is not a command: {problem}", _REMEDY) from None
    if named:
        return named
    # The mpiexec beside Python belongs to the library that mpi4py loads first.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    if not (found := shutil.which("mpiexec", path=path)):
        raise IobenchError("other nodes are started by mpiexec, and there is none", INSTALL_REMEDY)
    return [found]


def _banner(program: str) -> str:
    with explained(f"run {printable(program)}", _REMEDY):
        try:
            return subprocess.run(
                [program, "--version"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_VERSION_SECONDS,
            ).stdout
        except subprocess.TimeoutExpired:
            raise TimeoutError("it does not answer") from None


def command(ranks: int, hosts: Sequence[str]) -> list[str]:
    """Return the command line up to the program. Without hosts, all ranks run on this machine."""
    if ranks > 1 and not importlib.util.find_spec("mpi4py"):
        raise IobenchError("several nodes need mpi4py, which is not installed", INSTALL_REMEDY)
    words = _mpiexec()
    banner, listed = _banner(words[0]), ",".join(hosts[:ranks])
    if "HYDRA" in banner or "Intel(R) MPI" in banner:
        words += ["-hosts", listed, "-ppn", "1"] if hosts else ["-hosts", "localhost"]
        words += [] if hosts else ["-launcher", "fork"]
        # When a rank dies, the others are left the time to remove their data.
        words += ["-disable-auto-cleanup"] if "HYDRA" in banner else []
    elif "Open MPI" in banner or "OpenRTE" in banner:
        words += (
            ["--host", listed, "--map-by", "seq"] if hosts else ["--host", f"localhost:{ranks}"]
        )
        words += ["--bind-to", "none"]
        forwarded = (name for name in environment(hosts) if name.startswith(_FORWARDED))
        words += [word for name in forwarded for word in ("-x", name)]
    else:
        raise IobenchError(f"iobench does not know the launcher {printable(words[0])}", _REMEDY)
    return [*words, "-wdir", "/", "-n", str(ranks)]
