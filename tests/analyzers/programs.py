"""Build programs whose symbols, templates, units and packages the tests know."""

import os

from analyzers.formats import analyze
from analyzers.views import view
from tests.analyzers.binaries import run

# It needs no library, so that it links for any target.
SHAPES = """
namespace geo {
int table[500] = {1};
char zeroed[9000];
template <class T> __attribute__((noinline)) T twice(T value) { return value + value + table[3]; }
struct Shape { virtual int sides(); };
int Shape::sides() { return zeroed[7]; }
}
int other(int);
extern "C" int start(int n) { return geo::twice(n) + (int)geo::twice<long>(n) + other(n); }
"""
OTHER = """
static int big[3000] = {4};
static char quiet[7000];
int other(int i) { return big[i]++ + quiet[i]++; }
"""
GO = """package main

//go:noinline
func Twice[T any](value T) []T { return []T{value, value} }

func main() { println(Twice(1), Twice("a")) }
"""


def shapes(folder, compiler, *flags, name="shapes"):
    (folder / "shapes.cpp").write_text(SHAPES)
    (folder / "other.cpp").write_text(OTHER)
    sources = ("shapes.cpp",) if "-c" in flags else ("shapes.cpp", "other.cpp")
    run(compiler, *sources, "-fno-rtti", *flags, "-o", name, cwd=folder)
    return folder / name


def library(folder, compiler, *flags):
    return shapes(folder, compiler, "-shared", "-nostdlib", "-fPIC", *flags)


def cross(folder, target, *flags):
    unwinding = "-fasynchronous-unwind-tables"
    return library(folder, "clang", f"--target={target}", "-fuse-ld=lld", unwinding, *flags)


def go(folder, cache, system="linux", arch="amd64", flags="-s -w"):
    (folder / "main.go").write_text(GO)
    name = f"{system}-{arch}{flags.replace(' ', '')}"
    settings = {"GOOS": system, "GOARCH": arch, "GOCACHE": str(cache), "CGO_ENABLED": "0"}
    environment = os.environ | settings | {"GOPROXY": "off", "GOTOOLCHAIN": "local"}
    run("go", "build", f"-ldflags={flags}", "-o", name, "main.go", cwd=folder, env=environment)
    return folder / name


def viewed(path, by="symbols"):
    """Return a view's rows by name, having checked what holds in every view."""
    rows, report = view(str(path), by), analyze(str(path), lambda *_: None)
    assert report.damaged is None
    assert fault_of(rows, report) is None
    return {row.name: row for row in rows}


def fault_of(rows, report):
    sizes = [row.size for row in rows]
    checks = {
        "sizes do not add up": sum(sizes) == report.size,
        "memory does not add up": sum(row.memory_size for row in rows) == report.memory_size,
        "rows are out of order": sizes == sorted(sizes, reverse=True),
        "a row is negative": all(row.size >= 0 and row.memory_size >= 0 for row in rows),
        "a name is empty or repeated": len({row.name for row in rows} - {""}) == len(rows),
    }
    return next((fault for fault, holds in checks.items() if not holds), None)


def named_share(path, section=None):
    """The share of the file, or of one section, that the view by symbols gives a name."""
    rows = viewed(path)
    if section is None:
        return sum(row.size for row in rows.values() if row.name[0] != "[") / path.stat().st_size
    (whole,) = (row.size for row in analyze(str(path)).rows if row.name == section)
    unnamed = (f"[{section}]", "[function at ")
    return 1 - sum(row.size for row in rows.values() if row.name.startswith(unnamed)) / whole
