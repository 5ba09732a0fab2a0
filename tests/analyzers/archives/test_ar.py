import os
import re

import pytest

from analyzers.formats import analyze
from tests.analyzers import samples
from tests.analyzers.binaries import assert_adds_up, run
from tests.analyzers.programs import viewed
from tests.analyzers.samples import archive, named

KINDS = [
    (("ar", "rcs"), "x86_64-linux-gnu"),
    (("llvm-ar", "--format=bsd", "rcs"), "x86_64-linux-gnu"),
    (("llvm-ar", "--format=darwin", "rcs"), "arm64-apple-macos11"),
    (("llvm-ar", "rcs"), "x86_64-pc-windows-msvc"),
    (("llvm-ar", "rcs"), "wasm32"),
]


@pytest.mark.parametrize(("command", "target"), KINDS)
def test_members_agree_with_ar(tmp_path, command, target):
    path = archive(tmp_path, *command, target=target)
    report = analyze(str(path))
    assert (report.format, report.kind, report.damaged) == ("ar", "static_library", None)
    listed = re.findall(r"/0 +(\d+) .* (\S+)", run("llvm-ar", "tv", path))
    assert named(report.rows) == {name: int(size) for size, name in listed}
    assert_adds_up(report, path)


@pytest.mark.parametrize(("command", "target"), KINDS)
def test_a_cut_between_members_is_damage(tmp_path, command, target):
    path, ends = archive(tmp_path, *command, target=target), {}
    analyze(str(path), lambda name, _, end: ends.update({name: end + end % 2}))
    os.truncate(path, ends["a_member_with_a_long_name.o"])
    assert "index" in analyze(str(path)).damaged


def test_a_thin_archive_lists_members_that_it_does_not_hold(tmp_path):
    path = archive(tmp_path, "ar", "rcsT")
    report = analyze(str(path))
    assert report.damaged is None
    assert named(report.rows) == dict.fromkeys(run("ar", "t", "lib.a", cwd=tmp_path).split(), 60)
    assert_adds_up(report, path)


def test_an_archive_has_its_members_symbols_and_they_are_its_units(tmp_path):
    path = samples.archive(tmp_path)
    rows = viewed(path)
    assert rows["call_main"].size == viewed(tmp_path / "b.o")["call_main"].size
    assert rows["[.comment]"].size == 2 * viewed(tmp_path / "b.o")["[.comment]"].size
    assert viewed(path, "units")["b.o"].size == (tmp_path / "b.o").stat().st_size
