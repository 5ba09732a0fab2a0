"""A warm build gives what a clean one gives, and ordinary projects get warm builds."""

import contextlib
import json
import os
import signal

import pytest

from tests.rebuilds import built, compiled, lay_out, rebuild
from tests.workbench import wait_until

pytestmark = pytest.mark.heavy


SOURCES = {
    "main.c": "int printf(const char *, ...), one(void), two(void);\n"
    'int main(void) { printf("%d\\n", one() + two()); return 0; }\n',
    "one.c": '#include "v.h"\nint one(void) { return V; }\n',
    "two.c": "int two(void) { return 20; }\n",
    "v.h": "#define V 1\n",
}
HEADER = {"v.h": "#define V 2\n"}
TWO = {"two.c": "int two(void) { return 30; }\n"}
BROKEN = {"two.c": "int two(void) { return }\n"}
LINK = "app: main.o one.o two.o\n\t$(CC) -o $@ $^\n"  # no rule names v.h
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
CMAKE_APP = "add_executable(app main.c one.c two.c)\n"
CMAKE_LIBRARIES = (
    CMAKE + "add_library(one STATIC one.c)\nadd_library(two SHARED two.c)\n"
    "set_target_properties(two PROPERTIES VERSION 1.2 SOVERSION 1)\n"
    "add_executable(app main.c)\ntarget_link_libraries(app one two)\n"
    "add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy app copy)\n"
)


def made_with(makefile, **more):
    return SOURCES | {"Makefile": makefile} | more


MAKEFILES = {
    "missing header dependency": LINK,
    "depfiles": "CFLAGS = -MMD -MP\n" + LINK + "-include $(wildcard *.d)\n",
    "static library": "app: main.o libx.a\n\t$(CC) -o $@ $^\n"
    "libx.a: one.o two.o\n\trm -f $@\n\tar rc $@ $?\n\tranlib $@\n",
    "sources by find": "app: $(patsubst %.c,obj/%.o,$(sort $(shell find . -name '*.c')))\n"
    "\t$(CC) -o $@ $^\nobj/%.o: %.c\n\t@mkdir -p $(@D)\n\t$(CC) -c $< -o $@\n",
    "exports and wildcards": "export CFLAGS = -MMD\n-include $(wildcard *.d) $(wildcard $(MORE))\n"
    "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n.DEFAULT_GOAL = app\n",
    "sources by ls": "app: $(patsubst %.c,%.o,$(shell ls *.c))\n\t$(CC) -o $@ $^\n",
    "installed copy": "bin/app: app\n\tmkdir -p bin\n\tinstall app $@\n\tstrip $@\n\tchmod 755 $@\n"
    + LINK,
    "script that always runs": "all: app\n\techo 1.0 > version\n" + LINK,
}


@pytest.mark.parametrize("style", MAKEFILES)
def test_make_stays_warm(bench, style):
    project = built(bench, made_with(MAKEFILES[style]))
    rebuild(project, HEADER, workspace="warm")
    assert (compiled(project), project.run("./app")) == ({"one.c"}, "22")


RECURSIVE = {
    "Makefile": "all:\n\t$(MAKE) -C lib\n\tcd src && $(MAKE)\n",
    "lib/Makefile": "CFLAGS = -I..\nlibx.a: one.o ../two.o\n\tar rcs $@ $^\n",
    "lib/one.c": SOURCES["one.c"],
    "src/Makefile": "app: main.o ../lib/libx.a\n\t$(CC) -o $@ $^\n",
    "src/main.c": SOURCES["main.c"],
}
MESON = {
    "meson.build": "project('p', 'c')\none = static_library('one', 'one.c')\n"
    "two = shared_library('two', 'two.c')\nexecutable('app', 'main.c', link_with: [one, two])\n"
}
AUTOMAKE = {
    "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_RANLIB\n"
    "AC_CONFIG_HEADERS([config.h])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "bin_PROGRAMS = app\napp_SOURCES = main.c two.c\napp_LDADD = libx.a\n"
    "noinst_LIBRARIES = libx.a\nlibx_a_SOURCES = one.c v.h\n",
}
WITH_MAKEFILES = ("--", "cmake -B build && cmake --build build")


@pytest.mark.parametrize(
    ("files", "args"),
    [
        pytest.param(RECURSIVE, (), id="recursive make"),
        pytest.param({"CMakeLists.txt": CMAKE_LIBRARIES}, (), id="cmake ninja"),
        pytest.param({"CMakeLists.txt": CMAKE_LIBRARIES}, WITH_MAKEFILES, id="cmake make"),
        pytest.param(MESON, (), id="meson"),
        pytest.param(AUTOMAKE, ("-o", "app", "-o", "libx.a"), id="automake"),
    ],
)
def test_edit_error_fix_stays_warm(bench, files, args):
    project = built(bench, SOURCES | files, *args)
    for edit, status, source in ((HEADER, "success", "one.c"), (BROKEN, "failed", "two.c")):
        project.write(edit)
        result = project.build(*args)
        assert (result["status"], result["cache"]["workspace"]) == (status, "warm")
        assert compiled(project) == {source}
    assert result["errors"][0]["file"] == "two.c"
    rebuild(project, TWO, *args, workspace="warm")
    assert compiled(project) == {"two.c"}


def test_ninja_compiles_one_source_of_41(bench):
    others = {f"f{n}.c": f"int f{n};\n" for n in range(38)}
    script = CMAKE + f"add_executable(app main.c one.c two.c {' '.join(others)})\n"
    project = built(bench, SOURCES | others | {"CMakeLists.txt": script})
    rebuild(project, TWO, workspace="warm")
    assert compiled(project) == {"two.c"}


@pytest.mark.parametrize(
    "question",
    [
        "include(CheckSymbolExists)\ncheck_symbol_exists(W ${CMAKE_SOURCE_DIR}/v.h ANSWER)\n",
        "file(SIZE ${CMAKE_SOURCE_DIR}/v.h ANSWER)\n",
    ],
    ids=["symbol", "size"],
)
def test_cmake_asks_again_about_an_edited_header(bench, question):
    script = CMAKE + question + 'file(WRITE ${CMAKE_BINARY_DIR}/answer "=${ANSWER}")\n' + CMAKE_APP
    args = ("-o", "build/answer", "-o", "build/app")
    project = built(bench, SOURCES | {"CMakeLists.txt": script}, *args)
    before = (project / "build/answer").read_text()
    rebuild(project, {"v.h": "#define V 1\n#define W 1\n"}, *args, workspace="empty")
    assert (project / "build/answer").read_text() != before


TRAPS = {
    "preprocessor in a pipe": "all: app gen.h\ngen.h:\n\tcc -E -dM v.h | sed -n '/ V /p' > $@\n"
    + LINK,
    "stamp file": "stamp: main.c\n\t$(CC) -o app main.c one.c two.c\n\ttouch $@\n",
    "object as a side effect": "app: stamp main.o two.o\n\t$(CC) -o $@ main.o one.o two.o\n"
    "stamp:\n\t$(CC) -c one.c\n\ttouch $@\n",
    "appended manifest": LINK + "\techo app >> manifest\n",
    "program that is run": "out: app\n\t./app > $@\n" + LINK,
    "size of an object": "out: app\n\tls -l one.o v.h | cut -d' ' -f5 > $@\n" + LINK,
    "test for a folder": LINK
    + "\tif [ -d d ]; then echo old; else echo new; fi > out; mkdir -p d\n",
    "mkdir as a test": LINK + "\tmkdir d && echo new > out || echo old > out\n",
    "newer prerequisites": LINK + "out: main.o one.o two.o\n\t$(file >$@,$?)\n.DEFAULT_GOAL = all\n"
    "all: app out\n",
    "wildcard in the environment": "export OLD := $(wildcard *.o)\n"
    + LINK
    + "\techo $$OLD > out\n",
    "wildcard in the linker's environment": "export LD_RUN_PATH := $(wildcard *.o)\n" + LINK,
    "wildcard of a variable": "O = two.o\nexport LD_RUN_PATH := $(wildcard $(O))\n" + LINK,
    "find in the linker's environment": "export LD_RUN_PATH := $(shell find . -name 'tw*.o')\n"
    + LINK,
    "wildcard in a file of options": "S := $(if $(wildcard two.o),-s)\n"
    + LINK.replace("$^", "$^ @app.rsp $(file >app.rsp,$(S))"),
    "listing": "all:\n\tls > list\n\t$(MAKE) app\n" + LINK,
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_recipe_that_a_warm_workspace_would_fool_gives_the_clean_result(bench, trap):
    project = built(bench, made_with(TRAPS[trap]))
    rebuild(project, {"v.h": "#define V 100\n"}, workspace="empty")
    assert project.run("./app") == "120"


def test_a_generated_header_survives_edits_until_its_own_input_changes(bench):
    files = made_with(LINK + "one.o: v.h\nv.h: v.in\n\tsed 's/^/#define V /' $< > $@\n")
    del files["v.h"]
    project = built(bench, files | {"v.in": "1\n"})
    rebuild(project, {"one.c": '#include "v.h"\nint one(void) { return -V; }\n'}, workspace="warm")
    assert compiled(project) == {"one.c"}
    rebuild(project, {"v.in": "5\n"}, workspace="empty")
    assert project.run("./app") == "15"


def test_a_header_that_is_generated_later_cannot_be_included(bench):
    project = built(bench, made_with(LINK + "\techo '#define L 1' > late.h\n"))
    rebuild(project, {"two.c": '#include "late.h"\n' + TWO["two.c"]}, status="failed")


@pytest.mark.parametrize(
    "edit",
    [{"Makefile": "CFLAGS = -O2\n" + LINK}, {"three.c": "int three;\n"} | TWO],
    ids=["build script", "new file"],
)
def test_other_changes_start_from_empty(bench, edit):
    rebuild(built(bench, made_with(LINK)), edit, workspace="empty")


def test_an_edit_to_a_file_that_make_only_dates_stays_warm(bench):
    project = built(bench, made_with(LINK + "main.o: win.h\n") | {"win.h": "int a;\n"})
    rebuild(project, TWO | {"win.h": "int bc;\n"}, workspace="warm")


def test_a_link_error_leaves_a_warm_workspace(bench):
    project = built(bench, made_with(LINK))
    rebuild(project, {"two.c": "int other;\n"}, status="failed", workspace="warm")
    rebuild(project, TWO, workspace="warm")
    assert compiled(project) == {"two.c"}


def test_a_first_build_that_fails_leaves_a_warm_workspace(bench):
    project = lay_out(bench, made_with(LINK) | BROKEN)
    assert project.build()["status"] == "failed"
    rebuild(project, TWO, workspace="warm")
    assert compiled(project) == {"two.c"}


@pytest.mark.parametrize(
    "makefile",
    [
        LINK + "two.o: two.c\n\t$(CC) -c two.c || { echo two.c > failures; exit 1; }\n",
        LINK + "two.o: two.c\n\t$(CC) -c two.c || { touch failures; exit 1; }\n",
        "OLD := $(wildcard *.o)\n" + LINK + "\techo $(OLD) > out\n",
        "OLD := $(shell echo *.o)\n" + LINK + "\techo '$(OLD)' > out\n",
    ],
    ids=["written on error", "touched on error", "wildcard of make", "wildcard of a shell"],
)
def test_what_a_failed_build_left_does_not_reach_the_outputs(bench, makefile):
    project = lay_out(bench, made_with(makefile) | BROKEN)
    assert project.build()["status"] == "failed"
    rebuild(project, TWO, workspace="empty")


def test_half_a_file_from_a_failed_recipe_is_not_taken_as_done(bench):
    makefile = "all: app out\nout:\n\techo half > $@; exit 1\n" + LINK
    project = lay_out(bench, made_with(makefile))
    assert project.build()["status"] == "failed"
    rebuild(project, TWO, status="failed", workspace="empty")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["cancelled", "killed"])
def test_the_build_after_an_interrupted_one_is_right(bench, ending):
    fifo = bench.project({}, "gate") / "fifo"
    os.mkfifo(fifo)
    args = ("--mount", fifo.parent)
    project = built(bench, made_with(LINK), *args)
    project.write(HEADER | {"two.c": f'#include "{fifo}"\n'})
    process = project.start("build", "--json", *args)
    try:
        # The compiler now waits for the text of its header, in the middle of a warm build.
        writer = wait_until(lambda: opened_once_read(fifo))
        wait_until(lambda: "two.c" in project.cachesvc("log").stdout)
        log = project.cachesvc("log").stdout
    finally:
        process.send_signal(ending)
        out, _ = process.communicate()
    os.close(writer)
    assert "main.c" not in log
    assert ending == signal.SIGKILL or json.loads(out)["status"] == "cancelled"
    rebuild(project, TWO, *args, workspace="empty")
    assert project.run("./app") == "32"


def opened_once_read(fifo):
    with contextlib.suppress(OSError):
        return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)


def test_a_new_worktree_starts_warm_and_both_stay_warm(bench):
    first = lay_out(bench, made_with(LINK))
    first.commit()
    first.build(expect="miss")
    second = lay_out(bench, {}, "second")
    first.git("worktree", "add", "-q", second.path)
    second.sources = first.sources
    rebuild(second, HEADER, workspace="warm")
    assert compiled(second) == {"one.c"}
    rebuild(first, TWO, workspace="warm")
    rebuild(second, {"v.h": "#define V 3\n"}, workspace="warm")
    assert compiled(second) == {"one.c"}
    assert (first.run("./app"), second.run("./app")) == ("31", "23")


def test_warnings_of_other_files_stay_and_new_ones_are_marked(bench):
    def news(result):
        return {each["file"]: each["new"] for each in result["warnings"]}

    old = {"v.h": "#define V 1\nstatic int old;\n#warning old\n"}
    project = built(bench, made_with("CFLAGS = -Wall\n" + LINK) | old)
    result = rebuild(project, {"two.c": "int two(void) { int x; return 1; }\n"}, workspace="warm")
    assert (compiled(project), news(result)) == ({"two.c"}, {"v.h": False, "two.c": True})
    assert news(rebuild(project, HEADER, workspace="warm")) == {"two.c": False}


def test_a_source_that_is_compiled_twice_keeps_the_warnings_of_both(bench):
    makefile = "all: app b.o\nb.o: one.c\n\t$(CC) -DB -c one.c -o $@\n" + LINK
    one = "#ifdef B\n#warning b\n#else\n" + SOURCES["one.c"] + "#endif\n"
    project = built(bench, made_with(makefile) | {"one.c": one})
    assert rebuild(project, HEADER, workspace="warm")["warning_count"] == 1


def test_a_linker_warning_goes_with_its_cause(bench):
    risky = {"two.c": "char *tmpnam(char *);\nint two(void) { return !tmpnam(0); }\n"}
    project = built(bench, made_with(LINK) | risky)
    assert rebuild(project, HEADER, workspace="warm")["warning_count"] == 1
    assert rebuild(project, TWO, workspace="warm")["warning_count"] == 0


def test_folders_of_a_reused_workspace_have_the_time_of_a_new_one(bench):
    makefile = (
        "out:\n\tstat -c %Y edited used > $@\n\tcat edited/a >> $@\n\ttouch used/t; rm used/t\n"
    )
    project = built(bench, {"Makefile": makefile, "edited/a": "1", "used/b": ""})
    rebuild(project, {"edited/a": "2"}, workspace="empty")
