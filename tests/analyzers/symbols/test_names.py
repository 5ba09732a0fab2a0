import pytest

from analyzers.symbols import names
from tests.analyzers.binaries import run
from tests.analyzers.programs import viewed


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


@pytest.mark.heavy
def test_the_packages_of_rust_are_its_crates(tmp_path):
    (tmp_path / "mine.rs").write_text('fn main() { println!("{:?}", vec![1]); }')
    run("rustc", "-g", "mine.rs", cwd=tmp_path)
    assert {"mine", "std", "core", "alloc"} <= set(viewed(tmp_path / "mine", "packages"))
    assert "mine.rs" in viewed(tmp_path / "mine", "units")


def test_names_that_are_demangled_early_are_the_same():
    first = [f"_Z6f{n:05}i" for n in range(9000)]
    expected = [f"f{n:05}(int)" for n in range(9000)]
    for asked, result in [
        ([*first, "_Z1gv"], [*expected, "g()"]),
        (["main", *first], ["main", *expected]),
    ]:
        demangler = names.Demangler()
        demangler.start(first)
        assert demangler.symbols(asked) == result
