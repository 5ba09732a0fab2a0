import os
import re
import sys

import pytest

from analyzers.formats import analyze
from analyzers.report import Dependency, plain
from tests.analyzers.binaries import assert_adds_up, library_names, named_rows, run
from tests.analyzers.samples import SOURCE, compiled, fat, macho, named, sizes


def objdump_sizes(path):
    headers = run("llvm-objdump", "--macho", "--private-headers", path)
    found = re.findall(
        r"sectname (\S+)\n +segname (\S+)\n.*\n +size (\w+).*\n +offset (\d+)", headers
    )
    return {f"{of},{own}": int(n, 16) * (at != "0") for own, of, n, at in found if int(n, 16)}


def assert_agrees_with_objdump(path, kind, arch):
    report = analyze(str(path))
    assert (report.format, report.kind, report.arch, report.damaged) == ("macho", kind, arch, None)
    assert named(report.rows) == objdump_sizes(path)
    assert_adds_up(report, path)
    return report


@pytest.mark.parametrize(("flags", "kind"), [((), "pie"), (("-dylib",), "shared_library")])
@pytest.mark.parametrize(("target", "arch"), [("arm64", "aarch64"), ("x86_64", "x86_64")])
def test_a_linked_file_agrees_with_objdump(tmp_path, target, arch, flags, kind):
    report = assert_agrees_with_objdump(macho(tmp_path, *flags, arch=target), kind, arch)
    assert named_rows(report)["__DATA,__common"].memory_size == 5000


@pytest.mark.parametrize(("target", "arch"), [("arm64", "aarch64"), ("i386", "x86")])
def test_an_object_agrees_with_objdump(tmp_path, target, arch):
    path = compiled(tmp_path, f"{target}-apple-macos11", "-g")
    report = assert_agrees_with_objdump(path, "object", arch)
    assert named_rows(report)["__DWARF,__debug_info"].memory_size == 0
    assert sizes(report.rows)["[relocations]"] > 0


def test_linkedit_is_broken_down(tmp_path):
    path = macho(tmp_path)
    headers = run("llvm-objdump", "--macho", "--private-headers", path)
    rows = sizes(analyze(str(path)).rows)
    for row, pattern, each in [
        ("[symbols]", r"nsyms (\d+)", 16),
        ("[symbol names]", r"strsize (\d+)", 1),
        ("[exports]", r"export_size (\d+)", 1),
        ("[function starts]", r"(?s)LC_FUNCTION_STARTS.*?datasize (\d+)", 1),
        ("[signature]", r"(?s)LC_CODE_SIGNATURE.*?datasize (\d+)", 1),
    ]:
        assert rows[row] == int(re.search(pattern, headers)[1]) * each


def test_dylibs_come_by_kind_with_the_rpaths(tmp_path):
    for name in "abc":
        flags = ("-dylib", "-install_name", f"@rpath/lib{name}.dylib")
        macho(tmp_path, *flags, source=f"int {name}(void) {{ return 1; }}", name=name)
    flags = (
        "-dylib",
        "a",
        "-weak_library",
        "b",
        "-reexport_library",
        "c",
        "-rpath",
        "@loader_path",
    )
    path = macho(tmp_path, *flags, source="int a(void), b(void); void *used[] = {a, b};")
    report = analyze(str(path))
    assert set(report.dependencies) >= {
        Dependency("@rpath/liba.dylib", "dylib"),
        Dependency("@rpath/libb.dylib", "weak_dylib"),
        Dependency("@rpath/libc.dylib", "reexported_dylib"),
    }
    assert report.search_paths == ("@loader_path",)


def test_a_fat_file_has_the_rows_of_each_slice(tmp_path):
    slices = {"x86_64": macho(tmp_path, arch="x86_64"), "aarch64": macho(tmp_path)}
    path = fat(tmp_path, *slices.values())
    report = analyze(str(path))
    assert report[:3] == ("macho", "pie", "x86_64+aarch64") and report.damaged is None
    for arch, thin in slices.items():
        own = {n.replace(f"{arch}: ", ""): s for n, s in sizes(report.rows).items() if arch in n}
        assert own == sizes(analyze(str(thin)).rows)
    assert_adds_up(report, path)


def test_a_fat_static_library_has_the_members_of_each_slice(tmp_path):
    for arch in ("x86_64", "arm64"):
        member = compiled(tmp_path, f"{arch}-apple-macos11")
        run("llvm-ar", "--format=darwin", "rcs", f"{arch}.a", member, cwd=tmp_path)
    report = analyze(str(fat(tmp_path, tmp_path / "x86_64.a", tmp_path / "arm64.a")))
    assert (report.kind, report.damaged) == ("static_library", None)
    assert set(named(report.rows)) == {"x86_64: main.o", "aarch64: main.o"}


def test_a_java_class_is_no_fat_file(tmp_path):
    path = tmp_path / "A.class"
    path.write_bytes(bytes.fromhex("cafebabe 0000 002d") + bytes(1000))  # the oldest version
    assert analyze(str(path)) == plain(1008)


@pytest.mark.heavy
def test_a_go_program_for_macos(tmp_path):
    (tmp_path / "main.go").write_text("package main\nfunc main() { println(1) }\n")
    settings = {"GOOS": "darwin", "GOARCH": "arm64", "GOCACHE": str(tmp_path / "cache")}
    run("go", "build", "-o", "a", "main.go", cwd=tmp_path, env=os.environ | settings)
    report = assert_agrees_with_objdump(tmp_path / "a", "pie", "aarch64")
    assert "/usr/lib/libSystem.B.dylib" in library_names(report)


@pytest.mark.heavy
def test_a_program_that_zig_links(tmp_path):
    (tmp_path / "main.c").write_text(SOURCE)
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(tmp_path / "cache"))
    command = ("-m", "ziglang", "cc", "-target", "aarch64-macos", "-O1", "main.c", "-o", "a")
    run(sys.executable, *command, cwd=tmp_path, env=os.environ | caches)
    report = assert_agrees_with_objdump(tmp_path / "a", "pie", "aarch64")
    assert library_names(report) == ["/usr/lib/libSystem.B.dylib"]
