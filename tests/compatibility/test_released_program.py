"""A release's own code, taken from git, beside today's: real builds with this machine's tools.

0.1.0 crashes on a field that it does not know, in a record of the history or in a server's result.
So a new field is stored beside those records, and is sent only to clients that ask for it.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cachesvc.remote.keys import generate
from tests.cluster.farm import farm
from tests.compatibility.programs import TODAY, Checkout, machine, mcp_session, serving
from tests.compatibility.stored import CHECKOUT
from tests.remote.team import push
from tests.sandbox.images import engines, making
from tests.server.cache.shared import Shared, work_through
from tests.workbench import HELLO

pytestmark = pytest.mark.heavy

EDIT = {"value.h": "#define VALUE 2\n"}
# Long enough for counts of Steps to be sent, a stage of progress that the release does not know.
SLOW = HELLO | {"Makefile": "all: app\n\t@sleep 1\n" + HELLO["Makefile"]}


def run(*argv):
    done = subprocess.run(argv, capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    """The release's program. It needs its commit, so a shallow clone must be deepened first."""
    top, commit = tmp_path_factory.mktemp("released"), (release / "commit").read_text().strip()
    code, archive, python = top / "code", top / "code.tar", top / "venv/bin/python"
    code.mkdir()
    run("git", "-c", f"safe.directory={CHECKOUT}", "-C", CHECKOUT, "archive", "-o", archive, commit)
    run("tar", "--no-same-owner", "-xf", archive, "-C", code)
    # It borrows today's dependencies. Python does not read the .pth files of a folder that a .pth
    # file adds, so no module of today's can stand in for one of the release's.
    run(sys.executable, "-m", "venv", "--without-pip", top / "venv")
    (site_packages,) = top.glob("venv/lib/python*/site-packages")
    (site_packages / "release.pth").write_text(f"{code}\n{Path(pytest.__file__).parents[1]}\n")
    where = run(python, "-c", "import importlib.util as u; print(u.find_spec('cachesvc').origin)")
    assert where.startswith(str(code))
    run(
        python,
        "-m",
        "compileall",
        "-q",
        *(code / each for each in ("cachesvc", "analyzers", "toolchains")),
    )
    return (python, "-m", "cachesvc")


def assert_hit(checkout, printed, *flags):
    (checkout / "app").unlink(missing_ok=True)
    result = checkout.build(*flags, expect="hit")
    assert checkout.run("./app") == printed
    return result


def ids(checkout):
    return [each["build_id"] for each in checkout.json("history", "--all")["builds"]]


def test_an_entry_of_the_release_hits_and_its_workspace_does_no_harm(released, tmp_path):
    old = machine(tmp_path, released, HELLO)
    built, new = old.build(expect="miss"), old.using(TODAY)
    assert new.build(expect="hit")["cache"]["key"] == built["cache"]["key"]
    assert_hit(new, "1")
    assert new.json("verify")["differences"] == []
    new.write(EDIT)
    assert new.build(expect="miss")["cache"]["changed"] == ["value.h"]
    assert new.run("./app") == "2"


def test_an_entry_that_the_release_pushed_hits_and_outlives_a_push_and_gc(released, tmp_path):
    (tmp_path / "remote").mkdir()
    remote = {"CACHESVC_REMOTE": f"file://{tmp_path}/remote"}
    ci = machine(tmp_path / "ci", released, HELLO, **remote)
    keys = ci.json("keygen")
    remote["CACHESVC_TRUSTED_KEYS"] = keys["public_key"]
    ci.bench.env |= remote | {"CACHESVC_SIGNING_KEY": keys["signing_key"]}
    assert ci.cachesvc("prewarm", "--push").returncode == 0
    ci.write(EDIT)
    assert ci.using(TODAY).cachesvc("prewarm", "--push").returncode == 0
    for program in (released, TODAY):
        assert ci.using(program).json("gc", "--remote", "--max-age=30d")["entries"] == 0

    old = machine(tmp_path / "old", released, HELLO, **remote)
    new = machine(tmp_path / "new", TODAY, HELLO, **remote)
    assert assert_hit(old, "1")["cache"]["tier"] == "remote"
    assert assert_hit(new, "1")["cache"]["tier"] == "remote"
    new.write(EDIT)
    assert assert_hit(new, "2")["cache"]["tier"] == "remote"

    for path in (tmp_path / "remote").rglob("*"):
        os.utime(path, (0, 0))
    assert ci.using(TODAY).cachesvc("prewarm", "--push").returncode == 0  # it is there already
    assert ci.using(released).json("gc", "--remote", "--max-age=30d")["entries"] == 1
    later = machine(tmp_path / "later", TODAY, HELLO | EDIT, **remote)
    assert assert_hit(later, "2")["cache"]["tier"] == "remote"


def test_the_release_hits_on_what_rests_on_shared_steps_and_its_gc_spares_them(released, tmp_path):
    (tmp_path / "remote").mkdir()
    secret, public = generate()
    remote = {"CACHESVC_REMOTE": f"file://{tmp_path}/remote", "CACHESVC_TRUSTED_KEYS": public}
    ci = machine(tmp_path / "ci", TODAY, HELLO, CACHESVC_SIGNING_KEY=secret, **remote)
    push(ci, "--trust-ref=HEAD")
    for path in (tmp_path / "remote").rglob("*"):
        os.utime(path, (moment := path.stat().st_mtime - 86400, moment))
    assert ci.using(released).json("gc", "--remote", "--max-age=30d")["entries"] == 0
    assert_hit(machine(tmp_path / "old", released, HELLO, **remote), "1")
    stripped = HELLO | {"Makefile": HELLO["Makefile"] + "LDFLAGS = -s\n"}
    new = machine(tmp_path / "new", TODAY, stripped, **remote)
    assert new.build(expect="miss")["cache"]["steps"] == {"reused": 1, "ran": 1}
    assert_hit(new.using(released), "1")


def test_the_release_opens_and_collects_a_store_that_today_wrote_to(released, tmp_path):
    old = machine(tmp_path, released, HELLO)
    new, first = old.using(TODAY), old.build(expect="miss")
    new.write(EDIT)
    second = new.build(expect="miss")

    assert ids(old) == [second["build_id"], first["build_id"]]
    assert old.json("log")["log"] == new.json("log")["log"]
    assert old.json("stats")["misses"] == 2
    assert old.json("gc")["entries"] == 0
    assert new.json("show", second["build_id"])["cache"] == second["cache"]
    assert second["cache"]["sandbox"] == "bubblewrap"
    assert "has no Steps" in new.cachesvc("show", first["build_id"], "--steps").stdout
    assert_hit(new, "2")
    old.write(HELLO)
    assert_hit(old, "1")
    new.write({"value.h": "#define VALUE 3\n"})
    new.build(expect="miss")
    assert new.run("./app") == "3"


def test_the_release_opens_a_store_that_keeps_lockfiles(released, tmp_path):
    files = {"package.json": '{"scripts": {"build": "echo made > out.txt"}}'}
    files["package-lock.json"] = '{"lockfileVersion": 3, "packages": {"": {}}}'
    old = machine(tmp_path, released, files)
    new = old.using(TODAY)
    built = [new.build(expect=outcome)["build_id"] for outcome in ("miss", "hit")]
    assert ids(old) == built[::-1]
    assert old.json("gc")["entries"] == 0
    new.build(expect="hit")
    done = new.cachesvc("report", "--sbom")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_released_client_builds_on_todays_server(released, tmp_path):
    operator = machine(tmp_path / "operator")
    token = operator.json("token", "create", "ada", "--role=builder")["token"]
    laptop = machine(tmp_path / "laptop", released, SLOW, CACHESVC_TOKEN=token)
    with serving(operator) as url:
        laptop.build("--server", url, expect="miss")
        assert_hit(laptop, "1", "--server", url)
        assert "main.c" in laptop.json("log")["log"]
        assert [each["path"] for each in laptop.json("report")["artifacts"]] == ["app"]
        laptop.write(EDIT)
        laptop.build("--server", url, expect="miss")
        assert laptop.run("./app") == "2"
        assert laptop.build("--server", url, "--smoke", "app")["smoke"]["tail_log"] == "2\n"
        laptop.write({"value.h": "#define VALUE undeclared\n"})
        failed = laptop.build("--server", url)
        assert failed["status"] == "failed"
        assert "undeclared" in failed["errors"][0]["message"]


def seen_by_a_viewer(operator, url, laptop, programs):
    """Checks each program's bridge, after the user has built with another token and edited."""
    builder, viewer = (
        operator.json("token", "create", "ada", f"--role={role}")["token"]
        for role in ("builder", "viewer")
    )
    laptop.bench.env["CACHESVC_TOKEN"] = builder
    build_id = laptop.build("--server", url)["build_id"]
    laptop.bench.env["CACHESVC_TOKEN"] = viewer
    for number, program in enumerate(programs):
        laptop.write({"value.h": f"// a viewer's {number}\n"})
        laptop.write({"cachesvc.toml": f'[targets.viewers{number}]\ncommand = "make app"\n'})
        assert laptop.using(program).build("--server", url)["error"]["code"] == "forbidden"
        with mcp_session(laptop.using(program), "--server", url) as ask:
            tools = ("describe_workspace", "get_build", "read_log", "size_report", "cache_stats")
            said = {t: ask("tools/call", name=t, arguments={})["structuredContent"] for t in tools}
            uris = ["workspace://tree/", "workspace://file/value.h"]
            uris += [f"cachesvc://builds/{build_id}/{part}" for part in ("log", "report")]
            tree, file, log, report = (
                ask("resources/read", uri=uri)["contents"][0]["text"] for uri in uris
            )
        assert [each["error"] for each in said.values()] == [None] * 5
        described = said["describe_workspace"]
        assert (described["command"], described["problem"]) == ("make app", None)
        assert described["targets"][0]["name"] == f"viewers{number}"
        assert "make" in [tool["name"] for tool in described["tools"]]
        assert described["latest_build_id"] == said["get_build"]["build_id"] == build_id
        assert "value.h" in [each["name"] for each in json.loads(tree)["entries"]]
        assert (file, "main.c" in log, "app" in report) == (f"// a viewer's {number}\n", True, True)


def test_a_viewer_reads_through_either_bridge_and_the_server_keeps_no_file(released, tmp_path):
    operator, laptop = machine(tmp_path / "operator"), machine(tmp_path / "laptop", TODAY, HELLO)
    with serving(operator) as url:
        seen_by_a_viewer(operator, url, laptop, (released, TODAY))
        kept = [path.read_bytes() for path in operator.bench.store.rglob("*") if path.is_file()]
    assert HELLO["main.c"].encode() in kept
    assert not [data for data in kept if b"a viewer's" in data or b"[targets.viewers" in data]


def test_the_released_client_has_todays_server_for_its_remote(released, tmp_path):
    site = Shared(tmp_path, keys=generate())
    with site.serving():
        work_through(site, released, released, in_url=True)
    listed = site.machine(program=released, CACHESVC_DIR=str(site.bench.store))
    assert len(listed.json("token", "list")["tokens"]) == 2


def test_the_released_caller_builds_on_todays_worker(released, tmp_path):
    with farm(tmp_path) as running, running.worker("today"):
        project = running.caller(SLOW)
        caller = Checkout(project.bench, project.path, released)
        assert caller.build(expect="miss")["cache"]["worker"] == "today"
        assert caller.run("./app") == "1"
        caller.write({"value.h": "#define VALUE undeclared\n"})
        assert caller.build()["status"] == "failed"


@pytest.mark.parametrize("kind", [engines.podman, engines.docker])
def test_an_entry_that_the_release_built_in_an_image_hits(released, tmp_path, kind):
    files, image = {"Makefile": "out:\n\techo $(VALUE) > out\n"}, "localhost/tools:1"
    secret, public = generate()
    (tmp_path / "remote").mkdir()
    with engines.started(kind, making.compiler(tmp_path / "root.tar")) as engine:
        engine.make_image(image, 7)
        env = engine.env | {"PATH": engine.alone_in(tmp_path / "bin")}
        env |= {"CACHESVC_REMOTE": (tmp_path / "remote").as_uri(), "CACHESVC_TRUSTED_KEYS": public}
        old = machine(tmp_path / "old", released, files, **env, CACHESVC_SIGNING_KEY=secret)
        old.write({"cachesvc.toml": f'[targets.default]\nimage = "{image}"\n'})
        new = machine(
            tmp_path / "new",
            TODAY,
            {"cachesvc.toml": (old / "cachesvc.toml").read_text(), **files},
            **env,
        )
        for each in (old, new):
            each.bench.config.write_text(f'remote_timeout = 60\nallowed_images = ["{image}"]\n')
        push(old)
        for flags in ((), ("--sandbox", engine.name)):
            assert old.using(TODAY).build(*flags, expect="hit")["cache"]["tier"] == "local"
        assert [new.build(expect="hit")["cache"]["tier"] for _ in "12"] == ["remote", "local"]
        assert (new / "out").read_text() == "7\n"


def test_the_release_and_today_share_a_store_at_once_even_with_equal_pids(released, tmp_path):
    as_pid_1 = ("unshare", "--pid", "--fork", "--mount-proc")
    first = machine(tmp_path, released, HELLO)

    def work(name, program):
        checkout = Checkout(first.bench, tmp_path / name, program)
        checkout.path.mkdir()
        for value in (1, 2, 3):
            checkout.write(
                HELLO
                | {"value.h": f"#define VALUE {value}\n", "main.c": f"//{name}\n{HELLO['main.c']}"}
            )
            checkout.build(expect="miss")
            assert_hit(checkout, str(value))
            assert checkout.json("gc")["entries"] == 0

    programs = {"a": (*as_pid_1, *released), "b": released, "c": (*as_pid_1, *TODAY), "d": TODAY}
    with ThreadPoolExecutor(len(programs)) as pool:
        list(pool.map(work, programs, programs.values()))
    for reader in (first, first.using(TODAY)):
        stats = reader.json("stats")
        assert (stats["hits"], stats["misses"], stats["entries"]) == (12, 12, 12)
