import re
import sys

import pytest

from analyzers.inspection import Requirement
from tests.analyzers.binaries import inspected, libraries, run
from tests.analyzers.samples import CALLER, fat, macho

MAIN = "int main(void) { return 0; }"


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
    assert found.requires == (Requirement("macOS", "11.2"),)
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
    assert found.requires == (Requirement("macOS", "12.0"),)
