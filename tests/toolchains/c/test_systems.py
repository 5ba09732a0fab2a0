"""Detected commands build real projects, and leave the outputs that a user wants."""

import os
import shutil

import pytest

import toolchains
from tests.toolchains.project import MAIN, SYSTEM_PATH, detected, listing, run, write

pytestmark = pytest.mark.heavy

SOURCES = {"x.c": "int x(void) { return 0; }\n", "main.c": "int x(void);\nint main() { x(); }\n"}
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
PROGRAMS = {
    "make": {"Makefile": "CC = gcc\napp: main.c\n\t$(CC) -o app main.c\n"},
    "cmake": {"CMakeLists.txt": CMAKE + "add_executable(app main.c)\n"},
    "meson": {"meson.build": "project('p', 'c')\nexecutable('app', 'main.c')\n"},
    "configure": {
        "configure.ac": "AC_INIT([p],[1])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.in": "app: main.c\n\t@CC@ -o app main.c\n",
    },
}


def on_disk(top):
    def read(path):
        return (top / path).read_bytes() if (top / path).is_file() else b""

    return toolchains.Sources(lambda folder: os.listdir(top / folder), read, None, None, None)


def build(root, files, steps=None, environment=()):
    write(root, files)
    code, log = run(root, steps or detected(root), environment)
    assert code == 0, log
    return toolchains.outputs_among(listing(root) - set(files), files.__contains__)


def test_the_preferred_system_is_chosen_and_the_rest_are_named():
    names = ["Makefile", "configure", "meson.build", "CMakeLists.txt", "build.ninja", "build"]
    recipe = toolchains.detect(names, lambda tool: False)
    assert (recipe.system, recipe.others) == ("cmake", ("meson", "configure", "make", "ninja"))
    assert recipe.steps[1] == ("cmake", "--build", "_build")
    assert "Ninja" not in recipe.steps[0]
    assert toolchains.detect(["README"], lambda tool: True) is None


@pytest.mark.parametrize(
    "script",
    [
        {
            "CMakeLists.txt": CMAKE + "enable_testing()\nadd_library(x SHARED x.c)\n"
            "set_target_properties(x PROPERTIES SOVERSION 1)\n"
            "add_executable(app main.c)\ntarget_link_libraries(app x)\n"
        },
        {
            "meson.build": "project('p', 'c')\nx = library('x', 'x.c', soversion: 1)\n"
            "executable('app', 'main.c', link_with: x)\n"
        },
    ],
    ids=["cmake", "meson"],
)
def test_the_outputs_alone_run_from_another_folder(tmp_path, script):
    outputs = build(tmp_path / "one", {**SOURCES, **script})
    names = ("app", "compile_commands.json", "libx.so", "libx.so.1")
    assert outputs == [f"build/{name}" for name in names]
    (tmp_path / "build").mkdir()
    for path in outputs:
        shutil.copy(tmp_path / "one" / path, tmp_path / path, follow_symlinks=False)
    shutil.rmtree(tmp_path / "one")
    assert run(tmp_path, [["build/app"]]) == (0, "")


def test_libtool_keeps_real_programs_and_automake_subfolders_are_fragments(tmp_path):
    files = {
        **{f"src/{name}": text for name, text in SOURCES.items()},
        "configure.ac": "AC_INIT([p],[1])\nAM_INIT_AUTOMAKE([foreign])\nLT_INIT\n"
        "AC_CONFIG_HEADERS([config.h])\nAC_CONFIG_FILES([Makefile src/Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "SUBDIRS = src\n",
        "src/Makefile.am": "lib_LTLIBRARIES = libx.la\nlibx_la_SOURCES = x.c\n"
        "bin_PROGRAMS = app\napp_SOURCES = main.c\napp_LDADD = libx.la\n",
    }
    names = ["app", "libx.a", "libx.so", "libx.so.0", "libx.so.0.0.0"]
    assert build(tmp_path, files) == [*(f"src/.libs/{name}" for name in names), "src/app"]
    make = toolchains.detect(["Makefile"], lambda tool: True)
    assert toolchains.is_fragment("src", make, on_disk(tmp_path))
    assert not toolchains.is_fragment("", make, on_disk(tmp_path))


def test_cmake_subfolders_are_fragments(tmp_path):
    files = {
        "CMakeLists.txt": CMAKE + "add_subdirectory(src)\n",
        "src/CMakeLists.txt": "# project(no)\nadd_executable(app main.c)\n",
        "src/main.c": MAIN,
    }
    assert build(tmp_path, files, [["cmake", "-B", "b"], ["make", "-C", "b"]]) == ["b/src/app"]
    for folder, expected in {"": False, "src": True, "b": False, "b/src": True}.items():
        recipe = toolchains.detect(os.listdir(tmp_path / folder), lambda tool: True)
        assert toolchains.is_fragment(folder, recipe, on_disk(tmp_path)) == expected


def test_objects_are_outputs_only_when_there_is_nothing_else(tmp_path):
    assert build(tmp_path / "a", SOURCES, [["cc", "-MD", "-c", "x.c"]]) == ["x.o"]
    steps = [["cc", "-c", "x.c"], ["ar", "rc", "libx.a", "x.o"]]
    assert build(tmp_path / "b", SOURCES, steps) == ["libx.a"]


@pytest.mark.parametrize("system", PROGRAMS)
@pytest.mark.parametrize(("preset", "mark"), [("clang", b"clang"), ("mingw-x86_64", b"PE\0\0")])
def test_a_preset_decides_the_compiler(tmp_path, system, preset, mark):
    files = {**PROGRAMS[system], "main.c": MAIN}
    write(tmp_path, files)
    steps = toolchains.apply_preset(detected(tmp_path), preset)
    toolchain = toolchains.locate(
        steps,
        {},
        preset=preset,
        search=toolchains.search_of(SYSTEM_PATH, str(tmp_path)),
        home="/h",
        trusted=(),
    )
    write(tmp_path, toolchains.preset_named(preset)[1].files)
    steps = [[word.replace(toolchains.PRESET_FILES, ".") for word in step] for step in steps]
    outputs = build(tmp_path, files, steps, toolchain.environment)
    [program] = [path for path in outputs if path.endswith(("app", "app.exe"))]
    assert mark in (tmp_path / program).read_bytes()


@pytest.mark.parametrize(
    ("system", "command"),
    [
        ("cmake", "cmake --build out"),
        ("cmake", "ninja -C out"),
        ("cmake", "make -C out"),
        ("meson", "ninja -Cout"),
        ("meson", "meson compile -C out"),
        ("configure", "make"),
    ],
)
def test_the_suggested_command_builds(tmp_path, system, command):
    files = {**PROGRAMS[system], "main.c": MAIN}
    write(tmp_path, files)
    steps = (tuple(command.split()),)
    joined = toolchains.missing_step(steps, files, run(tmp_path, steps)[1])
    assert joined[-1:] == steps
    made = {os.path.basename(path) for path in build(tmp_path, files, joined)}
    assert made - {"compile_commands.json"} == {"app"}


def test_a_wrong_target_is_not_a_missing_step(tmp_path):
    write(tmp_path, PROGRAMS["make"])
    steps = (("make", "absent"),)
    log = run(tmp_path, steps)[1]
    assert toolchains.missing_step(steps, ["Makefile", "configure"], log) is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [("", "-j3"), ("-j2", "-j2"), ("k", "-j3"), ("k -j2 --jobserver-auth=7,8", "-j2")],
)
def test_make_takes_the_cpu_count_unless_the_user_gave_one(tmp_path, given, expected):
    write(tmp_path, {"Makefile": "all:\n\t@echo $(MAKEFLAGS)\n"})
    words = run(tmp_path, [["make"]], toolchains.parallel_environment(3, {"MAKEFLAGS": given}))
    assert {expected, *given[:1].strip("-")} <= set(words[1].split())


def test_compilers_are_build_commands_and_interpreters_are_not():
    allowed = ["make", "gcc-12", "clang++-17", "x86_64-w64-mingw32-gcc-posix", "arm-none-eabi-g++"]
    refused = ["sh", "python3", "clang-format", "gcc-ar", "/tmp/gcc", "-gcc", "tcc", ""]
    assert list(filter(toolchains.is_build_command, allowed + refused)) == allowed
