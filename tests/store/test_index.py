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

VALUES = {f"key/{n:03}": bytes([n]) * (9000 if n % 40 == 0 else n) for n in range(120)}


@pytest.fixture
def index(tmp_path):
    """It has branches, leaves, values on pages of their own, and free pages."""
    index = Index(str(tmp_path))
    for _ in range(3):
        index.remember(VALUES)
    return index


def contents(index):
    return index.read(lambda txn: {key: txn.get(key) for key in txn.keys("")})


def python(index, code):
    opening = "import sys; from cachesvc.store.index import Index; index = Index(sys.argv[1])\n"
    command = [sys.executable, "-c", opening + code, os.path.dirname(index.path)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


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
    assert crashed.returncode in (-signal.SIGBUS, 0), crashed.stderr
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


def test_a_deleted_lock_table_does_not_split_the_writers(index):
    os.unlink(index.path + "-lock")
    assert python(index, "index.remember({'theirs': b'1'})").returncode == 0
    index.remember({"ours": b"2"})
    assert contents(index) == VALUES | {"theirs": b"1", "ours": b"2"}
