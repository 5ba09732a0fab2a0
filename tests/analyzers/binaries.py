"""Compile the binaries that the analyzers' tests read."""

import subprocess

from analyzers.inspection import Surroundings
from analyzers.needs import inspect

MINGW = "x86_64-w64-mingw32-gcc"

PROGRAM = """
#include <math.h>
char zeroed[100000];
int main(int argc, char **argv) { return zeroed[argc] + (int)cos(argc); }
"""
FREESTANDING = "char zeroed[5000]; int data = 7; int get(int i) { return zeroed[i] + data; }"


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def build(folder, compiler, *flags, source=PROGRAM, name="out.bin"):
    (folder / "main.c").write_text(source)
    run(compiler, "main.c", *flags, "-o", name, cwd=folder)
    return folder / name


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def named_rows(report):
    return {row.name: row for row in report.rows if not row.name.startswith("[")}


def library_names(report):
    return [dependency.name for dependency in report.dependencies]


def assert_adds_up(report, path):
    sizes = [row.size for row in report.rows]
    assert sum(sizes) == report.size == path.stat().st_size
    assert sizes == sorted(sizes, reverse=True)
    assert sum(row.memory_size for row in report.rows) == report.memory_size


def inspected(path):
    return inspect(str(path), Surroundings(str(path)))


def libraries(path):
    return {each.name: each for each in inspected(path).libraries}
