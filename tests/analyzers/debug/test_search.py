import shutil

import pytest

from analyzers.debug.search import search
from analyzers.formats import analyze
from analyzers.inspection import Surroundings
from tests.analyzers import programs, samples
from tests.analyzers.binaries import run
from tests.analyzers.debug import pairs
from tests.analyzers.debug.pairs import found, viewed


def assert_has_both_units(path, *named):
    units = viewed(path, "units", *named)
    assert 2000 < units["shapes.cpp"].size < 5000
    assert 12_000 < units["other.cpp"].size < 14_000


def folder(parent, name):
    (parent / name).mkdir(parents=True)
    return parent / name


@pytest.mark.parametrize("kind", pairs.BUILDERS)
def test_a_debug_file_gives_symbols_and_units(tmp_path, kind):
    path, debug = pairs.BUILDERS[kind](tmp_path)
    result = found(path)
    assert str(debug) in result.used
    assert (result.refused, result.missing) == ((), ())
    assert_has_both_units(path)
    assert 12_000 <= viewed(path)["big"].size < 12_100
    if kind not in ("dwo", "dwp"):
        assert "big" not in programs.viewed(path)
    if kind.startswith("dw"):
        debug.unlink()
        assert found(path).missing and "other.cpp" not in viewed(path, "units")


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (pairs.elf, "lacks the build id"),
        (lambda at, *flags: pairs.elf(at, "-Wl,--build-id=none", *flags), "checksum"),
        (pairs.mingw, "checksum"),
        (pairs.pdb, "GUID"),
        (pairs.dsym, "UUID"),
    ],
)
def test_a_debug_file_of_another_build_is_refused(tmp_path, build, reason):
    path, debug = build(folder(tmp_path, "new"))
    _, stale = build(folder(tmp_path, "old"), "-O1")
    right = shutil.move(debug, tmp_path / "elsewhere")
    shutil.copy(stale, debug)
    ((refused, why),) = found(path).refused
    assert refused == str(debug) and reason in why
    assert found(path).used == () and "big" not in viewed(path)
    assert (found(path, right).used, found(path, right).refused) == ((str(right),), ())


def test_a_stale_dwo_names_no_unit(tmp_path):
    path, debug = pairs.dwo(folder(tmp_path, "new"))
    shutil.copy(pairs.dwo(folder(tmp_path, "old"), "-Dquiet=loud")[1], debug)
    assert [each.path for each in found(path).refused] == [str(debug)]
    assert {"shapes.cpp", "2.dwo"} < viewed(path, "units").keys()


@pytest.mark.parametrize(
    ("build", "compiler", "flags"),
    [
        (pairs.dwo, "gcc", "-gdwarf-4 -fdebug-types-section"),
        (pairs.dwo, "gcc", "-gdwarf-5 -fdebug-types-section -gdwarf64"),
        (pairs.dwo, "clang", "-gdwarf-4"),
        (pairs.dwp, "gcc", "-gdwarf-4"),
    ],
)
def test_split_units_of_each_compiler_and_version(tmp_path, build, compiler, flags):
    assert_has_both_units(build(tmp_path, *flags.split(), compiler=compiler)[0])


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_without_its_dwo_a_unit_is_named_by_its_line_table(tmp_path, version):
    path = programs.library(tmp_path, "gcc", version, "-gsplit-dwarf")
    for each in tmp_path.glob("*.dwo"):
        each.unlink()
    assert_has_both_units(path)


def test_lto_keeps_the_units_and_their_static_variables(tmp_path):
    other = "int other(int i) { static int big[3000] = {4}; return big[i]++; }"
    objects = pairs.compiled(tmp_path, "gcc", "-flto", "-O2", "-fPIC", other=other)
    run("gcc", *pairs.LIBRARY, "-flto", "-O2", *objects, "-o", "lib", cwd=tmp_path)
    assert_has_both_units(tmp_path / "lib")
    assert "<artificial>" not in viewed(tmp_path / "lib", "units")


def test_dwz_in_the_form_of_dwarf_5(tmp_path):
    assert_has_both_units(pairs.dwz(tmp_path, "--dwarf-5")[0])


def test_the_usual_folders_are_searched_and_only_readable_ones(tmp_path):
    path, debug = pairs.elf(folder(tmp_path, "bin"), "-Wl,--build-id=0xabcdef12")
    debug = debug.rename(folder(path.parent, ".debug") / debug.name)
    assert found(path).used == (str(debug),)
    confined = Surroundings(str(path), readable=("/usr",))
    assert search(str(path), confined).used == ()
    confined = Surroundings(str(path), hidden=(str(tmp_path),))  # a server's folder, say
    assert search(str(path), confined).used == ()
    assert search(str(path), confined._replace(readable=("/", str(path.parent)))).used != ()
    debug = debug.rename(folder(tmp_path, "symbols/.build-id/ab") / "cdef12.debug")
    assert found(path).missing == ("shapes.sym",)
    assert found(path, tmp_path / "symbols").used == (str(debug),)


def test_without_an_id_or_a_link_only_an_unstripped_copy_serves(tmp_path):
    path = programs.library(tmp_path, "gcc", "-g", "-Wl,--build-id=none")
    whole = shutil.copy(path, tmp_path / "whole")
    _, debug = pairs.detached(path, link=False)
    assert "no build id or debug link" in found(path, debug).refused[0].reason
    assert_has_both_units(path, whole)
    stripped = shutil.copy(path, tmp_path / "stripped")
    assert "neither symbols" in found(path, stripped).refused[0].reason


def test_each_slice_of_a_fat_file_has_its_own_debug_information(tmp_path):
    programs_, debugs = zip(
        *(pairs.dsym(tmp_path, arch=a) for a in ("arm64", "x86_64")), strict=True
    )
    path = samples.fat(tmp_path, *programs_)
    samples.fat(folder(tmp_path, "fat.dSYM/Contents/Resources/DWARF"), *debugs)
    assert 24_000 <= viewed(path, "units")["other.cpp"].size < 26_000


def test_a_pdb_names_the_code_as_the_linker_placed_it(tmp_path):
    path, _ = pairs.pdb(tmp_path, arch="i686")
    rows = viewed(path)
    assert {
        "start",
        "other(int)",
        "geo::twice<long>(long)",
        "geo::Shape::sides(void)",
    } < rows.keys()
    assert rows["geo::zeroed"].memory_size == 9000
    assert "[.text]" not in rows


def test_a_pdb_is_used_though_a_library_has_left_dwarf_in_the_program(tmp_path):
    path, _ = pairs.pdb(tmp_path)
    samples.compiled(tmp_path, "x86_64-w64-mingw32", "-gdwarf", source="int f() { return 1; }")
    objects = ("shapes.o", "other.o", "main.o", "/nodefaultlib", "/entry:start", "/out:a.exe")
    run("lld-link", *objects, "/subsystem:console", "-lldmingw", "/debug", cwd=tmp_path)
    assert any(row.name.startswith(".debug_i") for row in analyze(str(path)).rows)
    assert_has_both_units(path)


def test_a_cut_debug_file_is_refused_with_its_reason(tmp_path):
    path, debug = pairs.pdb(tmp_path)
    debug.write_bytes(debug.read_bytes()[:9000])
    assert found(path).refused[0].reason.startswith("cannot be read: its last block ends at")


def test_the_systems_libc_has_names_from_its_debug_package():
    libc = run("gcc", "-print-file-name=libc.so.6").strip()
    result = search(libc, Surroundings(libc), with_units=False)
    assert result.used[0].startswith("/usr/lib/debug/.build-id/")
    assert "_int_malloc" in {row.name for row in pairs.view(libc, "symbols", result)}
