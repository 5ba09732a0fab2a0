import signal

import pytest

pytest.register_assert_rewrite("tests.workbench", "tests.mcp.node_clients")

from tests.workbench import Workbench  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def signals_reach_the_programs_under_test():
    """`&` and `nohup` ignore signals. A child inherits that, but does not inherit a handler."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)
