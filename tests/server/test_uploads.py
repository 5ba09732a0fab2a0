"""Building a local checkout on the server, from the command line and through the bridge."""

import json
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest
from blake3 import blake3

from cachesvc.model.errors import CachesvcError
from cachesvc.source import delta
from cachesvc.source.digest import digest_of
from cachesvc.source.tree import Node
from cachesvc.store.uploads import shown
from tests.mcp.client import Sleeper, connect
from tests.workbench import HELLO, wait_until

pytestmark = pytest.mark.heavy


def uploaded(user):
    calls = user.site.audit("--user", user.name)["calls"]
    return sum(call["arguments"].get("bytes", 0) for call in calls)


def test_a_checkout_is_built_there_and_restored_here(site):
    user = site.user(files=HELLO | {".gitignore": "app\n"})
    laptop = user.laptop
    laptop.commit()
    laptop.write({".gitignore": "app\n*.h\n", "sub/odd \n\udcff": "x"})  # value.h stays tracked
    (laptop / "away").symlink_to("/etc/passwd")
    done = laptop.cachesvc("build", "--server", f"{site.url}/mcp")
    assert (done.returncode, "cc " in done.stderr, laptop.run("./app")) == (0, True, "1")
    (laptop / "app").unlink()
    user.build("-C", "sub", expect="hit")
    assert laptop.run("./app") == "1"
    assert laptop.json("report")["artifacts"][0]["format"] == "elf"

    laptop.write({"value.h": "#define VALUE nonsense\n"})
    failed = user.build()
    assert (failed["exit_code"], failed["errors"][0]["file"]) == (2, "value.h")
    assert "nonsense" in laptop.cachesvc("log").stdout
    laptop.write({"value.h": "#define VALUE 2\n"})
    user.build("--smoke=app", expect="miss")
    assert laptop.run("./app") == "2"
    laptop.write({"value.h": "#define VALUE 2  /* so nothing is linked */\n"})
    assert user.build(expect="miss")["cache"]["workspace"] == "warm"
    assert not (user.root / "app").exists()


def test_an_edit_uploads_little_more_than_its_file(site):
    user = site.user(files={})
    user.laptop.write(
        {"Makefile": "out:\n\tcat f7 > out\n"} | {f"f{n}": str(n) for n in range(900)}
    )
    user.build(expect="miss")
    before = uploaded(user)
    user.laptop.write({"f7": "x" * 5000})
    user.build(expect="miss")
    assert 5000 < uploaded(user) - before < 6000 < before


def test_flags_cannot_weaken_the_sandbox(site):
    user = site.user()
    assert [user.build(*flags)["error"]["code"] for flags in (
        ("--mount", "/srv"), ("--sandbox", "none"), ("--image", "gcc"), ("--", "cat", "main.c")
    )] == ["usage", "usage", "image_not_allowed", "command_not_allowed"]  # fmt: skip
    for field in ("mounts", "sandbox"):
        assert user.post("builds", json={field: "none"}).json()["error"]["field"] == field


def test_the_server_checks_every_path_and_digest(site):
    user, digest = site.user(), blake3(b"x").hexdigest()
    file = Node("f", digest, 1)

    def offer(*changes, tree=None, checkout="p"):
        tree = tree or delta.applied(delta.EMPTY, changes).digest
        fields = {"checkout": checkout, "base": None, "tree": tree, "changes": changes}
        return user.post("trees", content=json.dumps(fields)).json()

    refused = [offer((path, file), tree=digest) for path in ("../x", "/x", "a//b", "", "a\0", 5)]
    refused += [offer(("a", Node("l", "/tmp")), ("a/x", file), tree=digest)]
    refused += [offer(("a", Node("f", "../x", 1))), offer(("a", file), tree=digest)]
    refused += [offer(("a", file), checkout="../p")]
    refused += [user.post("blobs", content=body).json() for body in (f"{digest} 1\ny", "junk")]
    assert offer(("a", file)) == {"missing": [digest]}
    assert user.post("blobs", content=f"{digest} 1\nx").status_code == 200
    refused += [offer(("a", file._replace(size=2))), offer(("a", file._replace(compiled=True)))]
    assert {each["error"]["code"] for each in refused} == {"bad_upload"}
    assert offer(("a", file)) == {"missing": []}


def test_interrupting_the_client_ends_the_build(site):
    sleeper = Sleeper()
    process = site.user(files=sleeper.files).laptop.start("build", "--server", site.url)
    wait_until(sleeper.is_running)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130
    wait_until(lambda: not sleeper.is_running())


def test_the_bridge_gives_any_client_the_tools_on_local_files(site):
    user = site.user(files={})
    user.laptop.write(HELLO)
    heard = []

    async def progress(_count, _total, message):
        heard.append(message)

    with connect(user.bench, user.laptop.path, "legacy", flags=("--server", site.url)) as agent:
        assert "evict_cache" not in agent.tools
        assert agent.call("compile", progress)["status"] == "success"
        assert (user.laptop.run("./app"), "make" in heard) == ("1", True)
        user.laptop.write({"value.h": "#define VALUE 2\n"})
        assert agent.read("workspace://file/value.h").text == "#define VALUE 2\n"
        agent.build("miss")
        assert user.laptop.run("./app") == "2"
        assert agent.call("smoke_test", command="app")["tail_log"] == "2\n"
        assert agent.call("size_report")["artifacts"][0]["path"] == "app"
        assert agent.call("compile", cwd="..")["error"]["code"] == "outside_root"
        site.operator.json("token", "revoke", user.name)
        assert agent.call("compile")["error"]["code"] == "unauthorized"


@pytest.mark.parametrize("url", ["http://127.0.0.1:1", "127.0.0.1:1", "http://127.0.0.1:x", ""])
def test_a_wrong_server_is_an_error(bench, url):
    result = bench.project().build("--server", url, env={"CACHESVC_TOKEN": "t"})
    assert result["error"]["code"] in ("server_unreachable", "bad_server")


def test_the_client_imports_nothing_that_is_only_for_linux(site):
    user = site.user()
    script = (
        "import sys; from cachesvc.cli import main; import cachesvc.mcp.bridge\n"
        f"assert main(['build', '--server', '{site.url}']) == 0; print(*sys.modules)"
    )
    argv = [sys.executable, "-c", script]
    loaded = (
        subprocess.check_output(argv, cwd=user.laptop.path, env=user.bench.env).decode().split()
    )
    linux = ("runner", "bubblewrap", "supervision", "tracing.seccomp", "tracing.tracer")
    assert {f"cachesvc.sandbox.{name}" for name in linux}.isdisjoint(loaded)
    assert {"cachesvc.source.inotify", "cachesvc.source.watch", "resource"}.isdisjoint(loaded)
    assert "cachesvc.client.checkout" in loaded
    # A module that has moved would be absent under its old name, whatever the client loads.
    named = [f"sandbox.{name}" for name in linux] + ["source.inotify", "source.watch"]
    assert [name for name in named if not find_spec(f"cachesvc.{name}")] == []


def test_a_viewer_is_refused_before_anything_is_uploaded(site):
    viewer = site.user("viewer")
    assert viewer.build()["error"]["code"] == "forbidden"
    assert [call["tool"] for call in site.audit("--user", viewer.name)["calls"]] == ["/v1/trees"]
    assert viewer.post("blobs", content=bytes(100)).status_code == 403
    assert not list((site.bench.store / f"server/users/{viewer.name}/uploads/blobs").iterdir())
    with connect(viewer.bench, viewer.laptop.path, flags=("--server", site.url)) as agent:
        refused = agent.start("compile").result(60).structured_content
        assert refused["error"]["code"] == "forbidden"
    assert {call["outcome"] for call in site.audit("--user", viewer.name)["calls"]} == {"forbidden"}


def test_what_a_viewer_shows_is_bounded_and_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr(shown, "_MOST_BYTES", 10)
    texts = {"top": b"123456", "deep": b"1234567", "next": b"abcdefgh"}
    top, deep, other = (Node("f", digest_of(text), len(text)) for text in texts.values())
    tree = delta.applied(delta.EMPTY, [("a", Node("d", "")), ("a/deep", deep), ("top", top)])
    sources = shown.ShownSources(str(tmp_path))
    assert sources.offer("c", tree, [deep, top]) == {top.content}
    for name in ("top", "deep"):
        sources.put_chunks(digest_of(texts[name]), [texts[name]])
    with sources.lent("c", tree.digest, "") as upload:
        upload.fetch(top.content)
        assert [path.read_bytes() for path in tmp_path.glob("*/*")] == [texts["top"]]
        with pytest.raises(CachesvcError, match="a viewer may show"):
            upload.fetch(deep.content)
    assert not list(tmp_path.iterdir())
    later = delta.applied(delta.EMPTY, [("next", other)])
    sources.offer("c", later, [other])
    assert (sources.tree("c", tree.digest), sources.tree("c", later.digest)) == (None, later)
    sources.forget()
    assert sources.most_bytes() == 0


def test_an_uploaded_build_is_found_by_a_direct_call_of_its_user(site):
    user = site.user()
    build_id = user.build(expect="miss")["build_id"]
    with user.agent() as agent:
        for arguments in ({"build_id": build_id}, {}):
            assert agent.call("get_build", **arguments)["build_id"] == build_id
        for tool in ("read_log", "size_report"):
            assert agent.call(tool, build_id=build_id)["error"] is None
        assert "main.c" in agent.read(f"cachesvc://builds/{build_id}/log").text
        assert "app" in agent.read(f"cachesvc://builds/{build_id}/report").text
        smoke = agent.call("smoke_test", build_id=build_id, command="app")
        assert "mcp --server" in smoke["error"]["hint"]
        in_root = agent.build("hit")["build_id"]
        user.build(expect="hit")
        assert agent.call("get_build")["build_id"] == in_root
