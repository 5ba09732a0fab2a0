"""What a project supplies to the differential test, and the folders that its mutations change."""

import itertools
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.workbench import SYSTEM_PATH

# Stands in a file's text for the mounted folder, whose place differs from run to run.
MOUNT = "@MOUNT@"


class File(NamedTuple):
    content: bytes
    executable: bool = False


class Invocation(NamedTuple):
    argv: tuple[str, ...]  # `&&` joins commands. With none, cachesvc detects the command
    environment: tuple[tuple[str, str], ...] = ()
    # How far parallel jobs get after an error is a race. This form of the command goes on as far
    # as it can, so its messages are all that a failed build may give.
    exhaustive: tuple[str, ...] = ()


def chain(argv):
    """The commands that `&&` joins."""
    groups = itertools.groupby(argv, lambda word: word == "&&")
    return tuple(tuple(words) for is_joint, words in groups if not is_joint)


class Message(NamedTuple):
    severity: str  # warning or error
    file: str
    line: int
    column: int
    text: str


class Folder:
    """Files on disk. `files` says what they should be, so the reference never reads a checkout."""

    def __init__(self, path: Path, mount: Path | None = None):
        self.path = path
        self.files: dict[str, File] = {}
        self._mount = str(mount)
        path.mkdir(exist_ok=True)

    def text(self, name):
        return self.files[name].content.decode()

    def named(self, *suffixes):
        return sorted(name for name in self.files if name.endswith(suffixes))

    def write(self, name, text, *, keep_time=False, by_rename=False):
        """A new file that starts with #! is executable."""
        executable = self.files[name].executable if name in self.files else text.startswith("#!")
        file = File(text.replace(MOUNT, self._mount).encode(), executable)
        self._put(name, file, keep_time, by_rename)

    def flip_mode(self, name):
        self.files[name] = self.files[name]._replace(executable=not self.files[name].executable)
        (self.path / name).chmod(0o755 if self.files[name].executable else 0o644)

    def remove(self, name):
        del self.files[name]
        (self.path / name).unlink()

    def rename(self, old, new):
        """Of a file, or of a folder with all that is in it."""
        (self.path / new).parent.mkdir(parents=True, exist_ok=True)
        (self.path / old).rename(self.path / new)
        for name in [each for each in self.files if f"{each}/".startswith(f"{old}/")]:
            self.files[new + name.removeprefix(old)] = self.files.pop(name)

    def become(self, files, *, keep_time=False):
        for name in self.files.keys() - files.keys():
            self.remove(name)
        for name, file in files.items():
            if self.files.get(name) != file:
                self._put(name, file, keep_time, by_rename=False)

    def _put(self, name, file, keep_time, by_rename):
        path = self.path / name
        before = path.stat() if name in self.files else None
        path.parent.mkdir(parents=True, exist_ok=True)
        written = path.with_name(path.name + ".saving") if by_rename else path
        written.write_bytes(file.content)
        written.chmod(0o755 if file.executable else 0o644)
        if keep_time and before:
            os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
        if by_rename:
            written.replace(path)
        self.files[name] = file


# Gets the checkout, the mounted folder, and its only source of choices.
Mutation = Callable[[Folder, Folder, Random], None]


class Subject(NamedTuple):
    """A small project whose native build gives the same bytes in any folder.

    Git must ignore its outputs unless they are compiled, since a changed text file is a source.
    """

    files: Mapping[str, str]
    mounted: Mapping[str, str]
    invocations: tuple[Invocation, ...]
    mutations: Mapping[Mutation, int]  # how often each comes in one deck of moves
    fix: Mutation  # takes out the errors that mutations put in
    outputs: Callable[[Collection[str]], Collection[str]]  # among the files that a build made
    messages: Callable[[str], Collection[Message]]  # in a native build's log
    path: Callable[[], str] = lambda: SYSTEM_PATH  # where its tools are
    moves: Mapping[Callable, int] = {}  # beyond those that every Subject gets
    # Whether a warm build that fails may give the warnings of files that a clean one never reaches.
    keeps_warnings: bool = False
    config: str = ""  # the user's
    # An image with the tools on `path`, in which cachesvc is to build, and how to reach its engine.
    image: str | None = None
    engine_variables: Mapping[str, str] = {}
