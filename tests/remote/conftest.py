import pytest

from tests.remote import servers
from tests.remote.team import Team

HEAVY = pytest.mark.heavy


@pytest.fixture(
    scope="session",
    params=[
        servers.shared_folder,
        pytest.param(servers.nginx, marks=HEAVY),
        pytest.param(servers.seaweedfs, marks=HEAVY),
    ],
)
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("remote")) as running:
        yield running


@pytest.fixture
def any_team(tmp_path, server):
    return Team(tmp_path, server)


@pytest.fixture
def team(tmp_path):
    """Around a shared folder, where a test can reach the objects."""
    with servers.shared_folder(tmp_path) as server:
        team = Team(tmp_path, server)
        team.objects = tmp_path / team.url.rpartition("/")[2] / "v1"
        team.steps = team.objects.parent / "steps/v1"
        yield team
