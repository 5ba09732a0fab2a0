import pytest

from analyzers.references.records import Import, Unsupported
from tests.analyzers import programs, samples
from tests.analyzers.binaries import MINGW, build, run
from tests.analyzers.references import linked
from tests.analyzers.references.linked import LITERAL, USES
from tests.analyzers.references.truth import compared, scanned

TARGETS = ("x86_64", "i686", "aarch64", "armv7", "thumbv7", "riscv64", "riscv32")
CATCHES = """
#include <sstream>
#include <stdexcept>
struct Mine {};
extern "C" __attribute__((noinline)) void fail(int n) { if (n) throw Mine(); }
extern "C" __attribute__((noinline)) int guard(void (*call)(int)) {
    try { call(1); } catch (Mine &) { return 1; } catch (std::range_error &) { return 2; }
    return 0;
}
int main(int n, char **) { std::ostringstream text; text << n; return guard(fail); }
"""
RUST = """
fn main() {
    let lengths: std::collections::HashMap<_, _> = std::env::args().map(|a| (a.len(), a)).collect();
    println!("{lengths:?}");
}
"""


def edges(found):
    used = {name: {getattr(one, "name", one) for one in found.uses(name)} for name in USES}
    return {
        name: {one for one in names if not one.startswith(".str")} for name, names in used.items()
    }


def assert_data_is_charged(path):
    rows = {name: row.size for name, row in programs.viewed(path).items()}
    assert LITERAL < rows["wordy"] < LITERAL + 300
    assert 1500 < rows["messages"] < 1800
    assert 5000 < rows["first"] < 5300  # of two users, the one at the lower address
    assert rows["second"] < 300


@pytest.mark.parametrize("shared", [False, True], ids=["fixed", "shared"])
@pytest.mark.parametrize("arch", TARGETS)
def test_an_elf_file_has_the_edges_of_its_source(tmp_path, arch, shared):
    system = "linux-gnueabihf" if arch.endswith("v7") else "linux-gnu"
    path = linked.elf(tmp_path, f"{arch}-{system}", shared=shared)
    found = scanned(path)
    assert edges(found) == USES
    if shared:
        assert found.uses("wordy") == {Import("libother.so", "outside")}
        assert (found.roots["unused"], "leaf" in found.roots) == ("export", False)
    else:
        assert found.roots == {"start": "entry point"}
    assert_data_is_charged(path)


def test_packed_relocations_give_the_same_edges(tmp_path):
    path = linked.elf(tmp_path, "x86_64-linux-gnu", "-Wl,--pack-dyn-relocs=relr", shared=True)
    assert ".relr.dyn" in run("readelf", "-S", path)
    assert edges(scanned(path)) == USES


@pytest.mark.parametrize(
    "arch, flags", [("x86_64", ()), ("i686", ()), ("i686", ("/fixed",)), ("aarch64", ())]
)
def test_a_pe_file_has_the_edges_of_its_source(tmp_path, arch, flags):
    found = scanned(linked.pe(tmp_path, arch, *flags))
    assert edges(found) == USES
    assert found.uses("outside") == {Import("other.dll", "outside")}  # through its thunk
    assert found.roots == {"start": "entry point"}


def test_a_wasm_module_has_its_calls_and_its_table_is_a_root(tmp_path):
    path = linked.wasm(tmp_path)
    found = scanned(path)
    assert found.uses("unused") == USES["unused"]
    assert found.uses("start") == {"tail", Import("env", "outside")}
    assert found.roots == {"start": "export", "by_pointer": "table", "by_table": "table"}
    rows = programs.viewed(path)
    assert LITERAL < rows["wordy"].size < LITERAL + 100
    assert 1500 < rows["start"].size < 1700  # `messages` has no name here


@pytest.mark.parametrize("compiler", ["g++", MINGW.replace("gcc", "g++")])
def test_a_function_uses_the_types_that_it_catches_and_its_personality(tmp_path, compiler):
    source = CATCHES.replace("std::ostringstream text; text << n;", "").replace(
        "<sstream>", "<new>"
    )
    found = scanned(build(tmp_path, compiler, "-O1", source=source, name="a.exe"))
    used = " ".join(map(str, found.uses("guard")))
    assert ("_ZTI4Mine" in used, "_ZTISt11range_error" in used, "personality" in used) == (
        True,
    ) * 3
    assert "constructor" in found.roots.values()


@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_a_literal_of_a_mach_o_file_is_charged_to_its_user(tmp_path, arch):
    flags = ("-e", "_start", "-undefined", "dynamic_lookup")
    rows = programs.viewed(samples.macho(tmp_path, *flags, arch=arch, source=linked.SOURCE))
    assert LITERAL < rows["wordy"].size < LITERAL + 300


@pytest.mark.parametrize("compiler", ["gcc", MINGW])
def test_a_literal_counts_for_the_unit_that_uses_it(tmp_path, compiler):
    (tmp_path / "help.c").write_text(f'const char *help(void) {{ return "{"x" * LITERAL}"; }}')
    source = "const char *help(void); int main(void) { return *help(); }"
    path = build(tmp_path, compiler, "-g", "help.c", source=source, name="a.exe")
    assert LITERAL < programs.viewed(path)["help"].size < LITERAL + 300
    assert LITERAL < programs.viewed(path, "units")["help.c"].size < LITERAL + 2000


def test_bytes_within_an_instruction_do_not_cut_a_literal(tmp_path):
    source = f"""
    const char *help(void) {{ return "{"x" * LITERAL}"; }}
    // Its number holds the bytes of `mov $0x501234,%edi`, which points into the literal.
    long start(void) {{ return 0x00501234bf000000; }}
    """
    flags = (
        "-O1",
        "-nostdlib",
        "-static",
        "-fno-pic",
        "-Wl,-estart,--section-start=.rodata=0x500000",
    )
    rows = programs.viewed(build(tmp_path, "gcc", *flags, source=source))
    assert (rows["help"].size > LITERAL, rows["start"].size < 300) == (True, True)


def test_a_number_that_lies_within_a_literal_does_not_cut_it(tmp_path):
    source = f"""
    const char *help(void) {{ return "{"x" * LITERAL}"; }}
    int {samples.LONG}(void) {{ return NUMBER; }}
    """
    fixed = ("-nostdlib", "-static", "-fno-pic", "-Wl,-ehelp,--section-start=.rodata=0x4c0000")
    for path in (
        build(tmp_path, "gcc", *fixed, source=source.replace("NUMBER", "5000000")),
        samples.wasm(tmp_path, "--export=help", source=source.replace("NUMBER", "5000")),
    ):
        assert programs.viewed(path)["help"].size > LITERAL


def test_the_vectors_of_firmware_are_a_root(tmp_path):
    source = """
    void reset(void) { for (;;); }
    void on_timer(void) { *(volatile int *)0x40000000 = 1; }
    __attribute__((section(".vectors")))
    void *const vectors[] = {(void *)0x20001000, reset, on_timer};
    """
    (tmp_path / "script").write_text(
        "ENTRY(reset) SECTIONS { .text 0x8000000 : { KEEP(*(.vectors)) *(.text*) } }"
    )
    flags = ("--target=thumbv7m-none-eabi", "-nostdlib", "-fuse-ld=lld", "-Wl,-Tscript")
    found = scanned(build(tmp_path, "clang", *flags, source=source))
    assert found.roots == {"reset": "entry point", "vectors": "kept section"}
    assert found.uses("vectors") == {"reset", "on_timer"}


def test_what_cannot_be_scanned_is_refused_and_still_has_its_views(tmp_path):
    for path, reason in (
        (programs.cross(tmp_path, "powerpc64le-linux-gnu"), "code for ppc64le cannot be scanned"),
        (samples.compiled(tmp_path, "x86_64-linux-gnu", name="a.o"), "not linked"),
        (samples.macho(tmp_path), "only linked ELF, PE and Wasm"),
    ):
        with pytest.raises(Unsupported, match=reason):
            scanned(path)
        assert programs.viewed(path)


@pytest.mark.heavy
@pytest.mark.parametrize("language", ["C++", "Rust"])
def test_the_edges_agree_with_the_relocations_of_the_linker(tmp_path, language):
    if language == "Rust":
        (tmp_path / "main.rs").write_text(RUST)
        run("rustc", "-O", "-Clink-arg=-Wl,--emit-relocs", "main.rs", "-o", "out.bin", cwd=tmp_path)
    else:
        build(tmp_path, "g++", "-static", "-Wl,--emit-relocs,--gc-sections", source=CATCHES)
    true, missing, false = compared(tmp_path / "out.bin")
    assert len(true) > 1000
    assert len(missing) < 0.005 * len(true), missing
    assert len(false) < 0.001 * len(true), false
