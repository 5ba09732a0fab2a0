import os
import zipfile

import pytest

from analyzers.formats import analyze
from tests.analyzers import samples
from tests.analyzers.binaries import assert_adds_up, named_rows, run
from tests.analyzers.programs import viewed
from tests.analyzers.samples import SOURCE, sizes, zipped


def assert_agrees_with_zipfile(path):
    report = analyze(str(path))
    assert (report.format, report.damaged) == ("zip", None)
    with zipfile.ZipFile(path) as file:
        entries = [entry for entry in file.infolist() if not entry.is_dir()]
    assert set(named_rows(report).values()) == {
        (entry.filename, entry.compress_size, entry.file_size) for entry in entries
    }
    assert not {"[padding]", "[appended data]"} & set(sizes(report.rows))
    assert_adds_up(report, path)
    return report


@pytest.mark.parametrize(
    ("name", "kind"), [("a.zip", "zip"), ("a.JAR", "jar"), ("a.whl", "wheel"), ("a", "zip")]
)
def test_entries_agree_with_zipfile(tmp_path, name, kind):
    assert assert_agrees_with_zipfile(zipped(tmp_path, name)).kind == kind


def test_zip64_numbers_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 50)
    path = zipped(tmp_path)
    assert b"PK\6\6" in path.read_bytes()
    assert_agrees_with_zipfile(path)


@pytest.mark.parametrize("flag", ["-fz", "-fd"])
def test_what_the_zip_command_writes_is_read(tmp_path, flag):
    (tmp_path / "main.c").write_text(SOURCE)
    run("zip", flag, "-z", "a.zip", "main.c", cwd=tmp_path, input="a comment")
    assert_agrees_with_zipfile(tmp_path / "a.zip")


def test_a_launcher_in_front_gets_a_row(tmp_path):
    path = zipped(tmp_path, "app.pyz")
    path.write_bytes(b"#!/usr/bin/python3\n" + path.read_bytes())
    assert sizes(assert_agrees_with_zipfile(path).rows)["[launcher]"] == 19
    os.truncate(path, 500)
    assert analyze(str(path)).damaged


def test_a_zip_with_no_entry_is_whole(tmp_path):
    zipfile.ZipFile(tmp_path / "a.zip", "w").close()
    assert sizes(assert_agrees_with_zipfile(tmp_path / "a.zip").rows) == {"[index]": 22}


@pytest.mark.parametrize("more", [0, 10])
def test_the_index_of_a_stored_jar_does_not_hide_a_cut(tmp_path, more):
    inner, path = zipped(tmp_path).read_bytes(), tmp_path / "outer.jar"
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("inner.jar", inner)
    os.truncate(path, path.read_bytes().index(inner) + len(inner) + more)
    assert analyze(str(path)).damaged


def test_the_packages_of_a_zip_file_are_its_folders(tmp_path):
    path = samples.zipped(tmp_path)
    entries, folders = viewed(path), viewed(path, "packages")
    assert set(folders) == {"org/one", "org/two", "[no package]", "[index]", "[headers]"}
    assert folders["org/one"].size == sum(entries[f"org/one/{n}.class"].size for n in "AB")
    assert folders["org/one"].memory_size == 10 * len(samples.SOURCE)
