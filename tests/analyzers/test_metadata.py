"""What lief reads for a report, beside what the formats' own tools say."""

import os
import re
import subprocess
import sys

import pytest

from analyzers.elf import links
from analyzers.formats import analyze, opened
from analyzers.inspection import Requirement, Surroundings
from analyzers.needs import runs_on
from analyzers.reading import identity
from analyzers.views import view
from tests.analyzers.binaries import MINGW, build, inspected, patch, run
from tests.analyzers.samples import CALLER, fat, macho

MAIN = "int main(void) { return 0; }"
RESOURCE = """1 VERSIONINFO FILEVERSION 1,2,3,4
{ BLOCK "StringFileInfo" { BLOCK "040904b0" {
  VALUE "CompanyName", "Tools, Inc."
  VALUE "ProductName", "Hello" } } }
"""


def facts(path):
    return dict(inspected(path).metadata)


def reasons(path, system):
    return runs_on(str(path), Surroundings(str(path)), system).reasons


def test_an_elf_library_gives_its_names_and_counts(tmp_path, monkeypatch):
    path = build(tmp_path, "gcc", "-shared", "-fPIC", "-g", "-Wl,-soname,libx.so.1,--build-id")
    (tmp_path / "x.debug").write_text("any bytes")
    run("objcopy", "--add-gnu-debuglink=x.debug", path, cwd=tmp_path)
    expected = {
        "soname": "libx.so.1",
        "build_id": re.search(r"Build ID: (\w+)", run("readelf", "-n", path))[1],
        "debug_link": "x.debug",
        "imports": str(len(run("nm", "-Du", path).splitlines())),
        "exports": str(len(run("nm", "-D", "--defined-only", path).splitlines())),
    }
    assert facts(path) == expected
    monkeypatch.setattr(links, "_LONGEST_TAIL", 0)  # as with gigabytes of debug information
    del expected["debug_link"]
    assert facts(path) == expected


def test_the_build_id_of_a_file_too_large_to_copy_is_read_from_its_start(tmp_path):
    path = build(tmp_path, "gcc", "-g", "-Wl,--build-id=0x0123abcd", source=MAIN)
    run("objcopy", "--only-keep-debug", path)
    os.truncate(path, 3 << 30)  # a hole, which takes no room
    with opened(str(path)) as binary:
        assert identity.of_elf(binary).build_id == "0123abcd"


def test_junk_in_the_first_section_header_gives_a_note_and_a_full_report(tmp_path):
    path = build(tmp_path, "gcc", source=MAIN)
    before = analyze(str(path)), view(str(path), "symbols"), inspected(path)
    assert before[2].notes == ()
    patch(path, int.from_bytes(path.read_bytes()[40:48], "little"), bytes(range(100, 164)))
    run(path)
    found = inspected(path)
    assert (analyze(str(path)), view(str(path), "symbols"), found._replace(notes=())) == before
    assert "Section header 0" in found.notes[0]


def test_a_pe_file_gives_its_version_and_whether_its_signature_matches(tmp_path):
    (tmp_path / "v.rc").write_text(RESOURCE)
    run("x86_64-w64-mingw32-windres", "v.rc", "v.o", cwd=tmp_path)
    build(tmp_path, MINGW, "v.o", "-s", source=MAIN, name="a.exe")
    key = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /O=Tools/CN=Signer"
    run("openssl", *key.split(), cwd=tmp_path)
    sign = "osslsigncode sign -certs cert -key key -in a.exe -out signed.exe"
    run(*sign.split(), cwd=tmp_path)
    path = tmp_path / "signed.exe"
    assert facts(path).items() >= {
        ("file_version", "1.2.3.4"),
        ("company", "Tools, Inc."),
        ("product", "Hello"),
        ("signature", "by Signer, matches the file"),
    }
    patch(path, path.read_bytes().index("Hello".encode("utf-16le")), b"J")
    assert facts(path)["signature"] == "by Signer, does not match the file"


def test_on_windows_a_dll_must_ship_and_have_what_is_taken_from_it(tmp_path):
    dll = build(tmp_path, MINGW, "-shared", source="int b(void) { return 1; }", name="b.dll")
    path = build(tmp_path, MINGW, "b.dll", source=CALLER.format("b") + MAIN, name="a.exe")
    assert reasons(path, "windows-10") == ()
    build(tmp_path, MINGW, "-shared", source="int c(void) { return 1; }", name="b.dll")
    assert reasons(path, "windows-10") == ("It needs b, which b.dll lacks.",)
    dll.unlink()
    assert "needs b.dll" in reasons(path, "windows-11")[0]


def test_a_fat_file_gives_its_minimum_versions_by_architecture(tmp_path):
    older = macho(tmp_path, "-platform_version", "macos", "10.13", "11.2", arch="x86_64")
    path = fat(tmp_path, older, macho(tmp_path))
    assert inspected(path).requires == (
        Requirement("macOS", "10.13", "x86_64"),
        Requirement("macOS", "11.2", "aarch64"),
    )
    told = run("llvm-dwarfdump", "--uuid", path).lower()
    assert re.findall(r"[-\w]{36}", facts(path)["uuid"]) == re.findall(r"uuid: (\S+)", told)
    assert facts(path)["signature"] == "ad hoc (aarch64)"
    assert reasons(path, "macos-10.15") == reasons(path, "macos-12") == ()
    assert reasons(path, "macos-10.12") == ("It needs macOS 10.13.",)
    assert reasons(path, "macos-11") == ("It needs macOS 11.2 on aarch64.",)


def test_the_summary_of_a_build_never_loads_lief(tmp_path):
    dll = build(tmp_path, MINGW, "-shared", source=MAIN, name="a.dll")
    script = (
        "import sys, analyzers.worker, analyzers.formats as f, analyzers.views as v\n"
        "for path in sys.argv[1:]: f.analyze(path), v.view(path, 'symbols')\n"
        "assert 'lief' not in sys.modules"
    )
    paths = (dll, build(tmp_path, "gcc", source=MAIN), macho(tmp_path))
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6", "cc1"])
def test_many_symbols_are_read_in_bulk_as_lief_reads_them(name, monkeypatch):
    with opened(run("gcc", f"-print-file-name={name}").strip()) as binary:
        with monkeypatch.context() as without_lief:
            without_lief.delattr(links, "parse")
            in_bulk = links.symbols(binary)
        monkeypatch.setattr(links, "_MANY_SYMBOLS", 1 << 30)
        assert in_bulk.imports and in_bulk == links.symbols(binary)
