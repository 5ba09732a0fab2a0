"""Whole builds on a machine where bubblewrap cannot start, and what they share with others."""

import json

import pytest

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox import choice
from cachesvc.sandbox.landlock import kernel
from tests.remote import servers
from tests.remote.team import Team, pulled, push, said
from tests.workbench import HELLO

pytestmark = pytest.mark.heavy

BROKEN = "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n"
DEBUG = HELLO | {
    "Makefile": "all: app where.txt\napp: main.c value.h\n\tcc -g -o app $(CURDIR)/main.c\n"
    "where.txt:\n\techo $(CURDIR)/app > $@\n",
    ".gitignore": "app\nwhere.txt\n",
}


def without_bubblewrap(bench):
    (bench.path / "broken").mkdir()
    (bench.path / "broken/bwrap").write_text(BROKEN)
    (bench.path / "broken/bwrap").chmod(0o755)
    bench.env["PATH"] = f"{bench.path}/broken:{bench.env['PATH']}"
    return bench


@pytest.fixture
def team(tmp_path):
    with servers.shared_folder(tmp_path) as server:
        yield Team(tmp_path, server)


def test_landlock_stands_in_says_so_once_and_reuses_steps(bench):
    project = without_bubblewrap(bench).project()
    first = project.build(expect="miss")
    assert (first["cache"]["sandbox"], "under Landlock" in said(first)) == ("landlock", True)
    assert {"writes", "network"} <= {*first["cache"]["enforced"]}
    assert "process_list" not in first["cache"]["enforced"]
    project.build(expect="hit")
    project.write({"value.h": "#define VALUE 2\n"})
    patched = project.build("--smoke", "./app", expect="miss")
    assert (patched["cache"]["workspace"], patched["notes"]) == ("warm", [])
    assert (patched["smoke"]["tail_log"], project.run("./app")) == ("2\n", "2")
    project.write({"Makefile": HELLO["Makefile"] + "# a comment\n"})
    assert project.build(expect="miss")["cache"]["steps"]["reused"]
    checks = {each["name"]: each for each in project.json("doctor")["checks"]}
    assert "No permissions" in checks["container"]["detail"]
    assert "max_user_namespaces" in checks["not enforced"]["cure"]
    assert "--privileged" in checks["not enforced"]["cure"]


def test_whoever_names_bubblewrap_gets_no_other_sandbox(bench):
    project = without_bubblewrap(bench).project()
    assert project.build("--sandbox", "bubblewrap")["error"]["code"] == "sandbox_unavailable"
    bench.config.write_text('sandbox = "bubblewrap"')
    assert project.build()["error"]["code"] == "sandbox_unavailable"


def test_with_neither_sandbox_the_cure_is_bubblewraps(bench, monkeypatch):
    monkeypatch.setenv("PATH", without_bubblewrap(bench).env["PATH"])
    monkeypatch.setattr(choice, "_has_started", choice.threading.Event())
    monkeypatch.setattr(kernel, "version", lambda: 0)
    with pytest.raises(CachesvcError, match="No permissions") as caught:
        choice.kind_for("bubblewrap", True)
    assert "--sandbox none" in caught.value.problem.hint


def test_a_server_refuses_landlock(bench):
    bench.config.write_text('sandbox = "landlock"')
    done = bench.project().cachesvc("serve", "--listen", "127.0.0.1:0")
    assert (done.returncode, "bubblewrap" in done.stderr) == (125, True)


@pytest.mark.parametrize("maker", ["landlock", "bubblewrap"])
def test_an_entry_of_one_sandbox_serves_the_other(team, maker):
    ci, reader = team.ci(DEBUG), team.member(DEBUG)
    without_bubblewrap((ci if maker == "landlock" else reader).bench)
    ci.commit()
    assert push(ci)[0]["cache"]["sandbox"] == maker
    pulled(reader)
    assert (reader / "where.txt").read_text() == f"{reader.path}/app\n"
    assert str(ci.bench.store).encode() not in (reader / "app").read_bytes()
    assert "printf" in reader.run("gdb", "-batch", "-ex", "list main", "app")


def test_a_program_that_needs_its_folder_finds_it_and_is_not_shared(bench):
    main = '#include <stdio.h>\nint main(void) { return putchar(getc(fopen(DATA, "r"))) < 0; }\n'
    rule = "app: main.c\n\tcc -g -DDATA='\"$(CURDIR)/data\"' -o app main.c\n"
    project = bench.project({"main.c": main, "data": "d", "Makefile": rule})
    notes = said(project.build("--sandbox", "landlock", expect="miss"))
    assert "many slashes" in notes and "the path /workspace/data" in notes
    assert project.run("./app") == "d"
    project.build("--sandbox", "landlock", expect="hit")
    assert project.build(expect="miss")["cache"]["changed"] == ["the kind of sandbox"]
    assert b"///" not in (project / "app").read_bytes()


def test_a_build_that_landlock_has_refused_something_says_so_and_is_not_shared(bench):
    probe = "import socket; socket.create_server(('127.0.0.1', 0))"
    rule = (
        f'out: in\n\tpython3 -c "{probe}" && echo yes > has || echo no > has\n\tcat has in > out\n'
    )
    project = bench.project({"Makefile": rule, "in": "1", ".gitignore": "has\nout\n"})
    for text in ("1", "2"):
        project.write({"in": text})
        assert "listen on a port" in said(project.build("--sandbox", "landlock", expect="miss"))
    assert "listen on a port" in said(project.build("--sandbox", "landlock", expect="hit"))
    project.build(expect="miss")
    assert (project / "out").read_text() == "yes\n2"


def test_a_mounted_link_that_leads_elsewhere_is_a_miss(bench):
    for name in ("one", "two"):
        bench.project({"value": name}, f"sdks/{name}")
    link = bench.path / "current"
    project = bench.project({"Makefile": f"out:\n\tcat $$(realpath {link}/value) > out\n"})
    bench.config.write_text(f"mounts = {json.dumps([str(link), str(bench.path / 'sdks')])}")
    for name in ("one", "two"):
        link.unlink(missing_ok=True)
        link.symlink_to(bench.path / "sdks" / name)
        project.build("--sandbox", "landlock", expect="miss")
        assert (project / "out").read_text() == name


def test_two_builds_at_once_have_a_folder_each(bench):
    rule = "out: in\n\tsleep 1; ls ../.. > others; cat in others > out\n"
    projects = [bench.project({"Makefile": rule, "in": name}, name) for name in ("a", "b")]
    for started in [each.start("build", "--sandbox", "landlock") for each in projects]:
        assert started.communicate(timeout=60) and started.returncode == 0
    assert [(each / "out").read_text() for each in projects] == ["a", "b"]


def test_a_store_whose_path_needs_quoting_is_refused(bench):
    env = {"CACHESVC_DIR": str(bench.path / "my store")}
    error = bench.project().build("--sandbox", "landlock", env=env)["error"]
    assert (error["code"], "CACHESVC_DIR" in error["hint"]) == ("sandbox_unavailable", True)


def test_a_step_that_is_given_a_file_to_read_is_traced_and_patched(bench):
    data = bench.project({"data": "shown\n"}, "sdk") / "data"
    rule = f"out: in\n\tsort < in > a\n\tcat in - < {data} > b\n\tflock /tmp/lock cat a b > out\n"
    project = bench.project({"Makefile": rule, ".gitignore": "a\nb\nout\n"})
    for text, workspace in (("1\n", "empty"), ("2\n", "warm")):
        project.write({"in": text})
        result = project.build("--sandbox", "landlock", "--mount", str(data.parent), expect="miss")
        assert (result["cache"]["workspace"], result["notes"]) == (workspace, [])
        assert (project / "out").read_text() == f"{text}{text}shown\n"


@pytest.mark.parametrize(
    "recipe",
    [
        r"pwd | sed 's,/,\\/,g' > out",
        "pwd | sed s,/,%2F,g > out",
        "cd .. && pwd > $(CURDIR)/out",
        "echo > $(subst /,_,$(CURDIR)).txt",
    ],
)
def test_the_steady_folder_in_another_spelling_is_noted_and_not_shared(bench, recipe):
    project = bench.project({"Makefile": f"out:\n\t{recipe}\n"})
    assert "a folder of the store" in said(project.build("--sandbox", "landlock", expect="miss"))
    assert "a folder of the store" not in said(project.build(expect="miss"))


def test_verify_says_when_the_entry_was_built_in_another_folder(bench):
    project = bench.project(DEBUG)
    project.build("--sandbox", "landlock", expect="miss")
    assert project.cachesvc("verify", "--sandbox", "landlock").returncode == 0
    done = project.cachesvc("verify")
    assert (done.returncode, "different folders" in done.stdout) == (1, True)


def test_a_smoke_test_that_landlock_has_refused_something_says_so(bench):
    serve = "python3 -c \"import socket; socket.create_server(('127.0.0.1', 0))\""
    smoke = bench.project().build("--sandbox", "landlock", "--smoke", serve)["smoke"]
    assert (smoke["status"], "listen on a port" in smoke["tail_log"]) == ("failed", True)
