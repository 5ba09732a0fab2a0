"""The separate debug files of an Artifact as plain data. They depend on the machine too."""

from typing import Any, Literal, NamedTuple


class DebugFile(NamedTuple):
    """A file that was checked to describe the Artifact, or one slice of a fat one."""

    path: str  # as its user knows it
    stored_at: str
    format: Literal["elf", "pe", "pdb", "macho", "source_map"]
    arch: str = ""  # of Mach-O, where each slice has debug information of its own
    offset: int = 0  # of that slice within the debug file


class Refusal(NamedTuple):
    path: str
    reason: str  # what follows the path in a sentence


class DebugFiles(NamedTuple):
    """What a search found. A view that uses any of it cannot be stored by the Artifact's bytes."""

    files: tuple[DebugFile, ...] = ()
    shared: str | None = None  # where the strings are stored that dwz moved out of several files
    split_units: tuple[tuple[int, str], ...] = ()  # the id and source of each, from .dwo files
    used: tuple[str, ...] = ()  # the paths of all that matched, the main one first
    refused: tuple[Refusal, ...] = ()
    missing: tuple[str, ...] = ()  # what the Artifact names, but was not found

    @property
    def source_map(self) -> DebugFile | None:
        return next((each for each in self.files if each.format == "source_map"), None)


NO_DEBUG_FILES = DebugFiles()


def from_json(fields: list[Any] | None) -> DebugFiles:
    if fields is None:
        return NO_DEBUG_FILES
    files, shared, split_units, used, refused, missing = fields
    return DebugFiles(
        tuple(map(DebugFile._make, files)),
        shared,
        tuple(map(tuple, split_units)),
        tuple(used),
        tuple(map(Refusal._make, refused)),
        tuple(missing),
    )
