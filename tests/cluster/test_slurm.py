"""iobench under Slurm, started as the manual says, with each MPI."""

import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import needs
from support.cli import contents, wait_for_progress, wait_until
from support.hosts import OPEN_MPI, require_open_mpi
from support.native import ROOT
from support.scripted_fs import scripted_fs
from support.slurm import slurm_cluster

import iobench

pytestmark = pytest.mark.lab("slurm")

MANUAL = (ROOT / "docs/clusters.md").read_text()
UNDER_SRUN, WITH_HOSTS = re.findall(r"(?s)```sh\n(#!/bin/bash.*?)```", MANUAL)
SMALL = "--size 4KiB --objects 6 --rate 100/s"
LONG = "--nodes 3 --duration 10m"
OPEN_MPI_5 = ROOT / "build/open-mpi-5"
MPIS = ("MPICH", "Open MPI v4", "Open MPI v5")


@pytest.fixture(scope="module")
def cluster(module_disk):
    with scripted_fs(module_disk / "shared"), slurm_cluster(module_disk, 3) as slurm:
        yield slurm


@pytest.fixture
def target(cluster, module_disk):
    """A folder that the nodes share, which one on a drive would not seem to be."""
    return Path(tempfile.mkdtemp(dir=module_disk / "shared"))


@pytest.fixture
def slurm(cluster, cli, target, set_variables, monkeypatch):
    set_variables(cluster.environment)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(cli.folder)
    yield cluster
    cluster.ask("scancel", "--partition=all")
    cluster.await_idle()


@pytest.fixture(params=MPIS)
def mpi(request, set_variables):
    """The name of the MPI in use. Debian's Open MPI stands for version 4."""
    if request.param != "MPICH":
        require_open_mpi()
        set_variables(OPEN_MPI)
    if request.param == "Open MPI v5":
        needs.require(OPEN_MPI_5.exists(), needs.OPEN_MPI_5)
        launcher, library = OPEN_MPI_5 / "bin/mpiexec", OPEN_MPI_5 / "lib/libmpi.so.40"
        set_variables({"IOBENCH_MPIEXEC": str(launcher), "MPI4PY_LIBMPI": str(library)})
    return request.param


@pytest.fixture(params=[UNDER_SRUN, WITH_HOSTS], ids=["srun", "hosts slurm"])
def script(request, mpi):
    assert "`--mpi=pmix` suits Open MPI" in MANUAL
    return request.param if mpi == "MPICH" else request.param.replace("=pmi2", "=pmix")


class Batch:
    """A script of the manual, submitted for three nodes, with a small load on `target`."""

    def __init__(self, slurm, script, target, load, *options):
        pattern = r"/lustre/scratch --nodes \S+ --duration \S+"
        script, count = re.subn(pattern, f"{target} {SMALL} {load}", script)
        assert count == 1
        Path("job.sh").write_text(script)
        self._slurm = slurm
        self.id = slurm.ask("sbatch", "--parsable", "--nodes=3", "--output=log", *options, "job.sh")
        wait_until(Path("log").exists)

    @property
    def log(self):
        return Path("log").read_text()

    @property
    def result(self):
        return iobench.load(f"reports/{self.id}")

    def await_load(self):
        wait_until(lambda: re.search(r"(?m)^get .*%", self.log), seconds=60)

    def finish(self):
        """Returns the job's state."""
        wait_until(lambda: not self._slurm.ask("squeue", "--noheader"), seconds=150)
        print(self.log)
        assert "Traceback" not in self.log
        return self._slurm.ask("squeue", "-h", "--states=all", "--format=%T", f"--jobs={self.id}")


def hosts_of(run):
    return [share.host for share in run.per_node]


def statuses(result):
    return [run.status for run in result.runs]


def test_the_manuals_batch_scripts_give_each_node_a_host(slurm, mpi, script, target):
    batch = Batch(slurm, script, target, "--nodes 1,3 --duration 0.5s")
    assert batch.finish() == "COMPLETED"
    result, names = batch.result, slurm.hosts.names
    assert result.complete and result.mpi.startswith(mpi)
    assert list(map(hosts_of, result.runs)) == [names, names[:1], names]
    assert not any(run.warns("shared-host") for run in result.runs)
    assert result.runs[-1].evidence.cpus == 3 * len(os.sched_getaffinity(0))
    assert contents(target) == {}


def cleaned_as_told(batch, target):
    subprocess.run(re.search(r"iobench clean /.*", batch.log)[0], shell=True, check=True)
    return contents(target) == {}


def test_scancel_saves_and_tidies_or_says_how_to(slurm, mpi, script, target):
    batch = Batch(slurm, script, target, LONG)
    batch.await_load()
    slurm.ask("scancel", batch.id)
    assert batch.finish() == "CANCELLED"
    assert "\ninterrupted\n" in batch.log
    if "--hosts" in script and mpi != "MPICH" and "mpiexec ended before" in batch.log:
        assert statuses(batch.result)[0] == "ok" and cleaned_as_told(batch, target)
    else:
        assert statuses(batch.result) == ["ok", "interrupted"] and contents(target) == {}


@pytest.mark.parametrize(
    ("mpi", "text", "minutes", "state"),
    [("MPICH", UNDER_SRUN, 1, "TIMEOUT"), ("Open MPI v5", WITH_HOSTS, 2, "FAILED")],
    ids=["srun", "hosts slurm"],
    indirect=["mpi"],
)
def test_the_time_limit_saves_and_tidies(slurm, mpi, text, minutes, state, target):
    batch = Batch(slurm, text, target, LONG, f"--time={minutes}")
    assert batch.finish() == state
    assert statuses(batch.result) == ["ok", "interrupted"]
    assert contents(target) == {}


def test_a_killed_job_has_saved_its_runs_and_printed_how_to_clean(slurm, target):
    batch = Batch(slurm, UNDER_SRUN, target, LONG)
    batch.await_load()
    slurm.ask("scancel", "--signal=KILL", f"{batch.id}.0")
    batch.finish()
    assert statuses(batch.result) == ["ok"] and contents(target)
    assert cleaned_as_told(batch, target)


@pytest.mark.parametrize("option", ["pmi2", "pmix", "none"])
def test_an_mpi_option_that_does_not_suit_the_library_is_explained(slurm, mpi, option, target):
    usual = "pmi2" if mpi == "MPICH" else "pmix"
    # With --kill-on-bad-exit, srun sometimes drops a task's last lines, as the manual says.
    script = UNDER_SRUN.replace("=pmi2", f"={option}").replace("--kill-on-bad-exit", "")
    batch = Batch(slurm, script, target, "--nodes 3")
    assert batch.finish() == ("COMPLETED" if option == usual else "FAILED")
    # srun may put lines of its own between these two.
    for line in (f"could not join the tasks of srun --mpi={option}", f"Give srun --mpi={usual}"):
        assert (line in batch.log) == (option != usual)
    assert contents(target) == {}


@pytest.mark.parametrize("option", ["pmi2", "pmix"])
def test_a_shell_from_srun_pty_is_no_rank_and_can_start_ranks(slurm, mpi, option, target):
    put, usual = f"iobench put {target} {SMALL}", "pmi2" if mpi == "MPICH" else "pmix"
    lines = {
        "alone": put,
        "local": f"{put} --nodes 2",
        "allocation": f"{put} --hosts slurm",
        "step": f"srun --overlap --mpi={usual} {put}",
    }
    typed = "".join(f"{line} --output {name} &>{name}.log; " for name, line in lines.items())
    words = ["srun", "--nodelist=client[1-2]", "--nodes=2", f"--mpi={option}", "--pty", "bash"]
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs):
        keyboard.write(f"unset HISTFILE; {typed}exit\n".encode())
        subprocess.run([*words, "--norc"], stdin=theirs, stdout=theirs, timeout=180)
    print(*(log.read_text() for log in Path().glob("*.log")))
    runs = {name: iobench.load(name).runs[0] for name in lines}
    assert runs["alone"].nodes == 1
    assert hosts_of(runs["local"]) == ["client1", "client1"]
    assert "--hosts slurm" in {w.code: w.remedy for w in runs["local"].warnings}["shared-host"]
    assert hosts_of(runs["allocation"]) == hosts_of(runs["step"]) == ["client1", "client2"]
    assert contents(target) == {}


def test_ctrl_c_saves_and_tidies_and_exits_130(mpi, cli, target, job):
    process = cli.start("get", target, "--nodes", 2, "--duration", "10m", *SMALL.split())
    wait_for_progress(process, "get 4 KiB on 2 nodes")
    process.send_signal(signal.SIGINT)
    result = cli.finish(process, status=130).result
    assert result["mpi"].startswith(mpi)
    assert [run["status"] for run in result["runs"]] == ["ok", "interrupted"]
    assert contents(target) == {}
    job.require_ended()
