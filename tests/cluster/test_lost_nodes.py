"""Nodes that die, hang or are cut off. Giving one up takes seconds, so these jobs run at once."""

import os
import subprocess
from dataclasses import dataclass

import pytest
from support.cli import COMMAND, Cli, contents
from support.hosts import MPIEXEC, OPEN_MPI, Job, hosts_on_a_hub, on_rank, require_open_mpi

import iobench

CUT_LATER, CUT = 3, 4  # hosts, by their index


def after_load(number, action):
    """Before the rank has answered."""
    return (
        "import iobench.node.node as n; loads, record = [], n.record\n"
        "def faulty(*arguments):\n"
        "    loads.append(record(*arguments))\n"
        f"    if len(loads) == {number}: {action}\n"
        "    return loads[-1]\n"
        "n.record = faulty"
    )


DIES, STOPS = after_load(1, "os.kill(os.getpid(), 9)"), after_load(1, "os.kill(os.getpid(), 19)")
STUCK = "import time, iobench.node.node as n\nn.describe_system = lambda _: time.sleep(600)"

DIES_ASLEEP = """import glob, threading, time
def die_once_another_writes():
    while not glob.glob("target/*/size-*/*/*"): time.sleep(0.05)
    os.kill(os.getpid(), 9)
threading.Thread(target=die_once_another_writes, daemon=True).start()"""


@dataclass(frozen=True)
class Fault:
    rank: int
    code: str
    hosts: tuple = (0, 1)
    options: tuple = ()
    users_mpiexec: bool = False
    open_mpi: bool = False


FAULTS = {  # the longest first
    "rank 0 stuck": Fault(0, STUCK),
    "rank 1 stuck": Fault(1, STUCK),
    "link goes down": Fault(1, after_load(1, "os.system('ip link set eth0 down')"), (0, CUT_LATER)),
    "link is down": Fault(1, "pass", (0, CUT)),
    "stops": Fault(1, STOPS),
    "stops under the user's mpiexec": Fault(1, STOPS, users_mpiexec=True),
    "rank 0 stops": Fault(0, after_load(2, "os.kill(os.getpid(), 19)")),
    "dies": Fault(1, DIES),
    "dies asleep": Fault(2, DIES_ASLEEP, (0, 1, 2), ("--duration=1h", "--rate=10/s")),
    "dies under Open MPI": Fault(1, DIES, open_mpi=True),
}


class Trial:
    def __init__(self, fault, hosts, folder):
        self.target, self.job, self._cli = folder / "target", Job(), Cli(folder)
        self.target.mkdir()
        addresses = [hosts.addresses[index] for index in fault.hosts]
        self.address = addresses[fault.rank]
        environment = os.environ | self.job.environment | on_rank(fault.rank, fault.code, folder)
        words = ["put", self.target, "--size=4KiB", "--objects=4", "--timeout=3s"]
        words += [f"--nodes=1,{len(addresses)}", *fault.options]
        if fault.users_mpiexec:
            words = [MPIEXEC, "-hosts", "localhost", "-n", "2", *COMMAND, *words]
        else:
            words = [*COMMAND, *words, "--hosts", ",".join(addresses)]
            environment |= hosts.environment | (OPEN_MPI if fault.open_mpi else {})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        self.process = subprocess.Popen(words, cwd=folder, env=environment, text=True, **pipes)

    def finish(self, status):
        done = self._cli.finish(self.process, status)
        self.error = done.err.partition("error: ")[2]
        self.job.require_ended()
        return done

    def stop(self):
        self.job.kill()
        if self.process.returncode is None:
            self.process.communicate()


@pytest.fixture(scope="module")
def trials(module_disk):
    started = {}
    with hosts_on_a_hub(module_disk / "hosts", 5) as hosts:
        hosts.unplug(CUT)
        try:
            for index, (name, fault) in enumerate(FAULTS.items()):
                (folder := module_disk / str(index)).mkdir()
                started[name] = Trial(fault, hosts, folder)
                started[name].job.await_quiet()  # or they would starve each other at the start
            yield started
        finally:
            for trial in started.values():
                trial.stop()


def statuses(done):
    return [(run["nodes"], run["status"]) for run in done.result["runs"]]


@pytest.mark.parametrize(
    ("fault", "host"), [("dies", "client1"), ("stops", "client1"), ("link goes down", "client3")]
)
def test_a_silent_rank_is_named_and_the_others_save_and_tidy(fault, host, trials):
    trial = trials[fault]
    assert statuses(trial.finish(1)) == [(1, "ok"), (2, "failed")]
    assert trial.error.startswith(f"{host} (rank 1): silent for 3 s")
    assert contents(trial.target) == {}


def test_a_silent_rank_ends_the_users_own_job(trials):
    trial = trials["stops under the user's mpiexec"]
    assert statuses(trial.finish(1)) == [(1, "ok"), (2, "failed")]
    assert "(rank 1): silent for 3 s" in trial.error
    assert contents(trial.target) == {}


def test_a_silent_rank_0_is_named_and_clean_removes_its_data(trials):
    trial = trials["rank 0 stops"]
    assert statuses(trial.finish(1)) == [(1, "ok")]
    assert trial.error.startswith("client0 (rank 0): silent")
    assert contents(trial.target)
    iobench.clean(trial.target)
    assert contents(trial.target) == {}


def test_under_open_mpi_a_dead_rank_is_named(trials):
    require_open_mpi()
    trial = trials["dies under Open MPI"]
    assert statuses(trial.finish(1))[0] == (1, "ok")
    assert trial.address in trial.error


def test_a_host_whose_link_is_down_is_named(trials):
    trial = trials["link is down"]
    trial.finish(2)
    assert f"{trial.address} (rank 1)" in trial.error and "did not start" in trial.error


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_is_alive_but_stuck_is_named(rank, trials):
    trial = trials[f"rank {rank} stuck"]
    trial.finish(1)
    assert trial.error.startswith(f"client{rank} (rank {rank}): it hangs")


def test_a_sleeping_rank_that_dies_ends_a_long_run_and_is_the_only_one_named(trials):
    trial = trials["dies asleep"]
    assert statuses(trial.finish(1)) == [(1, "interrupted")]
    assert trial.error.startswith("client2 (rank 2): silent")
    assert contents(trial.target) == {}
