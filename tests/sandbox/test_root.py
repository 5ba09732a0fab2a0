"""Root that cannot become another user builds in a user namespace."""

import json

import pytest

from tests import ordinary_user
from tests.workbench import CACHESVC

WRAPPERS = {"one uid": ("unshare", "--map-root-user")}
if ordinary_user.IS_ROOT:
    WRAPPERS["few capabilities"] = "setpriv", "--bounding-set=-sys_admin,-net_admin"


@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
def test_it_is_traced_and_goes_on_from_a_workspace_of_another_owner(bench, wrapper):
    project = bench.project()
    for value in (1, 2):
        project.write({"value.h": f"#define VALUE {value}\n"})
        cache = json.loads(project.run(*wrapper, CACHESVC, "build", "--json"))["cache"]
        assert (cache["sandbox"], project.run("./app")) == ("bubblewrap", str(value))
    assert cache["workspace"] == "warm"
    project.write({"value.h": "#define VALUE 3\n"})
    project.build(expect="miss")
    assert project.run("./app") == "3"
