"""Build programs whose debug information is in another file. Each builder returns both paths."""

from analyzers.debug.search import search
from analyzers.formats import analyze
from analyzers.inspection import Surroundings
from analyzers.views import view
from tests.analyzers import programs, samples
from tests.analyzers.binaries import MINGW, run

LIBRARY = ("-shared", "-nostdlib", "-fPIC")


def found(path, *named):
    return search(str(path), Surroundings(str(path)), [str(each) for each in named])


def viewed(path, by="symbols", *named):
    rows = view(str(path), by, found(path, *named))
    assert programs.fault_of(rows, analyze(str(path))) is None
    return {row.name: row for row in rows}


def compiled(folder, compiler, *flags, other=programs.OTHER):
    (folder / "shapes.cpp").write_text(programs.SHAPES)
    (folder / "other.cpp").write_text(other)
    run(compiler, "-c", "-g", "-fno-rtti", *flags, "shapes.cpp", "other.cpp", cwd=folder)
    return "shapes.o", "other.o"


def detached(path, *flags, objcopy="objcopy", link=True):
    debug = path.with_name(f"{path.stem}.sym")
    run(objcopy, "--only-keep-debug", *flags, path, debug)
    run(objcopy, "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, path)
    return path, debug


def elf(folder, *flags, packing="none", link=True):
    path = programs.library(folder, "gcc", "-g", *flags)
    return detached(path, f"--compress-debug-sections={packing}", link=link)


def mingw(folder, *flags):
    objects = compiled(folder, MINGW, *flags)
    run(MINGW, "-shared", "-nostdlib", "-Wl,-estart", *objects, "-o", "a.dll", cwd=folder)
    return detached(folder / "a.dll", objcopy="x86_64-w64-mingw32-objcopy")


def pdb(folder, *flags, arch="x86_64"):
    objects = compiled(folder, "clang", f"--target={arch}-pc-windows-msvc", "-gcodeview", *flags)
    options = ("/nodefaultlib", "/entry:start", "/subsystem:console", "/debug", "/out:a.exe")
    run("lld-link", *objects, *options, r"/pdbaltpath:C:\build\A.PDB", cwd=folder)
    return folder / "a.exe", folder / "a.pdb"


def dsym(folder, *flags, arch="arm64"):
    objects = compiled(folder, "clang", f"--target={arch}-apple-macos11", *flags)
    platform = ("-arch", arch, "-platform_version", "macos", "11.2", "11.2")
    run(samples.llvm("ld64.lld"), *platform, "-dylib", *objects, "-o", arch, cwd=folder)
    run(samples.llvm("dsymutil"), arch, cwd=folder)
    run(samples.llvm("llvm-strip"), "-x", "-S", arch, cwd=folder)
    return folder / arch, folder / f"{arch}.dSYM/Contents/Resources/DWARF/{arch}"


def dwo(folder, *flags, compiler="gcc"):
    """The objects are not named after their sources, so only a .dwo file can tell those."""
    (folder / "shapes.cpp").write_text(programs.SHAPES)
    (folder / "other.cpp").write_text(programs.OTHER)
    options = ("-c", "-g", "-gsplit-dwarf", "-fPIC", "-fno-rtti", *flags)
    run(compiler, *options, "shapes.cpp", "-o", "1.o", cwd=folder)
    run(compiler, *options, "other.cpp", "-o", "2.o", cwd=folder)
    run(compiler, *LIBRARY, "1.o", "2.o", "-o", "shapes", cwd=folder)
    return folder / "shapes", folder / "2.dwo"


def dwp(folder, *flags, compiler="clang"):
    path, _ = dwo(folder, *flags, compiler=compiler)
    run(samples.llvm("llvm-dwp"), "1.dwo", "2.dwo", "-o", "shapes.dwp", cwd=folder)
    for name in ("1.dwo", "2.dwo"):
        (folder / name).unlink()
    return path, folder / "shapes.dwp"


def dwz(folder, *flags):
    """As Debian packs it: the names of the units are in a file that two debug files share."""
    path = programs.library(folder, "gcc", "-gdwarf-4")
    twin = programs.shapes(folder, "gcc", *LIBRARY, "-gdwarf-4", "-O1", name="twin")
    run("dwz", *flags, "-m", "common.debug", "-M", "common.debug", path, twin, cwd=folder)
    return detached(path)[0], folder / "common.debug"


BUILDERS = {
    "debug_link": elf,
    "debug_zstd": lambda folder: elf(folder, packing="zstd"),
    "debug_lto": lambda folder: elf(folder, "-flto", "-O1"),
    "debug_mingw": mingw,
    "pdb": pdb,
    "pdb_x86": lambda folder: pdb(folder, arch="i686"),
    "dsym": dsym,
    "dwo": dwo,
    "dwp": dwp,
    "dwz": dwz,
}
