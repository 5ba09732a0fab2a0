import json
from pathlib import Path

import pytest
from mcp import MCPError

from tests.workbench import HELLO

TARGETS = '[targets.debug]\ncommand = "make"\n[targets.small]\ncommand = "make CFLAGS=-Os"\n'


def definitions(agent):
    dump = {"mode": "json", "by_alias": True, "exclude_none": True}
    return [tool.model_dump(**dump) for tool in agent.tools.values()]


def test_tool_names_schemas_and_annotations_are_pinned(either):
    pinned = Path(__file__).with_name("tools.jsonl").read_text().splitlines()
    assert definitions(either) == [json.loads(line) for line in pinned]


def test_definitions_are_small_strict_and_fully_annotated(agent):
    assert len(json.dumps(definitions(agent), separators=(",", ":"))) <= 12_000
    for tool in definitions(agent):
        assert len(tool["annotations"]) == 4
        assert tool["inputSchema"]["additionalProperties"] is False
        for argument in tool["inputSchema"]["properties"].values():
            if argument["type"] in ("integer", "number"):
                assert argument["minimum"] < argument["maximum"]


def test_a_miss_then_a_hit_leave_a_program_that_runs(either, new_project):
    project = new_project()
    flags = {"CFLAGS": f"-D{project.name}"}
    miss = either.build("miss", cwd=project.name, environment=flags)
    (project / "app").unlink()
    hit = either.build("hit", cwd=project.name, environment=flags)
    assert project.run("./app") == "1"
    [artifact] = hit["artifacts"]
    assert artifact["digest"] == miss["artifacts"][0]["digest"]
    for fact in (hit["summary"], hit["build_id"], "outcome=hit"):
        assert fact in either.text
    assert "libc.so.6" in artifact["dependencies"]
    assert hit.keys() == project.build().keys()
    either.build("bypass", cwd=project.name, environment=flags, clean=True)


def test_a_compile_error_comes_with_its_place(agent, new_project):
    project = new_project(HELLO | {"main.c": "int main(void) {\n  return missing;\n}\n"})
    result = agent.call("compile", cwd=project.name)
    assert result["status"] == "failed"
    assert (result["errors"][0]["file"], result["errors"][0]["line"]) == ("main.c", 2)
    assert f"main.c:2:10: {result['errors'][0]['message']}" in agent.text
    assert result["tail_log"].strip() in agent.text
    assert agent.call("get_build") == result


def test_a_huge_failure_fits_and_keeps_its_counts(agent, new_project):
    source = "".join(f"#error {n} {'x' * 900}\n#warning {n} {'y' * 900}\n" for n in range(300))
    result = agent.call("compile", cwd=new_project(HELLO | {"main.c": source}).name)
    assert [error["line"] for error in result["errors"]] == list(range(1, 21, 2))
    assert result["error_count"] >= 300 and result["warning_count"] == 300
    assert 1000 < len(result["tail_log"]) <= 2000


def test_many_artifacts_with_undecodable_names_fit(agent, new_project):
    script = "#!/bin/sh\nn=$(printf 'out\\377')\nfor i in $(seq 1100); do echo $i > $n$i; done\n"
    project = new_project({"gen.sh": script})
    result = agent.build("miss", cwd=project.name, command="./gen.sh")
    assert result["artifact_count"] == 1100
    assert result["artifacts"][0]["path"].startswith("out\\udcff")


def test_several_targets_ask_for_input(agent, new_project):
    project = new_project(HELLO | {"cachesvc.toml": TARGETS})
    result = agent.call("compile", cwd=project.name)
    assert result["status"] == "need_input"
    assert [candidate["target"] for candidate in result["candidates"]] == ["debug", "small"]
    assert "target=small" in agent.text
    assert not (project / "app").exists()
    agent.build("miss", cwd=project.name, target="small")


def test_several_projects_ask_for_input_and_a_candidate_can_be_passed_back(agent, new_project):
    files = {f"{part}/{name}": text for part in "ab" for name, text in HELLO.items()}
    project = new_project(files)
    result = agent.call("compile", cwd=project.name)
    assert (result["status"], len(result["candidates"])) == ("need_input", 2)
    assert agent.call("describe_workspace", cwd=project.name)["candidates"] == result["candidates"]
    assert agent.call("compile", cwd=result["candidates"][1]["cwd"])["status"] == "success"
    assert (project / "b/app").exists() and not (project / "a/app").exists()


def test_describe_workspace_says_what_would_run(agent, new_project):
    description = agent.call("describe_workspace", cwd=new_project().name)
    assert description["command"].startswith("make")
    assert description["file_count"] == 3
    assert "make" in description["allowed_commands"]
    assert description["tools"][0]["version"] in agent.text


def test_read_log_pages_and_searches(agent, new_project):
    project = new_project({"Makefile": "all:\n\t@seq -f 'Line %g' 3000\n\t@touch out\n"})
    build_id = agent.build("miss", cwd=project.name)["build_id"]
    lines, offset = [], 0
    while offset is not None:
        page = agent.call("read_log", build_id=build_id, offset=offset, limit=1000)
        assert page["text"] in agent.text
        lines += page["text"].split("\n")
        offset = page["next_offset"]
    assert [line for line in lines if "Line" in line] == [f"Line {n}" for n in range(1, 3001)]
    found = agent.call("read_log", contains="line 299", limit=1)
    assert found["match_count"] == 11
    assert found["text"] == f"{lines.index('Line 299') + 1}: Line 299"


def test_size_report_rows_add_up_however_long_their_names(agent, new_project):
    sections = "".join(
        f'__attribute__((section("s{n}{"x" * 150}"))) char v{n}[999] = {{1}};\n' for n in range(90)
    )
    project = new_project(HELLO | {"main.c": HELLO["main.c"] + sections})
    build_id = agent.build("miss", cwd=project.name)["build_id"]
    for limit in (3, 100):
        report = agent.call("size_report", build_id=build_id, artifact="app", limit=limit)
        [app] = report["artifacts"]
        assert sum(row["size"] for row in app["rows"]) == (project / "app").stat().st_size
        assert 3 <= len(app["rows"]) <= limit + 1
        assert all(row["name"] in agent.text for row in app["rows"])


def test_cache_stats_count_a_hit(agent, new_project):
    project = new_project()
    agent.call("compile", cwd=project.name)
    before = agent.call("cache_stats", since="1h")
    agent.build("hit", cwd=project.name)
    assert agent.call("cache_stats")["hits"] == before["hits"] + 1


@pytest.mark.parametrize(
    ("tool", "arguments", "field", "hint"),
    [
        ("compile", {"comand": "make"}, "comand", "Did you mean `command`?"),
        ("compile", {"sandbox": "none"}, "sandbox", "command, cwd, environment"),
        ("compile", {"command": ["make"]}, "command", "a string"),
        ("compile", {"command": "make | tee log"}, "command", "No shell"),
        ("compile", {"clean": "yes"}, "clean", "true or false"),
        ("compile", {"cwd": "a\0b"}, "cwd", "a string"),
        ("compile", {"environment": {"N": 1}}, "environment", "object of strings"),
        ("get_build", {"wait_seconds": 46}, "wait_seconds", "from 0 to 45"),
        ("cancel_build", {}, "build_id", "a string"),
        ("read_log", {"limit": 0}, "limit", "from 1 to 1000"),
        ("read_log", {"limit": True}, "limit", "whole number"),
        ("read_log", {"offset": 1.5}, "offset", "whole number"),
        ("size_report", {"by": "colour"}, "by", "sections"),
        ("cache_stats", {"since": "soon"}, "since", "all time"),
    ],
)
def test_a_bad_argument_is_named_with_a_hint(agent, tool, arguments, field, hint):
    error = agent.call(tool, **arguments)["error"]
    assert (error["field"], error["fixable"]) == (field, True)
    assert hint in error["hint"] and hint in agent.text


@pytest.mark.parametrize("tool", ["get_build", "cancel_build", "read_log", "size_report"])
def test_an_unknown_build_is_an_error(agent, tool):
    assert "0123456789ab" in agent.call(tool, build_id="0123456789ab")["error"]["message"]


def test_an_unknown_tool_is_refused_with_the_known_ones(agent):
    with pytest.raises(MCPError, match="describe_workspace"):
        agent.start("build").result(60)
