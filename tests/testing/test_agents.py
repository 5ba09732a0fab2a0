"""`run_tests` over MCP, and tests on a team server."""

import pytest

from tests.mcp.client import connect
from tests.server.site import Site
from tests.testing.projects import CMAKE, MAKE, WRONG_SUM, places, run_tests

pytestmark = pytest.mark.heavy


def test_an_agent_gets_failures_and_stays_within_the_allowed_commands(bench):
    project = bench.project(CMAKE | WRONG_SUM)
    with connect(bench, project.path) as agent:
        result = agent.call("run_tests")
        assert (result["status"], places(result)) == ("failed", {"adds": ("tests/adds.c", 4)})
        assert agent.call("get_build")["tests"] == result["tests"]
        assert agent.call("run_tests", filter="slow")["tests"]["passed"] == 1
        assert agent.call("smoke_test", command="ctest --test-dir build")["status"] == "failed"
        assert (
            agent.call("run_tests", command="sh -c true")["error"]["code"] == "command_not_allowed"
        )
        assert agent.call("run_tests", filter="--help")["error"]["code"] == "cannot_filter"
    bench.config.write_text('allowed_commands = ["cmake"]')
    with connect(bench, project.path) as agent:
        assert agent.call("run_tests")["error"]["code"] == "command_not_allowed"


def test_a_team_server_runs_the_tests_of_a_client_and_of_the_bridge(tmp_path):
    site = Site(tmp_path)
    with site.serving():
        user, flags = site.user(files=MAKE | WRONG_SUM), ("--server", site.url)
        laptop = user.laptop
        assert [*places(run_tests(laptop, *flags, counts=(0, 1, 0))).values()] == [
            ("tests/adds.c", 4)
        ]
        assert (laptop / "app").exists()
        assert laptop.json("show")["tests"]["failed"] == 1
        laptop.write(MAKE)
        (laptop / "app").unlink()
        with connect(user.bench, laptop.path, flags=flags) as agent:
            assert agent.call("run_tests")["tests"]["passed"] == 1
        assert (laptop / "app").exists()
        assert not (laptop / "adds").exists()


def test_tests_run_here_even_where_workers_build(bench):
    bench.config.write_text(f'temporal = "127.0.0.1:1"\nremote = "file://{bench.path}/remote"\n')
    assert run_tests(bench.project(MAKE), counts=(1, 0, 0))["cache"]["worker"] is None
