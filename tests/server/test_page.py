"""A page's smoke test on a team server."""

import base64
from pathlib import Path

import pytest

from tests.mcp.client import connect
from tests.pages import CLICKER, copied

pytestmark = pytest.mark.heavy


def test_the_screenshot_comes_to_the_client_and_no_path_of_the_server_does(site):
    user = site.user(files=copied(CLICKER))
    smoke = user.build("--smoke-page", user.laptop / "dist/index.html", expect="miss")["smoke"]
    path = Path(smoke["screenshot"])
    assert smoke["title"] == "Shop" and path.is_relative_to(user.bench.store)
    assert user.laptop.json("show")["smoke"] == smoke
    with connect(user.bench, user.laptop.path, flags=("--server", site.url)) as agent:
        assert agent.call("get_build")["smoke"]["screenshot"] == path.name
        assert base64.b64decode(agent.images[0].data) == path.read_bytes()
