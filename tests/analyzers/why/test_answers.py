import contextlib
import random

import pytest

from analyzers.client import AnalysisFailed, Analyzer
from analyzers.debug_files import DebugFile, DebugFiles
from analyzers.why import causes
from analyzers.why.answers import explain
from analyzers.why_records import Inputs, Side
from tests.analyzers import garbling, removals
from tests.analyzers.binaries import build, run
from tests.analyzers.removals import C_REGEX, GC, RUST, STREAM, Removal

heavy = pytest.mark.heavy
TABLES = """
const char first_table[30000] = {1}, second_table[20000] = {2};
__attribute__((noinline)) int inner(int n) { return first_table[n]; }
__attribute__((noinline)) int outer(int n) { return inner(n) + second_table[n]; }
int main(int n, char **v) { return outer(n) + second_table[**v]; }
"""
PACKS = "int compress(); int pack() { return compress(); } int main() { pack(); }"


def why(path, name, **inputs):
    return explain(Side(str(path), Inputs(**inputs)), [name])[0]


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    return Removal(STREAM, "g++ -O2 -static-libstdc++", "").build(tmp_path_factory.mktemp("stream"))


@pytest.fixture(scope="module")
def answers(stream):
    names = ["ostringstream", "libstdc++", "locale.o", "util.cc", "_Z5labeli", "libc.so.6"]
    names += ["__cxa_demangle", "d_print", "ostringstrem"]
    return {answer.name: answer for answer in explain(Side(str(stream[0])), names)}


@pytest.mark.parametrize("name", ["ostringstream", "libstdc++", "util.cc", "_Z5labeli"])
def test_each_name_of_a_cause_retains_what_its_removal_saves(stream, answers, name):
    assert answers[name].retained == pytest.approx(removals.saved(*stream), rel=0.05)
    assert "label(int)" in answers[name].chain


def test_a_chain_starts_at_the_nearest_own_code_and_names_each_member(answers):
    member, deep = answers["locale.o"], answers["__cxa_demangle"]
    assert (member.chain[0], member.chain[-1]) == ("label(int)", "libstdc++.a(locale.o)")
    assert (deep.origins[0], deep.origins[-1]) == ("util.cc", "libstdc++.a(cp-demangle.o)")
    assert answers["_Z5labeli"].chain == ("main", "label(int)")


def test_a_shared_library_names_all_its_users(answers):
    assert answers["libc.so.6"].chain[-1] == "libc.so.6"
    assert {answers["libc.so.6"].chain[0][:4], answers["libc.so.6"].notes[0][13:17]} == {
        "labe",
        "main",
    }


def test_an_ambiguous_name_lists_its_meanings_and_a_typo_gets_a_suggestion(answers):
    assert "d_print_comp_inner" in answers["d_print"].notes[0]
    assert not answers["ostringstrem"].found
    assert answers["ostringstrem"].notes[0].startswith("Did you mean std::ostringstream")


def test_without_the_archives_the_symbol_table_comes_near(stream):
    alone = removals.retained(stream[0], "ostringstream", has_archives=False)
    assert alone == pytest.approx(removals.saved(*stream), rel=0.1)


def test_a_loss_has_its_cause_too(stream):
    larger, smaller = (Side(str(path), Inputs(is_complete=True)) for path in stream)
    ((size, *named),) = causes.between(smaller, larger)
    assert named == ["libstdc++", "label", "util.cc"]
    assert -size == pytest.approx(removals.saved(*stream), rel=0.1)


def test_stripping_a_file_loses_no_library(stream, tmp_path):
    run("strip", stream[0], "-o", tmp_path / "stripped")
    assert causes.between(Side(str(tmp_path / "stripped")), Side(str(stream[0]))) == []
    assert "stripped" in why(tmp_path / "stripped", "label", is_complete=True).notes[0]


@pytest.mark.parametrize(
    "command",
    [
        "gcc",
        pytest.param("x86_64-w64-mingw32-gcc", marks=heavy),
        "clang --target=wasm32 -nostdlib -Wl,--no-entry,--export=__main_argc_argv",
    ],
)
def test_what_other_code_uses_too_would_stay(tmp_path, command):
    path = build(tmp_path, *command.split(), "-O1", source=TABLES, name="out.exe")
    inner, outer = explain(Side(str(path), Inputs(is_complete=True)), ["inner", "outer"])
    assert inner.chain[-2:] == ("outer", "inner") and len(inner.chain) == 3
    assert 30000 < inner.retained < outer.retained < 31000


def test_a_member_goes_whole_with_what_its_unused_functions_take(tmp_path):
    sources = {
        "api": "extern char big[]; int wanted() { return 1; } int unwanted() { return *big; }",
        "big": "char big[50000] = {1};",
    }
    for name, source in sources.items():
        build(tmp_path, "gcc", "-c", source=source, name=f"{name}.o")
    run("ar", "rc", "libapi.a", "api.o", "big.o", cwd=tmp_path)
    path = build(
        tmp_path, "gcc", "libapi.a", source="int wanted(); int main() { return wanted(); }"
    )
    own = [("libapi.a", str(tmp_path / "libapi.a"))]
    assert why(path, "wanted", own=own).retained == pytest.approx(50000, rel=0.02)
    assert why(path, "big", own=own).chain == (
        "main",
        "wanted",
        "libapi.a(api.o)",
        "unwanted",
        "big",
    )


def test_a_source_is_known_after_its_object_was_rebuilt_or_is_gone(tmp_path):
    """A hit may find the workspace of a later edit, or none."""
    sources = {"api.c": "int api() { return 1; }", "app.c": "int api(); int main() { api(); }"}
    for name, text in (sources | {"more.c": "int more() {}"}).items():
        (tmp_path / name).write_text(text)
    run("gcc", "-c", "api.c", "more.c", cwd=tmp_path)
    run("ar", "rc", "libapi.a", "api.o", cwd=tmp_path)
    run("gcc", "app.c", "libapi.a", "-o", "one", cwd=tmp_path)
    run("gcc", "app.c", "more.o", "libapi.a", "-o", "two", cwd=tmp_path)
    run("gcc", "-c", "-O2", "app.c", cwd=tmp_path)
    own = [(name, str(tmp_path / name)) for name in ("libapi.a", "app.o")]
    for name, inputs in (("one", own[:1]), ("two", own)):
        answer = why(tmp_path / name, "api", own=inputs, is_of_project=True)
        assert answer.origins == ("app.c", "api.c")


def test_the_c_library_of_wasm_is_known_by_its_sources(tmp_path):
    (tmp_path / "musl/src").mkdir(parents=True)
    (tmp_path / "musl/src/put.c").write_text("int put(int n) { return n; }")
    flags = "--target=wasm32", "-g", "-nostdlib", "-Wl,--no-entry,--export=start", "musl/src/put.c"
    path = build(tmp_path, "clang", *flags, source="int put(int); int start() { return put(1); }")
    assert why(path, "libc").chain == ("start", "put", "libc")


def test_an_object_file_says_why_it_cannot_be_explained(tmp_path):
    assert "not linked" in why(build(tmp_path, "gcc", "-c"), "main").notes[0]


@heavy
@pytest.mark.parametrize(
    "case",
    [
        Removal(STREAM, f"g++ -O2 -static {GC}", "ostringstream"),
        Removal(STREAM, "x86_64-w64-mingw32-g++ -O2 -static", "ostringstream"),
        Removal(C_REGEX, "gcc -O2 -static", "regcomp"),
        Removal(RUST, "rustc -O -Cstrip=debuginfo", "label"),
    ],
    ids=lambda case: case.command.split()[0],
)
def test_retained_is_within_a_tenth_of_a_rebuild(tmp_path, case):
    larger, smaller = case.build(tmp_path)
    real = removals.saved(larger, smaller)
    assert removals.retained(larger, case.name) == pytest.approx(real, rel=0.1)


@heavy
@pytest.mark.parametrize("prefix", ["", "x86_64-w64-mingw32-"])
def test_a_garbled_archive_never_keeps_a_name_from_being_answered(tmp_path, prefix):
    build(tmp_path, f"{prefix}gcc", "-c", source=TABLES.replace("main", "api"), name="api.o")
    run(f"{prefix}ar", "rc", "libapi.a", "api.o", cwd=tmp_path)
    source = "int api(); int main() { return api(); }"
    path = build(tmp_path, f"{prefix}gcc", "libapi.a", "-Wl,-S", source=source, name="app.exe")
    original, garbled = (tmp_path / "libapi.a").read_bytes(), tmp_path / "garbled.a"
    targets = [(0, 600), (len(original) - 1500, len(original))]  # around the tables of data
    for seed in range(40):
        garbled.write_bytes(garbling.garbled(original, targets, random.Random(seed)))
        answer = why(path, "inner", own=[("libapi.a", str(garbled))], is_complete=True)
        assert answer.chain[-1] == "inner"


@pytest.mark.parametrize("linker", ["bfd", "lld", "gold"])
def test_a_library_of_the_host_is_known_whichever_linker_took_it(tmp_path, linker):
    gcc = "gcc", f"-fuse-ld={linker}"
    larger = build(tmp_path, *gcc, "-l:libz.a", source=PACKS)
    smaller = build(tmp_path, *gcc, source="int pack() {} int main() { pack(); }", name="small")
    ((_, *named),) = causes.between(Side(str(larger)), Side(str(smaller)))
    assert named == ["libz", "pack", "main.c"]
    answer = why(larger, "pack")
    assert answer.retained == pytest.approx(removals.saved(larger, smaller), rel=0.15)
    assert not answer.notes


def test_a_figure_that_rests_on_a_guess_says_so(tmp_path):
    path = build(tmp_path, "gcc", "-fuse-ld=lld", "-l:libz.a", source=PACKS)
    alone = why(path, "pack", is_complete=True)
    assert alone.retained < 0.8 * why(path, "pack").retained
    assert alone.notes[0].startswith("This figure may be too small.")
    assert "static library" in why(path, "longest_match", is_complete=True).notes[-1]


def test_a_cause_names_the_method_and_not_the_initializer_of_its_object(tmp_path):
    source = """extern "C" int compress(), puts(const char *);
    struct Codec { virtual int run() = 0; } *chosen;
    #ifdef CAUSE
    struct Gz : Codec { Gz() { chosen = this; } int run() override { return compress(); } } gz;
    #endif
    int main() { return chosen->run(); }"""
    sides = Removal({"v.cc": source}, "g++ -O2 -l:libz.a", "").build(tmp_path)
    assert causes.between(*(Side(str(path)) for path in sides))[0][1:3] == ("libz", "Gz::run")


def test_data_of_wasm_whose_user_is_unknown_makes_a_figure_doubtful(tmp_path):
    source = """static const char table[40000] = {1};
    static int gif(int n) { return table[n]; }
    struct { const char *name; int (*read)(int); } codecs[] = {{"gif", gif}, {0}};
    int start(int n) { return codecs[n].read(n); }"""
    flags = "--target=wasm32", "-O2", "-nostdlib", "-Wl,--no-entry,--export=start"
    answer = why(build(tmp_path, "clang", *flags, source=source), "gif")
    assert answer.retained > 40000 or answer.notes[0].startswith("This figure may be too small.")


def test_a_debug_file_tells_the_libraries_of_a_stripped_program(tmp_path):
    path = build(tmp_path, "gcc", "-l:libz.a", source=PACKS)
    run("objcopy", "--only-keep-debug", path, tmp_path / "debug")
    run("strip", path)
    debug = DebugFiles((DebugFile("debug", str(tmp_path / "debug"), "elf"),))
    (answer,) = explain(Side(str(path), debug=debug), ["libz"])
    assert answer.chain == ("pack", "compress", "libz.a")


def test_a_search_for_causes_ends_with_its_allowance(stream):
    with contextlib.closing(Analyzer()) as analyzer, pytest.raises(AnalysisFailed):
        analyzer.causes(*(Side(str(path)) for path in stream), cpu_seconds=0.01)
