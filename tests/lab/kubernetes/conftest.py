import pytest
from support import kubernetes


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with kubernetes.api_server(tmp_path_factory.mktemp("api")) as server:
        yield server
