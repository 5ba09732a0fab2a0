import pytest

from analyzers import names
from analyzers.client import AnalysisFailed, Analyzer
from analyzers.formats import analyze
from analyzers.views import VIEWS, view
from tests.analyzers import garbling, programs, samples
from tests.analyzers.binaries import MINGW, build, run
from tests.analyzers.programs import named_share, viewed
from tests.analyzers.samples import LONG


@pytest.mark.parametrize("sample", sorted(samples.BUILDERS.keys() - {"zip"}))
def test_every_format_names_its_functions_and_adds_up_in_every_view(tmp_path, sample):
    path = samples.BUILDERS[sample](tmp_path)
    symbols, *_ = (viewed(path, by) for by in VIEWS)
    assert symbols[LONG].size > 20 + len(LONG) * (sample != "msvc")
    if sample not in ("msvc", "wasm"):  # which keep no names of data
        assert 1200 <= symbols["table"].size / (1 + (sample == "fat")) < 1300


@pytest.mark.parametrize("sample", ["mingw", "coff", "big_coff", "macho", "fat"])
def test_zeroed_data_takes_memory_and_no_file(tmp_path, sample):
    row = viewed(samples.BUILDERS[sample](tmp_path))["zeroed"]
    assert row.size < 60
    assert 5000 <= row.memory_size / (1 + (sample == "fat")) < 5050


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


@pytest.mark.parametrize(
    "target", ["i686-pc-windows-msvc", "x86_64-w64-mingw32", "arm64-apple-macos11", "wasm32"]
)
def test_cpp_is_demangled_and_an_object_is_one_unit_in_every_format(tmp_path, target):
    path = programs.shapes(tmp_path, "clang", f"--target={target}", "-c", "-g")
    assert (
        viewed(path)["geo::twice<int>(int)"].size < viewed(path, "templates")["geo::twice<>"].size
    )
    assert viewed(path, "packages")["geo"].size > 2000
    assert viewed(path, "units")["shapes.cpp"].memory_size > 100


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


def test_a_stripped_wasm_module_numbers_its_functions(tmp_path):
    rows = viewed(samples.wasm(tmp_path, "--strip-all"))
    assert {LONG, "[function 1]", "[data segment 0]"} <= set(rows)


def test_an_archive_has_its_members_symbols_and_they_are_its_units(tmp_path):
    path = samples.archive(tmp_path)
    rows = viewed(path)
    assert rows["call_main"].size == viewed(tmp_path / "b.o")["call_main"].size
    assert rows["[.comment]"].size == 2 * viewed(tmp_path / "b.o")["[.comment]"].size
    assert viewed(path, "units")["b.o"].size == (tmp_path / "b.o").stat().st_size


def test_a_fat_archive_has_symbols_and_members(tmp_path):
    path = garbling.BUILDERS["fat_archive"](tmp_path)
    assert viewed(path)[LONG] == viewed(tmp_path / "lib.a")[LONG]
    assert viewed(path, "units")["b.o"] == viewed(tmp_path / "lib.a", "units")["b.o"]


def test_the_packages_of_a_zip_file_are_its_folders(tmp_path):
    path = samples.zipped(tmp_path)
    entries, folders = viewed(path), viewed(path, "packages")
    assert set(folders) == {"org/one", "org/two", "[no package]", "[index]", "[headers]"}
    assert folders["org/one"].size == sum(entries[f"org/one/{n}.class"].size for n in "AB")
    assert folders["org/one"].memory_size == 10 * len(samples.SOURCE)


@pytest.mark.parametrize("content", [b"", b"text", b"\x7fELF"])
def test_any_other_file_has_one_row_in_every_view(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    for by in VIEWS:
        assert view(str(tmp_path / "file"), by) == analyze(str(tmp_path / "file")).rows


def test_the_worker_gives_views_and_names_one_that_it_lacks(tmp_path):
    path, analyzer = str(samples.wasm(tmp_path)), Analyzer()
    assert analyzer.view(path, "units") == view(path, "units")
    with pytest.raises(AnalysisFailed, match="no view by colours"):
        analyzer.view(path, "colours")


@pytest.mark.parametrize(
    ("mangled", "symbol", "template", "package"),
    [
        ("plain__Fi", "plain__Fi", None, "[no package]"),
        ("_Znonsense", "_Znonsense", None, "[no package]"),
        ("_Z1fSt6vectorIiE", "f(std::vector<int>)", None, "[no package]"),
        ("_ZN1a1fEv.cold", "a::f() [clone .cold]", None, "a"),
        ("_ZN1alsIiEEvT_", "a::operator<< <int>(int)", "a::operator<< <>", "a"),
        ("_ZN1a1BIiEptEv", "a::B<int>::operator->()", "a::B<>::operator->", "a"),
        ("_ZN1BIS_IiEEgtEi", "B<B<int> >::operator>(int)", "B<>::operator>", "B"),
        ("_ZTVN1a1BIiEE", "vtable for a::B<int>", "vtable for a::B<>", "a"),
        ("_ZTTN1a1BE", "VTT for a::B", None, "a"),
        ("_ZTS1B", "typeinfo name for B", None, "B"),
        ("_ZThn8_N1a1B1fEv", "non-virtual thunk to a::B::f()", None, "a"),
        ("_ZTv0_n24_N1a1B1fEv", "virtual thunk to a::B::f()", None, "a"),
        ("_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f()", None, "(anonymous namespace)"),
        ("??$f@H@a@@YAHH@Z", "a::f<int>(int)", "a::f<>", "a"),
        ("_RINvCs1_4mine1fmEB2_", "mine::f::<u32>", "mine::f::<>", "mine"),
        (
            "_ZN41_$LT$a..V$LT$T$GT$$u20$as$u20$b..Show$GT$3fmt17h0123456789abcdefE",
            "<a::V<T> as b::Show>::fmt",
            "<a::V<> as b::Show>::fmt",
            "a",
        ),
    ],
)
def test_a_mangled_name_gets_its_row_in_each_view(mangled, symbol, template, package):
    assert names.symbols([mangled]) == [symbol]
    assert names.templates([mangled], False) == [template or symbol]
    assert names.packages([mangled], False) == [package]


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("net/http.(*Server).Serve", "net/http"),
        ("example.com/a/b%2ev3.F[example.com/c.T]", "example.com/a/b.v3"),
        ("go.example.org/log.New", "go.example.org/log"),
        ("go/ast.Walk", "go/ast"),
        ("type..eq.net/http.Cookie", "[no package]"),
        ("type:.eq.main.T", "[no package]"),
        ("go.itab.net/http.T,io.Reader", "[no package]"),
        ("completed.0", "[no package]"),
    ],
)
def test_a_go_name_has_its_package(name, package):
    assert names.packages([name], True) == [package]


@pytest.fixture(scope="module")
def go_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("go")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("system", "arch", "code"),
    [
        ("linux", "amd64", ".text"),
        ("linux", "mips", ".text"),
        ("windows", "amd64", ".text"),
        ("darwin", "arm64", "__TEXT,__text"),
    ],
)
def test_a_stripped_go_program_is_named_by_its_own_table(tmp_path, go_cache, system, arch, code):
    stripped = programs.go(tmp_path, go_cache, system, arch)
    assert named_share(stripped, code) >= 0.99
    assert viewed(stripped, "packages")["runtime"].size > 300_000
    assert viewed(stripped, "templates")["main.Twice[...]"].size > 100
    whole = programs.go(tmp_path, go_cache, system, arch, flags="")
    listed = run("go", "tool", "nm", "-size", whole).splitlines()
    (size,) = (int(line.split()[1]) for line in listed if line.endswith(" runtime.mallocgc"))
    assert size < viewed(stripped)["runtime.mallocgc"].size < 2 * size
    assert viewed(whole, "units")["runtime"].size > 300_000


@pytest.mark.heavy
def test_the_packages_of_rust_are_its_crates(tmp_path):
    (tmp_path / "mine.rs").write_text('fn main() { println!("{:?}", vec![1]); }')
    run("rustc", "-g", "mine.rs", cwd=tmp_path)
    assert {"mine", "std", "core", "alloc"} <= set(viewed(tmp_path / "mine", "packages"))
    assert "mine.rs" in viewed(tmp_path / "mine", "units")
