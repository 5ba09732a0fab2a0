"""One store serves several containers and users, wherever it lies."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import ordinary_user
from tests.workbench import CACHESVC, HELLO

COPY = {"Makefile": "out: in\n\tcp in out\n", "in": "0"}


def as_user(project, command, *args):
    argv, env = [CACHESVC, command, "--json", *args], project.bench.env
    done = ordinary_user.run(argv, cwd=project.path, env=env, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def give_to_user(bench):
    ordinary_user.command([], cwd=bench.path, own=[bench.path])


def test_processes_with_equal_pids_build_at_once(bench):
    # Only root may keep its user namespace, and as the root of another it would map one user.
    own_user = () if ordinary_user.IS_ROOT else ("--map-current-user",)
    in_container = ("unshare", *own_user, "--pid", "--fork", "--mount-proc", CACHESVC)

    def work(name):
        project = bench.project(COPY | {"Makefile": "out: in\n\tsleep .3; cp in out\n"}, name)
        for value, outcome in ((name, "miss"), (name * 2, "miss"), (name, "hit")):
            project.write({"in": value})
            result = json.loads(project.run(*in_container, "build", "--json"))
            assert (result["cache"]["outcome"], result["notes"]) == (outcome, [])
            assert (project / "out").read_text() == value
        return project

    with ThreadPoolExecutor() as pool:
        project, _ = pool.map(work, "ab")
    stats = project.json("stats")
    assert (stats["hits"], stats["misses"]) == (2, 4)


def test_a_store_whose_path_is_not_utf8_works(bench):
    bench.env["CACHESVC_DIR"] = place = os.fsdecode(bytes(bench.path) + b"/caf\xe9")
    project = bench.project(HELLO | {"app": b"\x7fELF\0", ".gitignore": "app\n"})
    assert "caf\udce9/v1/saved" in project.build(expect="miss")["notes"][0]
    project.write({"value.h": "#define VALUE 2\n"})
    assert project.build(expect="miss")["cache"]["workspace"] == "warm"
    project.build(expect="hit")
    assert project.run("./app") == "2"
    assert project.json("stats")["store"] == place
    for command in ("stats", "doctor", "report", "history", "gc", "clear"):
        assert project.cachesvc(command).returncode == 0


@pytest.mark.heavy  # it needs root
@pytest.mark.parametrize("first", ["root", "user"])
def test_root_leaves_a_users_store_usable(bench, first):
    del bench.env["CACHESVC_DIR"]  # as under `sudo -E`, with a home that has no .cache yet
    users, roots = bench.project(COPY, "users"), bench.project(COPY | {"in": "root's"}, "roots")
    give_to_user(bench)
    if first == "user":
        assert as_user(users, "build")["status"] == "success"
    roots.build(expect="miss")
    roots.build(expect="hit")
    place = bench.path / "home/.cache/cachesvc"
    assert roots.json("stats")["store"] == f"{place}/uid-0"
    assert {place.stat().st_uid, place.parent.stat().st_uid} == {ordinary_user.UID}
    users.write({"in": "1"})
    for outcome in ("miss", "hit"):
        assert as_user(users, "build")["cache"]["outcome"] == outcome
    assert as_user(users, "stats")["store"] == str(place)
    assert as_user(users, "clear")["entries"] == (2 if first == "user" else 1)


@pytest.mark.heavy  # it needs root
def test_a_user_gets_a_store_of_their_own_in_a_volume_that_root_used_first(bench):
    users, roots = bench.project(COPY, "users"), bench.project(COPY, "roots")
    give_to_user(bench)
    bench.store.mkdir()
    bench.store.chmod(0o777)
    roots.build(expect="miss")
    for outcome in ("miss", "hit"):
        assert as_user(users, "build")["cache"]["outcome"] == outcome
    assert sorted(os.listdir(bench.store)) == [f"uid-{ordinary_user.UID}", "v1"]


@pytest.mark.parametrize(
    "locking",
    [
        "chmod 555 made",
        pytest.param("chmod -R a-w . /tmp/x", marks=pytest.mark.heavy),
        pytest.param("chmod 0 /tmp/x/y /tmp/x include", marks=pytest.mark.heavy),
    ],
)
def test_a_build_may_take_permissions_from_folders(bench, locking):
    steps = ("mkdir -p made /tmp/x/y", "$(CC) -Iinclude -o made/app main.c", locking)
    makefile = "all:\n" + "".join(f"\t{step}\n" for step in steps)
    project = bench.project({"Makefile": makefile, "main.c": HELLO["main.c"], "include/a.h": ""})
    give_to_user(bench)
    for value in ("1", "2", "broken", "3"):
        project.write({"include/value.h": f"#define VALUE {value}\n"})
        result = as_user(project, "build")
        assert result["status"] == ("failed" if value == "broken" else "success"), result
        assert value == "broken" or project.run("made/app") == value
    assert as_user(project, "clear")["entries"] == 3
    assert not os.listdir(bench.store / "v1/workspaces")


BUILD_SCRIPT = """use std::{env, fs, os::unix::fs::PermissionsExt};
fn main() {
    let folder = env::var("OUT_DIR").unwrap() + "/made";
    fs::create_dir_all(&folder).unwrap();
    fs::copy("value", folder.clone() + "/value").unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o555)).unwrap();
}"""
MAIN = 'fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/made/value"))); }'


@pytest.mark.heavy
def test_cargos_kept_state_may_hold_a_folder_that_cannot_be_written(bench):
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    files = {"Cargo.toml": manifest, "build.rs": BUILD_SCRIPT, "src/main.rs": MAIN}
    project = bench.project(files | {".gitignore": "target\n"})
    project.run("cargo", "generate-lockfile")
    give_to_user(bench)
    for value in "123":
        project.write({"value": value})
        result = as_user(project, "build", "--", "cargo build")
        assert (result["status"], result["notes"]) == ("success", []), result
        assert project.run("target/debug/app") == value
        assert result["cache"]["workspace"] == ("empty" if value == "1" else "warm")


ON_NFS = """
import sys
from cachesvc.__main__ import run
from cachesvc.source import filesystems
filesystems.TABLE = sys.argv.pop(1)
run()
"""


def test_every_build_says_that_the_store_is_on_a_network(bench):
    project, table = bench.project(COPY), bench.path / "mounts"
    table.write_text(f"disk / ext4 rw 0 0\nserver:/export {bench.store} nfs4 rw 0 0\n")
    said = f"The store {bench.store} is on nfs4, where its index can be damaged."
    program = [sys.executable, "-c", ON_NFS, table]
    for outcome in ("miss", "hit"):
        text = project.run(*program, "build")
        assert text.startswith(outcome) and f"{said} Point CACHESVC_DIR at a local disk." in text
    assert (
        said
        in subprocess.run(
            [*program, "doctor"], env=bench.env, capture_output=True, text=True
        ).stdout
    )
    assert project.build(expect="hit")["notes"] == []
