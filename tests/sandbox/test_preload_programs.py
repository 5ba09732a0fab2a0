"""No build can tell from its outputs or its log whether it was traced with the library."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.tracing.flags import READ
from tests.sandbox.test_traced_paths import last_step

pytestmark = pytest.mark.parametrize("sandbox", ["own"], indirect=True)

CONDA = Path(sys.prefix, "conda").resolve()  # filled by scripts/test-heavy
HAS_LIBRARY = "grep -c cachesvc-log /proc/self/maps"
READER = """#include <stdio.h>
int main(void) { return putchar(fgetc(fopen("input", "r"))) != 'i'; }
"""


def assert_same_without_the_library(sandbox, script, files=None, **job):
    """Builds twice from the same files. Returns the log and the outcome with the library."""
    results = []
    for preload in (False, True):
        shutil.rmtree(sandbox.workspace)
        shutil.rmtree(sandbox.top / "scratch", ignore_errors=True)
        (sandbox.top / "log").unlink(missing_ok=True)
        for name, text in {"input": "input", "a.c": READER, **(files or {})}.items():
            sandbox.write(f"workspace/{name}", text)
        outcome = sandbox.run(f"set -e; {script}", trace=True, preload=preload, **job)
        assert outcome.exit_code == 0, sandbox.log
        outputs = {path.name: path.read_bytes() for path in sandbox.workspace.glob("out*")}
        flags = last_step(outcome.trace) if outcome.trace else {}
        read = {name for name in ("input", *(files or ())) if flags.get(name, 0) & READ}
        log = re.sub("0x[0-9a-f]+", "0x", sandbox.log)
        results.append((log, outputs, outcome.untraced, read))
    assert results[1] == results[0]
    return log, outcome


def assert_traced_alike(sandbox, script, files=None, **job):
    log, outcome = assert_same_without_the_library(sandbox, script, files, **job)
    assert outcome.untraced is None
    assert last_step(outcome.trace)["input"] & READ
    return log


def test_only_read_only_programs_with_a_plain_environment_get_the_library(sandbox):
    sandbox.write("workspace/script", "#!/bin/sh\ngrep -c cachesvc-log /proc/$$/maps; :", 0o755)
    cases = {
        HAS_LIBRARY: "1",
        f"LD_LIBRARY_PATH=/none {HAS_LIBRARY}": "1",
        "./script": "1",
        f"LD_BIND_NOW=1 {HAS_LIBRARY}": "0",
        f"cp /usr/bin/grep .; ./{HAS_LIBRARY}": "0",
    }
    sandbox.trace("; ".join(cases) + "; true")
    assert sandbox.log.split() == list(cases.values())


def test_a_program_that_logs_next_to_nothing_soon_goes_without(sandbox):
    sandbox.trace(f"for n in $(seq 9); do {HAS_LIBRARY}; done; true")
    counts = sandbox.log.split()
    assert (counts[0], counts[-1]) == ("1", "0")


def test_a_shell_is_judged_apart_for_each_script(sandbox):
    sandbox.write("workspace/script", "grep -c cachesvc-log /proc/$$/maps; :")
    sandbox.trace("for n in $(seq 9); do sh -c :; done; sh script")
    assert sandbox.log == "1\n"


def test_the_environment_the_descriptors_and_the_file_system_show_nothing(sandbox):
    log = assert_traced_alike(
        sandbox,
        "cat input; env; ls /proc/self/fd /dev /etc; ldd /bin/sh; ! cat /etc/ld.so.preload;"
        "test ! -e /etc/ld.so.preload; ! cat /dev/cachesvc/library.so /dev/cachesvc/log",
        hidden=("/usr/lib32",),  # or ldd tries the 32-bit loader, which ends any trace
    )
    assert log.count("No such file") == 3


def test_a_builds_own_preloaded_library_still_wraps_libc(sandbox):
    wrapper = 'int open() { write(1, "wrapped\\n", 8); return -1; }'
    script = "cat input; gcc -w -shared -fPIC w.c -o out.so; ! LD_PRELOAD=./out.so cat input"
    assert "wrapped" in assert_traced_alike(sandbox, script, {"w.c": wrapper})


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -static",
        "musl-gcc",
        "gcc -fsanitize=address",
        pytest.param("gcc -fsanitize=address -static-libasan", marks=pytest.mark.heavy),
        pytest.param("gcc -fsanitize=thread", marks=pytest.mark.heavy),
        pytest.param("gcc -fsanitize=undefined", marks=pytest.mark.heavy),
        pytest.param("clang -fsanitize=address", marks=pytest.mark.heavy),
        pytest.param("clang -fsanitize=thread", marks=pytest.mark.heavy),
        pytest.param("clang -fsanitize=undefined", marks=pytest.mark.heavy),
    ],
)
def test_a_program_that_would_refuse_the_library_runs_as_ever(sandbox, compiler):
    name, *options = compiler.split()
    installed = sandbox.install("reader", READER, *options, compiler=name)
    # Older runtimes of the sanitizers crash at random where the kernel spreads mappings widely.
    script = f"{compiler} a.c -o out; setarch -R ./out; setarch -R {installed}"
    assert assert_traced_alike(sandbox, script) == "ii"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs the loader for i386")
def test_a_32_bit_program_runs_as_ever(sandbox):
    log, outcome = assert_same_without_the_library(sandbox, "/usr/lib32/libc.so.6; cat input")
    assert ("GNU C Library" in log, "preload" in log) == (True, False)
    assert "ABI" in outcome.untraced


@pytest.mark.heavy
def test_a_program_under_qemu_runs_as_ever(sandbox):
    script = "aarch64-linux-gnu-gcc a.c -o out; qemu-aarch64 -L /usr/aarch64-linux-gnu out"
    assert assert_traced_alike(sandbox, script) == "i"


@pytest.mark.heavy
def test_go_runs_as_ever(sandbox):
    source = """package main
        import "os"
        func main() { text, _ := os.ReadFile("input"); os.Stdout.Write(text) }"""
    go = Path(shutil.which("go")).resolve()
    mounts = (Mount(str(go.parent.parent), str(go.parent.parent)),)
    script = f"{go} build -o out a.go; ./out"
    assert assert_traced_alike(sandbox, script, {"a.go": source}, mounts=mounts) == "input"


@pytest.mark.heavy
def test_the_jvm_runs_as_ever(sandbox):
    source = """class out { public static void main(String[] words) throws Exception {
        System.out.print(java.nio.file.Files.readString(java.nio.file.Path.of("input"))); } }"""
    mounts = tuple(Mount(str(path), str(path)) for path in Path("/etc").glob("java*"))
    script = "javac A.java; java out"
    assert assert_traced_alike(sandbox, script, {"A.java": source}, mounts=mounts) == "input"


@pytest.mark.parametrize(
    "node", ["node", pytest.param(f"{CONDA}/bin/node", marks=pytest.mark.heavy)]
)
def test_node_runs_as_ever(sandbox, node):
    script = """const fs = require("fs");
        fs.promises.readFile(fs.realpathSync.native("input")).then(text => {
            fs.writeFileSync("out", text); console.log(`${text}`); });"""
    node = Path(shutil.which(node)).resolve()
    mounts = (Mount(str(node.parent.parent), str(node.parent.parent)),)
    assert (
        assert_traced_alike(sandbox, f"{node} a.js", {"a.js": script}, mounts=mounts) == "input\n"
    )


@pytest.mark.heavy
def test_a_current_cmake_runs_as_ever(sandbox):
    project = """cmake_minimum_required(VERSION 3.20)
        project(a C)
        add_executable(out a.c)"""
    cmake = CONDA / "bin/cmake"
    log = assert_traced_alike(
        sandbox,
        f"{cmake} . >/dev/null; {cmake} --build .; ./out",
        {"CMakeLists.txt": project},
        mounts=(Mount(str(CONDA), str(CONDA)),),
    )
    assert log.endswith("Built target out\ni")
