"""The store of the shared cache's objects, without a server."""

import sqlite3
from contextlib import closing

import pytest

from cachesvc.model.errors import CachesvcError
from cachesvc.server.cache import objects as module
from cachesvc.server.cache.objects import BLOCK, Objects


@pytest.fixture
def objects(tmp_path):
    return Objects(str(tmp_path), 8 * BLOCK)


def put(objects, name, data=b"x", needs=()):
    with closing(objects.upload(name, "ada", {})) as upload:
        upload.write(data)
        upload.publish(needs)


def read(objects, name, **options):
    if opened := objects.open(name, **options):
        with opened[1] as file:
            return file.read()
    return None


def present(objects, names):
    return "".join(name for name in names if objects.find(name))


def test_it_shrinks_on_demand_and_a_reader_keeps_what_it_opened(objects, tmp_path):
    for name in "abcd":
        put(objects, name, name.encode())
    put(objects, "b", b"new")
    with objects.open("a")[1] as file:
        assert sum(size for _, size in objects.ages()) == objects.used == 4 * BLOCK
        assert objects.shrink(2 * BLOCK) == 2 * BLOCK
        assert present(objects, "abcd") == "ab"
        assert Objects(str(tmp_path), 8 * BLOCK).used == objects.used == 2 * BLOCK
        objects.shrink(0)
        assert (objects.used, objects.count, file.read()) == (0, 0, b"a")


@pytest.mark.parametrize(("with_needs", "left"), [(False, "c"), (True, "ab")])
def test_an_object_never_outlasts_what_it_needs(objects, with_needs, left):
    put(objects, "a")
    put(objects, "b", needs=["a"])
    put(objects, "c")
    read(objects, "b", with_needs=with_needs)
    objects.shrink(2 * BLOCK)
    assert present(objects, "abc") == left
    with pytest.raises(CachesvcError, match="not in the cache"):
        put(objects, "d", needs=["gone"])
    assert objects.used == len(left) * BLOCK


def test_uploads_under_way_count_against_the_cap(objects):
    put(objects, "a")
    uploads = [objects.upload(str(number), "ada", {}) for number in range(5)]
    for upload in uploads[:4]:
        upload.write(bytes(BLOCK + 1))
    assert (objects.used, present(objects, "a")) == (objects.cap, "")
    with pytest.raises(CachesvcError, match="fill the cache"):
        uploads[4].write(b"x")
    for upload in uploads:
        upload.close()
    assert objects.used == 0


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_file_that_is_gone_or_cut_short_is_a_miss(objects, tmp_path, harm):
    put(objects, "a")
    harm(next(tmp_path.glob("objects/*/*")))
    assert (read(objects, "a"), objects.used) == (None, 0)


@pytest.mark.parametrize("is_newer", [False, True])
def test_an_index_that_cannot_be_read_starts_empty(objects, tmp_path, is_newer):
    put(objects, "a")
    objects._index.close()
    if is_newer:
        with closing(sqlite3.connect(tmp_path / "index.db")) as index:
            index.execute("PRAGMA user_version=2")
    else:
        (tmp_path / "index.db").write_text("damaged" * 1000)
    (old,) = tmp_path.glob("objects/*/*")
    again = Objects(str(tmp_path), 8 * BLOCK)
    put(again, "b")
    assert (present(again, "ab"), list(again.strays())) == ("b", [str(old)])


def test_a_folder_is_listed_page_by_page_and_what_is_unused_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_PAGE", 2)
    objects = Objects(str(tmp_path), 100 * BLOCK)
    own = ["f/+", "f/a", "f/a-1", "f/a/", "f/a0", "f/b", "f/c", "f/d/"]
    for name in ("e/x", "f", "f0", "f/a/2/3", *(n + "1" if n.endswith("/") else n for n in own)):
        put(objects, name)
    listed = []
    while page := objects.page("f/", listed[-1] if listed else ""):
        listed += [each.name for each in page]
    assert listed == own
    objects.expire("f/", 3600)
    assert objects.count == 12
    objects.expire("f/", -1)
    assert objects.count == 3
