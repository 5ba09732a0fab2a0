"""The bridge over time, and checkouts on other systems."""

import sys
from contextlib import ExitStack

import pytest

from cachesvc.client.names import placeable
from cachesvc.source import delta
from cachesvc.source.tree import Node
from tests.mcp.client import connect
from tests.pipeline.admit.projects import writing
from tests.pipeline.admit.test_git import EVERY_OBJECT
from tests.server.site import Site

pytestmark = pytest.mark.heavy

IMPATIENT = (
    "from cachesvc.mcp.builds import Builds; Builds.__init__.__defaults__ = (0.3,)\n"
    "from cachesvc.__main__ import run; run()"
)
FILE = Node("f", "0" * 64, 1)


def test_outputs_arrive_after_running_and_the_bridge_outlives_a_restart(tmp_path):
    site = Site(tmp_path)
    site.program = (sys.executable, "-c", IMPATIENT)
    first = ExitStack()
    first.enter_context(site.serving())
    user = site.user(files={"Makefile": "out: in\n\tsleep 1; cp in out\n", "in": "1"})
    with first, connect(user.bench, user.laptop.path, flags=("--server", site.url)) as agent:
        with first:
            begun = agent.call("compile")
            assert (begun["status"], (user.laptop / "out").exists()) == ("running", False)
            user.laptop.write({"in": "2"})  # the build is still found from a later Tree
            ended = begun
            while ended["status"] == "running":
                ended = agent.call("get_build", build_id=begun["build_id"], wait_seconds=45)
            assert (ended["status"], (user.laptop / "out").read_text()) == ("success", "1")
            assert "The sources changed while this build ran (in)" in ended["notes"][0]
            assert (user.laptop / "out").stat().st_mtime < (user.laptop / "in").stat().st_mtime
        assert agent.call("compile")["error"]["code"] == "server_unreachable"
        with site.serving():
            assert agent.call("get_build", build_id=begun["build_id"])["status"] == "success"
            ended = agent.call("compile")
            while ended["status"] == "running":
                ended = agent.call("get_build", wait_seconds=45, build_id=ended["build_id"])
            assert (user.laptop / "out").read_text() == "2"


def test_no_output_leaves_the_checkout_or_replaces_a_source_under_another_name():
    sources = delta.applied(delta.EMPTY, [("src", Node("d", "")), ("src/café.c", FILE)])
    plain = ["app", "src/a.o", "out/console.txt", "out/a b.tar.gz", "libfoo-1.0~1.deb"]
    aliases = ["SRC/b.o", "src/CAFÉ.c", "src/cafe\u0301.c", "APP", ".g\u200cit/config"]
    odd = ["..\\x", "a\\..\\..\\x", "C:x", "C:/x", "\\\\host\\x", "app:stream", ".. /x", "a./b"]
    odd += [".git./config", "GIT~1/config", "CACHES~1.TOM", "nul", "out/Con.txt", "COM1 .c", "a\n"]
    outputs = dict.fromkeys((*plain, *aliases, *odd), FILE._replace(kind="x"))
    outputs["link"] = Node("l", "..\\..")
    assert placeable(outputs, sources, "win32") == dict.fromkeys(plain, FILE)
    assert [*placeable(outputs, sources, "darwin")] == [*plain, *odd, "link"]
    assert placeable(outputs, sources, "linux") == outputs


def test_an_agent_that_includes_git_uploads_its_history_and_nothing_private(site):
    files = writing(f"git describe --tags --dirty; cat .git/config; {EVERY_OBJECT}")
    user = site.user(files=files | {"cachesvc.toml": 'include = [".git"]\n'})
    laptop = user.laptop
    laptop.commit()
    laptop.git("tag", "v1")
    laptop.git("remote", "add", "origin", "https://me:secret@example.org/x")
    laptop.write({"script": "secret"})
    laptop.git("stash")
    with connect(user.bench, laptop.path, flags=("--server", site.url)) as agent:
        for outcome, version in (("miss", b"v1\n"), ("hit", b"v1\n"), ("miss", b"v1-dirty\n")):
            if b"dirty" in version:
                laptop.write({".gitignore": "out\n"})
            result = agent.call("compile")
            assert (result["cache"]["outcome"], result["notes"]) == (outcome, []), result
            assert (laptop / "out").read_bytes().startswith(version)
            assert b"secret" not in (laptop / "out").read_bytes()
