"""One tree on several toolchains, and smoke tests of what they build."""

import json
import os
import signal

import pytest
import ziglang

from tests.workbench import HELLO, SYSTEM_PATH, wait_until

pytestmark = pytest.mark.heavy

WITH_ZIG = {"PATH": f"{SYSTEM_PATH}:{os.path.dirname(ziglang.__file__)}"}
EXITS = "int main(int count, char **words) { return count - 1; }\n"
SMOKED = '[targets.default]\nsmoke = "{}"\n'


def cells(matrix):
    return {cell["toolchain"]: cell for cell in matrix["cells"]}


def test_a_smoke_test_runs_on_misses_and_hits_and_sees_the_sources(bench):
    files = {"check.sh": "#!/bin/sh\n./app | cmp - expected\n", "expected": "1\n"}
    project = bench.project(HELLO | files | {"cachesvc.toml": SMOKED.format("app && ./check.sh")})
    smoke = project.build("--no-restore", expect="miss")["smoke"]
    assert (smoke["status"], smoke["runner"], smoke["tail_log"]) == ("passed", "native", "1\n")
    project.write({"expected": "2\n"})
    result = project.build()
    assert (result["status"], result["cache"]["outcome"], result["exit_code"]) == (
        "failed",
        "hit",
        1,
    )
    assert "smoke test failed" in result["summary"]
    assert "differ" in result["tail_log"]
    assert project.json("show")["smoke"] == result["smoke"]
    assert project.run("./app") == "1"


def test_a_smoke_test_leaves_no_mark_and_has_a_time_limit(bench):
    project = bench.project(
        HELLO | {"spoil.sh": "#!/bin/sh\necho x > app; echo x > new; sleep 600\n"}
    )
    project.build(expect="miss")
    before = project.snapshot()
    result = project.build("--smoke", "./spoil.sh", "--timeout", "1")
    assert (result["status"], result["exit_code"]) == ("timeout", 124)
    assert project.snapshot() == before
    assert project.build("--smoke", "app", expect="hit")["smoke"]["tail_log"] == "1\n"


def test_the_matrix_tells_errors_of_some_platforms_from_those_of_all(bench):
    header = "#ifdef _WIN32\n#include <sys/wait.h>\n#endif\n#define VALUE 1\n"
    project = bench.project(HELLO | {"value.h": header})
    chosen = ("--toolchain", "gcc", "--toolchain", "mingw-x86_64")
    matrix = project.json("matrix", *chosen)
    assert [cell["status"] for cell in matrix["cells"]] == ["success", "failed"]
    assert [(e["file"], e["line"], e["toolchains"], e["everywhere"]) for e in matrix["errors"]] == [
        ("value.h", 2, ["mingw-x86_64"], False)
    ]
    text = project.cachesvc("matrix", *chosen)
    assert text.returncode == 1
    assert "only mingw-x86_64: value.h:2" in text.stdout
    assert not (project / "app").exists()
    project.build("--toolchain", "gcc", expect="hit")

    project.write({"value.h": "#error no\n"})
    assert project.json("matrix", *chosen)["errors"][0]["everywhere"]


def test_a_missing_toolchain_is_reported_with_its_cure(bench):
    project = bench.project()
    matrix = project.json("matrix", "--toolchain", "zig-macos-aarch64")
    (cell,) = matrix["cells"]
    assert (matrix["status"], cell["status"]) == ("failed", "not_installed")
    assert "conda-forge" in cell["hint"]
    assert project.json("matrix", "--toolchain", "msvc")["error"]["code"] == "unknown_toolchain"


def test_a_build_that_ignores_the_toolchain_does_not_pass_for_its_platform(bench):
    project = bench.project({"Makefile": "app:\n\tgcc -o app main.c\n", "main.c": EXITS})
    for name in ("mingw-x86_64", "gcc-aarch64"):
        (cell,) = project.json("matrix", "--toolchain", name)["cells"]
        assert cell["status"] == "wrong_platform"


def test_five_platforms_are_built_cached_and_run_where_they_can_be(bench):
    makefile = "app: main.o\n\t$(AR) rc libm.a main.o\n\t$(CC) -o app libm.a\n"
    project = bench.project(HELLO | {"Makefile": makefile})
    first = cells(project.json("matrix", "--smoke", "app", env=WITH_ZIG))
    assert {
        name: (cell["status"], cell["artifacts"][0]["format"], cell["smoke"]["runner"])
        for name, cell in first.items()
    } == {
        "gcc": ("success", "elf", "native"),
        "clang": ("success", "elf", "native"),
        "mingw-x86_64": ("success", "pe", "wine"),
        "gcc-aarch64": ("success", "elf", "qemu-aarch64"),
        "zig-macos-aarch64": ("success", "macho", None),
    }, first
    assert first.pop("zig-macos-aarch64")["smoke"]["status"] == "not_run"
    assert {cell["smoke"]["tail_log"] for cell in first.values()} == {"1\n"}
    again = project.json("matrix", env=WITH_ZIG)
    assert {cell["cache"] for cell in again["cells"]} == {"hit"}

    project.write({"main.c": EXITS})
    failing = cells(project.json("matrix", "--smoke", "app a b c"))
    assert failing.pop("zig-macos-aarch64")["status"] == "not_installed"
    assert {(c["status"], c["smoke"]["exit_code"]) for c in failing.values()} == {
        ("smoke_failed", 3)
    }

    cmake = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(app main.c)\n"
    meson = "project('p', 'c')\nexecutable('app', 'main.c')\n"
    crosses = [f"--toolchain={n}" for n in ("mingw-x86_64", "gcc-aarch64", "zig-macos-aarch64")]
    for name, text, chosen in (
        ("meson.build", meson, crosses[:2]),
        ("CMakeLists.txt", cmake, crosses),
    ):
        project.write({name: text})
        matrix = project.json("matrix", *chosen, env=WITH_ZIG)
        assert matrix["status"] == "success", matrix


def test_cancelling_a_smoke_test_cancels_the_matrix(bench):
    project = bench.project(HELLO | {"wait.sh": "#!/bin/sh\necho begun; sleep 600\n"})
    process = project.start("matrix", "--json", "--toolchain=gcc", "--smoke=./wait.sh")
    logs = "v1/workspaces/*/scratch/log"
    wait_until(lambda: [p for p in bench.store.glob(logs) if p.read_text() == "begun\n"])
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate(timeout=60)[0])["status"] == "cancelled"
