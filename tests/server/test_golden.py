"""An agent's usual jobs, in which every step follows from an MCP reply."""

import re

import pytest
import yaml
from mcp import MCPError

from cachesvc import skill
from tests.mcp.client import connect
from tests.workbench import HELLO

pytestmark = pytest.mark.heavy

LOOKUP = """\
static int table[100000] = {1};
int look_up(int index) { return table[index]++ }
"""


@pytest.fixture(params=["bridge", "modern", "sse"])
def seat(request, site):
    """An agent, and the folder that it edits."""
    user = site.user()
    if request.param == "bridge":
        with connect(user.bench, user.laptop.path, flags=("--server", site.url)) as agent:
            yield agent, user.laptop
    else:
        with user.agent(request.param) as agent:
            yield agent, user.root


def prompt(agent, name, **arguments):
    (message,) = agent.portal.call(agent.client.get_prompt, name, arguments).messages
    return message.content.text


def test_replies_alone_lead_from_a_broken_build_to_a_smaller_program(seat):
    agent, project = seat

    def source(path):
        return agent.read(f"workspace://file/{path}").text

    def build():
        (artifact,) = agent.build("miss")["artifacts"]
        return artifact

    first = build()
    project.write({"main.c": HELLO["main.c"] + '#include "lookup.h"\n', "lookup.h": LOOKUP})
    broken = agent.call("compile")
    assert broken["status"] == "failed"
    error = broken["errors"][0]
    assert error["message"] in agent.call("read_log", contains="error")["text"]
    missing = re.match(r"expected .(.). before", error["message"])[1]
    lines = source(error["file"]).splitlines(keepends=True)
    line, column = lines[error["line"] - 1], error["column"] - 1
    lines[error["line"] - 1] = line[:column] + missing + line[column:]
    project.write({error["file"]: "".join(lines)})

    grown = build()
    assert grown["size_delta"] == grown["size"] - first["size"] > 390_000
    baseline = agent.call("size_report", by="symbols")
    (report,) = baseline["artifacts"]
    culprit, advice = report["rows"][0]["name"], report["advice"][0]
    assert (advice["action"], culprit in advice["how"]) == ("zero_large_data", True)
    zeroed = re.sub(rf"({culprit}\[\d+\]) = {{.*?}}", r"\1", source(error["file"]))
    project.write({error["file"]: zeroed})
    shrunk = build()
    assert -shrunk["size_delta"] == pytest.approx(advice["saves"], rel=0.02)

    advice = agent.call("size_report")["artifacts"][0]["advice"][0]
    assert advice["action"] == "strip"
    (flag,) = re.findall(r"link with `?(-\w+)", advice["how"])
    (last,) = agent.build("miss", environment={"LDFLAGS": flag})["artifacts"]
    assert shrunk["size"] - last["size"] == pytest.approx(advice["saves"], rel=0.02)

    assert agent.call("smoke_test", command=last["path"])["status"] == "passed"
    (report,) = agent.call("size_report", against=baseline["build_id"])["artifacts"]
    assert report["size_delta"] == last["size"] - grown["size"]
    assert (project / last["path"]).stat().st_size == last["size"] < first["size"]


@pytest.mark.parametrize("seat", ["bridge", "modern"], indirect=True)
def test_the_prompts_take_their_arguments_and_refuse_others(seat):
    agent, _ = seat
    listed = agent.portal.call(agent.client.list_prompts).prompts
    assert [each.name for each in listed] == ["fix_build", "shrink_artifact"]
    for each in listed:
        given = {argument.name: f"my {argument.name}" for argument in each.arguments}
        plain, text = prompt(agent, each.name), prompt(agent, each.name, **given)
        assert "`compile`" in plain
        assert text.splitlines() == plain.splitlines() + [f"{n}: {v!r}" for n, v in given.items()]
    with pytest.raises(MCPError, match="fix_build, shrink_artifact"):
        prompt(agent, "fix")
    with pytest.raises(MCPError, match="cwd, target"):
        prompt(agent, "fix_build", goal="1 MiB")


def test_the_printed_skill_is_current_and_another_gets_a_note(site):
    user = site.user("viewer")
    text = user.laptop.cachesvc("skill").stdout
    assert text == skill.text()
    header = yaml.safe_load(text.split("---\n")[1])
    (passed,) = re.findall(r'`skill_version` set to "(\w+)"', text)
    assert (header["name"], header["metadata"]["version"]) == ("cachesvc", passed)
    assert user.laptop.json("skill") == {"version": passed, "text": text}
    with user.agent() as agent:
        assert agent.call("describe_workspace")["notes"] == []
        assert agent.call("describe_workspace", skill_version=passed)["notes"] == []
        (note,) = agent.call("describe_workspace", skill_version="0")["notes"]
        assert "`cachesvc skill`" in note
        assert note in agent.text
