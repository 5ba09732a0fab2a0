import re
import struct

import pytest

from analyzers import lief_parser
from analyzers.formats import analyze
from analyzers.report import Dependency
from tests.analyzers.binaries import (
    MINGW,
    assert_adds_up,
    build,
    library_names,
    named_rows,
    patch,
    run,
)

OBJDUMP = "x86_64-w64-mingw32-objdump"


def objdump_sizes(path):
    found = re.findall(r"^ *\d+ (\S+) +([0-9a-f]+) .*\n(.*)", run(OBJDUMP, "-h", path), re.M)
    return {name: int(n, 16) * ("CONTENTS" in flags) for name, n, flags in found if int(n, 16)}


def directory_at(path, number):
    return struct.unpack_from("<I", path.read_bytes(), 60)[0] + 24 + 112 + 8 * number


@pytest.mark.parametrize(
    ("flag", "form", "kind"),
    [
        ("-g", "pe", "executable"),
        ("-s", "pe", "executable"),
        ("-shared", "pe", "shared_library"),
        ("-c", "coff", "object"),
    ],
)
def test_report_agrees_with_objdump(tmp_path, monkeypatch, flag, form, kind):
    path = build(tmp_path, MINGW, flag)
    report = analyze(str(path))
    assert (report.format, report.kind, report.arch, report.damaged) == (form, kind, "x86_64", None)
    assert {name: row.size for name, row in named_rows(report).items()} == objdump_sizes(path)
    assert named_rows(report)[".bss"].memory_size >= 100000
    assert library_names(report) == re.findall(r"DLL Name: (.*)", run(OBJDUMP, "-p", path))
    assert "[appended data]" not in [row.name for row in report.rows]
    assert_adds_up(report, path)
    monkeypatch.setattr(lief_parser, "SIZE_LIMIT", 0)
    assert analyze(str(path)) == report


@pytest.mark.parametrize("limit", [0, lief_parser.SIZE_LIMIT])
def test_delay_loaded_libraries_have_their_own_kind(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(lief_parser, "SIZE_LIMIT", limit)
    (tmp_path / "late.def").write_text("LIBRARY late.dll\nEXPORTS\nlate\n")
    run("x86_64-w64-mingw32-dlltool", "-d", "late.def", "-y", "late.a", cwd=tmp_path)
    path = build(tmp_path, MINGW, "late.a", source="int late(void); int main() { return late(); }")
    # Older GNU linkers write neither the directory entry nor the empty descriptor that ends the
    # table, so the test adds both.
    symbols = run("x86_64-w64-mingw32-nm", path)
    address = int(re.search(r"(\w+) . __DELAY_IMPORT_DESCRIPTOR_late", symbols)[1], 16)
    base = int(re.search(r"ImageBase\s+(\w+)", run(OBJDUMP, "-p", path))[1], 16)
    text = re.search(r"\.text +\w+ +(\w+) +\w+ +(\w+)", run(OBJDUMP, "-h", path))
    offset = address - int(text[1], 16) + int(text[2], 16)
    patch(path, offset + 32, bytes(32))
    patch(path, directory_at(path, 13), struct.pack("<II", address - base, 64))
    report = analyze(str(path))
    assert report.damaged is None
    assert report.dependencies[-1] == Dependency("late.dll", "delay_import", None)


def test_an_import_table_outside_the_image_is_damage(tmp_path):
    path = build(tmp_path, MINGW)
    patch(path, directory_at(path, 1), struct.pack("<I", 0x7000_0000))
    assert "import table" in analyze(str(path)).damaged
