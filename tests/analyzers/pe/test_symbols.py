from tests.analyzers import samples
from tests.analyzers.binaries import MINGW, build, run
from tests.analyzers.programs import named_share, viewed
from tests.analyzers.samples import LONG


def test_a_mingw_program_has_names_and_units(tmp_path):
    path = build(tmp_path, MINGW, "-g", source=samples.SOURCE)
    assert named_share(path, ".text") >= 0.9
    own = [viewed(path)[name].memory_size for name in ("zeroed", "table", "hidden", LONG, "main")]
    assert 0 <= viewed(path, "units")["main.c"].memory_size - sum(own) < 32


def test_a_stripped_pe_program_has_the_places_of_its_functions(tmp_path):
    path = build(tmp_path, MINGW, source=samples.SOURCE)
    (line,) = (line for line in run("llvm-nm", path).splitlines() if line.endswith(LONG))
    expected = viewed(path)[LONG].memory_size
    run("x86_64-w64-mingw32-strip", path)
    assert viewed(path)[f"[function at 0x{line.split()[0]}]"].size == expected


def test_an_export_with_no_known_end_is_marked_as_a_bound(tmp_path):
    exports = (f"/export:{LONG}", "/export:table,DATA", "/subsystem:console")
    assert {f"{LONG} (at most)", "table (at most)"} < {
        *viewed(samples.msvc(tmp_path, *exports, arch="i686"))
    }
    assert {LONG, "table (at most)"} < viewed(samples.msvc(tmp_path, *exports)).keys()
