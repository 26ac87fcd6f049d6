import pytest
from support.loading import MIB, data_of

import iobench


@pytest.fixture(scope="session")
def data():
    """Three parts on S3, and many more in a file."""
    return data_of(17 * MIB + 1234)


@pytest.fixture
def reader(s3, engine):
    with iobench.Reader(engine=engine, threads=2, **s3.options) as reader:
        yield reader


@pytest.fixture(params=["file", "s3"])
def store(request, target, s3):
    """Stores bytes under a name, and returns the source."""

    def in_file(name, content):
        (target / name).write_bytes(content)
        return str(target / name)

    def in_bucket(name, content):
        s3.objects[name] = content
        return f"s3://bucket/{name}"

    return in_file if request.param == "file" else in_bucket
