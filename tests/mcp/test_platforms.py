"""The tools build_matrix and smoke_test."""

from tests.mcp.client import Sleeper
from tests.workbench import HELLO, wait_until


def finished(agent, tool, **arguments):
    return wait_until(lambda: (r := agent.call(tool, **arguments)).get("status") != "running" and r)


def test_a_smoke_test_runs_a_builds_output_and_obeys_the_allow_list(either, new_project):
    project = new_project()
    build_id = either.build("miss", cwd=project.name, environment={"N": project.name})["build_id"]
    smoke = finished(either, "smoke_test", command="app", build_id=build_id)
    assert (smoke["status"], smoke["runner"], smoke["tail_log"]) == ("passed", "native", "1\n")
    refused = finished(either, "smoke_test", command="cat app", build_id=build_id)
    assert refused["error"]["code"] == "command_not_allowed"
    assert finished(either, "smoke_test", build_id=build_id)["error"]["code"] == "no_smoke"


def test_a_long_matrix_is_resumed_by_the_same_call(impatient, new_project):
    project = new_project(HELLO | {"Makefile": "app:\n\tsleep 1; $(CC) -o app main.c\n"})
    arguments = {"cwd": project.name, "toolchains": ["gcc", "clang"], "smoke": "app"}
    assert impatient.call("build_matrix", **arguments)["status"] == "running"
    matrix = finished(impatient, "build_matrix", **arguments)
    assert [(c["toolchain"], c["cache"], c["smoke"]["status"]) for c in matrix["cells"]] == [
        ("gcc", "miss", "passed"),
        ("clang", "miss", "passed"),
    ]
    assert "clang" in impatient.text


def test_an_edit_ends_the_matrix_that_is_running(impatient, new_project):
    sleeper = Sleeper()
    project = new_project(sleeper.files)
    arguments = {"cwd": project.name, "toolchains": ["gcc"]}
    assert impatient.call("build_matrix", **arguments)["status"] == "running"
    wait_until(sleeper.is_running)
    project.write(HELLO)
    assert finished(impatient, "build_matrix", **arguments)["status"] == "success"
    wait_until(lambda: not sleeper.is_running())


def test_bad_lists_are_refused(agent, new_project):
    cwd = new_project().name
    for toolchains in ("gcc", [1], ["gcc"] * 1001):
        error = agent.call("build_matrix", cwd=cwd, toolchains=toolchains)["error"]
        assert (error["code"], error["field"]) == ("bad_argument", "toolchains")
    assert agent.call("build_matrix", cwd="..")["error"]["field"] == "cwd"


def test_an_error_in_one_smoke_test_leaves_the_other_cells(agent, new_project):
    """Where gcc.out is no output, it is a command that is not allowed."""
    project = new_project(HELLO | {"Makefile": "all:\n\t$(CC) -o $(notdir $(CC)).out main.c\n"})
    arguments = {"toolchains": ["clang", "gcc"], "smoke": "gcc.out"}
    refused, passed = finished(agent, "build_matrix", cwd=project.name, **arguments)["cells"]
    assert (refused["status"], refused["smoke"]["status"]) == ("smoke_failed", "not_run")
    assert "allowed commands" in refused["smoke"]["reason"]
    assert passed["smoke"]["status"] == "passed"
