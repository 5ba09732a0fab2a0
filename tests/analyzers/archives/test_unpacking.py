import gzip
import os
import tarfile

import pytest

from analyzers.archives import folders, streams
from analyzers.archives.unpacking import contents
from analyzers.contents import Allowance, allowance_for
from tests.analyzers.archives.packing import lay_out, pack

ELF = b"\x7fELF" + bytes(range(256)) * 4
SUFFIXES = (".whl", ".tar", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".deb")


def opened(path, allowance=None):
    into = path.parent / f"{path.name}.copies"
    into.mkdir()
    return contents(str(path), str(into), allowance or allowance_for(0)), into


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_binaries_are_copied_and_links_lead_to_them(tmp_path, suffix):
    links = {"lib/a.so": "a.so.1", "b": "lib/a.so", "loop": "loop", "host": "/bin/sh"}
    files = {"lib/a.so.1": ELF, "café.txt": b"MZ is text here", **links}
    found, into = opened(pack(tmp_path / f"a{suffix}", files))
    assert found.problem is None
    assert (found.sizes, found.reported) == ({"lib/a.so.1": 1028, "café.txt": 15}, ("lib/a.so.1",))
    (copy,) = into.iterdir()
    assert found.files == dict.fromkeys(("lib/a.so.1", "lib/a.so", "b"), str(copy))
    assert copy.read_bytes() == ELF


@pytest.mark.parametrize("suffix", [".zip", ".tar"])
def test_a_name_never_becomes_a_path(tmp_path, suffix):
    names = {"../up": ELF, f"{tmp_path}/absolute": ELF, "out": str(tmp_path), "out/through": ELF}
    path = pack(tmp_path / f"a{suffix}", names)
    found, into = opened(path)
    assert {*found.reported} == {"up", f"{tmp_path}/absolute"[1:], "out/through"}
    assert {*tmp_path.iterdir()} == {path, into}
    assert [each.name.isdigit() for each in into.iterdir()] == [True] * 3


@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
@pytest.mark.parametrize(
    ("allowance", "said"),
    [(Allowance(2, 1 << 20), "members"), (Allowance(9, 50_000), "past the limit at c")],
)
def test_reading_stops_at_a_limit_and_keeps_what_came_before(tmp_path, suffix, allowance, said):
    path = pack(tmp_path / f"a{suffix}", {"a": ELF, "b": ELF, "c": ELF * 100, "d": ELF})
    found, into = opened(path, allowance)
    assert said in found.problem
    assert (found.reported, len(os.listdir(into))) == (("a", "b"), 2)


def test_a_zip_file_with_too_many_members_is_refused_by_its_index(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MOST_MEMBERS", 2)
    assert opened(pack(tmp_path / "a.zip", dict.fromkeys("ab", ELF)))[0].problem is None
    found, _ = opened(pack(tmp_path / "b.zip", dict.fromkeys("abc", ELF)))
    assert (found.problem, found.files) == ("it has more than 2 members", {})


def test_a_member_that_claims_a_terabyte_is_refused_by_its_header(tmp_path):
    entry = tarfile.TarInfo("huge")
    entry.size = 1 << 40
    (tmp_path / "a.tgz").write_bytes(gzip.compress(entry.tobuf() + ELF))
    assert "past the limit at huge" in opened(tmp_path / "a.tgz")[0].problem


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        (".tar", lambda data: data[:2048]),  # exactly between two members
        (".tar", lambda data: data[:2048] + b"x" + data[2049:]),
        (".tgz", lambda data: data[:-8] + bytes(4) + data[-4:]),  # the checksum
        (".tar.xz", lambda data: data[:-9]),
        (".zip", lambda data: data.replace(b"PK\3\4", b"PK\0\0").replace(b"PK\0\0", b"PK\3\4", 1)),
    ],
)
def test_damage_is_named_and_the_members_before_it_are_kept(tmp_path, suffix, damage):
    path = pack(tmp_path / f"a{suffix}", {"a": ELF, "b": ELF})
    path.write_bytes(damage(path.read_bytes()))
    found, _ = opened(path)
    assert found.problem
    assert "a" in found.reported


@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
def test_a_script_is_reported_if_it_is_large_or_has_a_source_map(tmp_path, suffix):
    code = b"let a = 1;\n"
    bundles = {"a.js": code, "b.css": code * 4000, "c.js": code + b"//# sourceMappingURL=data:,"}
    found, _ = opened(pack(tmp_path / f"a{suffix}", bundles | {"a.js.map": code, "d.js": code}))
    assert found.reported == tuple(bundles)


def test_a_compressed_file_that_is_no_tarball_has_no_contents(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(ELF))
    assert opened(tmp_path / "a.gz")[0] is None


def test_a_folder_is_listed_without_links_pipes_or_git(tmp_path, monkeypatch):
    links = {"in/up": "..", "usr": "/usr", "same": "in/a"}
    top = lay_out(tmp_path, {"in/a": ELF, "app.js": b"let a = 1", ".git/b": ELF, **links})
    os.mkfifo(top / "pipe")
    found = folders.contents(str(top))
    assert (found.sizes, found.problem) == ({"in/a": 1028, "app.js": 9}, None)
    assert {*found.reported} == {"in/a", "app.js"}
    monkeypatch.setattr(folders, "MOST_MEMBERS", 3)
    assert folders.contents(str(top)).problem == "it has more than 3 entries"
