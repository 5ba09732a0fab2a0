"""The index gives what was written or nothing, whatever happens to its file."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cachesvc.store.index import Index, pages
from cachesvc.store.index.seal import Seal
from cachesvc.store.locks import Lock

VALUES = {f"key/{n:03}": bytes([n]) * (9000 if n % 40 == 0 else n) for n in range(120)}
AS_PID_1 = ("unshare", "--map-root-user", "--pid", "--fork")
WRITE = """
for turn in range(200):
    value = bytes([turn]) * 3000
    index.update(lambda txn: [txn.put(f"same/{n}", value) for n in range(50)])
"""
# Version 0.1.0 reads under LMDB's own locks, and opens anew once a file has been replaced.
OPEN_AS_RELEASED = """
import lmdb, os
def opened():
    return lmdb.open(index.path, subdir=False, map_size=1 << 30, max_readers=512, lib_version=0)
env, inode = opened(), os.stat(index.path).st_ino
"""
RELEASED_READER = f"""{OPEN_AS_RELEASED}
with env.begin() as txn:
    before = dict(txn.cursor())
    print("reading", flush=True)
    input()
    state = "intact" if dict(txn.cursor()) == before else "altered"
if os.stat(index.path).st_ino != inode:
    env = opened()
print(f"{{state}}, {{len(dict(env.begin().cursor())) - len(before)}} new")
"""


@pytest.fixture
def index(tmp_path):
    """It has branches, leaves, values on pages of their own, and free pages."""
    index = Index(str(tmp_path))
    for _ in range(3):
        index.remember(VALUES)
    return index


def contents(index):
    return index.read(lambda txn: {key: txn.get(key) for key in txn.keys("")})


def start(index, code, wrapper=()):
    opening = "import sys; from cachesvc.store.index import Index; index = Index(sys.argv[1])\n"
    command = [*wrapper, sys.executable, "-c", opening + code, os.path.dirname(index.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def python(index, code):
    with start(index, code) as process:
        said, _ = process.communicate(timeout=60)
    return subprocess.CompletedProcess(code, process.returncode, said)


def test_every_state_that_lmdb_writes_is_sound(tmp_path):
    index, chance, keys = Index(str(tmp_path)), random.Random(1), []

    def change(txn):
        for _ in range(chance.choice([1, 3, 200])):
            if keys and chance.random() < share_deleted:
                txn.delete(keys.pop(chance.randrange(len(keys))))
            else:
                keys.append(f"{chance.getrandbits(chance.choice([8, 64, 500])):x}")
                txn.put(keys[-1], bytes(chance.choice([0, 1, 51, 900, 2100, 9000])))

    for turn in range(120):
        share_deleted = 0.3 if turn % 60 < 35 else 0.95
        index.update(change)
        assert pages.are_sound(index.path), turn
    assert not index.was_reset()


def test_a_flipped_bit_loses_values_and_never_alters_one(index):
    path, chance, resets = Path(index.path), random.Random(2), 0
    sound = path.read_bytes()
    starts = range(0, len(sound), 4096)
    offsets = [start + at for start in starts[:2] for at in range(152)]
    offsets += [start + at for start in starts[2:] for at in range(20)]
    offsets += [start + 4095 - chance.randrange(200) for start in starts[2:] for _ in range(10)]
    for offset in offsets:
        spoiled = bytearray(sound)
        spoiled[offset] ^= 1 << chance.randrange(8)
        path.unlink()
        path.write_bytes(spoiled)
        index.refresh()
        assert all(value in (None, VALUES.get(key)) for key, value in contents(index).items())
        index.remember(VALUES)
        assert VALUES.items() <= contents(index).items(), offset
        assert pages.are_sound(index.path), offset
        resets += index.was_reset()
    assert 0 < resets < len(offsets)


def test_a_write_from_outside_breaks_the_seal(index):
    assert Seal(index.path).holds()
    with open(index.path, "r+b") as file:
        file.write(b"\0")
    assert not Seal(index.path).holds()


def test_after_a_crash_the_pages_are_checked_and_the_damage_heals(index):
    # As a failing disk would: the bytes change, and the seal still holds.
    os.truncate(index.path, 8192)
    Seal(index.path).set()
    crashed = python(index, "index.get('key/001')")
    assert crashed.returncode in (-signal.SIGBUS, 0)
    assert python(index, "print(index.get('key/001'))").stdout == "None\n"


def test_a_crash_breaks_the_seal(index):
    assert python(index, "index.get('a'); import os; os.abort()").returncode == -signal.SIGABRT
    assert not Seal(index.path).holds()


def test_a_writer_that_is_killed_loses_only_its_own_commit(index):
    code = "import os; index.update(lambda txn: (txn.put('new', b''), os.kill(os.getpid(), 9)))"
    assert python(index, code).returncode == -signal.SIGKILL
    index.remember({"later": b"1"})
    assert contents(index) == VALUES | {"later": b"1"}


def test_compacting_frees_the_disk_and_other_processes_follow(index):
    index.remember({"large": bytes(2_000_000)})
    index.update(lambda txn: txn.delete("large"))
    assert python(index, "index.compact()").returncode == 0
    assert os.path.getsize(index.path) < 200_000
    index.remember({"later": b"1"})
    assert contents(index) == VALUES | {"later": b"1"}
    assert python(index, "print(index.get('later'))").stdout == "b'1'\n"


def test_a_deleted_guard_does_not_let_a_writer_in_on_a_reader(index):
    os.unlink(index.path + "-guard")
    assert not index.read(lambda _: Lock(index.path + "-guard").acquire(wait=False))


def churn(index):
    """Gives the file's size after many commits, each of which frees the pages of the last."""
    for turn in range(300):
        index.remember({"key/000": bytes([turn % 256]) * 9000})
    return os.path.getsize(index.path)


def test_a_reader_that_dies_does_not_make_the_index_grow(index):
    before = churn(index)
    code = "import os; index.read(lambda txn: os.kill(os.getpid(), 9))"
    assert python(index, code).returncode == -signal.SIGKILL
    assert churn(index) < before + 100_000


def test_a_reader_sees_one_state_however_much_is_written(index):
    with start(index, WRITE) as writer:
        seen = set()
        while writer.poll() is None:
            values = index.read(lambda txn: {txn.get(key) for key in txn.keys("same/")})
            assert len(values) <= 1 and None not in values
            seen |= values
    assert writer.returncode == 0 and len(seen) > 1


@pytest.mark.parametrize("wrapper", [(), AS_PID_1], ids=["another pid", "the same pid"])
def test_a_reader_of_the_first_release_keeps_its_pages_and_then_sees_the_commits(index, wrapper):
    with start(index, RELEASED_READER, wrapper) as reader:
        assert reader.stdout.readline() == "reading\n"
        with start(index, WRITE, wrapper) as writer:
            assert writer.wait() == 0
        assert reader.communicate("\n")[0] == "intact, 50 new\n"
    index.refresh()
    assert contents(index).items() > VALUES.items()
    assert not index.was_reset()


def test_a_dead_reader_of_the_first_release_does_not_make_the_index_grow(index):
    before = churn(index)
    with start(index, OPEN_AS_RELEASED + "print(flush=True); sys.stdin.read()") as server:
        server.stdout.readline()
        with start(index, RELEASED_READER) as reader:
            reader.stdout.readline()
            reader.kill()
        assert churn(index) < before + 100_000
