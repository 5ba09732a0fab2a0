"""What the Steps of a job did. Paths are the container's, and times are of a monotonic clock."""

import os
from collections.abc import MutableMapping
from typing import Any, Literal, NamedTuple

from cachesvc.sandbox.steps.states import State

NOBODY = -1  # the parent of an outermost Step, and the maker of what the job found


class Descriptor(NamedTuple):
    """steps/descriptors.py explains the kinds."""

    numbers: tuple[int, ...]
    kind: Literal["null", "pipe", "in", "out", "append"]
    name: str  # a file's path, empty if it has none; for a pipe, LOG or a name of its own
    start: int  # the offset in a file at the exec

    @property
    def is_whole_file(self) -> bool:
        return self.kind in ("out", "append") and bool(self.name) and not self.start


class Exec(NamedTuple):
    program: str  # as it was named to exec
    argv: bytes  # each word ends with NUL
    environment: bytes  # likewise
    folder: str
    umask: int
    settings: str  # its ignored signals, personality, niceness and limits
    descriptors: tuple[Descriptor, ...]

    @staticmethod
    def of(fields: tuple[Any, ...]) -> "Exec":
        return Exec._make((*fields[:6], tuple(map(Descriptor._make, fields[6]))))

    def plain(self) -> tuple[Any, ...]:
        return *self[:6], tuple(map(tuple, self.descriptors))

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(os.fsdecode(self.argv).split("\0")[:-1])


class Step(NamedTuple):
    """A process from its exec. One that is told of a temporary file above it is part of that."""

    parent: int
    began: int
    ended: int | None  # None if something of it outlived the job
    exec: Exec
    name: str  # of its program's file
    exit_code: int | None
    flaw: str  # why it is not closed, as far as the supervisor can tell
    streams: dict[int, tuple[int, str]]  # by descriptor: a size and a Digest, or an offset
    listings: dict[str, dict[str, int]]  # the folders that it listed, with their names and kinds
    host: int  # its place in `Journal.hosts`, or -1 if its effects were not kept
    native: bool  # a command line within it asked for this machine's CPU
    replayed: str  # the stored Step that stood in for it
    mismatch: tuple[str, ...]  # the paths in which it differed from the newest stored Step
    launch: int | None  # in a Patch, which of its wave it is
    cpu_ns: int
    is_whole_build: bool  # the last part of the command, for which the Entry stands
    reads_times: bool  # its script speaks of the times of files
    children: list[int]
    used: list[str]  # the paths with a Version that it used
    made: list[str]  # and those with one that it made

    @property
    def was_killed(self) -> bool:
        """By a signal, as in a crash. An exec that found no program has no exit code either."""
        return self.exit_code is None and not self.replayed and self.flaw != "its exec failed"


class Version(NamedTuple):
    """What a path held from one change to the next."""

    maker: int
    born: int
    state: State | None  # None if it was gone before anybody else could see it
    stamp: tuple[int, int, int, int, int]  # the mode, size, mtime, inode and number of links
    continues: bool  # it came of a write through a descriptor that was open already
    is_redated: bool  # false if it was opened to write and left alone, or only given a mode
    users: dict[int, int]  # the Steps that saw it, each with an aspect


class Piece(NamedTuple):
    """Some text of a log, and the innermost Step that wrote it."""

    step: int
    time: int
    text: bytes


Marks = tuple[tuple[bytes, int], ...]  # paths of the host, each with the flags of a look at it


class Journal(NamedTuple):
    steps: MutableMapping[int, Step]
    chains: MutableMapping[str, list[Version]]  # by path, oldest first
    hosts: list[list[Marks]]  # what some Steps, with their descendants, saw of the host
    log: list[Piece]
    copied: list[tuple[int, str, list[Piece]]]  # pipes that a Step reads only to pass their text on
    lost: str  # why Steps were not followed to the end, if they were not
    is_broken: bool  # a replay was left half done, so the job's outcome means nothing


def unpack(packed: tuple[Any, ...]) -> Journal:
    rows, packed_chains, hosts, log, copied, lost, is_broken = packed
    steps = {
        number: Step._make((*row[:3], Exec.of(row[3]), *row[4:], [], [], []))
        for number, row in enumerate(rows)
    }
    for number, step in steps.items():
        if step.parent != NOBODY:
            steps[step.parent].children.append(number)
    chains = {}
    for path, versions in packed_chains.items():
        chain = chains[path] = list(map(Version._make, versions))
        for number in {number for version in chain for number in version.users}:
            steps[number].used.append(path)
        for number in {version.maker for version in chain[1:]}:
            steps[number].made.append(path)
    texts = [(step, name, list(map(Piece._make, pieces))) for step, name, pieces in copied]
    return Journal(steps, chains, hosts, list(map(Piece._make, log)), texts, lost, is_broken)
