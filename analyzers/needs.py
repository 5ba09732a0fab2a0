"""Work out what an Artifact needs at run time and how it could shrink, without running anything."""

from importlib import import_module

from analyzers import systems
from analyzers.advice.subject import Subject
from analyzers.formats import analyze
from analyzers.inspection import Inspection, Surroundings
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.files import Files
from analyzers.report import Format, Kind
from analyzers.systems import Verdict

# Each has a `needs` module in its folder.
_FORMATS: tuple[Format, ...] = ("elf", "pe", "macho", "wasm")
_LOADED: tuple[Kind, ...] = ("executable", "pie", "static", "static_pie", "shared_library")
# For each family of systems: its format, and the module that judges it.
_JUDGES = {
    "glibc": ("elf", "elf.runs_on"),
    "musl": ("elf", "elf.runs_on"),
    "windows": ("pe", "pe.needs"),
    "macos": ("macho", "macho.needs"),
}
_MADE_FOR = {"elf": "an ELF file", "pe": "a PE file, for Windows", "macho": "a Mach-O file"}


def inspect(path: str, surroundings: Surroundings) -> Inspection:
    """Inspect the file at `path`. Raises OSError if it is unreadable, garbled or past a limit."""
    report = analyze(path)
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


def runs_on(path: str, surroundings: Surroundings, system: str) -> Verdict | None:
    """`system` is a name that `systems` knows, or the absolute path of a sysroot.

    None for a file that is no program or library. Raises OSError as `inspect` does.
    """
    report, named = analyze(path), systems.named(system)
    if report.format in _MADE_FOR and report.damaged:
        raise OSError(report.damaged)
    if report.format not in _MADE_FOR or report.kind not in _LOADED:
        return None
    wanted, module = _JUDGES[named.family if named else "glibc"]
    if report.format != wanted:
        where = named.name if named else "a sysroot's loader"
        return Verdict((f"It is {_MADE_FOR[report.format]}, which {where} does not load.",))
    judge = import_module(f"analyzers.{module}")
    with open(path, "rb") as file:
        given = Binary(file), Files(path, surroundings, None if named else system), report
        try:
            found: Verdict = judge.on_system(*given, named) if named else judge.in_sysroot(*given)
        except Damage as damage:
            raise OSError(str(damage)) from damage
    return found
