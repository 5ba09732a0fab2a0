import re
import struct
from base64 import b64encode

import pytest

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
from tests.analyzers.samples import (
    BUILDERS,
    CALLER,
    SOURCE,
    import_library,
    msvc,
    named,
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
def test_report_agrees_with_objdump(tmp_path, flag, form, kind):
    path = build(tmp_path, MINGW, flag)
    report = analyze(str(path))
    assert (report.format, report.kind, report.arch, report.damaged) == (form, kind, "x86_64", None)
    assert {name: row.size for name, row in named_rows(report).items()} == objdump_sizes(path)
    assert named_rows(report)[".bss"].memory_size >= 100000
    assert library_names(report) == re.findall(r"DLL Name: (.*)", run(OBJDUMP, "-p", path))
    assert "[appended data]" not in [row.name for row in report.rows]
    assert_adds_up(report, path)


@pytest.mark.parametrize(
    ("sample", "form"), [("msvc", "pe"), ("coff", "coff"), ("big_coff", "coff")]
)
def test_msvc_style_and_big_objects_agree_with_objdump(tmp_path, sample, form):
    path = BUILDERS[sample](tmp_path)
    report = analyze(str(path))
    assert (report.format, report.arch, report.damaged) == (form, "x86_64", None)
    assert named(report.rows) == objdump_sizes(path)
    assert_adds_up(report, path)


@pytest.mark.parametrize(("arch", "machine"), [("x86_64", "i386:x86-64"), ("i686", "i386")])
def test_imports_are_told_apart_by_kind(tmp_path, arch, machine):
    exports = {"a.dll": "a", "b.dll": "b @7 NONAME", "api-ms-win-c-l1-1-0.dll": "c", "d.dll": "d"}
    libraries = [import_library(tmp_path, dll, line, machine) for dll, line in exports.items()]
    helper = "void *__stdcall __delayLoadHelper2(void *a, void *b) { return 0; }"
    source = SOURCE + helper + "".join(CALLER.format(name) for name in "abcd")
    path = msvc(tmp_path, *libraries, "/delayload:d.dll", arch=arch, source=source)
    report = analyze(str(path))
    assert report.damaged is None
    kinds = ("import", "ordinal_import", "api_set", "delay_import")
    assert report.dependencies == tuple(map(Dependency, exports, kinds))


def test_a_section_name_may_point_to_its_string_in_base_64(tmp_path):
    path = build(tmp_path, MINGW, "-c", "-fdata-sections", source="int long_name = 1;")
    data, expected = path.read_bytes(), analyze(str(path))
    field = re.search(rb"/(\d+)\0", data)
    patch(path, field.start(), b"//" + b64encode(int(field[1]).to_bytes(6, "big"))[2:])
    assert ".data$long_name" in named_rows(expected)
    assert analyze(str(path)) == expected


def test_an_import_table_outside_the_image_is_damage(tmp_path):
    path = build(tmp_path, MINGW)
    patch(path, directory_at(path, 1), struct.pack("<I", 0x7000_0000))
    assert "import table" in analyze(str(path)).damaged
