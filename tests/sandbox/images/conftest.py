"""Each engine with an image of this machine's gcc."""

from contextlib import contextmanager

import pytest

from tests.sandbox.images import making
from tests.sandbox.images.engines import docker, podman, started


@pytest.fixture(scope="session")
def root_file_system(tmp_path_factory):
    return making.compiler(tmp_path_factory.mktemp("image") / "root.tar")


@contextmanager
def with_tools(kind, archive):
    with started(kind, archive) as engine:
        engine.make_image("localhost/tools:1", 1)
        yield engine


@pytest.fixture(scope="module", params=[podman, docker], ids=["podman", "docker"])
def engine(request, root_file_system):
    with with_tools(request.param, root_file_system) as engine:
        yield engine


@pytest.fixture(scope="session")
def images(root_file_system):
    """Podman, for what does not depend on the engine."""
    with with_tools(podman, root_file_system) as engine:
        yield engine
