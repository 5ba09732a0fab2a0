import re
import struct

import lief
import pytest

from analyzers.formats import analyze
from analyzers.report import Row
from tests.analyzers.binaries import (
    FREESTANDING,
    assert_adds_up,
    build,
    library_names,
    named_rows,
    patch,
    run,
)

SECTION = re.compile(r"\] (\S+) +(\S+) +[0-9a-f]{8,} [0-9a-f]+ ([0-9a-f]+) [0-9a-f]+ +([A-Za-z]*) ")


def readelf_rows(path):
    return {
        name: Row(name, int(size, 16) * (kind != "NOBITS"), int(size, 16) * ("A" in flags))
        for name, kind, size, flags in SECTION.findall(run("readelf", "-SW", path))
        if int(size, 16)
    }


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("-fPIE -pie -lm", "pie"),
        ("-fPIE -pie -s -lm", "pie"),
        ("-no-pie -gdwarf-5 -gz -lm", "executable"),
        ("-static -lm", "static"),
        ("-fPIE -static-pie -lm", "static_pie"),
        ("-fPIC -shared -lm", "shared_library"),
        ("-c", "object"),
    ],
)
def test_report_agrees_with_readelf(tmp_path, compiler, flags, kind):
    path = build(tmp_path, compiler, *flags.split())
    report = analyze(str(path))
    assert (report.format, report.kind, report.damaged) == ("elf", kind, None)
    assert named_rows(report) == readelf_rows(path)
    assert library_names(report) == re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", path))
    assert_adds_up(report, path)
    assert library_names(report) == lief.parse(str(path)).libraries


@pytest.mark.parametrize(
    ("target", "arch"),
    [
        ("x86_64", "x86_64"),
        ("i686", "x86"),
        ("aarch64", "aarch64"),
        ("powerpc", "ppc"),
        ("powerpc64", "ppc64"),
        ("powerpc64le", "ppc64le"),
        ("riscv64", "riscv64"),
    ],
)
def test_both_word_sizes_and_byte_orders_are_read(tmp_path, target, arch):
    path = build(tmp_path, "clang", f"--target={target}-linux-gnu", "-c", source=FREESTANDING)
    report = analyze(str(path))
    assert (report.arch, report.damaged) == (arch, None)
    assert named_rows(report) == readelf_rows(path)


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize("folder", ["/workspace/b", "/caf\udce9", "/long" * 2000], ids=len)
def test_rpath_and_runpath_are_search_paths(tmp_path, tags, folder):
    path = build(tmp_path, "gcc", "-lm", f"-Wl,{tags},-rpath,$ORIGIN/lib:{folder}")
    assert analyze(str(path)).search_paths == ("$ORIGIN/lib", folder.replace("\udce9", "\\xe9"))


def test_a_library_that_can_be_run_is_still_a_library():
    libc = run("gcc", "-print-file-name=libc.so.6").strip()
    assert analyze(libc).kind == "shared_library"


def test_separate_debug_info_is_not_damage(tmp_path):
    path = build(tmp_path, "gcc", "-g", "-lm")
    run("objcopy", "--only-keep-debug", path)
    report = analyze(str(path))
    assert (report.kind, report.damaged) == ("debug_info", None)


def test_more_sections_than_the_header_can_count(tmp_path):
    source = "".join(f'.section .s{i},"a"\n.byte 1\n' for i in range(66000))
    run("as", "-o", tmp_path / "many.o", input=source)
    report = analyze(str(tmp_path / "many.o"))
    assert report.damaged is None
    assert named_rows(report)[".s65999"] == Row(".s65999", 1, 1)


def test_without_a_section_table_segments_are_the_rows(tmp_path):
    path = build(tmp_path, "gcc", "-lm")
    patch(path, 40, bytes(8))
    patch(path, 60, bytes(4))
    report = analyze(str(path))
    assert report.damaged is None
    assert "libm.so.6" in library_names(report)
    assert sum(row.memory_size for row in report.rows if "segment" in row.name) > 100000
    assert_adds_up(report, path)


@pytest.mark.parametrize(
    ("field", "value", "complaint"),
    [(32, 1 << 63, "ends at byte"), (32, 2000, "overlaps"), (0, 1 << 30, "name")],
)
def test_a_garbled_section_header_is_damage(tmp_path, field, value, complaint):
    path = build(tmp_path, "gcc", "-lm")
    (table,) = struct.unpack_from("<Q", path.read_bytes(), 40)
    patch(path, table + 64 + field, struct.pack("<Q" if field else "<I", value))
    report = analyze(str(path))
    assert complaint in report.damaged
    assert "libm.so.6" in library_names(report)
    assert_adds_up(report, path)
