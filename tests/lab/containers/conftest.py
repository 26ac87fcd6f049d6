import pytest
from support import containers, images


@pytest.fixture(scope="module")
def buildah():
    with images.buildah() as tool:
        yield tool


@pytest.fixture(scope="module")
def image(buildah):
    return containers.Image.mounted(buildah, buildah.build("iobench"))
