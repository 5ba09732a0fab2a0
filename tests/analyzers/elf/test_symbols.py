import re

import pytest

from tests.analyzers import programs
from tests.analyzers.binaries import build, run
from tests.analyzers.programs import named_share, viewed

TARGETS = [
    *("x86_64-linux-gnu", "i386-linux-gnu", "powerpc-linux-gnu", "aarch64_be-linux-gnu"),
    *("thumbv7-linux-gnueabihf", "mips64el-linux-gnuabi64"),
]
THROWING = """
int risky(int);
int careful(int i) { try { return risky(i); } catch (...) { return 1; } }
"""


def nm_sizes(path, *flags):
    lines = run("llvm-nm", "-S", "--defined-only", *flags, path).splitlines()
    return {f[3]: int(f[1], 16) for line in lines if len(f := line.split(None, 3)) == 4}


def readelf_size(path, section):
    pattern = rf"\] {re.escape(section)} +\w+ +\w+ \w+ (\w+)"
    return int(re.search(pattern, run("readelf", "-SW", path))[1], 16)


def readelf_functions(path):
    """The sizes of each function and of its unwind record, by its address."""
    pattern = r"\w+ (\w+) \w+ FDE cie=\w+ pc=(\w+)\.\.(\w+)"
    found = re.findall(pattern, run("readelf", "--debug-dump=frames", path))
    return {int(at, 16): (int(end, 16) - int(at, 16), int(size, 16) + 4) for size, at, end in found}


def nm_address(path, name):
    return int(re.search(rf"(\w+) \w {name}\n", run("nm", path))[1], 16)


def test_a_function_is_charged_its_body_entry_name_and_unwind_record(tmp_path):
    path = programs.library(tmp_path, "gcc", "-fvisibility=hidden")
    body, record = readelf_functions(path)[nm_address(path, "start")]
    assert body == nm_sizes(path)["start"]
    loaded = body + record + 8
    assert viewed(path)["start"][1:] == (loaded + 24 + len("start\0"), loaded)


def test_an_export_is_charged_its_dynamic_entry_name_and_hash_too(tmp_path):
    hidden = viewed(programs.library(tmp_path, "gcc", "-fvisibility=hidden"))["start"]
    path = programs.library(tmp_path, "gcc", "-Wl,--hash-style=gnu")
    assert viewed(path)["start"].size - hidden.size == 24 + len("start\0") + 4


@pytest.mark.parametrize("kind", ["-shared", "-c"])
def test_data_is_charged_its_relocations(tmp_path, kind):
    source = "static char a[9]; char *pointers[50] = {[0 ... 49] = a};"
    path = build(tmp_path, "gcc", kind, "-fPIC", "-fvisibility=hidden", source=source)
    assert viewed(path)["pointers"].size == 50 * (8 + 24) + 24 + len("pointers\0")


@pytest.mark.parametrize("kind", ["-shared", "-c"])
def test_a_function_is_charged_its_exception_table(tmp_path, kind):
    path = build(tmp_path, "g++", kind, "-fPIC", source=THROWING)
    assert readelf_size(path, ".gcc_except_table") > 0
    assert "[.gcc_except_table]" not in viewed(path)


@pytest.mark.parametrize("target", TARGETS)
def test_symbols_agree_with_nm_in_both_word_sizes_and_byte_orders(tmp_path, target):
    path = programs.cross(tmp_path, target, "-g", "-fvisibility=hidden")
    rows, sizes = viewed(path), nm_sizes(path, "-C")
    entry = 24 if "64" in target else 16
    listed = re.findall(r"\d+: (\w+) .* (\S+)\n", run("readelf", "-sW", path))
    for name, stored in (("table", 2000), ("zeroed", 0)):
        # On AArch64, a mark such as $d.3 is one more name for the place.
        (address,) = (at for at, one in listed if one == f"_ZN3geo{len(name)}{name}E")
        entries = sum(entry + len(one) + 1 for at, one in listed if at == address)
        assert rows[f"geo::{name}"][1:] == (stored + entries, sizes[f"geo::{name}"])
    for name in ("other(int)", "geo::Shape::sides()", "vtable for geo::Shape"):
        assert sizes[name] <= rows[name].memory_size < sizes[name] + 100
    assert rows["start"].memory_size > sizes["start"]
    assert 19000 < viewed(path, "units")["other.cpp"].memory_size < 19400


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_memory_agrees_with_size(tmp_path, compiler):
    path = programs.library(tmp_path, compiler)
    total = int(run("size", path).splitlines()[1].split()[3])
    assert sum(row.memory_size for row in viewed(path).values()) == total


@pytest.mark.parametrize("flags", [("-m32",), ("-ffunction-sections", "-fdata-sections"), ()])
def test_an_object_has_symbols_and_is_one_unit(tmp_path, flags):
    path = programs.shapes(tmp_path, "gcc", "-c", *flags)
    rows = viewed(path)
    assert rows["geo::zeroed"].memory_size == 9000
    assert rows["start"].memory_size > nm_sizes(path)["start"] + 16
    assert not {"[.text]", "[.rela.text]", "[.rela.eh_frame]", "[.rel.eh_frame]"} & set(rows)
    assert viewed(path, "units")["shapes.cpp"].memory_size > 11000


def test_thread_local_variables_take_nothing_from_their_neighbours(tmp_path):
    source = "__thread int a[100] = {1}; __thread int b[9000]; int c[200] = {2};"
    rows = viewed(build(tmp_path, "gcc", "-shared", "-fvisibility=hidden", source=source))
    assert [rows[name].memory_size for name in "abc"] == [400, 36000, 800]
    assert rows["b"].size < 30


def test_aliases_share_one_row_under_the_global_name(tmp_path):
    source = 'int real[500] = {1}; extern int other[500] __attribute__((weak, alias("real")));'
    rows = viewed(build(tmp_path, "gcc", "-c", source=source))
    assert rows["real"].size == 2000 + 2 * 24 + len("real\0other\0")
    assert "other" not in rows


def test_assembly_without_a_size_runs_to_the_next_symbol(tmp_path):
    source = r'asm(".text\nfirst: .fill 300\nsecond: .fill 70");'
    rows = viewed(build(tmp_path, "gcc", "-c", source=source))
    assert (rows["first"].memory_size, rows["second"].memory_size) == (300, 70)


def test_a_stripped_library_keeps_its_exports_and_the_places_of_other_functions(tmp_path):
    source = "static int inner(int i) { return i * 7; } int outer(int i) { return inner(i); }"
    path = build(tmp_path, "gcc", "-shared", "-nostdlib", source=source)
    address, size = nm_address(path, "inner"), nm_sizes(path)["outer"]
    expected = sum(readelf_functions(path)[address]) + 8
    run("strip", path)
    rows = viewed(path)
    assert rows[f"[function at {address:#x}]"].size == expected
    assert rows["outer"].size > size
    assert "[.text]" not in rows
    assert viewed(path, "packages")["[.text]"].size == readelf_functions(path)[address][0]


def test_most_of_a_static_program_is_named(tmp_path):
    assert named_share(build(tmp_path, "gcc", "-O2", "-static", "-lm")) >= 0.9


def test_templates_and_packages_regroup_the_symbols(tmp_path):
    path = programs.library(tmp_path, "gcc")
    symbols, templates = viewed(path), viewed(path, "templates")
    instances = [symbols[f"geo::twice<{type}>({type})"].size for type in ("int", "long")]
    assert templates["geo::twice<>"].size == sum(instances)
    assert templates["other(int)"] == symbols["other(int)"]
    inside = sum(row.size for name, row in symbols.items() if "geo::" in name)
    assert viewed(path, "packages")["geo"].size == inside


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [
        "-gdwarf-4",
        "-gdwarf-5",
        "-gdwarf-4 -ffunction-sections -gz",
        "-gdwarf-5 -ffunction-sections -gz",
        "-g -Wl,--compress-debug-sections=zlib-gnu",
        "-g -gdwarf64",
    ],
)
def test_a_unit_has_its_symbols_and_its_debug_information(tmp_path, compiler, flags):
    path = programs.library(tmp_path, compiler, "-fvisibility=hidden", *flags.split())
    symbols, units = viewed(path), viewed(path, "units")
    own = [symbols[name] for name in ("big", "quiet", "other(int)")]
    assert units["other.cpp"].memory_size == sum(row.memory_size for row in own)
    assert units["shapes.cpp"].memory_size > 11000
    assert ("[.debug_info]" in units) == ("-gz" in flags)
    assert "[.text]" not in units or units["[.text]"].size < 64


def test_code_that_the_linker_dropped_takes_nothing_from_another_unit(tmp_path):
    (tmp_path / "dead.c").write_text('void dead(void) { asm(".fill 30000"); } int kept = 1;')
    source = "extern int kept; int main(void) { return kept; }"
    flags = ("-g", "-ffunction-sections", "-Wl,--gc-sections")
    units = viewed(build(tmp_path, "gcc", "dead.c", *flags, source=source), "units")
    assert units["dead.c"].memory_size == 4


def test_units_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for name, size in (("a", 1000), ("b", 3000)):
        (tmp_path / name).mkdir()
        source = f"static char same[{size}]; char *{name}(void) {{ return same; }}"
        build(tmp_path / name, "gcc", "-g", "-c", "-fPIC", source=source, name="main.o")
    run("gcc", "-shared", "a/main.o", "b/main.o", "-o", "both", cwd=tmp_path)
    units = viewed(tmp_path / "both", "units")
    assert 1000 < units[f"{tmp_path}/a/main.c"].memory_size < 1200
    assert 3000 < units[f"{tmp_path}/b/main.c"].memory_size < 3200


def test_without_debug_information_no_unit_is_made_up(tmp_path):
    assert all(name[0] == "[" for name in viewed(programs.library(tmp_path, "gcc"), "units"))
