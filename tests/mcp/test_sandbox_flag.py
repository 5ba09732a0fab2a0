"""Only the user chooses an agent's sandbox, and each reader is told of ways that it has."""

import pytest

from tests.mcp.client import connect

pytestmark = pytest.mark.heavy


def peeking(secret):
    return {"Makefile": f"out:\n\tcat {secret} > out || echo hidden > out\n"}


@pytest.fixture
def secret(bench):
    return bench.project({"secret": "seen\n"}, "elsewhere") / "secret"


def test_the_flag_overrides_the_config_and_no_argument_does(bench, secret):
    project = bench.project(peeking(secret))
    bench.config.write_text('sandbox = "none"\n')
    with connect(bench, project.path, flags=("--sandbox", "bubblewrap")) as agent:
        assert agent.build("miss")["cache"]["sandbox"] == "bubblewrap"
        assert (project / "out").read_text() == "hidden\n"
        assert agent.call("compile", sandbox="none")["error"]["field"] == "sandbox"
        # Nor does the id of a build for which the user gave up isolation, or mounted a folder.
        project.write({"peek": f"#!/bin/sh\ncat {secret}\n"})
        for flags in (("--sandbox", "none"), ("--sandbox", "bubblewrap", "--mount", secret.parent)):
            build_id = project.build(*flags, expect="miss")["build_id"]
            assert (project / "out").read_text() == "seen\n"
            smoke = agent.call("smoke_test", build_id=build_id, command="./peek")
            assert (smoke["status"], "seen" in smoke["tail_log"]) == ("failed", False), smoke
    bench.config.write_text("")
    with connect(bench, project.path, flags=("--sandbox", "none")) as agent:
        assert agent.call("describe_workspace")["sandbox"] == "none"
        assert agent.build("bypass", clean=True)["cache"]["sandbox"] == "none"
        assert (project / "out").read_text() == "seen\n"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--sandbox", "jail"), "No sandbox is called jail."),
        (("--sandbox", "none", "--server", "http://127.0.0.1:9"), "cannot be given with --server"),
    ],
)
def test_a_sandbox_that_cannot_be_had_stops_the_server(bench, flags, said):
    done = bench.project().cachesvc("mcp", *flags)
    assert (done.returncode, done.stdout, said in done.stderr) == (125, "", True)


def test_one_note_names_a_flag_only_to_a_command_that_has_it(bench, secret):
    project = bench.project({"Makefile": f"out:\n\tcat {secret} > out\n"})
    setting = f"""with mounts = ["{secret.parent}"] in the user's config."""
    built = project.cachesvc("build")
    assert f"Admit it with --mount {secret.parent}, or {setting}" in built.stdout
    assert f"Admit it {setting}" in project.cachesvc("show").stdout
    assert any(f"Admit it {setting}" in note for note in project.json("show")["notes"])
    with connect(bench, project.path) as agent:
        for tool in ("get_build", "compile"):
            agent.call(tool)
            assert f"Admit it {setting}" in agent.text and "--mount" not in agent.text
        hint = agent.call("compile", command="export A=1 && make")["error"]["hint"]
        assert "with the argument `environment`, or with `env`" in hint
        assert "with `env`" in agent.call("build_matrix", command="export A=1")["error"]["hint"]
        assert "environment" not in agent.text
