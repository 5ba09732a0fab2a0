"""Each piece of advice is followed, and its saving compared with the real one."""

import os
import random
import re
import shlex
import zlib

import pytest

from analyzers.advice.subject import naming
from analyzers.inspection import Surroundings
from analyzers.needs import inspect
from tests.analyzers import firmware
from tests.analyzers.binaries import FREESTANDING, MINGW, PROGRAM, build, run
from tests.analyzers.samples import compiled, macho, msvc, wasm

PAGE = 4096
MANY = "".join(f"int a_rather_long_name_{n}(void) {{ return {n}; }}\n" for n in range(1000))
MAIN = "int main(void) { return 0; }\n"
POINTERS = f"int x[9000]; int *table[] = {{{','.join(f'x + {n}' for n in range(9000))}}};" + MAIN


def advice(path, **surroundings):
    found = inspect(str(path), Surroundings(str(path), **surroundings)).advice
    assert [each.saves for each in found] == sorted((each.saves for each in found), reverse=True)
    return {each.action: naming(each, path.name) for each in reversed(found)}


def quoted(piece):
    """The first command or flag that it gives."""
    return shlex.split(re.search("`(.*?)`", piece.how)[1])


def size(path):
    return path.stat().st_size


def assert_saves(piece, before, after, give_or_take=PAGE):
    assert piece.saves > 2 * give_or_take
    assert abs(size(before) - size(after) - piece.saves) <= give_or_take


@pytest.mark.parametrize(
    "command",
    [
        "gcc",
        "gcc -g -no-pie",
        "gcc -g -gz -shared -fPIC",
        "gcc -static",
        "gcc -static-pie",
        "gcc -Wl,--emit-relocs",
        "gcc -g -fuse-ld=gold -Wl,--gdb-index",
        "gcc -Wl,-z,max-page-size=0x200000",
        "gcc -Wl,--section-start=.data=0x900000",
        "clang -g -fuse-ld=lld",
        "musl-gcc -static",
        "gcc -m32 -g -shared -nostdlib",
        "aarch64-linux-gnu-gcc -g -fPIC -shared -nostdlib",
        f"{MINGW}",
        f"{MINGW} -g -shared",
        f"{MINGW} -Wl,--strip-debug",
        f"{MINGW} -Wl,--file-alignment=4096",
    ],
)
def test_strip_saves_exactly_what_was_said(tmp_path, command):
    source = FREESTANDING + MAIN
    path = build(tmp_path, *command.split(), source=source, name="it's a.exe")
    piece, before = advice(path)["strip"], size(path)
    run(*quoted(piece), cwd=tmp_path)
    assert (piece.saves, piece.basis) == (before - size(path), "exact")
    assert "strip" not in advice(path)


def test_the_strip_of_the_toolchain_that_built_it_is_named(tmp_path):
    path = build(tmp_path, "gcc", "-lm")
    piece = advice(path, compiler="x86_64-acme-linux-gnu-gcc-12")["strip"]
    assert quoted(piece) == ["x86_64-acme-linux-gnu-strip", "out.bin"]
    assert quoted(advice(path, compiler="musl-gcc")["strip"])[0] == "strip"


@pytest.mark.parametrize("compiler", ["gcc", MINGW])
def test_appended_data_is_no_saving(tmp_path, compiler):
    path = build(tmp_path, compiler, "-lm", name="a.exe")
    saves = advice(path)["strip"].saves
    path.write_bytes(path.read_bytes() + b"payload" * 9000)
    piece = advice(path)["strip"]
    assert (piece.saves, quoted(piece)) == (saves, ["-s"])


@pytest.mark.parametrize("compiler", ["gcc", MINGW])
def test_a_few_stray_bytes_are_no_reason_not_to_strip(tmp_path, compiler):
    path = build(tmp_path, compiler, "-lm", name="a.exe")
    path.write_bytes(path.read_bytes() + b"stray\n")
    piece, before = advice(path, compiler=compiler)["strip"], size(path)
    run(*quoted(piece), cwd=tmp_path)
    assert (piece.saves, piece.basis) == (before - size(path), "exact") and "6 B" in piece.how


def test_advice_on_firmware_is_about_its_flash(tmp_path):
    path = firmware.linked(tmp_path, "-g", table=70_000)
    (piece,) = advice(path).values()
    assert piece.action == "zero_large_data" and 69_900 < piece.saves <= 70_000


def test_the_standard_librarys_templates_are_not_the_users_to_change(tmp_path):
    body = "template <int N> void work() { " + "v = v * 3 + N;" * 100 + " }"
    spaces = ("std", "__gnu_cxx", "core")
    source = "volatile int v;" + "".join(f"namespace {name} {{ {body} }}" for name in spaces)
    calls = "".join(f"{name}::work<{n}>();" for name in spaces for n in range(12))
    path = linked(tmp_path, "g++", f"{source} int main() {{ {calls} }}", "a.exe")
    found = inspect(str(path), Surroundings(str(path))).advice
    named = [each.how.split()[0] for each in found if each.action == "share_template_code"]
    assert named == ["core::work<>"]


def test_a_lean_file_gets_no_advice(tmp_path):
    assert advice(build(tmp_path, "gcc", "-s", "-lm", source=PROGRAM)) == {}
    assert advice(msvc(tmp_path)) == {}


def test_stripping_a_mach_o_file_saves_its_local_symbols(tmp_path):
    path = macho(
        tmp_path, source=MANY.replace("int a", "__attribute__((used)) static int a") + MAIN
    )
    piece, before = advice(path)["strip"], size(path)
    run("llvm-strip", *quoted(piece)[1:], cwd=tmp_path)
    assert piece.saves == pytest.approx(before - size(path), rel=0.01)


def test_stripping_a_wasm_module_saves_its_names_and_dwarf(tmp_path):
    source = MANY + "int a_function_with_a_long_name(void) { return 0; }"
    compiled(tmp_path, "wasm32", "-g", source=source, name="debug.o")
    path = wasm(tmp_path, "debug.o", "--export-all", source=MAIN)
    piece, before = advice(path)["strip"], size(path)
    run(*quoted(piece), cwd=tmp_path)
    assert piece.saves == pytest.approx(before - size(path), rel=0.01)
    assert advice(path) == {}


@pytest.mark.parametrize(
    "flags",
    ["-pie", "-shared -fPIC", "-static-pie", "-Wl,-z,noseparate-code", "-m32 -shared -nostdlib"],
)
def test_packed_relocations_save_what_was_said(tmp_path, flags):
    source = "static " + POINTERS
    path = build(tmp_path, "gcc", *flags.split(), source=source)
    piece = advice(path)["pack_relocations"]
    packed = build(tmp_path, "gcc", *flags.split(), *quoted(piece), source=source, name="packed")
    assert_saves(piece, path, packed, 200)
    assert "pack_relocations" not in advice(packed)


@pytest.mark.parametrize("command", ["gcc -fuse-ld=gold", "gcc -no-pie"])
def test_packing_is_not_advised_where_it_would_do_nothing(tmp_path, command):
    assert "pack_relocations" not in advice(build(tmp_path, *command.split(), source=POINTERS))


def test_as_needed_drops_the_unused_library(tmp_path):
    path = build(tmp_path, "gcc", "-s", "-Wl,--no-as-needed", "-lm", source=MAIN)
    piece = advice(path)["drop_unused_libraries"]
    lean = build(tmp_path, "gcc", "-s", *quoted(piece), "-lm", source=MAIN, name="lean")
    assert "libm.so.6" in piece.how and "libm.so" not in run("readelf", "-d", lean)
    assert piece.saves == size(path) - size(lean)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_program_linked_without_rdynamic_saves_what_was_said(tmp_path, linker):
    flags = ("gcc", "-s", f"-fuse-ld={linker}")
    path = build(tmp_path, *flags, "-rdynamic", source=MANY + MAIN)
    lean = build(tmp_path, *flags, source=MANY + MAIN, name="lean")
    assert_saves(advice(path)["hide_exports"], path, lean)
    assert advice(lean) == {}


@pytest.mark.parametrize(
    ("compiler", "name", "flags", "mark"),
    [
        ("gcc", "liba.so", ["-fvisibility=hidden"], '__attribute__((visibility("default")))'),
        (MINGW, "a.dll", [], "__declspec(dllexport)"),
    ],
)
def test_a_librarys_exports_are_needless_only_beside_its_users(
    tmp_path, compiler, name, flags, mark
):
    shared, used = (compiler, "-s", "-shared", "-fPIC"), " int used(void) { return 0; }"
    path = build(tmp_path, *shared, source=MANY + used, name=name)
    user = "int used(void); int main(void) { return used(); }"
    program = build(tmp_path, compiler, name, source=user, name="a.exe")
    assert "hide_exports" not in advice(path)
    piece = advice(path, files={str(each): str(each) for each in (path, program)})["hide_exports"]
    assert "1,000 exports" in piece.how and all(word in piece.how for word in (mark, *flags))
    lean = build(tmp_path, *shared, *flags, source=MANY + mark + used, name=f"lean-{name}")
    assert_saves(piece, path, lean)


def linked(folder, compiler, source, name):
    """With "macho" for a compiler, clang and lld."""
    if compiler != "macho":
        return build(folder, compiler, source=source, name=name)
    main = "main.cpp" if "template" in source else "main.c"
    (folder / main).write_text(source)
    run("clang", "--target=x86_64-apple-macos11", "-c", main, "-o", "own.o", cwd=folder)
    return macho(folder, "own.o", arch="x86_64", source="", name=name)


@pytest.mark.parametrize("compiler", ["g++", "x86_64-w64-mingw32-g++", "macho"])
def test_one_plain_function_in_place_of_a_template_saves_what_was_said(tmp_path, compiler):
    body = "{ " + "".join(f"v = v * {n} + N;" for n in range(200)) + " }"
    calls = "".join(f"work<{n}>();" for n in range(1, 31))
    rest = f"int main() {{ {calls} }}"
    start = "volatile int v; template <int N> void work()"
    path = linked(tmp_path, compiler, start + body + rest, "a.exe")
    piece = advice(path)["share_template_code"]
    assert piece.how.startswith("work<> is compiled 30 times")
    source = f"extern volatile int v; void plain(int N) {body} {start} {{ plain(N); }} {rest}"
    lean = linked(tmp_path, compiler, source, "lean.exe")
    assert_saves(piece, path, lean)
    assert "share_template_code" not in advice(lean)


def embedding(folder, compiler, data, name):
    source = f'const char text[] = "{"".join(f"{chr(92)}{byte:o}" for byte in data)}";' + MAIN
    return linked(folder, compiler, source, name)


@pytest.mark.parametrize("compiler", ["gcc", MINGW, "macho"])
@pytest.mark.parametrize("words", [20_000, 90_000])
def test_data_embedded_compressed_saves_what_was_said(tmp_path, compiler, words):
    data = " ".join(random.Random(1).choices(re.findall(r"\w+", os.__doc__), k=words)).encode()
    path = embedding(tmp_path, compiler, data, "a.exe")
    piece = advice(path)["compress_large_data"]
    assert piece.how.startswith("text has ")
    lean = embedding(tmp_path, compiler, zlib.compress(data), "lean.exe")
    assert_saves(piece, path, lean, PAGE + len(data) // 50)
    assert "compress_large_data" not in advice(lean)


def test_wide_text_is_not_taken_for_pointers(tmp_path):
    """Two of its letters, read as one number, are an address in this program."""
    source = f'char heap[1 << 24]; unsigned short text[] = u"{"wide text " * 9000}";' + MAIN
    assert "compress_large_data" in advice(build(tmp_path, "gcc", "-no-pie", source=source))


def test_a_file_that_the_linker_embeds_is_large_data_too(tmp_path):
    data = " ".join(random.Random(1).choices(re.findall(r"\w+", os.__doc__), k=30_000)).encode()
    built = []
    for name, content in (("full", data), ("lean", zlib.compress(data))):
        (tmp_path / "words").write_bytes(content)
        flag = "-Wl,-z,noexecstack,-b,binary,words,-b,default"
        built.append(build(tmp_path, "gcc", flag, source=MAIN, name=name))
    piece = advice(built[0])["compress_large_data"]
    assert piece.how.startswith(f"_binary_words_start has {len(data):,} bytes")
    assert_saves(piece, *built)


@pytest.mark.parametrize("compiler", ["gcc", MINGW])
def test_an_array_that_starts_as_zeros_saves_what_was_said(tmp_path, compiler):
    path = build(tmp_path, compiler, source="int table[99000] = {1};" + MAIN, name="a.exe")
    lean = build(tmp_path, compiler, source="int table[99000];" + MAIN, name="lean.exe")
    assert_saves(advice(path)["zero_large_data"], path, lean, 1000)


@pytest.mark.parametrize(
    "command", ["gcc", "gcc -no-pie", "gcc -fuse-ld=lld", "gcc -Wl,-z,pack-relative-relocs", MINGW]
)
def test_a_table_of_pointers_is_not_taken_for_data_to_compress(tmp_path, command):
    path = build(tmp_path, *command.split(), source=POINTERS, name="a.exe")
    assert set(advice(path)) - {"pack_relocations"} == {"strip"}


@pytest.mark.heavy
@pytest.mark.parametrize("system", ["linux", "windows", "darwin"])
def test_gos_own_flags_save_what_was_said(tmp_path, system):
    (tmp_path / "main.go").write_text("package main\nfunc main() { println(1) }\n")
    environment = {**os.environ, "GOOS": system, "GOCACHE": str(tmp_path / "cache")}
    run("go", "build", "-o", "full", "main.go", cwd=tmp_path, env=environment)
    (piece,) = advice(tmp_path / "full").values()
    run(*quoted(piece), "-o", "lean", "main.go", cwd=tmp_path, env=environment)
    saved = size(tmp_path / "full") - size(tmp_path / "lean")
    assert piece.saves == pytest.approx(saved, rel=0.01)
    assert advice(tmp_path / "lean") == {}


@pytest.mark.heavy
def test_rusts_own_flags_save_what_was_said(tmp_path):
    (tmp_path / "main.rs").write_text('fn main() { println!("1") }')
    run("rustc", "main.rs", cwd=tmp_path)
    found = advice(tmp_path / "main")
    assert "`-C strip=symbols`" in found["strip"].how
    run("rustc", "main.rs", "-C", "strip=symbols", "-o", "lean", cwd=tmp_path)
    saved = size(tmp_path / "main") - size(tmp_path / "lean")
    assert found["strip"].saves == pytest.approx(saved, rel=0.01)
    run("rustc", "main.rs", *quoted(found["pack_relocations"]), "-o", "packed", cwd=tmp_path)
    assert_saves(found["pack_relocations"], tmp_path / "main", tmp_path / "packed")
