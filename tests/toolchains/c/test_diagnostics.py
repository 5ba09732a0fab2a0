"""Diagnostics are read from the logs that the real tools write."""

import pytest

import toolchains
from tests.toolchains.project import MAIN, detected, run, write

CALLS_ABSENT = "int absent(void);\nint main(void) { return absent(); }\n"
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
compilers = pytest.mark.parametrize("cc", ["gcc", "clang"])


def diagnose(root, files, command=None, directory="", **environment):
    write(root, files)
    steps = [command.split()] if command else detected(root / directory)
    _, log = run(root / directory, steps, environment)
    found = toolchains.parse_log(
        log,
        workspace=str(root),
        directory=directory,
        exists=lambda p: (root / p).is_file(),
        read=lambda p: (root / p).read_text(),
    )
    print(log)
    assert not any(str(root) in d.message or "\x1b" in d.message for d in found)
    return found


@compilers
def test_a_coloured_compile_error_has_its_place_and_no_echo(tmp_path, cc):
    files = {
        "my app/src/a.c": 'int f(void) {\nreturn oops + *"b.c:1:2: error: quoted";\n}\n',
        "my app/Makefile": "all:\n\t$(CC) -fdiagnostics-color=always -c src/a.c\n",
    }
    [error] = diagnose(tmp_path, files, directory="my app", CC=cc)
    assert error[:4] == ("error", "my app/src/a.c", 2, 8)
    assert "oops" in error.message
    assert error.unit == "my app/src/a.c"


@compilers
@pytest.mark.parametrize(("flag", "severity"), [("", "warning"), ("-Werror", "error")])
def test_werror_keeps_the_code(tmp_path, cc, flag, severity):
    files = {"a.c": "void f(void) { int idle; }\n"}
    [found] = diagnose(tmp_path, files, f"{cc} -Wall {flag} -c a.c")
    assert (found.severity, found.code) == (severity, "-Wunused-variable")
    assert "[" not in found.message


@compilers
def test_warnings_in_headers_belong_to_each_unit_that_includes_them(tmp_path, cc):
    files = {
        "inc/one.h": "void f(void) { int a; }\nvoid g(void) { int b; }\n",
        "inc/two.h": "void h(void) { int c; }\n",
        "inc/all.h": '#include "one.h"\n#include "two.h"\nvoid i(void) { int d; }\n',
        "x.c": '#include "inc/all.h"\n',
        "y.c": '#include "inc/all.h"\n',
    }
    found = diagnose(tmp_path, files, f"{cc} -Wall -c x.c y.c")
    places = [("inc/one.h", 1), ("inc/one.h", 2), ("inc/two.h", 1), ("inc/all.h", 3)]
    assert [(d.unit, d.file, d.line) for d in found] == [
        (unit, *place) for unit in ("x.c", "y.c") for place in places
    ]


def test_parallel_sub_makes_with_equal_file_names_stay_apart(tmp_path):
    files = {"Makefile": ".PHONY: a b\nall: a b\na b:\n\t$(MAKE) -C $@\n"}
    for name in "ab":
        files[f"{name}/Makefile"] = "all:\n\tcc -Wall -c x.c\n"
        files[f"{name}/x.c"] = f"void f(void) {{ int in_{name}; }}\n"
    found = diagnose(tmp_path, files, **toolchains.parallel_environment(2, {}))
    assert sorted((d.file, d.message[-2]) for d in found) == [("a/x.c", "a"), ("b/x.c", "b")]


@pytest.mark.parametrize(
    "script",
    [
        {"CMakeLists.txt": CMAKE + "add_executable(app src/main.c)\n"},
        {"meson.build": "project('p', 'c')\nexecutable('app', 'src/main.c')\n"},
    ],
    ids=["cmake", "meson"],
)
def test_errors_from_a_build_folder_name_the_source(tmp_path, script):
    [error] = diagnose(tmp_path, {**script, "src/main.c": '#include "absent.h"\n'})
    assert (error.file, error.line, error.unit) == ("src/main.c", 1, "src/main.c")
    [error] = diagnose(tmp_path, {"src/main.c": CALLS_ABSENT}, "ninja -C build")
    assert (error.file, error.unit) == ("src/main.c", None)


@pytest.mark.parametrize(
    "driver", ["gcc", "clang", "gcc -fuse-ld=gold", "clang -fuse-ld=lld", "x86_64-w64-mingw32-gcc"]
)
def test_each_linker_s_errors_are_read(tmp_path, driver):
    files = {"main.c": CALLS_ABSENT, "a.c": MAIN, "b.c": MAIN}
    [error] = diagnose(tmp_path, files, f"{driver} main.c")
    assert (error.file, error.unit) == ("main.c", None)
    assert "undefined" in error.message and "absent" in error.message
    [error] = diagnose(tmp_path, {}, f"{driver} -gdwarf-4 main.c")
    assert (error.file, error.line, error.unit) == ("main.c", 2, None)
    [error] = diagnose(tmp_path, {}, f"{driver} a.c b.c")
    assert error.message.startswith(("multiple definition", "duplicate symbol"))
    [error] = diagnose(tmp_path, {}, f"{driver} a.c -lnowhere")
    assert "-lnowhere" in error.message


@compilers
def test_driver_and_assembler_errors_are_read(tmp_path, cc):
    [error] = diagnose(tmp_path, {"a.c": MAIN}, f"{cc} --no-such-flag a.c")
    assert error.file is None and "--no-such-flag" in error.message
    [error] = diagnose(tmp_path, {"a.s": "nop\nnonsense\n"}, f"{cc} -c a.s")
    assert (error.file, error.line) == ("a.s", 2)


@pytest.mark.parametrize(
    ("name", "text", "file", "line", "message"),
    [
        ("Makefile", "all:\n  true\n", "Makefile", 2, "missing separator"),
        ("Makefile", "all: gone.c\n", None, None, "No rule to make target 'gone.c'"),
        ("Makefile", "all:\n\tfalse\n", "Makefile", 2, "[all] Error 1"),
        ("Makefile", "all:\n\t$(MAKE) x\nx:\n\tfalse\n", "Makefile", 4, "[x] Error 1"),
        ("Makefile", "all:\n\tno-such-tool x\n", None, None, "no-such-tool"),
        ("build.ninja", "build x: nothing\n", "build.ninja", 1, "unknown build rule"),
        ("build.ninja", "rule r\n command = false\nbuild x: r\n", None, None, "FAILED: x"),
        ("CMakeLists.txt", CMAKE + 'message(FATAL_ERROR "a\nb")', "CMakeLists.txt", 3, "a b"),
        ("meson.build", "project('p')\nerror('no luck')\n", "meson.build", 2, "no luck"),
        ("configure.ac", "AC_INIT([p],[1])\nAC_MSG_FAILURE([bad])\nAC_OUTPUT", None, None, "bad"),
    ],
)
def test_a_build_tool_s_own_failure_is_one_error(tmp_path, name, text, file, line, message):
    [error] = diagnose(tmp_path, {name: text})
    assert (error.severity, error.file, error.line, error.unit) == ("error", file, line, None)
    assert message in error.message


def test_failures_that_a_build_ignores_are_not_errors(tmp_path):
    makefile = "V := $(shell no-such-tool)\nall:\n\t-false\n"
    assert diagnose(tmp_path, {"Makefile": makefile}) == []


def test_a_very_long_message_keeps_its_place_and_code(tmp_path):
    files = {"a.c": f"void f(void) {{ int {'v' * 100_000}; }}\n"}
    [found] = diagnose(tmp_path, files, "gcc -Wall -c a.c a.c")
    assert (found.file, found.code) == ("a.c", "-Wunused-variable")
    assert len(found.message) < 5000
