"""Changes that cannot alter a build's outputs do not cost a miss."""

import os
import shutil

import pytest

from tests.workbench import HELLO, SYSTEM_PATH, Project

pytestmark = pytest.mark.heavy


@pytest.fixture
def plain_program(bench):
    plain = bench.project(name="plain")
    plain.run("make")
    return (plain / "app").read_bytes()


@pytest.fixture
def project(bench):
    project = bench.project(HELLO | {"tools/run.sh": "#!/bin/sh\n"})
    project.commit()
    return project


def test_a_new_worktree_at_another_path_hits(bench, project, plain_program):
    project.build(expect="miss")
    project.git("worktree", "add", "-q", "../far/away")
    worktree = Project(bench, bench.path / "far/away")
    worktree.build(expect="hit")
    assert (worktree / "app").read_bytes() == plain_program


def test_flags_that_name_the_checkout_hit_from_another(bench):
    files = {"include/value.h" if name == "value.h" else name: text for name, text in HELLO.items()}
    files["Makefile"] = "app: main.o\n\t$(CC) -o app main.o\n"
    for name, outcome in (("first", "miss"), ("second", "hit")):
        project = bench.project(files, name)
        project.build(env={"CFLAGS": f"-g -I{project / 'include'}"}, expect=outcome)
        assert project.run("./app") == "1"


def test_what_ci_prewarmed_hits_under_another_environment(bench, project, plain_program):
    ci = {"CI": "true", "TERM": "dumb", "LANG": "C", "BUILD_NUMBER": "17"}
    assert project.cachesvc("prewarm", "--ref", "main", env=ci).returncode == 0
    other = bench.project({"bin/unrelated": "#!/bin/sh\n", "tmp/.keep": ""}, "other-home")
    laptop = {
        "HOME": str(other.path),
        "TERM": "xterm-256color",
        "TMPDIR": str(other / "tmp"),
        "TZ": "Asia/Tokyo",
        "PATH": f"{other / 'bin'}:/no/such/folder:{SYSTEM_PATH}:/usr/sbin",
    }
    project.build(env=laptop, expect="hit")
    assert (project / "app").read_bytes() == plain_program


def test_touching_every_file_hits(project, plain_program):
    project.build(expect="miss")
    for name in project.snapshot():
        os.utime(project / name)
    project.build(expect="hit")
    assert (project / "app").read_bytes() == plain_program


@pytest.mark.parametrize("umask", ["077", "002"])
def test_a_clone_under_another_umask_hits(bench, project, plain_program, umask):
    project.build(expect="miss")
    project.run("sh", "-c", f"umask {umask} && git clone -q . ../clone")
    clone = Project(bench, bench.path / "clone")
    clone.build(expect="hit")
    assert (clone / "app").read_bytes() == plain_program


@pytest.mark.parametrize("has_git", [True, False])
def test_outputs_that_nothing_ignores_do_not_change_the_key(bench, has_git):
    makefile = "all:\n\tmkdir -p out/deep\n\tcp in out/deep/a\n\tcp in b\n\tln -s b c\n"
    project = bench.project({"Makefile": makefile, "in": "text"})
    if has_git:
        project.commit()
    key = project.build(expect="miss")["cache"]["key"]
    built = project.snapshot()
    for remove in (lambda: None, (project / "b").unlink, lambda: shutil.rmtree(project / "out")):
        remove()
        assert project.build(expect="hit")["cache"]["key"] == key
        assert project.snapshot() == built


def test_housekeeping_by_git_hits(project, plain_program):
    project.build(expect="miss")
    (project / "app").unlink()
    project.git("gc", "-q")
    project.git("commit", "-q", "--allow-empty", "-m", "nothing")
    project.git("switch", "-qc", "topic")
    project.build(expect="hit")
    assert (project / "app").read_bytes() == plain_program


def test_the_leftovers_of_a_native_build_that_git_ignores_hit(project):
    project.write({".gitignore": "*.o\n/app\n"})
    project.build(expect="miss")
    project.run("make", "-B")
    project.build(expect="hit")
    assert project.run("./app") == "1"
