"""Outputs work where the checkout is, although builds run in /workspace."""

import json
import shutil
import stat

import pytest

from tests.pipeline.admit.projects import MAIN, committed, said, text, value, worktree, writing
from tests.pipeline.reuse.steps.projects import BUILD_TOOLS, LIBTOOL, SOURCES
from tests.rebuilds import last_build, programs
from tests.workbench import HELLO

pytestmark = pytest.mark.heavy

CMAKE = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
    "set(CMAKE_BUILD_TYPE Debug)\nadd_executable(app src/m.c)\n",
    "src/m.c": "int main(void) {\n  int marker = 0;\n  return marker;\n}\n",
    ".gitignore": "build\n",
}
BOUND = "depends on its folder"


def test_clangd_and_debuggers_find_the_sources_in_a_second_worktree_that_hits(bench):
    project = committed(bench, CMAKE)
    assert project.build(expect="miss")["notes"] == []
    other = worktree(project)
    (project / "src/m.c").unlink()
    other.build(expect="hit")
    (entry,) = json.loads(text(other, "build/compile_commands.json"))
    assert (entry["file"], entry["directory"]) == (str(other / "src/m.c"), str(other / "build"))
    assert "marker" in other.run("gdb", "-nx", "-batch", "-ex", "list main", "build/app")
    assert "marker" in other.run("lldb", "-x", "-b", "-o", "source list -n main", "build/app")


def test_a_path_that_needs_quoting_is_not_put_into_text(bench):
    project = bench.project(writing('printf "%s\\n" "$PWD/x" | sed "s/ /%20/g"'), "a b")
    assert BOUND in said(project.build(expect="miss"))
    assert text(project) == str(project / "x").replace(" ", "%20")


def test_text_that_a_source_spells_out_stays_as_it_is(bench):
    project = bench.project(writing("cat routes") | {"routes": "GET /workspace/list"})
    project.build(expect="miss")
    assert text(project) == "GET /workspace/list"


def test_a_program_that_holds_its_folder_is_built_for_each_checkout_and_patched(bench):
    main = '#include <stdio.h>\n#include "v.h"\nint main(void) { printf("%s %d", DATA, V); }\n'
    makefile = 'CFLAGS = -DDATA=\\"$(CURDIR)/data\\"\napp: main.o\n\tcc -o $@ $^\n'
    files = {"Makefile": makefile, "main.c": main, "v.h": value(1), ".gitignore": "app\n"}
    project = committed(bench, files)
    for each in (project, worktree(project)):
        assert BOUND in said(each.build(expect="miss"))
        assert each.run("./app") == f"{each / 'data'} 1"
    project.build(expect="hit")
    project.write({"v.h": value(2)})
    project.build(expect="miss")
    assert project.run("./app") == f"{project / 'data'} 2"
    assert not programs(last_build(project)) & BUILD_TOOLS


def test_gcov_reads_what_a_coverage_build_writes(bench):
    project = bench.project(HELLO)
    project.build("-e", "CFLAGS=--coverage", "-e", "LDFLAGS=--coverage", expect="miss")
    project.run("./app")
    assert "100.00%" in project.run("gcov", "-n", "main.gcda")


def test_an_output_is_named_after_the_checkout(bench):
    project = bench.project({"Makefile": "$(notdir $(CURDIR)).elf:\n\ttouch $@\n"}, "blinky")
    assert [each["path"] for each in project.build(expect="miss")["artifacts"]] == ["blinky.elf"]


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("mkdir $(N); echo x > $(N)/a", "blinky/a", "x"),
        ("echo x > $(N)_1.0", "blinky_1.0", "x"),
        ("echo name=$(N) > a", "a", "name=blinky"),
    ],
)
def test_the_folders_name_is_the_checkouts_wherever_it_shows(bench, command, name, content):
    makefile = f"N = $(notdir $(CURDIR))\nall:\n\t{command}\n"
    project = bench.project({"Makefile": makefile, "p.code-workspace": ""}, "blinky")
    project.build(expect="miss")
    assert text(project, name) == content


def test_a_checksum_of_a_text_with_the_path_holds(bench):
    project = bench.project(writing("pwd > a.pc; sha256sum a.pc"))
    project.build(expect="miss")
    assert project.run("sha256sum", "-c", "out") == "a.pc: OK"


def test_a_checksum_holds_when_another_command_could_replay_it(bench):
    slow = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"
    project = bench.project({"script": f"{slow}; pwd > a.pc; sha256sum a.pc > out\n"})
    for last in ("true", "echo"):
        project.build("--", f"sh script && {last}", expect="miss")
        assert project.run("sha256sum", "-c", "out") == "a.pc: OK"


def test_a_link_may_lead_into_the_checkout_by_its_whole_path(bench):
    project = bench.project({"Makefile": "app: main.c\n\tcc -o $@ $<\n", "main.c": MAIN})
    project.write({"board.h": value(1)})
    (project / "v.h").symlink_to(project / "board.h")
    project.build(expect="miss")
    project.write({"board.h": value(2)})
    project.build(expect="miss")
    assert project.run("./app") == "2"


def test_the_cure_for_a_sibling_folder_works(bench):
    sibling = bench.project({"data/x": "one"}, "sibling")
    project = bench.project(writing("cat ../sibling/data/x"))
    cure = said(project.build()).partition("Admit it with ")[2].partition(",")[0].split()
    project.build(*cure, expect="miss")
    sibling.write({"data/x": "two"})
    project.build(*cure, expect="miss")
    assert text(project) == "two"


def test_a_libtool_program_runs_where_make_leaves_it(bench):
    program = "bin_PROGRAMS = app\napp_SOURCES = main.c\napp_LDADD = libx.la\n"
    project = committed(
        bench, SOURCES | LIBTOOL | {"Makefile.am": LIBTOOL["Makefile.am"] + program}
    )
    project.build(expect="miss")
    other = worktree(project)
    other.build(expect="hit")
    printed = project.run("./app")
    shutil.rmtree(project / ".libs")
    assert other.run("./app") == printed


def test_an_outputs_mode_is_not_widened(bench):
    project = bench.project({"Makefile": "a:\n\ttouch a b\n\tchmod 600 a\n\tchmod 444 b\n"})
    project.build(expect="miss")
    assert [stat.S_IMODE((project / name).stat().st_mode) for name in "ab"] == [0o600, 0o444]


def test_one_command_never_removes_the_outputs_of_another(bench):
    project = bench.project({"Makefile": "all: a b\na b:\n\techo $(X) > $@\n"})
    for arguments in (("--", "make", "all"), ("--", "make", "a", "X=1"), ("-o", "a"), ()):
        project.build(*arguments, expect="miss")
        assert (project / "b").exists()
    project.build("-o", "a", expect="hit")
    assert (project / "b").exists()


def test_a_library_stays_when_the_tests_are_chained_on(bench):
    script = "project('p', 'c')\nshared_library('x', 'x.c', version: '0.1.0')\n"
    project = committed(bench, {"meson.build": script, "x.c": "int x;", ".gitignore": "build\n"})
    project.build(expect="miss")
    project.build("--", "meson setup build && meson test -C build", expect="miss")
    assert (project / "build/libx.so.0").resolve(strict=True).name == "libx.so.0.1.0"
