"""Print the saving that `report` predicts for stripping, beside the real one."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from analyzers.inspection import Surroundings
from analyzers.needs import inspect
from bench import table

TARGET = 0.01
SOURCES = {
    "a.c": '#include <stdio.h>\nint main(int n, char **v) { printf("%s %d", v[0], n); }\n',
    "a.cpp": "#include <regex>\n"
    "int main(int n, char **v) { return std::regex_match(v[0], std::regex(v[n - 1])); }\n",
    "a.go": 'package main\nimport "fmt"\nfunc main() { fmt.Println(1) }\n',
    "a.rs": 'fn main() { println!("1") }\n',
}
# A build, and what makes it lean: another program to run on it, or flags to build it again with.
BUILDS = {
    "static C": ("gcc -O2 -static a.c", "strip"),
    "C++ with DWARF": ("g++ -g a.cpp", "strip"),
    "MinGW": ("x86_64-w64-mingw32-gcc -O2 a.c", "x86_64-w64-mingw32-strip"),
    "Go": ("go build a.go", "-ldflags=-s -w"),
    "Rust": ("rustc -O a.rs", "-Cstrip=symbols"),
}


def savings(work: Path) -> None:
    for what, full, lean in _pairs(work):
        advice = inspect(str(full), Surroundings(str(full))).advice
        predicted = sum(each.saves for each in advice if each.action == "strip")
        real = full.stat().st_size - lean.stat().st_size
        ratio = predicted / real if real else float("nan")
        verdict = f"within {TARGET:.0%}" + ("" if abs(ratio - 1) <= TARGET else ", **missed**")
        cells = (f"{predicted:,} B", f"real: {real:,} B", f"{ratio:.4f}x", verdict)
        table.row(f"Saving of strip, {what}", *cells)


def _pairs(work: Path) -> Iterator[tuple[str, Path, Path]]:
    full, lean = work / "full.exe", work / "lean.exe"
    for name, text in SOURCES.items():
        (work / name).write_text(text)
    for what, (command, remedy) in BUILDS.items():
        *start, source = command.split()
        subprocess.run([*start, "-o", full, source], cwd=work, check=True)
        again = [*start, remedy, "-o", lean, source]
        subprocess.run(
            again if remedy[0] == "-" else [remedy, "-o", lean, full], cwd=work, check=True
        )
        yield what, full, lean
        full.unlink()
        lean.unlink()
    if node := shutil.which("node"):
        subprocess.run(["strip", "-o", lean, node], check=True)
        yield "node", Path(os.path.realpath(node)), lean
