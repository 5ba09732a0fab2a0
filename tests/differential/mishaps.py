"""Moves that end a build half way, or damage what cachesvc keeps. No later answer may show it."""

import os
import stat
import threading
import time
from pathlib import Path

from cachesvc.model.request import Observer
from tests.differential.reference import contents
from tests.differential.world import arguments_of, request_of

# About the time of a small project's miss on the command line, so kills fall in all its stages.
_LONGEST_LIFE = 0.6


def kill_build(world, random):
    _edit(world, random)
    before = contents(world.checkout.path)
    with world.checkout.project.start("build", *arguments_of(world)) as process:
        time.sleep(random.uniform(0.1, _LONGEST_LIFE))
        process.kill()
    _allow_for_restore(world, before)


def cancel_build(world, random):
    _edit(world, random)
    before, cancel = contents(world.checkout.path), threading.Event()
    world.server.build(request_of(world), _Canceller(cancel, random.randrange(1, 6)), cancel)
    _allow_for_restore(world, before)


def damage_workspaces(world, random):
    files = _files_in(world.store / "v1/workspaces")
    _damage_some(files, random)
    for path in files:
        if path.name == "README" and random.random() < 0.3:
            path.with_name("common.h").write_text("#define COMMON_H 1\n")
    _edit(world, random)


def damage_blobs(world, random):
    _damage_some(_files_in(world.store / "v1/blobs"), random)
    if random.random() < 0.7:
        _edit(world, random)


class _Canceller(Observer):
    """Cancels when the build has been heard from a number of times."""

    def __init__(self, cancel, patience):
        self._cancel, self._patience = cancel, patience

    def progress(self, stage, message):
        self.output(b"")

    def output(self, data):
        self._patience -= 1
        if self._patience <= 0:
            self._cancel.set()


def _edit(world, random):
    """One of the Subject's mutations, so that the next request is likely to miss."""
    mutations = world.subject.mutations
    (mutation,) = random.choices(list(mutations), list(mutations.values()))
    mutation(world.checkout, world.mount, random)


def _allow_for_restore(world, before):
    """The build may have placed some of its outputs, which later builds may keep or remove."""
    for name, content in contents(world.checkout.path).items():
        if before.get(name) != content and name not in world.checkout.files:
            world.checkout.placed[name] = "an interrupted build"


def _files_in(folder):
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if stat.S_ISREG(path.lstat().st_mode))


def _damage_some(paths, random):
    share = random.choice([0.05, 0.2, 1])
    suffixes = random.choice([("",), ("",), (".o", ".a"), (".h", ".c", ".txt")])
    harm = random.choice([_flip_a_byte, _flip_a_byte, _empty, Path.unlink, _flip_mode])
    for path in paths:
        if path.name.endswith(suffixes) and random.random() < share:
            harm(path)


def _flip_a_byte(path):
    data = bytearray(path.read_bytes())
    if data:
        data[len(data) // 2] ^= 1
        _overwrite(path, data)


def _empty(path):
    _overwrite(path, b"")


def _flip_mode(path):
    path.chmod(path.stat().st_mode ^ 0o111)


def _overwrite(path, data):
    """In place, with the mode and mtime put back."""
    before = path.stat()
    path.chmod(0o600)
    path.write_bytes(data)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


MOVES = {kill_build: 1, cancel_build: 1, damage_workspaces: 3, damage_blobs: 2}
