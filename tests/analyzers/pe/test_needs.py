import os
import re

import pytest

from tests.analyzers.binaries import MINGW, build, inspected, libraries, run
from tests.analyzers.samples import CALLER, import_library, msvc

MAIN = "int main(void) { return 0; }"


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
