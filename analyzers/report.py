"""The Report of an Artifact as plain data, light enough to import on a hit."""

from typing import Any, Literal, NamedTuple

# Reports are cached under this number: raise it whenever the same bytes would get another Report.
VERSION: int = 2

Format = Literal["elf", "pe", "coff", "macho", "wasm", "ar", "zip", "script", "other"]
Kind = Literal[
    "executable",
    "pie",
    "static",
    "static_pie",
    "shared_library",
    "object",
    "static_library",
    "debug_info",
    "zip",
    "jar",
    "wheel",
    "script",
    "other",
]
DependencyKind = Literal[
    "needed",  # ELF
    "import",  # PE and Wasm
    "ordinal_import",  # PE
    "api_set",
    "delay_import",
    "dylib",  # Mach-O
    "weak_dylib",
    "lazy_dylib",
    "reexported_dylib",
    "upward_dylib",
]


class Dependency(NamedTuple):
    """A library that the Artifact names itself.

    `path` is where the library was found, or None if it was not looked for.
    """

    name: str
    kind: DependencyKind
    path: str | None = None


class Row(NamedTuple):
    """The bytes charged to one name. Bytes that belong to no name get one in square brackets."""

    name: str
    size: int
    memory_size: int


class Report(NamedTuple):
    """What an Artifact is made of. Rows come largest first and add up to both sizes exactly.

    `damaged` says what is wrong with the file, if anything. `search_paths` holds the RUNPATH and
    RPATH entries as written.
    """

    format: Format
    kind: Kind
    arch: str | None
    size: int
    memory_size: int
    damaged: str | None
    dependencies: tuple[Dependency, ...]
    rows: tuple[Row, ...]
    search_paths: tuple[str, ...] = ()
    compressed_size: int | None = None  # of a web asset
    flash_size: int | None = None  # of bare-metal firmware, as `ram_size` is
    ram_size: int | None = None


class FolderUse(NamedTuple):
    """What an output's mentions of the folder that it was built in come to."""

    needed_for: str  # a phrase for a note, or "" if the output serves in any folder
    is_rewritten: bool  # a copy was written, whose debug information does not name the folder


def plain(size: int, damaged: str | None = None) -> Report:
    """Describe a file of which only the size is known."""
    return Report("other", "other", None, size, 0, damaged, (), (Row("[file]", size, 0),))


def to_json(report: Report) -> dict[str, Any]:
    return {
        **report._asdict(),
        "dependencies": [dependency._asdict() for dependency in report.dependencies],
        "rows": [row._asdict() for row in report.rows],
        "search_paths": list(report.search_paths),
    }


def from_json(document: dict[str, Any]) -> Report:
    return Report(**document)._replace(
        dependencies=tuple(Dependency(**fields) for fields in document["dependencies"]),
        rows=tuple(Row(**fields) for fields in document["rows"]),
        search_paths=tuple(document["search_paths"]),
    )
