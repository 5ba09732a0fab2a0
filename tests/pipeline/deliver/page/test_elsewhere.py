"""A page's smoke test for an ordinary user, and after a build in an image."""

import json

import pytest

from tests import ordinary_user
from tests.pages import CLICKER, copied
from tests.sandbox.images import engines, making
from tests.workbench import CACHESVC

pytestmark = pytest.mark.heavy


def test_an_ordinary_user_opens_a_page(bench):
    project = bench.project(copied(CLICKER))
    argv = CACHESVC, "build", "--json", "--smoke-page", "dist"
    done = ordinary_user.run(
        argv, cwd=project.path, env=bench.env, own=[bench.path], capture_output=True
    )
    assert json.loads(done.stdout)["smoke"]["title"] == "Shop"


def test_the_hosts_browser_opens_what_an_image_built(bench, tmp_path):
    with engines.started(engines.podman, making.compiler(tmp_path / "root.tar")) as engine:
        engine.make_image("localhost/tools:1", 1)
        project = bench.project({"Makefile": "a.html:\n\techo '<title>Shop</title>' > $@\n"})
        result = project.build(
            "--image", "localhost/tools:1", "--smoke-page", "a.html", env=engine.env
        )
    assert (result["smoke"]["status"], result["smoke"]["title"]) == ("passed", "Shop")
