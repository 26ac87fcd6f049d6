import pytest
from support import kernel, servers
from support.scripted_s3 import scripted_s3


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return servers.make_certificate(tmp_path_factory.mktemp("tls") / "certs")


@pytest.fixture(params=["io_uring", "aio", "io_uring-tls", "aio-tls"])
def wire(request):
    """A scripted server whose `options` choose each engine, with and without TLS."""
    engine, _, tls = request.param.partition("-")
    kernel.require_engine(engine)
    with scripted_s3(request.getfixturevalue("certificate") if tls else None) as server:
        server.options["engine"] = engine
        yield server
