import json
import os
import sys
from importlib.util import find_spec

import pytest

from analyzers.formats import analyze
from analyzers.report import Row, from_json, plain, to_json
from tests.analyzers.binaries import MINGW, assert_adds_up, build, run
from tests.analyzers.samples import BUILDERS


def assert_every_cut_is_damage(path):
    size = path.stat().st_size
    for length in (size - 2, size * 9 // 10, size // 2, 300, 100, 64):
        os.truncate(path, length)
        report = analyze(str(path))
        assert report.damaged, length
        assert_adds_up(report, path)


@pytest.mark.parametrize("compiler", ["gcc", MINGW])
@pytest.mark.parametrize("flag", ["-g", "-s", "-c"])
def test_part_of_a_binary_is_damaged(tmp_path, compiler, flag):
    assert_every_cut_is_damage(build(tmp_path, compiler, flag, "-lm"))


@pytest.mark.parametrize("compiler", ["gcc", MINGW])
def test_appended_bytes_get_a_row(tmp_path, compiler):
    path = build(tmp_path, compiler, "-lm")
    path.write_bytes(path.read_bytes() + b"x" * 777)
    report = analyze(str(path))
    assert report.damaged is None
    assert Row("[appended data]", 777, 0) in report.rows


def test_a_script_is_a_script(tmp_path):
    (tmp_path / "run").write_text("#!/bin/sh\n")
    assert analyze(str(tmp_path / "run"))[:4] == ("script", "script", None, 10)


@pytest.mark.parametrize("content", [b"", b"MZ is Mozambique\n" * 50, bytes(1000)], ids=len)
def test_any_other_file_gets_its_size(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert analyze(str(tmp_path / "file")) == plain(len(content))


def test_a_report_survives_json(tmp_path):
    report = analyze(str(build(tmp_path, "gcc", "-lm", "-Wl,-rpath,/opt")))
    assert from_json(json.loads(json.dumps(to_json(report)))) == report


@pytest.mark.parametrize("sample", BUILDERS)
def test_part_of_a_file_is_damaged_in_every_format(tmp_path, sample):
    path = BUILDERS[sample](tmp_path)
    assert analyze(str(path)).damaged is None
    assert_every_cut_is_damage(path)


def test_a_report_loads_only_its_own_format(tmp_path):
    code = "import sys, analyzers.formats as f; f.analyze(sys.argv[1]); print(*sys.modules)"
    loaded = run(sys.executable, "-c", code, BUILDERS["wasm"](tmp_path)).split()
    assert "analyzers.wasm" in loaded
    others = ("elf", "pe", "macho", "archives", "symbols", "wasm.symbols", "wasm.needs")
    unwanted = {"lief", *(f"analyzers.{name}" for name in others)}
    assert all(map(find_spec, unwanted))  # a name that no module has could never be loaded
    assert not unwanted & set(loaded)
