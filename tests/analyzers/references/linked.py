"""Link one small program, whose references the tests know, for any processor and format."""

from tests.analyzers import samples
from tests.analyzers.binaries import build, run

LITERAL = 300_000
SOURCE = f"""
#define APART __attribute__((noinline))
int outside(const char *);
int counter = 1, zeroed[100];
static const int squares[64] = {{0, 1, 4, 9, 16, 25}};
APART static int leaf(int n) {{ return squares[n] + counter; }}
APART int tail(int n) {{ return leaf(n + 1); }}
APART static int by_pointer(int n) {{ return zeroed[n]++; }}
APART static int by_table(int n) {{ return n * 77; }}
int (*table[])(int) = {{by_table, 0}};
int (*volatile chosen)(int);
const char *messages[] = {{"{"m" * 999}", "{"n" * 499}"}};
APART int wordy(void) {{ return outside("{"x" * (LITERAL - 1)}") + 1; }}
APART int first(void) {{ return outside("{"s" * 4999}") + 2; }}
APART int second(void) {{ return outside("{"s" * 4999}") + 3; }}
APART int unused(int n) {{ return tail(n) + wordy() + first() + second(); }}
APART int start(int n) {{
    chosen = by_pointer;
    return tail(n) + table[n](n) + outside(messages[n]);
}}
"""
USES = {
    "leaf": {"squares", "counter"},
    "tail": {"leaf"},
    "by_pointer": {"zeroed"},
    "by_table": set(),
    "table": {"by_table"},
    "wordy": {"outside"},
    "unused": {"tail", "wordy", "first", "second"},
    "start": {"chosen", "by_pointer", "tail", "table", "outside", "messages"},
}
_OUTSIDE = "int outside(const char *text) { return *text; }"
_VERSIONS = "ONE { global: outside; };"


def elf(folder, target, *flags, shared=False):
    """With `shared`, a library that takes `outside` from libother.so; else a fixed program."""
    common = (f"--target={target}", "-O1", "-nostdlib", "-fuse-ld=lld", "-mno-relax", "-w")
    if shared:
        (folder / "versions").write_text(_VERSIONS)
        library = ("-shared", "-fPIC", "-Wl,--version-script=versions")
        build(folder, "clang", *common, *flags, *library, source=_OUTSIDE, name="libother.so")
        flags += ("-shared", "-fPIC", "libother.so")
    else:
        (folder / "other.c").write_text(_OUTSIDE)
        flags += ("-static", "-fno-pic", "-Wl,-estart", "other.c")
    return build(folder, "clang", *common, *flags, source=SOURCE)


def pe(folder, arch, *flags):
    machine = {"x86_64": "i386:x86-64", "i686": "i386", "aarch64": "arm64"}[arch]
    library = samples.import_library(folder, "other.dll", "outside", machine)
    samples.compiled(folder, f"{arch}-w64-mingw32", "-O1", "-fdata-sections", source=SOURCE)
    options = (
        "/nodefaultlib",
        "/entry:start",
        "/subsystem:console",
        "/debug:symtab",
        "/safeseh:no",
    )
    run("lld-link", "main.o", library, *options, "/opt:noref", *flags, "/out:a.exe", cwd=folder)
    return folder / "a.exe"


def wasm(folder, *flags):
    samples.compiled(folder, "wasm32", "-O1", source=SOURCE)
    exports = ("--no-entry", "--export=start", "--allow-undefined", "--no-gc-sections")
    run("wasm-ld", "main.o", *exports, *flags, "-o", "a.wasm", cwd=folder)
    return folder / "a.wasm"
