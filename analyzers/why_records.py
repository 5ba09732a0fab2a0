"""The question why a part of a linked file is there, and its answer, as plain data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from analyzers import debug_files
from analyzers.debug_files import NO_DEBUG_FILES, DebugFiles


class Inputs(NamedTuple):
    """Files that a link may have read. Each counts only as far as it agrees with the result."""

    system: Sequence[str] = ()  # the host's archives
    own: Sequence[tuple[str, str]] = ()  # the project's archives and objects: a name, and a place
    shared: Sequence[tuple[str, str]] = ()  # the libraries that it loads: a name, and a place
    is_complete: bool = False  # else the usual archives of the host's compilers are tried too
    is_of_project: bool = False  # else `own` only lie beside the file


class Side(NamedTuple):
    """A linked file, with what else is known of it."""

    path: str
    inputs: Inputs = Inputs()
    debug: DebugFiles = NO_DEBUG_FILES


class Answer(NamedTuple):
    """`found` is empty if the file has nothing of this name, and `notes` then say what it has."""

    name: str
    retained: int = 0
    chain: tuple[str, ...] = ()
    found: str = ""
    size: int = 0
    origins: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Cause(NamedTuple):
    """Bytes that one file has and another lacks."""

    size: int  # negative for a loss
    what: str  # a library, a source file, or a symbol in backticks
    through: str = ""  # the project's own symbol that refers to it
    source: str = ""  # the file that has that symbol, or else has `what`


def side_from(path: str, inputs: list[Any], debug: list[Any]) -> Side:
    return Side(path, Inputs(*inputs), debug_files.from_json(debug))


def answer_from(fields: list[Any]) -> Answer:
    return Answer._make(tuple(each) if isinstance(each, list) else each for each in fields)
