import pytest

from tests.mcp.node_clients import assert_the_sdk_accepts_every_tool_and_error, install, on_stdio

pytestmark = pytest.mark.heavy


def test_the_typescript_sdk_accepts_every_tool_and_error(bench):
    project, folder = bench.project(), install(bench.path / "typescript")
    assert_the_sdk_accepts_every_tool_and_error("node", folder, on_stdio(project))
    assert project.run("./app") == "1"
