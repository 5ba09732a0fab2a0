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
