import os
import re

import pytest

from analyzers.formats import analyze
from analyzers.report import Dependency
from tests.analyzers.binaries import assert_adds_up, run
from tests.analyzers.samples import LONG, compiled, named, wasm

IMPORTER = f"""
__attribute__((import_module("host"))) int tick(void);
int tock(void);
int {LONG}(void) {{ return tick() + tock(); }}
"""


def objdump_sizes(path):
    found = re.findall(r"^ +\d+ (\S+) +(\w{8})", run("llvm-objdump", "-h", path), re.M)
    return {name.lower().replace("datacount", "data count"): int(n, 16) for name, n in found}


@pytest.mark.parametrize(
    ("make", "kind", "arch"),
    [
        (wasm, "executable", "wasm32"),
        (lambda folder: compiled(folder, "wasm32", "-g"), "object", "wasm32"),
        (lambda folder: compiled(folder, "wasm64"), "object", "wasm64"),
    ],
)
def test_sections_agree_with_objdump(tmp_path, make, kind, arch):
    path = make(tmp_path)
    report = analyze(str(path))
    assert (report.format, report.kind, report.arch, report.damaged) == ("wasm", kind, arch, None)
    assert {name.lower(): n for name, n in named(report.rows).items()} == objdump_sizes(path)
    assert_adds_up(report, path)


def test_imported_modules_are_dependencies(tmp_path):
    report = analyze(str(wasm(tmp_path, "--import-memory", "--import-table", source=IMPORTER)))
    assert report.dependencies == (Dependency("env", "import"), Dependency("host", "import"))
    assert 0 < report.compressed_size < report.size + 30


def test_a_cut_between_sections_is_damage(tmp_path):
    path, ends = wasm(tmp_path), {}
    analyze(str(path), lambda name, _, end: ends.update({name: end}))
    os.truncate(path, ends["export"])
    assert "section code" in analyze(str(path)).damaged
