"""The Report of an Artifact as plain data, light enough to import on a hit."""

from typing import Any, NamedTuple

# Reports are cached under this number: raise it whenever the same bytes would get another Report.
VERSION: int = 1


class Dependency(NamedTuple):
    """A library that the Artifact names itself.

    `kind` is "needed" (ELF), "import" or "delay_import" (PE). `path` is where the library was
    found, or None if it was not looked for.
    """

    name: str
    kind: str
    path: str | None = None


class Row(NamedTuple):
    """The bytes charged to one name. Bytes that belong to no name get one in square brackets."""

    name: str
    size: int
    memory_size: int


class Report(NamedTuple):
    """What an Artifact is made of. Rows come largest first and add up to both sizes exactly.

    `format` is "elf", "pe", "coff", "ar", "script" or "other". `kind` is "executable", "pie",
    "static", "static_pie", "shared_library", "object", "static_library", "debug_info", "script" or
    "other". `damaged` says what is wrong with the file, if anything. `search_paths` holds the
    RUNPATH and RPATH entries as written.
    """

    format: str
    kind: str
    arch: str | None
    size: int
    memory_size: int
    damaged: str | None
    dependencies: tuple[Dependency, ...]
    rows: tuple[Row, ...]
    search_paths: tuple[str, ...] = ()
    compressed_size: int | None = None  # of a web asset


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
