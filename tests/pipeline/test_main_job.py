"""`cachesvc build` in real projects: miss, hit, errors, limits and isolation."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest

from tests import ordinary_user
from tests.workbench import CACHESVC, HELLO, SYSTEM_PATH, wait_until

SOURCES = {name: HELLO[name] for name in ("main.c", "value.h")}
SHARED = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
    "add_library(value SHARED value.c)\nset_target_properties(value PROPERTIES SOVERSION 1)\n"
    "add_executable(app main.c)\ntarget_link_libraries(app value)\n",
    "value.c": "int value(void) { return 1; }\n",
    "main.c": '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value()); }\n',
}
MESON = SOURCES | {"meson.build": "project('p', 'c')\nexecutable('app', 'main.c')\n"}
CONFIGURE = SOURCES | {
    "configure": "#!/bin/sh\ncp Makefile.in Makefile\n",
    "Makefile.in": HELLO["Makefile"],
}


def paths(result):
    return sorted(artifact["path"] for artifact in result["artifacts"])


def noted(result, *words):
    return any(all(word in note for word in words) for note in result["notes"])


def processes_naming(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes():
                found.append(path.parent.name)
        except OSError:
            continue
    return found


@pytest.mark.parametrize(
    ("files", "program", "outputs"),
    [
        (HELLO, "./app", ["app"]),
        (CONFIGURE, "./app", ["app"]),
        (MESON, "build/app", ["build/app", "build/compile_commands.json"]),
        (SHARED, "build/app", ["build/app", "build/compile_commands.json", "build/libvalue.so.1"]),
    ],
    ids=["make", "configure", "meson", "cmake"],
)
def test_a_project_misses_then_hits_from_any_checkout(bench, files, program, outputs):
    first, second = bench.project(files), bench.project(files, "elsewhere/other name")
    miss = first.build(expect="miss")
    assert paths(miss) == outputs
    assert not noted(miss, "RUNPATH")
    assert first.run(program) == "1"
    built = first.snapshot()

    first.build(expect="hit")
    hit = second.build(expect="hit")
    assert hit["cache"]["key"] == miss["cache"]["key"]
    assert second.run(program) == "1"
    assert first.snapshot() == built
    differing = {path for path, _ in built.items() ^ second.snapshot().items()}
    assert differing == {"build/compile_commands.json"} & {*outputs}
    for path in differing:
        for entry in json.loads((second / path).read_text()):
            assert entry["directory"] == str(second / "build")
            assert entry["file"] in shlex.split(entry["command"])


def test_an_edit_gives_the_plain_builds_program_and_its_change_in_size(bench):
    project = bench.project()
    (before,) = project.build(expect="miss")["artifacts"]
    assert (before["format"], before["size_delta"]) == ("elf", None)
    assert before["dependencies"] == ["libc.so.6"]

    edit = {"value.h": "#define VALUE 2\nchar table[20000] = {1};\n"}
    project.write(edit)
    (after,) = project.build(expect="miss")["artifacts"]
    assert after["size_delta"] == after["size"] - before["size"] >= 20000
    plain = bench.project(HELLO | edit, "plain")
    plain.run("make")
    assert (project / "app").read_bytes() == (plain / "app").read_bytes()


def test_clang_is_keyed_apart_from_gcc(bench):
    project = bench.project()
    project.build(expect="miss")
    assert b"clang version" not in (project / "app").read_bytes()
    project.build("--toolchain", "clang", expect="miss")
    assert b"clang version" in (project / "app").read_bytes()
    assert project.run("./app") == "1"


def test_mingw_gives_a_windows_program(bench):
    project = bench.project()
    (artifact,) = project.build("--toolchain", "mingw-x86_64", expect="miss")["artifacts"]
    assert (artifact["path"], artifact["format"]) == ("app.exe", "pe")
    assert "KERNEL32.dll" in artifact["dependencies"]
    project.build("--toolchain", "mingw-x86_64", expect="hit")


def test_a_runpath_into_the_build_folder_leads_into_the_checkout(bench):
    project = bench.project(SHARED)
    for outcome in ("miss", "hit"):
        result = project.build("--", "cmake -B build && cmake --build build", expect=outcome)
        assert noted(result, "depends on its folder", "build/app"), result
    assert project.run("build/app") == "1"


def test_a_command_that_lacks_its_first_step_is_given_in_full(bench):
    result = bench.project(SHARED).build("--", "cmake", "--build", "build")
    assert result["status"] == "failed"
    assert noted(result, "cmake -S . -B build", "&& cmake --build build"), result


@pytest.mark.parametrize(
    ("compiler", "recipe"),
    [("gcc", "$(MAKE) -C src main.o"), ("clang", "$(CC) -c $(CURDIR)/src/main.c")],
)
def test_a_compile_error_has_a_place_relative_to_the_root(bench, compiler, recipe):
    source = "int main(void) {\n    return missing;\n}\n"
    project = bench.project({"Makefile": f"all:\n\t{recipe}\n", "src/main.c": source})
    done = project.cachesvc("build", "--json", "--toolchain", compiler)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["error_count"]) == (2, "failed", 1)
    (error,) = result["errors"]
    assert (error["file"], error["line"], error["column"]) == ("src/main.c", 2, 12)
    assert "missing" in error["message"]
    assert "missing" in result["tail_log"]
    assert "/workspace" not in done.stdout


def test_a_link_error_names_the_symbol_and_is_not_cached(bench):
    project = bench.project(HELLO | {"main.c": "int gone(void);\nint main(void) { gone(); }\n"})
    for _ in range(2):
        result = project.build("-e", "CFLAGS=-g")
        assert (result["status"], result["cache"]["outcome"]) == ("failed", "miss")
    error = result["errors"][0]
    assert (error["file"], error["line"]) == ("main.c", 2)
    assert "gone" in error["message"]
    assert not (project / "main.o").exists()


def test_warnings_come_with_a_hit_too(bench):
    project = bench.project(HELLO | {"value.h": "#define VALUE 1\n#warning careful\n"})
    warnings = project.build(expect="miss")["warnings"]
    assert [(each["file"], each["line"]) for each in warnings] == [("value.h", 2)]
    assert project.build(expect="hit")["warnings"] == [warnings[0] | {"new": False}]


def test_paths_in_the_log_are_relative_to_the_root(bench):
    script = '#!/bin/sh\necho "$PWD" -I"$PWD/a" "$PWD/(b).c" /x/workspace/c\nexit 1\n'
    result = bench.project({"build.sh": script}).build("--", "./build.sh")
    assert ". -Ia ./(b).c /x/workspace/c\n" in result["tail_log"]


@pytest.fixture
def endless(bench):
    """A project whose build leaves a child in a session of its own, and a word to find it by."""
    word = f"600.{int.from_bytes(os.urandom(4))}"
    script = (
        f"#!/bin/sh\ntrap 'exit 0' INT TERM\necho half > out\necho so far\n"
        f"setsid sleep {word} &\nwait\n"
    )
    return bench.project({"build.sh": script}), word


def test_a_timeout_ends_every_process_and_gives_the_partial_log(endless):
    project, word = endless
    done = project.cachesvc("build", "--json", "--timeout", "2", "--", "./build.sh")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"]) == (124, "timeout")
    assert "so far" in result["tail_log"]
    assert noted(result, "--timeout")
    assert processes_naming(word) == []
    assert not (project / "out").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_every_process_and_stores_nothing(endless, number):
    project, word = endless
    process = project.start("build", "--json", "--", "./build.sh", start_new_session=True)
    try:
        wait_until(lambda: processes_naming(word))
        os.killpg(process.pid, number)  # as a terminal does
        result = json.loads(process.communicate(timeout=60)[0])
    finally:
        process.kill()
    assert (process.returncode, result["status"]) == (130, "cancelled")
    assert "so far" in result["tail_log"]
    assert "so far" in project.cachesvc("log").stdout
    assert processes_naming(word) == []
    assert project.json("stats")["entries"] == 0


def test_an_ordinary_user_gets_a_miss_and_a_hit(bench):
    first, second = bench.project(), bench.project(name="second")
    for project, outcome in ((first, "miss"), (second, "hit")):
        done = ordinary_user.run(
            [CACHESVC, "build", "--json"],
            cwd=project.path,
            env=bench.env,
            own=[bench.path],
            capture_output=True,
        )
        assert done.returncode == 0, done
        result = json.loads(done.stdout)
        assert (result["cache"]["outcome"], result["artifacts"][0]["format"]) == (outcome, "elf")
        assert (project / "app").stat().st_uid == ordinary_user.UID
        assert project.run("./app") == "1"


def test_a_tool_in_the_home_folder_works_while_the_rest_stays_hidden(bench):
    tool = '#!/bin/sh\nexec gcc -DVALUE={} "$@"\n'
    files = {"opt/kit/bin/kit-gcc": tool.format(7), "diary": "private"}
    home = bench.project(files, "home/user")
    makefile = f"app: main.c\n\t$(CC) -o app main.c\n\ttest ! -e {home / 'diary'}\n"
    project = bench.project(SOURCES | {"value.h": "", "Makefile": makefile})
    env = {"HOME": str(home.path), "PATH": f"{home / 'opt/kit/bin'}:{SYSTEM_PATH}", "CC": "kit-gcc"}
    project.build(env=env, expect="miss")
    assert project.run("./app") == "7"
    project.build(env=env, expect="hit")
    home.write({"opt/kit/bin/kit-gcc": tool.format(8)})
    project.build(env=env, expect="miss")
    assert project.run("./app") == "8"


def test_a_build_without_a_container_is_keyed_apart(bench):
    project = bench.project({"Makefile": "out:\n\tpwd > out\n"})
    project.build("--sandbox", "none", expect="miss")
    assert (project / "out").read_text() not in ("/workspace\n", f"{project.path}\n")
    project.build(expect="miss")
    assert (project / "out").read_text() == f"{project.path}\n"
    project.build("--sandbox", "none", expect="hit")


def test_several_projects_below_the_folder_need_input(bench):
    makefile = "out:\n\techo made > out\n"
    project = bench.project({"one/Makefile": makefile, "libs/two/Makefile": makefile})
    project.commit()
    done = project.cachesvc("build", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"]) == (125, "need_input")
    assert [each["cwd"] for each in result["candidates"]] == ["libs/two", "one"]
    assert paths(project.build("-C", "libs/two", expect="miss")) == ["libs/two/out"]


def test_a_build_is_detected_from_a_folder_below_it(bench):
    project = bench.project({"Makefile": "out:\n\tcp src/in out\n", "src/in": "x"})
    project.commit()
    assert paths(project.build("-C", "src", expect="miss")) == ["out"]
    project.build(expect="hit")


def test_a_folder_with_nothing_to_build_is_an_error(bench):
    error = bench.project({"notes.txt": ""}).build()["error"]
    assert (error["code"], error["field"]) == ("no_build_found", "command")


def test_a_makefile_that_git_ignores_is_named(bench):
    error = bench.project(HELLO | {".gitignore": "Makefile"}).build()["error"]
    assert "cannot see Makefile" in error["message"]
    assert "`include`" in error["hint"]


def test_a_generated_file_left_by_a_native_build_is_not_passed_off_as_current(bench):
    project = bench.project({"Makefile": "out.txt: in\n\tcp in out.txt\n", "in": "old"})
    project.commit()
    project.run("make")
    project.write({"in": "new"})
    result = project.build(expect="miss")
    assert (project / "out.txt").read_text() == "new" or noted(result, "out.txt")


def test_odd_file_names_are_sources_and_outputs_like_any_other(bench):
    names = [os.fsdecode(b"caf\xe9"), "é 日本", "a\nb", "-rf", "[x]*", "q'\"\\", "\x1b[31m"]
    script = '#!/bin/sh\nmkdir out\nfor f in in/*; do cat "$f" > "out/${f#in/}"; done\n'
    files = {f"in/{name}": os.fsencode(name) for name in names} | {"build.sh": script}
    first, second = bench.project(files), bench.project(files, os.fsdecode(b"r\xe9pertoire"))
    first.commit()
    assert first.build("--", "./build.sh", expect="miss")["artifact_count"] == len(names)
    second.build("--", "./build.sh", expect="hit")
    for name in names:
        assert (second / "out" / name).read_bytes() == os.fsencode(name)
    for arguments in (("build", "--", "./build.sh"), ("show",), ("report",), ("history",)):
        done = second.cachesvc(*arguments)
        assert done.returncode == 0, done
        assert "\x1b" not in done.stdout

    first.write({f"in/{names[0]}": "new"})
    first.build("--", "./build.sh", expect="miss")
    assert (first / "out" / names[0]).read_text() == "new"
