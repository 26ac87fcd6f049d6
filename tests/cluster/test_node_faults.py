import signal
import subprocess

import pytest
from support.cli import COMMAND, contents, wait_for_progress
from support.hosts import MPIEXEC, OPEN_MPI, on_rank

import iobench
from iobench.cluster import processes

PACED = ["--size", "4KiB", "--objects", 8, "--rate", "100/s"]


@pytest.mark.parametrize("launcher", ["mpich", "open_mpi"])
def test_ctrl_c_saves_and_tidies(launcher, cli, target, job, request):
    if launcher == "open_mpi":
        request.getfixturevalue("open_mpi")
    process = cli.start("get", target, "--nodes", 2, "--duration", "1m", *PACED)
    wait_for_progress(process, "get 4 KiB on 2 nodes")
    process.send_signal(signal.SIGINT)
    done = cli.finish(process, status=130)
    assert [run["status"] for run in done.result["runs"]] == ["ok", "interrupted"]
    assert all(share["bytes"] for share in done.run["per_node"])
    assert contents(target) == {}
    job.require_ended()


def test_waiting_ranks_burn_no_core_and_none_outlives_a_killed_command(cli, target, job):
    process = cli.start("get", target, "--nodes", "1,2", "--duration", "1m", *PACED)
    wait_for_progress(process, "get 4 KiB on 1 node")
    job.await_quiet()
    process.kill()
    process.communicate()
    job.require_ended()


@pytest.fixture
def on_rank_1(tmp_path, set_variables):
    return lambda code: set_variables(on_rank(1, code, tmp_path))


def test_a_rank_that_raises_stops_the_others(on_rank_1, target, job):
    on_rank_1("import iobench.node.node as n; n.record = lambda *_: 1 / 0")
    with pytest.raises(iobench.IobenchError, match=r"\(rank 1\): ZeroDivisionError") as raised:
        iobench.put(target, nodes=[1, 2], size=4096)
    assert [run.status for run in raised.value.result.runs] == ["ok", "failed"]
    assert contents(target) == {}
    job.require_ended()


def test_a_failed_load_on_one_node_ends_a_long_run_on_all(on_rank_1, target):
    on_rank_1("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (8 << 20, 8 << 20))")
    with pytest.raises(iobench.IobenchError, match=r"\(rank 1\): .*File too large") as raised:
        iobench.put(target, nodes=2, size="9MiB", objects=2, duration="1h", rate="40MiB/s")
    assert raised.value.result.runs[0].status == "failed"
    assert contents(target) == {}


def test_another_version_on_one_host_is_refused(on_rank_1, target, job):
    on_rank_1("import iobench; iobench.__version__ = '0.0.1'")
    with pytest.raises(iobench.IobenchError, match=r"\(rank 1\): it has iobench 0.0.1"):
        iobench.get(target, nodes=2)
    words = [MPIEXEC, "-n", "2", *COMMAND, "get", target]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, cwd=target)
    assert done.returncode == 2 and "(rank 1) has iobench 0.0.1" in done.stderr
    assert contents(target) == {}
    job.require_ended()


@pytest.mark.parametrize("of_mpich", ["MPI4PY_LIBMPI", "IOBENCH_MPIEXEC"])
def test_a_launcher_of_another_mpi_is_refused(of_mpich, open_mpi, monkeypatch, target, job):
    monkeypatch.delenv(of_mpich)
    with pytest.raises(iobench.IobenchError, match="must be of the same MPI"):
        iobench.get(target, nodes=2)
    assert contents(target) == {}
    job.require_ended()


def test_the_users_own_launcher_of_another_mpi_is_refused(open_mpi, monkeypatch, target):
    monkeypatch.delenv("MPI4PY_LIBMPI")
    words = [OPEN_MPI["IOBENCH_MPIEXEC"], "--host", "localhost:2", "-n", "2", *COMMAND, "get"]
    done = subprocess.run([*words, target], capture_output=True, text=True, timeout=60, cwd=target)
    assert done.returncode == 2
    assert "error: the launcher is Open MPI's, and the library MPICH" in done.stderr


def test_a_rank_that_never_arrives_ends_the_users_own_job(set_variables, tmp_path, target, job):
    sooner = "import iobench.cluster.job as j; j._MIN_START_SECONDS = 0"
    set_variables(on_rank(0, sooner, tmp_path))
    words = [
        MPIEXEC,
        "-n",
        "1",
        *COMMAND,
        "get",
        target,
        "--timeout=0.2s",
        ":",
        "-n",
        "1",
        "sleep",
        "600",
    ]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, cwd=target)
    assert done.returncode and "(rank 0) has waited 0.4 s, and not every rank" in done.stderr
    job.require_ended()


def test_a_stop_that_ends_mpiexec_too_is_no_lost_node(cli, target, job):
    process = cli.start("get", target, "--nodes", 2, "--duration", "1m", *PACED)
    wait_for_progress(process, "get 4 KiB on 2 nodes")
    process.send_signal(signal.SIGSTOP)
    processes.kill(processes.descendants(process.pid))
    process.send_signal(signal.SIGTERM)
    process.send_signal(signal.SIGCONT)
    assert "`iobench clean` removes what is left" in cli.finish(process, status=130).err


def test_ctrl_c_needs_no_launcher_that_passes_on_the_end_of_input(cli, target, job, monkeypatch):
    launcher = cli.folder / "mpiexec"
    launcher.write_text(f'#!/bin/bash\nexec {MPIEXEC} "$@" < <(exec 2>&-; cat; sleep 600)\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("IOBENCH_MPIEXEC", str(launcher))
    process = cli.start("get", target, "--hosts", "localhost", "--duration", "1h", *PACED)
    wait_for_progress(process, "get 4 KiB")
    process.send_signal(signal.SIGINT)
    assert cli.finish(process, status=130).run["status"] == "interrupted"
