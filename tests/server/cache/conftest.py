import pytest

from cachesvc.remote.keys import generate
from tests.server.cache.shared import Shared


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One server for all. Each test keeps to names of its own."""
    made = Shared(tmp_path_factory.mktemp("cache"), keys=generate())
    with made.serving():
        yield made
