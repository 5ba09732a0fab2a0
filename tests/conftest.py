import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.workbench", "tests.mcp.node_clients")

from tests.workbench import Workbench  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the heavy tests that CI has no time for. One that is renamed runs there again."""
    long = set(Path(__file__).with_name("long.txt").read_text().splitlines())
    for item in items:
        if item.nodeid.removeprefix("tests/") in long:
            item.add_marker("long")


@pytest.fixture(scope="session", autouse=True)
def signals_reach_the_programs_under_test():
    """`&` and `nohup` ignore signals. A child inherits that, but does not inherit a handler."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)
