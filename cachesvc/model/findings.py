"""What `report` is asked for, and what it finds in an artifact, as records."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from cachesvc.model.request import View
from cachesvc.model.result import as_json


class ReportRequest(NamedTuple):
    """With neither a file nor a build id, the project's latest build."""

    directory: str
    file: str | None = None
    build_id: str | None = None
    artifact: str | None = None
    by: View = "sections"
    against: str | None = None  # a file, a build id or a git ref
    limit: int = 20  # rows; 0 means all
    most_artifacts: int = 0  # 0 means all
    try_flags: bool = False  # rebuild with flags that may shrink it, and measure each
    every_view: bool = False  # list each artifact once for each view, whatever `by` says
    why: tuple[str, ...] = ()  # symbols, members, libraries, source files or packages to explain
    more_files: tuple[str, ...] = ()  # beside `file`; each of them may be a folder
    filter: str | None = None  # only rows whose name, or mangled name, holds this text
    runs_on: str | None = None  # a system's name, or the folder of a sysroot
    debug_files: tuple[str, ...] = ()  # files or folders; each must describe one of the artifacts


class ReportRow(NamedTuple):
    name: str
    size: int
    memory_size: int
    size_delta: int | None

    @property
    def is_part(self) -> bool:
        """False for a whole file, and for the sum of the rows that are not shown."""
        return not self.name.endswith((" others]", "[file]"))


class ReportDefinition(NamedTuple):
    """More about a row of the view by symbols."""

    name: str
    size: int  # of its code or data alone, as `nm -S` gives it
    mangled: tuple[str, ...]


class ReportDependency(NamedTuple):
    """One library of the transitive tree, which is listed in the loader's order."""

    name: str
    kind: str
    path: str | None
    status: Literal["found", "missing", "system"] = "found"
    needed_by: str | None = None  # None for a direct dependency
    unused: bool = False
    lacks: tuple[str, ...] = ()  # symbol versions that are needed of it, so that nothing starts


class ReportVersion(NamedTuple):
    name: str
    version: str


class ReportRequirement(NamedTuple):
    """The lowest version of a system or of its runtime that will do."""

    name: str
    version: str
    arch: str | None = None  # where the slices of a fat file differ


class ReportFact(NamedTuple):
    """Something that a file says of itself, such as its build id or who signed it."""

    name: str
    value: str


class ReportAdvice(NamedTuple):
    action: str
    saves: int  # a measured one is negative if the flags made the file larger
    basis: Literal["exact", "estimated", "measured"]
    how: str


class ReportWhy(NamedTuple):
    """Why a part of an artifact is there."""

    name: str  # as it was asked for
    retained: int  # the bytes of the file that would go with it
    chain: tuple[str, ...]  # from the project's own code to it; empty if nothing refers to it
    found: str = ""  # what the name stands for, such as "the archive member libc.a(printf.o)"
    size: int = 0  # its own bytes
    origins: tuple[str, ...] = ()  # for each of the chain, its source file or member, or ""
    notes: tuple[str, ...] = ()


class ReportRunsOn(NamedTuple):
    """Whether a program or library would load on a system."""

    system: str
    ok: bool
    reasons: tuple[str, ...]  # sentences that name the libraries, versions and symbols at fault
    assumed: tuple[str, ...] = ()  # libraries that the system has to supply, and were not checked


class ArtifactReport(NamedTuple):
    """One artifact's Report in one view. The rows add up to `size`.

    Changes are from what `against` names, and else from the previous build. With `against`, the
    rows that changed most come first.
    """

    path: str
    format: str
    kind: str | None
    arch: str | None
    size: int
    size_delta: int | None
    memory_size: int | None
    damaged: str | None
    dependencies: tuple[ReportDependency, ...]
    rows: tuple[ReportRow, ...]
    by: View = "sections"
    against: str | None = None
    compressed_size: int | None = None  # of a web asset, with gzip
    dependencies_gained: tuple[str, ...] = ()
    dependencies_lost: tuple[str, ...] = ()
    requires: tuple[ReportRequirement, ...] = ()
    modules: tuple[ReportVersion, ...] = ()
    hardening: tuple[str, ...] = ()
    advice: tuple[ReportAdvice, ...] = ()
    notes: tuple[str, ...] = ()
    why: tuple[ReportWhy, ...] = ()
    causes: tuple[str, ...] = ()  # such as "+1.3 MiB from libstdc++, through `label` in util.cc"
    # Sentences that lead: lost hardening, a missing library or version, a higher system floor.
    warnings: tuple[str, ...] = ()
    flash_size: int | None = None  # of bare-metal firmware, as `ram_size` is
    ram_size: int | None = None
    memory_delta: int | None = None
    flash_delta: int | None = None
    ram_delta: int | None = None
    compressed_delta: int | None = None
    previous_path: str | None = None  # of what it is compared with, if a hash or version differs
    runs_on: ReportRunsOn | None = None
    inside: str | None = None  # the path of the folder or archive whose size counts this one
    unread: str | None = None  # of a folder or archive: why some of its files were not seen
    metadata: tuple[ReportFact, ...] = ()
    debug_file: str | None = None  # the separate file that its names come from
    definitions: tuple[ReportDefinition, ...] = ()  # only with `every_view`


def published(report: ArtifactReport) -> dict[str, Any]:
    """Its JSON, less what only the page uses."""
    data: dict[str, Any] = as_json(report)
    del data["definitions"]
    return data


class ReportTotal(NamedTuple):
    """Of the files that were asked for. What lies inside them is not counted again."""

    artifacts: int
    size: int
    size_delta: int | None


def total_of(reports: Iterable[ArtifactReport]) -> ReportTotal:
    outer = {each.path: each for each in reports if each.inside is None}.values()
    deltas = [each.size_delta for each in outer if each.size_delta is not None]
    return ReportTotal(
        len(outer), sum(each.size for each in outer), sum(deltas) if deltas else None
    )
