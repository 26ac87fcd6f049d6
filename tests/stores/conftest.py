import contextlib

import pytest
from support import ceph as rgw
from support import servers


def _shared(start, scope="module"):
    @pytest.fixture(scope=scope)
    def fixture(tmp_path_factory):
        with start(tmp_path_factory.mktemp("server")) as server:
            yield server

    return fixture


@contextlib.contextmanager
def _minio_behind_haproxy(folder):
    with servers.minio(folder) as behind, servers.haproxy(folder, behind) as server:
        yield server


minio = _shared(servers.minio)
seaweedfs = _shared(servers.seaweedfs)
garage = _shared(servers.garage)
haproxy = _shared(_minio_behind_haproxy)
ceph = _shared(rgw.ceph, scope="session")


@pytest.fixture
def server(request, store, set_variables):
    """The server that the parameter `store` names, with its keys in the environment."""
    server = request.getfixturevalue(store)
    set_variables(server.environment)
    return server
