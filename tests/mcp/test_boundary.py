"""The gates, and the resources, on a server whose root is one git checkout."""

import base64
import json
import os

import pytest
from mcp import MCPError

from tests.mcp.client import connect
from tests.workbench import HELLO, Workbench

FILES = HELLO | {
    ".gitignore": ".env\nprivate/\n",
    ".env": "hidden",
    "private/key": "hidden",
    "docs/a b%.txt": "spaced\n",
    "docs/logo.png": b"\x89PNG\0\xff",
    os.fsdecode(b"docs/caf\xe9.txt"): "latin\n",
    "large.txt": "x" * (2**20 + 1),
    "build.sh": "#!/bin/sh\necho made > made.txt\n",
    "cachesvc.toml": '[targets.default]\ncommand = "make"\n'
    "[targets.shell]\ncommand = \"sh -c 'touch ran'\"\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("boundary"))
    bench.config.write_text('extra_commands = ["cp"]\n')
    project = bench.project(FILES)
    project.sibling = bench.project(HELLO | {"secret": "hidden"}, "project-two")
    (project / "away").symlink_to(project.sibling.path)
    (project / "leak").symlink_to(project.sibling / "secret")
    (project / "env-link").symlink_to(".env")
    project.commit()
    project.write({".git/info/exclude": "notes\n", "../home/.config/git/ignore": "*.pem\n"})
    project.write({"notes": "hidden", "key.pem": "hidden"})
    return project


@pytest.fixture(scope="module")
def confined(project):
    with connect(project.bench, project.path) as agent:
        yield agent


@pytest.mark.parametrize("tool", ["compile", "describe_workspace"])
@pytest.mark.parametrize("cwd", ["..", "../project-two", "docs/../..", "away", "{root}-two"])
def test_cwd_cannot_leave_the_root(confined, project, tool, cwd):
    error = confined.call(tool, cwd=cwd.format(root=project.path))["error"]
    assert (error["code"], error["field"]) == ("outside_root", "cwd")


def test_cwd_may_be_absolute_inside_the_root(confined, project):
    assert confined.call("describe_workspace", cwd=str(project / "docs"))["error"] is None


@pytest.mark.parametrize(
    "uri",
    [
        "file/../project-two/secret",
        "file/%2e%2e%2fproject-two%2fsecret",
        "file/{root}-two/secret",
        "file/away/secret",
        "file/leak",
        "file/env-link",
        "file/.env",
        "file/notes",
        "file/key.pem",
        "file/private/key",
        "file/.git/config",
        "file/main.c%00",
        "file/docs",
        "file/large.txt",
        "tree/..",
        "tree/../project-two",
        "tree/{root}-two",
        "tree/away",
        "tree/private",
        "tree/.git",
        "other/main.c",
    ],
)
def test_resources_serve_only_the_tree(confined, project, uri):
    with pytest.raises(MCPError) as caught:
        confined.read("workspace://" + uri.format(root=project.path))
    assert caught.value.error.code == -32602
    assert caught.value.error.data["code"]


def test_a_listing_leads_to_each_file(confined):
    top = json.loads(confined.read("workspace://tree/").text)
    names = {entry["name"] for entry in top["entries"]}
    assert {"main.c", "docs"} <= names and not names & {
        ".env",
        "private",
        ".git",
        "notes",
        "key.pem",
    }
    spaced, latin, logo = json.loads(confined.read("workspace://tree/docs/").text)["entries"]
    assert confined.read(spaced["uri"]).text == "spaced\n"
    assert confined.read(latin["uri"]).text == "latin\n"
    assert base64.b64decode(confined.read(logo["uri"]).blob) == FILES["docs/logo.png"]


def test_the_four_resources_are_listed(confined):
    listed = confined.portal.call(confined.client.list_resource_templates).resource_templates
    assert [template.uri_template for template in listed] == [
        "workspace://tree/{+path}",
        "workspace://file/{+path}",
        "cachesvc://builds/{id}/log",
        "cachesvc://builds/{id}/report",
    ]


def test_a_result_links_to_its_log_and_report(confined, project):
    links = confined.call("compile")["links"]
    assert "-o app main.o" in confined.read(links["log"]).text
    [app] = json.loads(confined.read(links["report"]).text)["artifacts"]
    assert sum(row["size"] for row in app["rows"]) == (project / "app").stat().st_size


def test_builds_of_other_projects_are_out_of_reach(confined, project):
    build_id = project.sibling.build(expect="miss")["build_id"]
    for tool in ("get_build", "cancel_build", "read_log", "size_report"):
        assert confined.call(tool, build_id=build_id)["error"]
    for name in ("log", "report"):
        with pytest.raises(MCPError):
            confined.read(f"cachesvc://builds/{build_id}/{name}")
    assert "project-two" in project.sibling.cachesvc("stats", "--json").stdout
    confined.call("cache_stats")
    assert "project-two" not in confined.text


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": "touch ran"},
        {"command": "make && touch ran"},
        {"command": "/usr/bin/touch ran"},
        {"command": "../usr/bin/touch ran"},
        {"command": "sh -c 'touch ran'"},
        {"target": "shell"},
    ],
)
def test_a_command_off_the_allow_list_is_refused(confined, project, arguments):
    error = confined.call("compile", **arguments)["error"]
    assert error["code"] == "command_not_allowed"
    assert not (project / "ran").exists()


def test_the_projects_scripts_and_extra_commands_are_allowed(confined, project):
    confined.build("miss", command="./build.sh && cp made.txt copy.txt")
    assert (project / "copy.txt").read_text() == "made\n"


def test_the_users_config_can_replace_the_allow_list(bench):
    bench.config.write_text('allowed_commands = ["touch"]\n')
    with connect(bench, bench.project(HELLO | {"build.sh": FILES["build.sh"]}).path) as agent:
        assert agent.call("compile")["error"]["code"] == "command_not_allowed"
        agent.build("miss", command="touch ran && ./build.sh")
