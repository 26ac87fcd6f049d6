"""The MPI job that this process is a rank of, if any."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from iobench.cluster import slurm
from iobench.errors import IobenchError, NodeLost, printable

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

INSTALL_REMEDY = (
    "Install the extra `mpi` (pip install '.[mpi]' in iobench's source) and an MPI: load your "
    "cluster's module, or for a quick start `pip install mpich`."
)
SAME_MPI_REMEDY = (
    "The launcher must be of the same MPI as the library that mpi4py loads: IOBENCH_MPIEXEC names "
    "a launcher, and MPI4PY_LIBMPI a library."
)
_OPEN_MPI_SIZE = "OMPI_COMM_WORLD_SIZE"
# These hold the size and the rank under Open MPI, MPICH and srun. SLURM_NTASKS is not used, since
# a batch script has it too.
_VARIABLES = [
    (_OPEN_MPI_SIZE, "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    (slurm.STEP_SIZE, "SLURM_PROCID"),
]
_MIN_SILENCE_SECONDS = 3.0
_MIN_START_SECONDS = 10.0
_WATCHDOG = """
import os, select, sys
os.close(1)
if not select.select([0], [], [], float(sys.argv[1]))[0]:
    print(sys.argv[2], file=sys.stderr, flush=True)
    os.kill(os.getppid(), 9)
elif not os.read(0, 1):
    sys.stderr.write(sys.argv[3])
"""


@dataclass(frozen=True)
class Timeouts:
    silence_seconds: float  # after which a node counts as lost
    start_seconds: float  # for the next rank to appear

    @classmethod
    def from_option(cls, seconds: float) -> Timeouts:
        return cls(max(seconds, _MIN_SILENCE_SECONDS), max(2 * seconds, _MIN_START_SECONDS))


@dataclass(frozen=True)
class JobRank:
    rank: int
    size: int


def membership() -> JobRank:
    """Return this process's rank and its job's size, from the environment and without MPI."""
    if slurm.typed_in_pty_shell():
        return JobRank(0, 1)
    stale = slurm.stale_variables()
    for names in _VARIABLES:
        size, rank = (os.environ.get(name, "") for name in names)
        if size.isdecimal() and rank.isdecimal() and names[0] not in stale:
            return JobRank(int(rank), int(size))
    return JobRank(0, 1)


def host_name() -> str:
    return printable(socket.gethostname())


def not_joined(seconds: float) -> NodeLost:
    return NodeLost(
        f"{host_name()} (rank {membership().rank}) has waited {seconds:g} s, and not every rank "
        "has joined",
        "Every rank must make the same call. Check the other hosts and the network, or raise "
        "--timeout.",
    )


@contextmanager
def _watched(seconds: float, if_aborted: IobenchError | None) -> Iterator[None]:
    """Kill this process if the block takes too long, and say why it ended. Ctrl-C kills it too.

    The block may hold the GIL or exit, so that no thread or handler of ours can run. A child does.
    """
    with ExitStack() as stack:
        words = [sys.executable, "-IS", "-c", _WATCHDOG, str(seconds)]
        words += [f"error: {not_joined(seconds)}", f"error: {if_aborted}\n" if if_aborted else ""]
        pipe = subprocess.PIPE
        child = subprocess.Popen(words, stdin=pipe, stdout=pipe, start_new_session=True)
        stack.callback(child.communicate, b".")
        assert child.stdout
        child.stdout.read()  # until it is ready, as a launcher kills it soon after an abort
        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(number, signal.SIG_DFL)
            stack.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        yield


def _srun_mismatch(vendor: str) -> IobenchError | None:
    """Return the error to give if MPI does not start. Some builds do work with another --mpi."""
    given, usual = slurm.mpi_option(), "pmix" if vendor == "Open MPI" else "pmi2"
    if given in (None, usual):
        return None
    return IobenchError(
        f"{library_version()} could not join the tasks of srun --mpi={given}",
        f"Give srun --mpi={usual}, or leave out srun and give iobench --hosts slurm.",
    )


def join(seconds: float) -> Intracomm:
    """Initialise MPI. That cannot be cancelled, so after `seconds` this process is killed."""
    for name in slurm.stale_variables():
        del os.environ[name]
    try:
        import mpi4py

        mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
        from mpi4py import MPI
    except (ImportError, RuntimeError) as problem:
        cause = printable(str(problem).partition("\n")[0])
        raise IobenchError(f"several nodes need MPI: {cause}", INSTALL_REMEDY) from None
    vendor = MPI.get_vendor()[0]
    mismatch = _srun_mismatch(vendor)
    if not MPI.Is_initialized():
        if _OPEN_MPI_SIZE in os.environ and vendor != "Open MPI":  # it would abort
            raise IobenchError(
                f"the launcher is Open MPI's, and the library {library_version()}", SAME_MPI_REMEDY
            )
        with _watched(seconds, mismatch):
            MPI.Init_thread(MPI.THREAD_FUNNELED)
    if (size := membership().size) != MPI.COMM_WORLD.size:
        raise mismatch or IobenchError(
            f"the launcher started {size:,} ranks, but {library_version()} sees "
            f"{MPI.COMM_WORLD.size:,}: they belong to different MPIs",
            SAME_MPI_REMEDY,
        )
    return MPI.COMM_WORLD


def library_version() -> str:
    from mpi4py import MPI

    first_line = MPI.Get_library_version().partition("\n")[0].partition(",")[0]
    return printable(" ".join(first_line.split()))


def abort_at_exit() -> None:
    """Make the exit abort the job, since MPI_Finalize would wait for ever for a lost rank."""
    from mpi4py.run import set_abort_status

    set_abort_status(1)
