from tests.analyzers import garbling, programs, samples
from tests.analyzers.binaries import run
from tests.analyzers.programs import viewed
from tests.analyzers.samples import LONG


def test_a_mach_o_program_has_units_from_its_debug_map(tmp_path):
    samples.compiled(tmp_path, "arm64-apple-macos11", "-g", source=programs.OTHER, name="other.o")
    units = viewed(samples.macho(tmp_path, "other.o"), "units")
    (unit,) = (row for name, row in units.items() if name[0] != "[")
    assert unit.name.endswith("main.c")
    assert 19000 < unit.memory_size < 19200


def test_a_stripped_mach_o_program_has_the_places_of_its_functions(tmp_path):
    path = samples.macho(tmp_path)
    expected = viewed(path)["hidden"].memory_size
    run(samples.llvm("llvm-strip"), "-x", path)
    assert [r.size for n, r in viewed(path).items() if n.startswith("[function at")] == [expected]


def test_a_fat_archive_has_symbols_and_members(tmp_path):
    path = garbling.BUILDERS["fat_archive"](tmp_path)
    assert viewed(path)[LONG] == viewed(tmp_path / "lib.a")[LONG]
    assert viewed(path, "units")["b.o"] == viewed(tmp_path / "lib.a", "units")["b.o"]
