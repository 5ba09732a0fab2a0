"""Unpacking: what layers leave, and that nothing they hold reaches beyond their folder."""

import gzip
import os
import stat
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachesvc.sandbox.images import Refused, archive, layers
from cachesvc.store import disk
from tests import ordinary_user
from tests.sandbox.images.making import entry, file, folder, hard_link, layer, link, saved

OWN = {"dev", "etc", "home", "proc", "sys", "tmp", "workspace"}


def state(top):
    """Whatever a call on a path could change."""
    return {
        path: (status.st_mode, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns)
        for path in (top, *top.rglob("*"))
        for status in [path.lstat()]
    }


def unpack(top, *stack, most=1 << 30):
    """`top/outside` must stay as it is, even if the image is refused."""
    outside, root = top / "outside", top / "root"
    outside.mkdir()
    (outside / "marker").write_text("the host's")
    before, path = state(outside), saved(top / "saved.tar", stack)
    try:
        archive.unpack(str(path), str(root), most, lambda: None)
    finally:
        assert state(outside) == before
        assert set(os.listdir(top)) == {"outside", "root", "saved.tar"}
    return root


def texts(root):
    return {
        str(path.relative_to(root)): path.read_text()
        for path in root.rglob("*")
        if stat.S_ISREG(path.lstat().st_mode) and path.relative_to(root).parts[0] not in OWN
    }


def test_a_later_layer_replaces_and_whites_out_only_what_lies_below_it(tmp_path):
    lower = layer(
        *(
            file(name, "old")
            for name in ("a", "gone", "d/x", "d/sub/y", "kind/x", "tree/z", "both")
        ),
        hard_link("twin", "a"),
    )
    upper = layer(
        *(file(name, "new") for name in ("a", "d/sub/early", "both", "kind")),
        *map(file, (".wh.gone", ".wh.tree", ".wh.both", ".wh.never", "d/.wh..wh..opq")),
        file("d/late", "new"),
    )
    new = dict.fromkeys(("a", "d/sub/early", "d/late", "both", "kind"), "new")
    assert texts(unpack(tmp_path, lower, upper)) == new | {"twin": "old"}


@pytest.mark.parametrize("way", ["{}/outside", "../outside", "../../../../../../../..{}/outside"])
def test_a_link_leads_to_the_images_own_folder_of_that_name(tmp_path, way):
    way = way.format(tmp_path)
    lower = layer(link("out", way), link("last", f"{way}/marker"), link("etc", way))
    upper = layer(
        file("out/marker", "the image's"),
        hard_link("copy", "out/marker"),
        file("last", "in place of the link"),
        folder("out/made", 0o500),
    )
    root = unpack(tmp_path, lower, upper, layer(file("out/.wh.marker"), file("out/.wh..wh..opq")))
    assert texts(root)["copy"] == "the image's"
    assert texts(root)["last"] == "in place of the link"
    assert os.readlink(root / "out") == way


def test_an_absolute_path_starts_at_the_images_top(tmp_path):
    assert texts(unpack(tmp_path, layer(file("/opt/x", "1")))) == {"opt/x": "1"}


@pytest.mark.parametrize(
    "entries",
    [
        lambda top: [file("../outside/marker")],
        lambda top: [folder("a/../../outside", 0)],
        lambda top: [hard_link("x", "../outside/marker")],
        lambda top: [hard_link("x", f"{top}/outside/marker")],
        lambda top: [link("out", f"{top}/outside"), hard_link("x", "out/marker")],
        lambda top: [file(".wh...")],
        lambda top: [file("a/.wh.")],
        lambda top: [link("loop", "loop"), file("loop/x")],
        lambda top: [file("plain"), file("plain/x")],
        lambda top: [file("x" * 300)],
        lambda top: [file("d/" * (layers.MOST_DEPTH + 1) + "x")],
        lambda top: [file("x", pax_headers={"comment": "x" * (2 << 20)})],
        lambda top: [file("x", pax_headers={"path": "a\0b"})],
        lambda top: [file("etc")],
    ],
)
def test_an_unsound_layer_is_refused(tmp_path, entries):
    with pytest.raises(Refused):
        unpack(tmp_path, layer(*entries(tmp_path)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:2000],
        lambda data: data[:1200],
        lambda data: data[:1024] + b"garbled" + data[1031:],
        lambda data: gzip.compress(data)[:60],
        lambda data: gzip.compress(data)[:20] + bytes(200),
    ],
)
def test_a_layer_that_is_cut_or_garbled_is_not_taken_for_a_shorter_one(tmp_path, spoil):
    with pytest.raises(Refused):
        unpack(tmp_path, spoil(layer(file("a", "1"), file("b", "2" * 1000))))


@pytest.mark.parametrize("compress", [gzip.compress, archive.zstd.compress])
def test_a_layer_may_be_compressed(tmp_path, compress):
    assert texts(unpack(tmp_path, compress(layer(file("a", "1"))), bytes(1024))) == {"a": "1"}


def test_size_and_count_are_limited(tmp_path_factory, monkeypatch):
    bomb = gzip.compress(layer(file("zeros", bytes(2 << 20))))
    with pytest.raises(Refused, match=r"larger than 1(\.0+)? MiB"):
        unpack(tmp_path_factory.mktemp("size"), bomb, most=1 << 20)
    monkeypatch.setattr(layers, "MOST_ENTRIES", 20)
    with pytest.raises(Refused, match="more than 20 files"):
        unpack(tmp_path_factory.mktemp("count"), layer(*(file(str(n)) for n in range(21))))


def test_devices_and_pipes_are_left_out_and_times_are_kept(tmp_path):
    kinds = {"null": tarfile.CHRTYPE, "disk": tarfile.BLKTYPE, "pipe": tarfile.FIFOTYPE}
    upper = layer(*map(entry, kinds, kinds.values()), hard_link("twin", "null"))
    root = unpack(tmp_path, layer(file("null"), folder("d", mtime=7), file("d/x", mtime=9)), upper)
    assert set(os.listdir(root)) == OWN | {"d"}
    assert [(root / name).stat().st_mtime for name in ("d", "d/x")] == [7, 9]


def test_an_ordinary_user_unpacks_any_modes_into_what_the_builds_user_may_do(tmp_path):
    lower = layer(
        *(folder(name, mode) for name, mode in (("fixed", 0o555), ("shut", 0), ("root", 0o700))),
        *(file(f"{name}/x", "1") for name in ("fixed", "shut", "root")),
        file("fixed/old"),
        file("setuid", "1", 0o6755),
        file("shadow", "secret", 0o640),
        file("own", "1", 0o400, uid=65534),
    )
    upper = layer(file("fixed/y", "1", 0o444), file("fixed/.wh.old"), folder("shut", 0o1777))
    saved(tmp_path / "saved.tar", [lower, upper])
    code = (
        "from cachesvc.sandbox.images.archive import *; unpack('saved.tar', 'root', 1 << 30, int)"
    )
    ordinary_user.run([sys.executable, "-c", code], cwd=tmp_path, own=[tmp_path], check=True)
    found = {
        str(path.relative_to(tmp_path / "root")): (
            stat.S_IMODE(path.stat().st_mode),
            path.stat().st_size if path.is_file() else None,
        )
        for path in (tmp_path / "root").rglob("*")
        if path.relative_to(tmp_path).parts[1] not in OWN
    }
    assert found == {
        "fixed": (0o555, None),
        "fixed/x": (0o644, 1),
        "fixed/y": (0o444, 1),
        "shut": (0o755, None),
        "shut/x": (0o644, 1),
        "root": (0, None),
        "setuid": (0o755, 1),
        "shadow": (0, 0),
        "own": (0o444, 1),
    }
    code = "from cachesvc.store.disk import remove; remove('root')"
    ordinary_user.run([sys.executable, "-c", code], cwd=tmp_path, own=[tmp_path], check=True)
    assert not (tmp_path / "root").exists()


_NAMES = st.sampled_from(["a", "b", "etc", "home", "marker", ".wh.a", ".wh.marker", ".wh..wh..opq"])
_PATHS = st.lists(_NAMES, min_size=1, max_size=3).map("/".join)
_ENDS = st.sampled_from(["{}", "{}/marker", "..", "../outside", "../../outside", "/", "a", "b/a"])
_ENTRIES = st.tuples(st.sampled_from([file, folder, link, link, hard_link]), _PATHS, _ENDS | _PATHS)


@settings(deadline=None, max_examples=150, derandomize=True)
@given(st.lists(st.lists(_ENTRIES, max_size=5), min_size=1, max_size=3))
def test_no_stack_of_layers_changes_anything_outside(stack):
    top = Path(tempfile.mkdtemp())

    def made(kind, name, end):
        return kind(name) if kind in (file, folder) else kind(name, end.format(top / "outside"))

    try:
        unpack(top, *(layer(*(made(*each) for each in entries)) for entries in stack))
    except Refused:
        pass
    finally:
        disk.remove(str(top))
