"""Check the views of formats other than ELF against what nm and objdump read in the same files."""

import re
from itertools import pairwise

import pytest

from tests.analyzers import programs, samples
from tests.analyzers.binaries import MINGW, build, run
from tests.analyzers.programs import viewed
from tests.analyzers.samples import LONG

pytestmark = pytest.mark.heavy


def spans(listing, pattern):
    """The distance from each name to the next, in a listing of addresses and names."""
    places = sorted((int(at, 16), name) for at, name in re.findall(pattern, listing))
    return {name: end - start for (start, name), (end, _) in pairwise(places)}


def nm_spans(path, nm="llvm-nm"):
    return spans(run(nm, path), r"(\w+) [Tt] _?(?!ltmp)([a-zA-Z]\w*)\n")


def objdump_functions(path):
    """The size of each function that has an exception record, by its address."""
    found = re.findall(r"\n \w{16}:\t(\w{16}) (\w{16}) ", run("objdump", "-p", path))
    return {int(start, 16): int(end, 16) - int(start, 16) for start, end in found}


@pytest.mark.parametrize(
    ("sample", "entry", "prefix"),
    [("coff", 18, ""), ("big_coff", 20, ""), ("macho", 16, "_"), ("macho_object", 12, "_")],
)
def test_a_function_runs_to_the_next_that_nm_lists(tmp_path, sample, entry, prefix):
    path = samples.BUILDERS[sample](tmp_path)
    # llvm-nm takes a static function of GCC's for a section, and leaves it out.
    rows, expected = viewed(path), nm_spans(path, "llvm-nm" if prefix else "x86_64-w64-mingw32-nm")
    for name in (LONG, "hidden"):
        assert rows[name].memory_size == expected[name]
        # COFF keeps a short name in the entry itself.
        stored = len(f"{prefix}{name}\0") if prefix or len(name) > 8 else 0
        more = rows[name].size - expected[name] - entry - stored
        assert more == 0 if prefix else 0 <= more <= entry + 2 * 10  # and two relocations


def test_a_symbol_of_a_fat_file_is_the_sum_of_its_slices(tmp_path):
    rows = viewed(samples.fat(tmp_path))
    slices = [nm_spans(tmp_path / arch)[LONG] for arch in ("x86_64", "arm64")]
    assert rows[LONG].memory_size == sum(slices)


def test_the_functions_of_an_msvc_program_are_those_that_objdump_lists(tmp_path):
    path = samples.BUILDERS["msvc"](tmp_path)
    rows, ((_, exported), *others) = viewed(path), objdump_functions(path).items()
    unwinding = 12 + 8  # the exception record, and one unwind code with its header
    assert rows[LONG].size == exported + unwinding
    unnamed = {name: row.size for name, row in rows.items() if name.startswith("[function at")}
    data = [unnamed.pop(f"[function at {at:#x}]") - size - unwinding for at, size in others]
    assert (len(data), unnamed) == (2, {})
    # The two share `table`, which has no symbol here, and the rest of its section's 1,536 bytes.
    assert min(data) >= 0 and sum(data) == 1536


def test_a_mingw_program_has_a_row_for_each_function_that_objdump_lists(tmp_path):
    path = build(tmp_path, MINGW, source=samples.SOURCE)
    rows, functions = viewed(path), objdump_functions(path)
    listed = re.findall(r"(\w{16}) [Tt] (\S+)\n", run("nm", path))
    assert len(functions) > 20
    for address, size in functions.items():
        (row,) = (rows[name] for at, name in listed if int(at, 16) == address and name in rows)
        assert row.memory_size >= size + 12


@pytest.mark.parametrize("sample", ["wasm", "wasm_object"])
def test_a_wasm_function_is_as_long_as_objdump_shows(tmp_path, sample):
    path = samples.BUILDERS[sample](tmp_path)
    expected = spans(run("llvm-objdump", "-d", path), r"\n(\w{8}) <(\w+)>:")
    table = 1200 if sample == "wasm" else 0  # linked, it has no name, and goes to its user
    assert viewed(path)["hidden"].memory_size == expected["hidden"] + table


@pytest.mark.parametrize("sample", ["gnu_archive", "bsd_archive"])
def test_an_archive_has_the_symbols_of_nm_and_the_members_of_ar(tmp_path, sample):
    path = samples.BUILDERS[sample](tmp_path)
    defined = re.findall(r"\w{16} [A-Za-z] _?(?!ltmp)(\w+)\n", run("llvm-nm", path))
    assert set(samples.named(viewed(path).values())) == set(defined)
    members = (line.split() for line in run("llvm-ar", "tv", path).splitlines())
    assert samples.named(viewed(path, "units").values()) == {m[-1]: int(m[2]) for m in members}


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "x86_64-w64-mingw32", "arm64-apple-macos11", "wasm32"]
)
def test_functions_are_demangled_as_by_nm_less_the_return_type(tmp_path, target):
    path = programs.shapes(tmp_path, "clang", f"--target={target}", "-c")
    listed = re.findall(r" [TW] (?:int |long )?(geo::.*)\n", run("llvm-nm", "-C", path))
    assert len(listed) == 3
    assert set(listed) <= set(viewed(path))
