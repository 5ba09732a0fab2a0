"""What an agent does once a build has passed: run it, feed it, look at it."""

import base64

import pytest

from tests.mcp.client import connect
from tests.pages import CLICKER, copied

pytestmark = pytest.mark.heavy

ECHO = {
    "Makefile": "all:\n\tmkdir -p out/.libs && cp tool.sh out/fzy && cp /bin/false out/.libs/fzy\n"
    "\tmkdir a b && cp tool.sh a/twin && cp tool.sh b/twin && echo text > out/make\n",
    "tool.sh": '#!/bin/sh\necho "$1"; cat\n',
}


def smoke(agent, **arguments):
    while (outcome := agent.call("smoke_test", **arguments)).get("status") == "running":
        pass
    return outcome


def test_an_output_runs_by_its_bare_name(agent, new_project):
    build = agent.build("miss", cwd=new_project(ECHO).name)["build_id"]
    assert smoke(agent, build_id=build, command="fzy --version")["tail_log"] == "--version\n"
    assert "GNU Make" in smoke(agent, build_id=build, command="make --version")["tail_log"]
    assert "a/twin, b/twin" in smoke(agent, build_id=build, command="twin")["error"]["message"]
    refused = smoke(agent, build_id=build, command="curl", stdin="x")
    assert refused["error"]["code"] == "command_not_allowed"
    assert smoke(agent, build_id=build, command="fzy", click="x")["error"]["field"] == "click"
    assert smoke(agent, build_id=build, command="ctest", stdin="x")["error"]["field"] == "stdin"


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
def test_a_command_reads_stdin(bench, sandbox):
    text = "é $HOME '\n"
    with connect(bench, bench.project(ECHO).path, flags=("--sandbox", sandbox)) as agent:
        assert agent.call("compile")["status"] == "success"
        said = smoke(agent, command="fzy 1 && fzy 2", stdin=text)["tail_log"]
        assert said == f"1\n{text}2\n{text}"
        assert smoke(agent, command="fzy 1", stdin="other")["tail_log"].strip() == "1\nother"


def test_the_text_of_a_build_that_passed_is_short(agent, new_project):
    files = {"Makefile": "short: main.c\n\t$(CC) -o $@ $<\n", "main.c": "int main(void) {}\n"}
    project = new_project(files)
    for outcome in ("miss", "hit"):
        result = agent.build(outcome, cwd=project.name)
        assert len(agent.text) < 400 and result["build_id"] in agent.text
        assert f"outcome={outcome}" in agent.text and "short: " in agent.text
        assert len(result["cache"]["key"]) == len(result["artifacts"][0]["digest"]) == 64


def test_an_agent_clicks_through_a_page_and_sees_it(agent, new_project):
    build = agent.build("miss", cwd=new_project(copied(CLICKER)).name)["build_id"]
    seen = smoke(agent, build_id=build, page="dist", click="Add", expect_text="1 item (new)")
    assert (seen["status"], seen["title"]) == ("passed", "Shop")
    [image] = agent.images
    assert image.mime_type == "image/png" and base64.b64decode(image.data).startswith(b"\x89PNG")
    seen = smoke(agent, build_id=build, page="dist", click="#add", expect_text="Sold out")
    assert (seen["status"], len(agent.images)) == ("failed", 1)
    assert seen["reason"] == 'The page does not show the text "Sold out".'


def test_a_click_is_followed_as_a_user_would_and_only_visible_text_counts(agent, new_project):
    pages = {
        "index.html": """<a href="paid.html" target="_blank" onclick="return confirm('?')">Pay</a>
<p>Hello <span hidden>stranger</span></p>""",
        "paid.html": """<title>Paid</title><h2>Total:</h2><p id="sum"></p>
<script>sum.attachShadow({ mode: "open" }).innerHTML = "<b>3</b>0 cents"</script>""",
    }
    build = agent.build("miss", cwd=new_project(copied(pages)).name)["build_id"]
    seen = smoke(agent, build_id=build, page="dist", click="Pay", expect_text="Total: 30 cents")
    assert (seen["status"], seen["title"]) == ("passed", "Paid")
    seen = smoke(agent, build_id=build, page="dist", expect_text="Hello stranger")
    assert seen["reason"] == 'The page does not show the text "Hello stranger".'


def test_the_server_holds_an_agent_to_what_the_skill_says_of_the_loop(agent, new_project):
    rules = "app: app.sh\n\tcp app.sh app\ncheck: app\n\t@./app\n"
    project = new_project({"Makefile": rules, "app.sh": "#!/bin/sh\necho 1..0\n"})
    assert agent.call("run_tests", cwd=project.name)["status"] == "failed"
    project.write({"app.sh": "#!/bin/sh\necho 1..1; echo not ok 1 - adds\n"})
    for _ in range(2):
        failed = agent.call("run_tests", cwd=project.name)
        assert failed["cache"]["outcome"] != "hit" and "adds" in agent.text
    project.write({"app.sh": "#!/bin/sh\necho 1..1; echo ok 1 - adds\n"})
    assert "not ok" in smoke(agent, build_id=failed["build_id"], command="app")["tail_log"]
    passed = agent.call("run_tests", cwd=project.name)
    assert passed["status"] == "success" and "passed=1" in agent.text and len(agent.text) < 400
    assert "not ok" not in smoke(agent, build_id=passed["build_id"], command="app")["tail_log"]


def test_the_systems_test_is_not_taken_for_an_output_of_that_name(bench):
    rule = "all:\n\tmkdir build; printf '#!/bin/sh\\nexit 3\\n' > build/test; chmod +x build/test\n"
    result = bench.project({"Makefile": rule}).build("--smoke", "test -x build/test")
    assert result["smoke"]["status"] == "passed"
