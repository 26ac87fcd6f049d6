import pytest
from support.hosts import OPEN_MPI, Job, hosts_on_a_hub, require_open_mpi


@pytest.fixture
def job(set_variables):
    """Name it after fixtures that start processes of their own."""
    job = Job()
    set_variables(job.environment)
    yield job
    job.kill()


@pytest.fixture
def open_mpi(set_variables):
    require_open_mpi()
    set_variables(OPEN_MPI)


@pytest.fixture
def hosts(stack, disk, set_variables):
    made = stack.enter_context(hosts_on_a_hub(disk / "hosts", 3))
    set_variables(made.environment)
    return made
