"""What the cap has no room for is said, and the user's saved files count against it."""

import os
import time
from pathlib import Path

from cachesvc.store import garbage, saved
from cachesvc.store.store import Store

KIB, MIB = 1 << 10, 1 << 20
COMPILED = b"\x7fELF\0"


def padded(size):
    return {"Makefile": f"out:\n\tyes | head -c {size} > out\n", ".gitignore": "out\n"}


def test_an_entry_larger_than_the_cap_names_the_cap_and_its_setting(bench):
    bench.config.write_text('max_size = "1 MiB"\n')
    project = bench.project(padded(2 * MIB))
    first, second = project.build(expect="miss"), project.build(expect="miss")
    for result in (first, second):
        (note,) = result["notes"]
        assert "takes 2.0 MiB, too much for the store's cap, `max_size`, of 1.0 MiB" in note
    assert "(its Entry does not fit the store's cap, `max_size`, of 1.0 MiB)" in second["summary"]


def test_an_entry_that_only_just_fits_stays(bench):
    bench.config.write_text('max_size = "8 MiB"\n')
    project = bench.project(padded(7 * MIB))
    assert project.build(expect="miss")["notes"] == []
    project.build(expect="hit")


def test_alternating_with_plain_make_saves_a_bounded_amount_and_shows_it(bench):
    bench.config.write_text('max_size = "4 MiB"\n')
    recipe = r"printf '\177ELF\0' > out; head -c 150000 /dev/urandom >> out"
    project = bench.project({"Makefile": f"out:\n\t{recipe}\n", ".gitignore": "out\n"})
    project.build(expect="miss")
    for _ in range(4):
        project.run("make", "-B")
        theirs = (project / "out").read_bytes()
        note = project.build(expect="hit")["notes"][0]
        assert Path(note.rpartition(" in ")[2][:-1], "out").read_bytes() == theirs
    stats = project.json("stats")
    assert 150_000 < stats["saved_files_bytes"] <= 4 * MIB // 10
    assert stats["size_bytes"] == int(project.run("du", "-sB1", bench.store / "v1").split()[0])
    assert "Saved files" in project.cachesvc("stats").stdout


def save(store, files, age=0):
    folder = Path(saved.new_folder(store))
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    os.utime(folder, (time.time() - age,) * 2)
    saved.count(store, str(folder))


def kept(store):
    return {path.name for path in Path(store.path("saved")).glob("*/*")}


def test_compiled_files_go_first_then_the_oldest_and_never_the_latest(tmp_path):
    store = Store(str(tmp_path), 10 * MIB)
    store.prepare()
    save(store, {"edited": b"x" * 300 * KIB, "a.o": COMPILED * 60 * KIB}, age=50)
    save(store, {"large.o": COMPILED * 500 * KIB}, age=40)
    assert kept(store) == {"edited", "large.o"}
    assert store.index.read(lambda txn: garbage.saved_bytes(store, txn)) == MIB
    for age in (3, 2, 1):
        save(store, {f"text{age}": b"x" * 300 * KIB}, age)
    assert kept(store) == {"text3", "text2", "text1"}


def test_saved_files_go_after_30_days(tmp_path):
    store = Store(str(tmp_path), 10 * MIB)
    store.prepare()
    save(store, {"old": b"x"}, age=31 * 86400)
    save(store, {"recent": b"x"}, age=29 * 86400)
    saved.expire(store)
    assert kept(store) == {"recent"}
    assert store.index.read(lambda txn: garbage.saved_bytes(store, txn)) == saved.size(store)
