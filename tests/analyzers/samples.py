"""Build a small file of each format but ELF, with no system's SDK."""

import os
import zipfile

from tests.analyzers.binaries import MINGW, build, run

SOURCE = """
char zeroed[5000];
int table[300] = {7};
static __attribute__((noinline)) int hidden(int i) { return zeroed[i] * table[i] + 3; }
int a_function_with_a_long_name(int i) { return hidden(i) + hidden(i + 1); }
int main(void) { return a_function_with_a_long_name(table[1]); }
"""
CALLER = "int {0}(void); int call_{0}(void) {{ return {0}() + 1; }}"
LONG = "a_function_with_a_long_name"


def llvm(tool):
    """Some of LLVM's tools are on the PATH only with a version in their names."""
    return os.path.join(run("clang", "-print-resource-dir").split("/lib/clang/")[0], "bin", tool)


def compiled(folder, target, *flags, source=SOURCE, name="main.o"):
    return build(folder, "clang", f"--target={target}", "-c", *flags, source=source, name=name)


def msvc(folder, *flags, arch="x86_64", source=SOURCE):
    compiled(folder, f"{arch}-pc-windows-msvc", source=source)
    run("lld-link", "main.o", "/nodefaultlib", "/entry:main", "/out:a.exe", *flags, cwd=folder)
    return folder / "a.exe"


def import_library(folder, dll, exports, machine="i386:x86-64"):
    (folder / "a.def").write_text(f"LIBRARY {dll}\nEXPORTS\n{exports}\n")
    run("llvm-dlltool", "-m", machine, "-d", "a.def", "-l", f"{dll}.lib", cwd=folder)
    return f"{dll}.lib"


def macho(folder, *flags, arch="arm64", source=SOURCE, name=None):
    name = name or arch
    compiled(folder, f"{arch}-apple-macos11", source=source)
    platform = ("-arch", arch, "-platform_version", "macos", "11.2", "11.2")
    run(llvm("ld64.lld"), *platform, "main.o", *flags, "-o", name, cwd=folder)
    return folder / name


def fat(folder, *slices):
    slices = slices or (macho(folder, arch="x86_64"), macho(folder))
    run(llvm("llvm-lipo"), "-create", *slices, "-output", folder / "fat")
    return folder / "fat"


def wasm(folder, *flags, source=SOURCE):
    compiled(folder, "wasm32", source=source)
    exports = ("--no-entry", f"--export={LONG}", "--allow-undefined")
    run("wasm-ld", "main.o", *exports, *flags, "-o", "a.wasm", cwd=folder)
    return folder / "a.wasm"


def archive(folder, *command, target="x86_64-linux-gnu"):
    compiled(folder, target, name="a_member_with_a_long_name.o")
    compiled(folder, target, source=CALLER.format("main"), name="b.o")
    run(*(command or ("ar", "rcs")), "lib.a", "a_member_with_a_long_name.o", "b.o", cwd=folder)
    return folder / "lib.a"


def zipped(folder, name="a.zip"):
    with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as file:
        file.mkdir("org")
        file.writestr("org/one/A.class", SOURCE * 9)
        file.writestr("org/one/B.class", SOURCE, zipfile.ZIP_STORED)
        file.writestr("org/two/\u00e9.txt", "text")
        file.writestr("top.txt", "text" * 99)
    return folder / name


BUILDERS = {
    "mingw": lambda folder: build(folder, MINGW, "-shared", "-nostdlib", source=_DLL),
    "msvc": lambda folder: msvc(folder, f"/export:{LONG}"),
    "coff": lambda folder: compiled(folder, "x86_64-pc-windows-msvc"),
    "big_coff": lambda folder: build(folder, MINGW, "-c", "-Wa,-mbig-obj", source=SOURCE),
    "macho": lambda folder: macho(folder, "-rpath", "@loader_path"),
    "macho_object": lambda folder: compiled(folder, "i386-apple-macos10.13"),
    "fat": fat,
    "wasm": wasm,
    "wasm_object": lambda folder: compiled(folder, "wasm32"),
    "gnu_archive": archive,
    "bsd_archive": lambda folder: archive(
        folder, "llvm-ar", "--format=darwin", "rcs", target="arm64-apple-macos11"
    ),
    "zip": zipped,
}
_DLL = SOURCE.replace("main(", "DllMainCRTStartup(")


def sizes(rows):
    return {row.name: row.size for row in rows}


def named(rows):
    return {name: size for name, size in sizes(rows).items() if not name.startswith("[")}
