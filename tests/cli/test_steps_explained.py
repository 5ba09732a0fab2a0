"""What a real build says of its Steps, by every way that it can be asked for."""

import re

import pytest

from tests.cli.terminal import on_terminal, visible
from tests.cluster.farm import farm
from tests.mcp.client import connect
from tests.server.site import Site

pytestmark = pytest.mark.heavy

COUNTS = r"\d+ Steps? reused, \d+ ran"
# Slow enough to compile that storing its Step pays.
HEAVY = "".join(f"int f{n}(int x) {{ return x * {n} + x / {n + 1}; }}\n" for n in range(600))
FILES = {
    "Makefile": "app: main.o heavy.o\n\t$(CC) -o app main.o heavy.o\n",
    "main.c": "int main(void) { return 1; }\n",
    "heavy.c": HEAVY,
}
EDIT = {"main.c": "int main(void) { return 2; }\n"}
SLOW = FILES | {"Makefile": FILES["Makefile"] + "\t@sleep 2\n"}


def assert_an_edit_is_explained(project, *flags):
    """Gives the result of the edit's build."""
    cold = project.build(*flags, expect="miss")["cache"]
    assert (cold["steps"]["reused"], cold["saved_ms"], cold["sandbox"]) == (0, 0, "bubblewrap")
    assert cold["steps"]["ran"] >= 3
    project.write(EDIT)
    result = project.build(*flags, expect="miss")
    cache, shown = result["cache"], project.json("show", "--steps")
    assert min(cache["steps"]["reused"], cache["steps"]["ran"], cache["saved_ms"]) > 0
    assert shown["cache"] == cache
    times = [each["duration_ms"] for each in shown["steps"]]
    assert times == sorted(times, reverse=True)
    ran = [each for each in shown["steps"] if each["outcome"] == "ran"]
    assert ("input_changed", ["main.c"]) in [(each["reason"], each["changed"]) for each in ran]
    assert not [each for each in ran if "heavy.c" in each["command"]]
    return result


def test_an_edit_says_what_ran_and_why_and_stats_count_the_saving(bench):
    project = bench.project(FILES)
    edit = assert_an_edit_is_explained(project)
    hit = project.build(expect="hit")
    assert (hit["cache"]["steps"], project.json("show", "--steps")["steps"]) == (None, [])
    assert "it was a cache hit" in project.cachesvc("show", "--steps").stdout
    stats = project.json("stats")
    assert stats["steps_saved_ms"] == edit["cache"]["saved_ms"]
    assert stats["saved_ms"] == edit["cache"]["saved_ms"] + hit["cache"]["saved_ms"]
    assert "Saved by Steps" in project.cachesvc("stats").stdout
    project.json("gc")
    page = project.cachesvc("show", edit["build_id"], "--steps").stdout
    assert re.search(COUNTS, page) and "main.c changed" in page


def test_a_clean_build_and_a_failure_have_their_steps(bench):
    project = bench.project(FILES)
    project.build(expect="miss")
    assert project.build("--clean", expect="bypass")["cache"]["steps"]["reused"] == 0
    assert {each["reason"] for each in project.json("show", "--steps")["steps"]} == {"clean"}
    project.write({"main.c": "nonsense"})
    assert re.search(COUNTS, project.cachesvc("build").stdout)
    assert project.json("show", "--steps")["steps"]


def test_a_terminal_shows_the_counts_while_the_build_runs(bench):
    screen = visible(on_terminal(bench.project(SLOW), "build"))
    assert re.search(rf"\d:\d\d:\d\d {COUNTS}", screen)
    assert not re.search(f"cachesvc: {COUNTS}", screen)


def test_an_agent_hears_the_counts_and_finds_them_in_the_result(bench):
    heard = []

    async def progress(_count, _total, message):
        heard.append(message)

    with connect(bench, bench.project(SLOW).path) as agent:
        cache = agent.call("compile", progress)["cache"]
        assert agent.call("get_build")["cache"] == cache
    assert cache["steps"]["ran"] and cache["sandbox"] == "bubblewrap"
    assert any(re.fullmatch(COUNTS, message) for message in heard)


def test_a_build_on_a_server_is_explained(tmp_path):
    with Site(tmp_path).serving() as site:
        assert_an_edit_is_explained(site.user(files=FILES).laptop, "--server", site.url)


def test_a_build_on_a_worker_is_explained(tmp_path):
    with farm(tmp_path) as running, running.worker("only"):
        assert_an_edit_is_explained(running.caller(FILES))
