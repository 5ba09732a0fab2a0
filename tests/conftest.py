import pytest

pytest.register_assert_rewrite("tests.workbench", "tests.mcp.node_clients")

from tests.workbench import Workbench  # noqa: E402


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)
