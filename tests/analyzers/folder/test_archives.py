import base64
import hashlib
import io
import zipfile

import pytest

from analyzers.folder import packing


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def settled(workspace, data):
    (workspace.root / "a.zip").write_bytes(data)
    return workspace.settle("a.zip")


def library(workspace):
    workspace.run("gcc -g -shared src/twice.c -o twice.so")
    return (workspace.root / "twice.so").read_bytes()


def record_line(name, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\r\n"


def test_a_wheel_is_rewritten_with_a_true_record(workspace):
    members = {"a/__init__.py": b"pass", "a/twice.so": library(workspace)}
    record = "".join(record_line(*member) for member in members.items())
    wheel = zipped(members | {"a-1.dist-info/RECORD": record})
    assert settled(workspace, wheel) == ("", True)
    first = (workspace.root / "a.zip").read_bytes()
    with zipfile.ZipFile(io.BytesIO(first)) as archive:
        assert b"/workspace" not in archive.read("a/twice.so")
        lines = [record_line(name, archive.read(name)) for name in members]
        assert archive.read("a-1.dist-info/RECORD").decode() == "".join(lines)
    settled(workspace, wheel)
    assert (workspace.root / "a.zip").read_bytes() == first


def test_a_signed_jar_or_one_behind_a_launcher_is_not_rewritten(workspace):
    members = {"twice.so": library(workspace)}
    assert "signature" in settled(workspace, zipped(members | {"META-INF/A.SF": ""})).needed_for
    assert "archive" in settled(workspace, b"#!/bin/sh\n" + zipped(members)).needed_for


def test_a_path_is_found_in_a_jar_inside_a_jar_and_in_a_launcher(workspace):
    inner = zipped({"a.properties": "data=/workspace/data\n" * 9})
    assert settled(workspace, zipped({"lib/a.jar": inner})) == ("the path /workspace/data", False)
    launched = b"#!/workspace/python\n" + zipped({"a": "b"})
    assert settled(workspace, launched) == ("the path /workspace/python", False)


def test_a_package_with_the_folders_name_is_harmless(workspace):
    name = b"com/acme/workspace/A"
    members = {
        f"{name.decode()}.class": b"\xca\xfe\xba\xbe\0\0\0\x41\1\0\x14" + name + b"\7\0\1",
        "a.js": 'send("textDocument/workspace")',
    }
    assert settled(workspace, zipped(members)) == ("", False)


@pytest.mark.parametrize("flag", ["", "-z"])
def test_a_tar_file_is_searched_but_never_rewritten(workspace, flag):
    library(workspace)
    workspace.run(
        f"tar {flag} -cf sources src; tar {flag} -cf debug twice.so;"
        f"ln -s /workspace/src link; tar {flag} -cf links link"
    )
    assert workspace.settle("sources") == ("", False)
    assert workspace.settle("debug") == ("debug information inside an archive", False)
    assert workspace.settle("links") == ("the path /workspace/src", False)


@pytest.mark.parametrize("method", ["gzip", "xz", "bzip2", "zstd"])
def test_a_compressed_file_is_searched(workspace, method):
    data = packing._module(method).compress(b"at /workspace/data " * 99)
    assert settled(workspace, data) == ("the path /workspace/data", False)
    assert settled(workspace, data[:20]).needed_for == packing.UNREADABLE


def test_a_thin_archive_of_whole_paths_needs_the_folder(workspace):
    workspace.run("gcc -c src/twice.c; ar rcsT lib.a /workspace/twice.o")
    assert workspace.settle("lib.a").needed_for.startswith("the path /workspace/twice.o")


def test_what_is_too_deep_or_too_large_to_search_needs_the_folder(workspace, monkeypatch):
    data = b"nothing"
    for _ in range(10):
        data = zipped({"a.zip": data})
    assert "deeper" in settled(workspace, data).needed_for
    monkeypatch.setattr(packing, "MOST_UNPACKED", 1000)
    assert "more compressed data" in settled(workspace, zipped({"a": bytes(2000)})).needed_for
