import pytest

from tests.server.site import Site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Shared, since it takes a second to start. Each test makes its own users."""
    with Site(tmp_path_factory.mktemp("site")).serving() as running:
        yield running
