"""The needs of PE, Mach-O and Go programs."""

import os
import random
import re
import sys

import pytest

from analyzers.inspection import Surroundings, Version
from analyzers.needs import inspect
from tests.analyzers.binaries import MINGW, build, run
from tests.analyzers.samples import BUILDERS, CALLER, fat, import_library, macho, msvc

MAIN = "int main(void) { return 0; }"


def inspected(path):
    return inspect(str(path), Surroundings(str(path)))


def libraries(path):
    return {each.name: each for each in inspected(path).libraries}


def test_imports_are_listed_by_kind_and_windows_own_are_not_missing(tmp_path):
    api_set = "api-ms-win-core-synch-l1-2-0.dll"
    exports = {"KERNEL32.dll": "a", api_set: "b", "numbered.dll": "c @5 NONAME", "late.dll": "d"}
    files = [import_library(tmp_path, dll, names) for dll, names in exports.items()]
    source = "".join(map(CALLER.format, "abcd")) + "void __delayLoadHelper2(void) {}" + MAIN
    path = msvc(tmp_path, *files, "/delayload:late.dll", "/opt:noref", source=source)
    assert {name: (each.kind, each.status) for name, each in libraries(path).items()} == {
        "KERNEL32.dll": ("import", "system"),
        api_set: ("api_set", "system"),
        "numbered.dll": ("ordinal_import", "missing"),
        "late.dll": ("delay_import", "missing"),
    }
    listed = re.findall(r"DLL Name: (.*)", run("x86_64-w64-mingw32-objdump", "-p", path))
    assert [e.name for e in inspected(path).libraries if e.kind != "delay_import"] == listed


def test_a_dll_is_found_beside_the_program_in_any_case_with_its_own_needs(tmp_path):
    build(tmp_path, MINGW, "-shared", source="int b(void) { return 1; }", name="b.dll")
    build(tmp_path, MINGW, "-shared", "b.dll", source=CALLER.format("b"), name="a.dll")
    path = build(tmp_path, MINGW, "a.dll", source=CALLER.format("call_b") + MAIN, name="a.exe")
    (tmp_path / "a.dll").rename(tmp_path / "A.DLL")
    (tmp_path / "b.dll").write_bytes(
        msvc(tmp_path, "/out:x.exe", arch="i686").with_name("x.exe").read_bytes()
    )
    found = libraries(path)
    assert found["a.dll"].path == str(tmp_path / "A.DLL")
    assert (found["b.dll"].status, found["b.dll"].needed_by) == ("missing", "a.dll")


def test_mingws_runtime_is_found_in_its_toolchain(tmp_path):
    compiler = "x86_64-w64-mingw32-g++"
    path = build(tmp_path, compiler, source="int main() { throw 1; }", name="a.exe")
    expected = run(compiler, "-print-file-name=libstdc++-6.dll").strip()
    assert os.path.samefile(libraries(path)["libstdc++-6.dll"].path, expected)
    assert "missing" not in {each.status for each in libraries(path).values()}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((), ("aslr", "high_entropy_aslr", "nx")), (("/dynamicbase:no", "/nxcompat:no"), ())],
)
def test_the_hardening_of_a_pe_file_follows_the_flags(tmp_path, flags, expected):
    path = msvc(tmp_path, *flags)
    assert inspected(path).hardening == expected
    told = run("x86_64-w64-mingw32-objdump", "-p", path)
    words = {"aslr": "DYNAMIC_BASE", "nx": "NX_COMPAT"}
    assert all((word in told) == (name in expected) for name, word in words.items())


def dylib(folder, name, install_name, *flags, source="", arch="arm64"):
    source = source or f"int {name}(void) {{ return 1; }}"
    if not flags:
        source += (
            'void bind(void) __asm__("dyld_stub_binder"); void bind(void) {}'  # libSystem's job
        )
    flags = ("-dylib", "-install_name", install_name, *flags)
    return macho(folder, *flags, source=source, name=f"lib{name}.dylib", arch=arch)


def test_dylibs_are_found_through_rpaths_and_apples_own_are_not_missing(tmp_path):
    b = dylib(tmp_path, "b", "@loader_path/libb.dylib")
    a = dylib(tmp_path, "a", "@rpath/liba.dylib", b, source=CALLER.format("b"))
    system = dylib(tmp_path, "s", "/usr/lib/libSystem.B.dylib")
    gone = dylib(tmp_path, "g", "/opt/nowhere/libg.dylib")
    source = CALLER.format("call_b") + MAIN
    flags = ("-rpath", "@executable_path/none", "-rpath", "@executable_path", a, system, gone)
    path = macho(tmp_path, *flags, source=source)
    found = inspected(path)
    assert [(e.path, e.status, e.needed_by, e.unused) for e in found.libraries] == [
        (str(a), "found", None, False),
        (None, "system", None, False),
        (None, "missing", None, True),
        (str(b), "found", "@rpath/liba.dylib", False),
    ]
    listed = re.findall(r"\t(\S+) \(", run("llvm-objdump", "--macho", "--dylibs-used", path))
    assert [each.name for each in found.libraries if not each.needed_by] == listed
    assert found.requires == (Version("macOS", "11.2"),)
    assert found.hardening == ("pie", "nx", "signature")
    assert "-dead_strip_dylibs" in found.advice[-1].how
    lean = macho(tmp_path, *flags, "-dead_strip_dylibs", source=source, name="lean")
    assert "/opt/nowhere/libg.dylib" not in libraries(lean)


def test_a_dylib_is_missing_if_one_slice_of_a_fat_program_lacks_it(tmp_path):
    name, source = "@loader_path/liba.dylib", CALLER.format("a") + MAIN
    slices = [
        macho(tmp_path, dylib(tmp_path, "a", name, arch=arch), source=source, arch=arch)
        for arch in ("x86_64", "arm64")
    ]
    assert libraries(slices[1])[name].status == "found"
    assert libraries(fat(tmp_path, *slices))[name].status == "missing"


@pytest.mark.parametrize("kind", ["elf", "mingw", "macho", "fat", "wasm"])
def test_a_garbled_file_is_inspected_or_refused_with_a_reason(tmp_path, kind):
    flags = ("-lm", "-rdynamic", "-Wl,-rpath,$ORIGIN,-z,noseparate-code,-z,norelro")
    path = build(tmp_path, "gcc", *flags) if kind == "elf" else BUILDERS[kind](tmp_path)
    whole, chance, inspections = path.read_bytes(), random.Random(5), set()
    places = [at for at, byte in enumerate(whole) if byte]
    for _ in range(300):
        data = bytearray(whole)
        for at in chance.sample(places, 4):
            data[at - chance.randrange(2)] = chance.choice((0, 1, 0x7F, 0xFF))
        path.write_bytes(data)
        try:
            inspections.add(inspected(path))
        except OSError as error:
            assert error.errno is None and str(error)
    assert len(inspections) > 1
    assert all(0 <= each.saves <= len(whole) for found in inspections for each in found.advice)


@pytest.mark.heavy
def test_a_mach_o_program_from_zig_needs_only_the_system(tmp_path, monkeypatch):
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "a.c").write_text(MAIN)
    zig = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-macos.12.0")
    run(*zig, "-O2", "-fno-sanitize=all", "a.c", "-o", "a", cwd=tmp_path)
    found = inspected(tmp_path / "a")
    assert [(e.name, e.status) for e in found.libraries] == [
        ("/usr/lib/libSystem.B.dylib", "system")
    ]
    assert found.requires == (Version("macOS", "12.0"),)


@pytest.mark.heavy
@pytest.mark.parametrize("system", ["linux", "windows", "darwin"])
def test_gos_modules_are_those_that_go_lists_even_when_stripped(tmp_path, system):
    (tmp_path / "dep").mkdir()
    (tmp_path / "dep/go.mod").write_text("module example.org/dep\n")
    (tmp_path / "dep/dep.go").write_text("package dep\nfunc One() int { return 1 }\n")
    needs = "require example.org/dep v1.2.3\nreplace example.org/dep => ./dep\n"
    (tmp_path / "go.mod").write_text(f"module example.org/app\ngo 1.18\n{needs}")
    source = 'package main\nimport "example.org/dep"\nfunc main() { println(dep.One()) }\n'
    (tmp_path / "main.go").write_text(source)
    environment = {**os.environ, "GOOS": system, "GOCACHE": str(tmp_path / "c"), "GOPROXY": "off"}
    run("go", "build", "-ldflags=-s -w", "-o", "app", cwd=tmp_path, env=environment)
    told = run("go", "version", "-m", "app", cwd=tmp_path)
    modules = inspected(tmp_path / "app").modules
    assert [name for name, _ in modules[1:]] == re.findall(r"\t(?:mod|dep)\t(\S+)", told)
    assert modules == (
        ("go", re.search(r": go(\S+)", told)[1]),
        ("example.org/app", "(devel)"),
        ("example.org/dep", "v1.2.3 => ./dep (devel)"),
    )
