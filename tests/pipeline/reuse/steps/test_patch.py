"""An edit runs only the Steps that it reaches, and no build tool."""

import pytest

from tests.pipeline.reuse.steps.projects import (
    AUTOMAKE,
    BROKEN,
    BUILD_TOOLS,
    CMAKE,
    CMAKE_LIBRARIES,
    HEADER,
    LIBTOOL,
    LINK,
    MESON,
    RECURSIVE,
    SOURCES,
    TWO,
    made_with,
    script,
)
from tests.rebuilds import built, compiled, last_build, lay_out, programs, rebuild

MAKEFILES = {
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
    "depfiles by a rule": LINK + "%.d: %.c\n\t$(CC) -MM $< > $@\n-include one.d two.d\n",
    "intermediate objects": LINK + ".INTERMEDIATE: main.o one.o two.o\n",
    "renamed into place": "app: main.o one.o two.o\n\t$(CC) -o new $^\n\tmv new $@\n",
    "script that always runs": "all: app\n\techo 1.0 > version\n" + LINK,
}
WITH_MAKEFILES = ("--", "cmake -B build -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON && cmake --build build")


def patched(project, edits, *args):
    result = rebuild(project, edits, *args, workspace="warm")
    assert not programs(result) & BUILD_TOOLS, result["steps"]
    return result


def test_an_edit_runs_what_it_reaches_and_a_comment_links_nothing(bench):
    project = built(bench, made_with(LINK))
    result = patched(project, HEADER)
    ran = {e["command"]: e["changed"] for e in result["steps"] if e["outcome"] == "ran"}
    assert ran == {"cc -c -o one.o one.c": ["v.h"], "cc -o app main.o one.o two.o": ["one.o"]}
    assert (result["cache"]["steps"], project.run("./app")) == ({"reused": 2, "ran": 2}, "22")
    result = patched(project, {"two.c": SOURCES["two.c"] + "/* a comment */\n"})
    assert (result["cache"]["steps"], compiled(result)) == ({"reused": 3, "ran": 1}, {"two.c"})


@pytest.mark.heavy
@pytest.mark.parametrize("style", MAKEFILES)
def test_a_header_edit_compiles_one_source(bench, style):
    project = built(bench, made_with(MAKEFILES[style]))
    result = rebuild(project, HEADER)
    assert (compiled(result), project.run("./app")) == ({"one.c"}, "22")

    assert "make" not in programs(result)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("files", "args"),
    [
        pytest.param(RECURSIVE, (), id="recursive make"),
        pytest.param({"CMakeLists.txt": CMAKE_LIBRARIES}, (), id="cmake ninja"),
        pytest.param({"CMakeLists.txt": CMAKE_LIBRARIES}, WITH_MAKEFILES, id="cmake make"),
        pytest.param(MESON, (), id="meson"),
        pytest.param(AUTOMAKE, ("-o", "app", "-o", "libx.a"), id="automake"),
        pytest.param(LIBTOOL, ("-o", ".libs/libx.so.0.0.0"), id="libtool"),
    ],
)
def test_an_edit_an_error_and_its_fix_each_compile_one_source(bench, files, args):
    project = built(bench, SOURCES | files, *args)
    project.write(HEADER)
    project.build(*args, expect="miss")
    result = last_build(project)
    assert (compiled(result), programs(result) & BUILD_TOOLS) == ({"one.c"}, set())
    project.write(BROKEN)
    assert project.build(*args)["errors"][0]["file"] == "two.c"
    assert compiled(last_build(project)) & SOURCES.keys() == {"two.c"}
    assert compiled(patched(project, TWO, *args)) == {"two.c"}


@pytest.mark.heavy
def test_ninja_compiles_one_source_of_41(bench):
    others = {f"f{n}.c": f"int f{n};\n" for n in range(38)}
    lists = CMAKE + f"add_executable(app main.c one.c two.c {' '.join(others)})\n"
    project = built(bench, SOURCES | others | {"CMakeLists.txt": lists})
    assert compiled(patched(project, TWO)) == {"two.c"}


def test_a_generator_with_redirected_files_runs_only_for_its_own_input(bench):
    files = made_with(LINK + "one.o: v.h\nv.h: v.in\n\t./gen <$< >$@\n")
    del files["v.h"]
    gen = script('read value; echo "#define V $value"')
    project = built(bench, files | {"v.in": "1\n", "gen": gen})
    result = patched(project, {"v.in": "5\n"})
    assert ("gen" in programs(result), compiled(result)) == (True, {"one.c"})
    result = patched(project, {"one.c": '#include "v.h"\nint one(void) { return -V; }\n'})
    assert (programs(result), project.run("./app")) == ({"cc"}, "15")


@pytest.mark.heavy
def test_a_program_that_the_build_runs_is_run_again(bench):
    project = built(bench, made_with("out: app\n\t./app > $@\n" + LINK), "-o", "out")
    assert compiled(patched(project, HEADER, "-o", "out")) == {"one.c"}
    assert (project / "out").read_text() == "22\n"


@pytest.mark.heavy
def test_make_does_not_run_for_a_file_that_it_only_dates(bench):
    project = built(bench, made_with(LINK + "main.o: win.h\n") | {"win.h": "int a;\n"})
    assert compiled(patched(project, TWO | {"win.h": "int bc;\n"})) == {"two.c"}


@pytest.mark.heavy
def test_a_link_error_and_its_fix_compile_one_source(bench):
    project = built(bench, made_with(LINK))
    assert compiled(rebuild(project, {"two.c": "int other;\n"}, status="failed")) == {"two.c"}
    assert compiled(patched(project, TWO)) == {"two.c"}


def test_a_fix_resumes_the_patch_that_failed(bench):
    project = built(bench, made_with(MAKEFILES["static library"]))
    failed = rebuild(project, HEADER | BROKEN, status="failed")
    assert [e["command"] for e in failed["steps"] if e["outcome"] == "ran"].count(
        "cc -c -o two.o two.c"
    ) == 1
    rebuild(project, {"two.c": "still broken\n"}, status="failed")
    # The header's edit has been compiled, but not yet archived.
    result = patched(project, {"two.c": SOURCES["two.c"]})
    assert (compiled(result), project.run("./app")) == (set(), "22")


def test_a_fix_may_add_a_file_where_the_failed_step_left_one(bench):
    rule = "app: main.c\n\tsh make.sh\n"
    script = "cc -o app main.c || { echo left > note; exit 1; }\n"
    project = built(bench, {"Makefile": rule, "make.sh": script, "main.c": "int main(){}\n"})
    rebuild(project, {"main.c": "broken\n"}, status="failed")
    rebuild(project, {"main.c": '#include "note"\n', "note": "int main(){}\n"})


def test_a_workspace_keeps_its_size_after_a_patch_that_is_given_up(bench):
    project = built(bench, made_with(LINK) | {"large": "x" * 3_000_000})
    rebuild(project, BROKEN, status="failed")
    assert project.json("stats")["size_bytes"] > 3_000_000


@pytest.mark.heavy
def test_two_worktrees_that_take_turns_are_both_patched(bench):
    first = lay_out(bench, made_with(LINK))
    first.commit()
    first.build(expect="miss")
    second = lay_out(bench, {}, "second")
    first.git("worktree", "add", "-q", second.path)
    second.sources = first.sources
    assert compiled(patched(second, HEADER)) == {"one.c"}
    assert compiled(patched(first, TWO)) == {"two.c"}
    assert compiled(patched(second, {"v.h": "#define V 3\n"})) == {"one.c"}
    assert (first.run("./app"), second.run("./app")) == ("31", "23")


DEPFILE = {
    "build.ninja": "rule cc\n  command = cc -MMD -MF $out.d -c $in -o $out\n"
    "  depfile = $out.d\n  deps = gcc\nbuild m.o: cc m.c\n",
    "m.c": "int m;\n",
    "x.h": "#define X 2\n",
}
INCLUDE = {"m.c": '#include "x.h"\nint m = X;\n'}


@pytest.mark.heavy
def test_a_new_include_reaches_a_reader_of_ninjas_log(bench):
    makefile = "out:\n\tninja\n\tninja -t deps | grep -v mtime > out\n"
    project = built(bench, DEPFILE | {"Makefile": makefile}, "-o", "out")
    rebuild(project, INCLUDE, "-o", "out")
    assert "x.h" in (project / "out").read_text()


@pytest.mark.heavy
def test_ninjas_log_may_be_out_of_date_only_until_it_gets_a_reader(bench):
    files = {"Makefile": "out:\n\tninja\n\tninja\n\tsh list.sh\n", "list.sh": "echo > out\n"}
    project = built(bench, DEPFILE | files, "-o", "out")
    patched(project, INCLUDE, "-o", "out")
    rebuild(project, {"list.sh": "grep -ac x.h .ninja_deps > out; true\n"}, "-o", "out")
    assert (project / "out").read_text() == "1\n"


@pytest.mark.heavy
def test_a_header_that_only_make_had_looked_at_can_be_included(bench):
    project = built(bench, made_with(LINK + "two.o: x.h\n") | {"x.h": "#define X 7\n"})
    for edit in (
        {"two.c": '#include "x.h"\nint two(void) { return X; }\n'},
        {"x.h": "#define X 8\n"},
    ):
        assert compiled(patched(project, edit)) == {"two.c"}
