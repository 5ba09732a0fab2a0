"""What an Artifact needs at run time and how it could shrink. It depends on the machine too."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from analyzers.report import DependencyKind


class Surroundings(NamedTuple):
    """Where an Artifact is taken to live, and what built it."""

    place: str  # its absolute path, for $ORIGIN; the bytes may be elsewhere
    files: Mapping[str, str] = {}  # where the bytes of some paths are; others are the host's
    compiler: str | None = None  # as a user would type it: gcc, x86_64-w64-mingw32-gcc, ...
    library_folders: tuple[str, ...] = ()  # that toolchain's, searched after the loader's own
    readable: tuple[str, ...] = ("/",)  # the host's files count only in these folders
    hidden: tuple[str, ...] = ()  # but not at or below these, unless a readable one lies deeper

    def shows(self, real: str) -> bool:
        """The deepest rule decides, as for what a build sees."""
        while real not in self.readable and f"{real}/" not in self.readable:
            if not real or real in self.hidden:
                return False
            real = real.rpartition("/")[0]
        return True


# A `system` library is the target's own, which this machine cannot check.
LibraryStatus = Literal["found", "missing", "system"]


class Library(NamedTuple):
    """One library of the transitive tree. A library that several need is listed once."""

    name: str
    kind: DependencyKind | Literal["loader"]
    path: str | None
    status: LibraryStatus
    needed_by: str | None  # None for a direct dependency
    unused: bool  # direct, and no symbol is taken from it
    lacks: tuple[str, ...] = ()  # symbol versions that are needed of it, so that nothing starts


class Version(NamedTuple):
    name: str
    version: str


class Requirement(NamedTuple):
    name: str
    version: str
    arch: str | None = None  # where the slices of a fat file differ


class Fact(NamedTuple):
    """Something that a file says of itself, such as its build id or who signed it."""

    name: str
    value: str


AdviceAction = Literal[
    "strip",
    "pack_relocations",
    "drop_unused_libraries",
    "hide_exports",
    "share_template_code",
    "compress_large_data",
    "zero_large_data",
]


class Advice(NamedTuple):
    action: AdviceAction
    saves: int
    basis: Literal["exact", "estimated", "measured"]
    how: str


class Inspection(NamedTuple):
    libraries: tuple[Library, ...] = ()  # in the loader's order
    requires: tuple[Requirement, ...] = ()  # the lowest glibc, libstdc++ or macOS that will do
    modules: tuple[Version, ...] = ()  # of a Go program
    hardening: tuple[str, ...] = ()  # the protections that it has: pie, nx, full_relro, ...
    advice: tuple[Advice, ...] = ()  # largest saving first
    metadata: tuple[Fact, ...] = ()
    notes: tuple[str, ...] = ()


class Declared(NamedTuple):
    """A jar or a wheel by its own account, or a package that one holds or needs."""

    type: str = ""  # maven, pypi or npm, if it says which package it is
    name: str = ""  # with Maven's group before a slash
    version: str = ""
    license: str = ""
    is_optional: bool = False
    holds: tuple["Declared", ...] = ()
    needs: tuple["Declared", ...] = ()


def declared_from_json(fields: list[Any]) -> Declared:
    *plain, holds, needs = fields
    inner = (tuple(map(declared_from_json, each)) for each in (holds, needs))
    return Declared._make([*plain, *inner])


def from_json(fields: list[Any]) -> Inspection:
    libraries, requires, modules, hardening, advice, metadata, notes = fields
    return Inspection(
        tuple(Library._make((*each, tuple(lacks))) for *each, lacks in libraries),
        tuple(map(Requirement._make, requires)),
        tuple(map(Version._make, modules)),
        tuple(hardening),
        tuple(map(Advice._make, advice)),
        tuple(map(Fact._make, metadata)),
        tuple(notes),
    )
