"""The user's own files are inputs, and what a native build has left never gives a stale program."""

import os

import pytest

from tests.pipeline.admit.projects import (
    MAIN,
    committed,
    edit,
    said,
    text,
    value,
    worktree,
    writing,
)
from tests.workbench import Project

GENERATED = {
    "main.c": MAIN,
    "v.h.in": value(1),
    "Makefile": "G = v.h\napp: main.c $(G)\n\tcc -o $@ main.c\n%.h: %.h.in\n\tcp $< $@\n",
    ".gitignore": "app\n",
}
DEFAULTED = {"main.c": MAIN, "v.def.h": value(1), ".gitignore": "app\nv.h\n"}
BY_MAKE = {"Makefile": "app: main.c v.h\n\tcc -o $@ main.c\nv.h:\n\tcp v.def.h $@\n"}
BY_SCRIPT = {
    "Makefile": "app:\n\tsh build.sh\n",
    "build.sh": "[ -f v.h ] || cp v.def.h v.h\ncc -o app main.c\n",
}


def test_an_ignored_file_that_is_asked_for_is_an_input(bench):
    project = committed(bench, writing("cat local.txt || echo none") | {".gitignore": "out\n*.txt"})
    project.build(expect="miss")
    for content in ("one", "two"):
        project.write({"local.txt": content, "unasked.txt": content})
        assert (project.build(expect="miss")["notes"], text(project)) == ([], content)
    project.write({"unasked.txt": "three"})
    project.build(expect="hit")
    (project / "local.txt").unlink()
    project.build(expect="hit")
    assert text(project) == "none"


def test_an_excluded_file_is_not(bench):
    files = {"cachesvc.toml": 'exclude = ["local"]', "local": "secret"}
    project = bench.project(writing("cat local || echo none") | files)
    assert "keep it out of `exclude`" in said(project.build(expect="miss"))
    assert text(project) == "none"


@pytest.mark.parametrize("way", [BY_MAKE, BY_SCRIPT], ids=["make", "script"])
def test_an_edited_default_is_used_and_never_replaced(bench, way):
    project = committed(bench, DEFAULTED | way)
    project.build(expect="miss")
    edit(project, {"v.h": value(7)})
    assert "used your own v.h" in said(project.build(expect="miss"))
    assert project.run("./app") == "7"
    edit(project, {"v.def.h": value(2)})
    project.build(expect="hit")
    assert ((project / "v.h").read_text(), project.run("./app")) == (value(7), "7")
    other = worktree(project)
    other.build(expect="hit")
    assert other.run("./app") == "1"


def test_a_default_that_plain_make_has_copied_is_no_input(bench):
    project = committed(bench, DEFAULTED | BY_MAKE)
    project.run("make")
    assert "your own" not in said(project.build(expect="miss"))
    worktree(project).build(expect="hit")


def test_a_tracked_file_is_made_again_after_an_edit_of_its_prerequisite(bench):
    project = committed(bench, GENERATED | {"v.h": value(1)})
    assert project.build(expect="miss")["notes"] == []
    edit(project, {"v.h.in": value(2)})
    assert "Out of date in your checkout: v.h." in said(project.build(expect="miss"))
    assert (project.run("./app"), (project / "v.h").read_text()) == ("2", value(1))
    project.commit()
    project.build(expect="hit")
    assert project.run("./app") == "2"


def test_a_recipe_is_told_only_the_prerequisites_that_were_edited(bench):
    makefile = (
        "app: list\n\tcp list $@\nlist: a b kept\n\techo $? > $@\nkept: c\n\techo remade > $@\n"
    )
    files = dict.fromkeys(("a", "b", "c", "kept", "list"), "old\n")
    project = committed(bench, files | {"Makefile": makefile, ".gitignore": "app\n"})
    edit(project, {"b": "new\n"})
    project.build(expect="miss")
    assert (project / "app").read_text() == "b\n"
    project.commit()
    project.build(expect="hit")


@pytest.mark.heavy
def test_an_edit_of_a_subfolders_makefile_am_reaches_the_program(bench):
    configure = "AC_INIT(p, 1)\nAM_INIT_AUTOMAKE(foreign)\nAC_PROG_CC\n"
    program = "bin_PROGRAMS = app\napp_SOURCES = main.c\nAM_CFLAGS = -DV={}\n"
    project = bench.project(
        {
            "configure.ac": configure + "AC_CONFIG_FILES(Makefile src/Makefile)\nAC_OUTPUT\n",
            "Makefile.am": "SUBDIRS = src\n",
            "src/Makefile.am": program.format(1),
            "src/main.c": MAIN.replace('#include "v.h"\n', ""),
        }
    )
    project.run("sh", "-c", "autoreconf --install && rm -r autom4te.cache")
    edit(project, {"src/Makefile.am": program.format(2)})
    project.build("--", "sh", "-c", "./configure && make", expect="miss")
    assert project.run("src/app") == "2"


def test_a_fresh_clone_makes_no_tracked_file_again(bench):
    project = committed(bench, GENERATED | {"v.h": value(5)})
    project.git("clone", "-q", ".", "../clone")
    clone = Project(bench, bench.path / "clone")
    os.utime(clone / "v.h.in", ns=((clone / "v.h").stat().st_mtime_ns + 10**9,) * 2)
    assert (clone.build(expect="miss")["notes"], clone.run("./app")) == ([], "5")


def test_a_build_that_fails_on_a_stale_tracked_file_makes_it_again(bench):
    project = committed(bench, GENERATED | {"v.h": value(1)})
    edit(project, {"v.h.in": "#define W 3\n", "main.c": MAIN.replace(", V)", ", W)")})
    project.build(expect="miss")
    assert project.run("./app") == "3"


@pytest.mark.parametrize("has_git", [True, False])
def test_a_header_that_plain_make_has_left_is_not_taken_for_a_source(bench, has_git):
    project = committed(bench, GENERATED) if has_git else bench.project(GENERATED)
    project.run("make")
    edit(project, {"v.h.in": value(3)})
    project.build(expect="miss")
    assert project.run("./app") == "3"


def test_a_copied_output_as_old_as_its_edited_prerequisite_is_left_over(bench):
    files = {"Makefile": "out: in\n\tcp in out\n", ".gitignore": "out\n", "in": "old"}
    bench.project(files).build(expect="miss")
    copy = bench.project(files | {"out": "old", "in": "new"}, "copy")
    for name in ("in", "out"):
        os.utime(copy / name, (1e9, 1e9))
    copy.commit()
    copy.build(expect="miss")
    assert (copy / "out").read_text() == "new"


def test_a_stamp_that_plain_make_has_left_does_not_stop_the_build(bench):
    makefile = "all: .built\n.built: main.c v.h\n\tcc -o app main.c\n\ttouch $@\n"
    files = {"Makefile": makefile, "main.c": MAIN, "v.h": value(1), ".gitignore": "app\n"}
    project = committed(bench, files)
    project.run("make")
    (project / "app").unlink()
    project.build(expect="miss")
    assert project.run("./app") == "1"


def test_an_archive_that_plain_make_has_left_keeps_no_old_member(bench):
    makefile = "lib.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rcs $@ $^\n"
    project = committed(bench, {"Makefile": makefile, "a.c": "int a;\n"})
    project.run("make")
    project.git("mv", "a.c", "z.c")
    project.build(expect="miss")
    assert project.run("ar", "t", "lib.a") == "z.o"


def test_a_file_whose_rule_has_gone_is_a_source_again(bench):
    project = committed(bench, GENERATED)
    project.build(expect="miss")
    edit(project, {"Makefile": "app: main.c\n\tcc -o $@ main.c\n", "v.h": value(4)})
    project.build(expect="miss")
    assert project.run("./app") == "4"


@pytest.mark.parametrize(
    "making",
    [
        ".env:\n\ttouch .env\n",
        ".PHONY: .env\n.env:\n\tcp -n example .env\n",
        ".env: example\n\ttest -f .env || cp example .env\n",
    ],
    ids=["touch", "cp -n", "newer example"],
)
def test_a_file_that_a_recipe_would_leave_alone_is_the_users(bench, making):
    files = {"Makefile": f"out: .env\n\tcp .env out\n{making}", ".gitignore": "out\n.env\n"}
    project = committed(bench, files | {".env": "mine", "example": ""})
    edit(project, {"example": "default"})
    project.build(expect="miss")
    assert (text(project), text(project, ".env")) == ("mine", "mine")


def test_a_leftover_that_a_script_looks_for_and_overwrites_is_replaced(bench):
    files = writing("test -f made; echo new > made") | {".gitignore": "out\nmade\n", "made": "old"}
    project = committed(bench, files)
    project.build(expect="miss")
    assert text(project, "made") == "new"
    worktree(project).build(expect="hit")


def test_an_ignored_link_that_leaves_the_checkout_is_named_and_its_cure_works(bench):
    bench.project({"x": "mine"}, "settings")
    project = committed(bench, writing("cat local || echo none") | {".gitignore": "out\nlocal\n"})
    (project / "local").symlink_to("../settings/x")
    cure = said(project.build(expect="miss")).partition("Admit it with ")[2].partition(",")[0]
    project.build(*cure.split(), expect="miss")
    assert text(project) == "mine"


def test_options_that_were_configured_natively_are_named_once(bench):
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\nset(X usual CACHE STRING x)\n"
    lists += "add_custom_target(o ALL COMMAND echo ${X} > out.bin)\n"
    project = committed(bench, {"CMakeLists.txt": lists, ".gitignore": "build\n"})
    project.run("sh", "-c", "cmake -B build -DX=mine && cmake --build build")
    assert "options in your build/CMakeCache.txt" in said(project.build(expect="miss"))
    assert (project.build(expect="hit")["notes"], text(project, "build/out.bin")) == ([], "usual")


def test_a_makefile_that_lacks_what_configure_writes_is_told_the_whole_command(bench):
    files = {"configure": "#!/bin/sh\necho X=1 > config.mk\n"}
    project = bench.project(files | {"Makefile": "include config.mk\nout:\n\techo $X > $@\n"})
    assert "in one command: ./configure && make" in said(project.build("--", "make"))
