"""Work out what an Artifact needs at run time and how it could shrink, without running anything."""

from importlib import import_module

from analyzers.advice.subject import Subject
from analyzers.formats import analyze
from analyzers.inspection import Inspection, Surroundings
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.files import Files
from analyzers.report import Format, Kind

# Each has a `needs` module in its folder.
_FORMATS: tuple[Format, ...] = ("elf", "pe", "macho", "wasm")
_LOADED: tuple[Kind, ...] = ("executable", "pie", "static", "static_pie", "shared_library")


def inspect(path: str, surroundings: Surroundings) -> Inspection:
    """Inspect the file at `path`. Raises OSError if it is unreadable, garbled or past a limit."""
    report = analyze(path, lambda *_: None)  # with a visitor, lief is not loaded
    if report.format not in _FORMATS or report.kind not in _LOADED or report.damaged:
        return Inspection()
    reader = import_module(f"analyzers.{report.format}.needs")
    subject = Subject(report, surroundings.compiler)
    with open(path, "rb") as file:
        try:
            found: Inspection = reader.inspect(Binary(file), Files(path, surroundings), subject)
        except Damage as damage:  # in a table that the Report had no need to read
            raise OSError(str(damage)) from damage
    return found
