"""The log and the warnings are a clean build's, whichever Steps ran."""

import os

import pytest

from tests.pipeline.reuse.steps.projects import (
    BUILD_TOOLS,
    CMAKE,
    CMAKE_APP,
    HEADER,
    LINK,
    RECURSIVE,
    SOURCES,
    TWO,
    comment,
    made_with,
)
from tests.rebuilds import built, compiled, programs, rebuild, warnings

WARNED = {
    "main.c": SOURCES["main.c"] + "#warning main\n",
    "one.c": "#warning one\n" + SOURCES["one.c"],
}
MOVED = {"two.c": "\n\n#warning two\n" + SOURCES["two.c"]}
NESTED = {"lib/one.c": WARNED["one.c"], "src/main.c": WARNED["main.c"]}
HEAVY = pytest.mark.heavy


def places(result):
    return sorted((os.path.basename(file), line) for file, line, _, _ in warnings(result))


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"Makefile": LINK}, id="make"),
        pytest.param(RECURSIVE | NESTED, id="recursive make", marks=HEAVY),
        pytest.param({"CMakeLists.txt": CMAKE + CMAKE_APP}, id="ninja", marks=HEAVY),
    ],
)
def test_warnings_of_files_that_were_not_compiled_again_keep_their_lines(bench, files):
    project = built(bench, SOURCES | WARNED | files)
    kept = [("main.c", 3), ("one.c", 1)]
    for edit, added in (
        (MOVED, [("two.c", 3)]),
        ({"two.c": "\n" + MOVED["two.c"]}, [("two.c", 4)]),
        (TWO, []),
    ):
        result = rebuild(project, edit)
        assert (compiled(result), programs(result) & BUILD_TOOLS) == ({"two.c"}, set())
        assert places(result) == kept + added


@HEAVY
def test_the_log_of_a_patch_and_of_a_replay_is_the_clean_one(bench):
    args = ("--", "make", "-j1")
    project = built(bench, made_with(LINK) | WARNED, *args)
    for edit in ({"one.c": "\n" + WARNED["one.c"]} | MOVED, comment(project)):
        assert rebuild(project, edit, *args)["cache"]["steps"]["reused"]
        assert project.cachesvc("log").stdout == project.clean_log()


@HEAVY
def test_warnings_of_other_files_stay_and_new_ones_are_marked(bench):
    def news(result):
        return {each["file"]: each["new"] for each in result["warnings"]}

    old = {"v.h": "#define V 1\nstatic int old;\n#warning old\n"}
    project = built(bench, made_with("CFLAGS = -Wall\n" + LINK) | old)
    result = rebuild(project, {"two.c": "int two(void) { int x; return 1; }\n"}, workspace="warm")
    assert (compiled(result), news(result)) == ({"two.c"}, {"v.h": False, "two.c": True})
    assert news(rebuild(project, HEADER, workspace="warm")) == {"two.c": False}


@HEAVY
def test_a_source_that_is_compiled_twice_keeps_the_warnings_of_both(bench):
    makefile = "all: app b.o\nb.o: one.c\n\t$(CC) -DB -c one.c -o $@\n" + LINK
    one = "#ifdef B\n#warning b\n#else\n" + SOURCES["one.c"] + "#endif\n"
    project = built(bench, made_with(makefile) | {"one.c": one})
    assert rebuild(project, HEADER, workspace="warm")["warning_count"] == 1


@HEAVY
def test_a_linker_warning_goes_with_its_cause(bench):
    risky = {"two.c": "char *tmpnam(char *);\nint two(void) { return !tmpnam(0); }\n"}
    project = built(bench, made_with(LINK) | risky)
    assert rebuild(project, HEADER, workspace="warm")["warning_count"] == 1
    assert rebuild(project, TWO, workspace="warm")["warning_count"] == 0


QUIET, UNUSED = "int m;\n", "static int unused;\n"
TWO_FOLDERS = {"a/m.c": QUIET, "b/m.c": UNUSED, "a/Makefile": "m.o:\n", "b/Makefile": "m.o:\n"}
NINJA_RULE = "rule run\n  command = $line\n"


def in_two_folders(*lines):
    recipe = "".join(f"\t{line}\n" for line in (*lines, "cat a/m.o b/m.o > out"))
    return TWO_FOLDERS | {"Makefile": "export CFLAGS = -Wall\nall:\n" + recipe}


def warned_by_patch(project, edit, *args):
    result = rebuild(project, edit, *args, workspace="warm")
    assert not programs(result) & BUILD_TOOLS, result["steps"]
    return [file for file, _, _, _ in warnings(result)]


@HEAVY
@pytest.mark.parametrize(
    "lines",
    [("ninja -f b.ninja", "$(MAKE) -C a m.o"), ("ninja -f both.ninja",)],
    ids=["beside ninja", "within ninja"],
)
def test_a_first_warning_is_in_the_folder_of_its_make(bench, lines):
    b = NINJA_RULE + "build b/m.o: run\n  line = cc -Wall -c b/m.c -o b/m.o\n"
    both = b + "build a/m.o: run\n  line = MAKEFLAGS= make -C a m.o\n"
    files = in_two_folders(*lines) | {"b.ninja": b, "both.ninja": both}
    project = built(bench, files, "-o", "out")
    assert warned_by_patch(project, {"a/m.c": UNUSED}, "-o", "out") == ["a/m.c", "b/m.c"]


@HEAVY
def test_a_warning_that_returns_to_copied_text_is_in_its_folder(bench):
    args = ("-o", "out", "--", "make", "-j2", "-O")
    project = built(bench, in_two_folders("$(MAKE) -C a m.o", "$(MAKE) -C b m.o"), *args)
    assert warned_by_patch(project, {"b/m.c": QUIET}, *args) == []
    assert warned_by_patch(project, {"b/m.c": "\n" + UNUSED}, *args) == ["b/m.c"]
    assert rebuild(project, {"a/m.c": UNUSED}, *args)["warning_count"] == 2
